"""Splink on DuckDB, with a model written for customers: a name, a street, a city and a postcode, in this order."""

import logging
import time
from pathlib import Path

import duckdb
import pyarrow as pa
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink import comparison_library as compare

from benchmarks import figures
from benchmarks.figures import Figures
from benchmarks.grouping import pair_f1
from benchmarks.workload import as_csv

_PREPARE = r"""
CREATE TABLE customers AS
SELECT unique_id::int AS unique_id, words[1] AS given, words[-1] AS surname, lower(street) AS street,
       split_part(lower(street), ' ', 1) AS house, lower(city) AS city, postcode
FROM (SELECT *, string_split(lower(regexp_replace(name, '^(.*), (.*)$', '\2 \1')), ' ') AS words
      FROM read_csv(?, all_varchar = true, header = true))
"""
_BLOCKS = (
    "surname postcode",
    "house city",
    "given surname house",
    "house postcode",
    "given street",
    "surname street",
    "given surname city",
)
_THRESHOLD, _OTHER_THRESHOLDS = 0.9, (0.5, 0.99, 0.999, 0.9999)


def measure(records: pa.Table, scratch: Path) -> Figures:
    """The time runs from reading the file to having the groups at one threshold."""
    names = ["unique_id", "name", "street", "city", "postcode"]
    path, entities = scratch / "records.csv", records["entity"].to_pylist()
    path.write_bytes(as_csv(pa.table([pa.array(range(len(records))), *records.columns[1:-1]], names=names)))
    logging.disable(logging.WARNING)
    with duckdb.connect(config={"temp_directory": str(scratch)}) as database:
        database.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        database.execute(_PREPARE, [str(path)])
        linker = _trained(database)
        pairs = linker.inference.predict(threshold_match_probability=0.5)

        def groups(threshold: float) -> list[int]:
            table = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold).physical_name
            return [group for (group,) in database.sql(f"SELECT cluster_id FROM {table} ORDER BY unique_id").fetchall()]

        first, seconds = groups(_THRESHOLD), time.perf_counter() - start
        scores = [pair_f1(first, entities), *(pair_f1(groups(other), entities) for other in _OTHER_THRESHOLDS)]
    return {figures.GROUPING: seconds, figures.PAIR_F1: scores[0], figures.BEST_PAIR_F1: max(scores)}


def _trained(database: duckdb.DuckDBPyConnection) -> Linker:
    comparisons = [compare.NameComparison(name) for name in ("given", "surname")]
    comparisons.append(compare.JaroWinklerAtThresholds("street", [0.95, 0.88]))
    comparisons += [compare.DamerauLevenshteinAtThresholds(name, 1) for name in ("city", "postcode")]
    blocks = [block_on(*names.split()) for names in _BLOCKS]
    model = SettingsCreator("dedupe_only", comparisons=comparisons, blocking_rules_to_generate_predictions=blocks)
    linker = Linker(DuckDBAPI(database).register("customers"), model)
    linker.training.estimate_probability_two_random_records_match([block_on("given", "surname", "street")], recall=0.2)
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6)
    linker.training.estimate_parameters_using_expectation_maximisation(block_on("given", "surname", "house"))
    linker.training.estimate_parameters_using_expectation_maximisation(block_on("street", "postcode"))
    return linker
