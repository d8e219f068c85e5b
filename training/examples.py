"""Labelled sets, run through the engine's own search and turned into lists of rivals to learn from."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from likewise_engine.definition import Comparison, Definition
from likewise_engine.grouping.self_join import Batch
from likewise_engine.index import Index
from likewise_engine.model.candidate_features import STANDING, Standing, fill_standing
from likewise_engine.model.network import settings_of
from likewise_engine.retrieval.budgets import effort_for
from likewise_engine.retrieval.search import Request, Rivals, search
from likewise_engine.runtime.arrays import Flags, Floats, Ints, Records
from likewise_engine.runtime.jit import for_python
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.tables.table import Table

_fill_standing = for_python(fill_standing)
_KEPT_RIVALS = 7
"""Weaker wrong rivals teach little and would take most of the time."""
_MOST_QUERIES, _MOST_PAIRS = 5_000, 15_000
_LEFT_OUT = 0.3
"""The share of true rows that a second pass takes out of the reference, where few queries lack a match."""


class Examples(NamedTuple):
    """Lists of rivals, of which at most one is right. List `i` has sizes[i] rivals, and the lists follow each other."""

    sizes: Ints
    evidence: NDArray[np.float16]
    standing: Floats
    copies: Floats
    targets: Floats
    settings: Floats


def _read(path: Path) -> pa.Table:
    text = csv.ConvertOptions(column_types=dict.fromkeys(csv.open_csv(path).schema.names, pa.string()))
    return csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=text)


def _standing(found: Rivals) -> Floats:
    standing, shares = np.empty((len(found.items), STANDING), np.float32), np.ones(found.evidence.shape[1], np.float32)
    _fill_standing(found.offsets, found.scored, found.evidence, shares, np.empty(0, np.uint64), standing)
    return standing


def _join(parts: Sequence[Sequence[Records]], settings: Floats) -> Examples:
    sizes, evidence, standing, copies, targets = map(np.concatenate, zip(*parts, strict=True))
    standing, copies, targets = (array.astype(np.float32) for array in (standing, copies, targets))
    return Examples(sizes[sizes > 0], evidence.astype(np.float16), standing, copies, targets, settings)


def _lookup_pass(reference: pa.Table, queries: Table, true_queries: Ints, true_rows: Ints) -> Examples:
    definition = Definition.model_validate({"key": ["id"], "columns": reference.column_names[1:]})
    index = Index.build(definition, Table.from_arrow(reference))
    main, parts = index.segments[0], []
    truth = true_queries << 32 | main.form_of[true_rows]
    request = Request(effort_for(len(main.forms.alive), False), index.profile.gram_weights)
    segments = tuple(segment.forms for segment in index.segments)
    for start, found in search(index.plan, segments, index.plan.reader(queries), request, 0, len(queries)):
        inputs, forms = np.repeat(np.arange(len(found.scored)), found.scored), found.items >> LEVEL_BITS
        right, standing = np.isin((start + inputs) << 32 | forms, truth), _standing(found)
        merit = standing[:, [Standing.SIMILARITY, Standing.COSINE, Standing.AGREED, Standing.CODE]].sum(axis=1)
        order = np.lexsort((-merit, inputs))
        ranks = np.arange(len(order)) - found.offsets[inputs]
        kept = order[(ranks < _KEPT_RIVALS) | right[order]]
        targets = right / np.maximum(np.bincount(inputs, right, len(found.scored)), 1)[inputs]
        parts.append(
            (
                np.bincount(inputs[kept]),
                found.evidence[kept],
                standing[kept],
                main.forms.alive[forms[kept]],
                targets[kept],
            )
        )
    return _join(parts, settings_of(index.profile))


def lookup_examples(folder: Path) -> Iterator[Examples]:
    reference, queries, truth = (_read(folder / f"{name}.csv.gz") for name in ("reference", "queries", "truth"))
    queries = queries.slice(0, _MOST_QUERIES)
    truth = truth.filter(pc.is_in(truth["query_id"], queries["id"].combine_chunks()))
    true_queries = pc.index_in(truth["query_id"], queries["id"].combine_chunks()).to_numpy().astype(np.int64)
    true_rows = pc.index_in(truth["reference_id"], reference["id"].combine_chunks()).to_numpy()
    if len(np.unique(true_queries)) < 0.95 * len(queries):
        yield _lookup_pass(reference, Table.from_arrow(queries), true_queries, true_rows)
        return
    draws = _random(folder).random(len(reference))
    for start in (0, _LEFT_OUT, 2 * _LEFT_OUT):
        kept: Flags = ~(np.isin(np.arange(len(reference)), true_rows) & (draws >= start) & (draws < start + _LEFT_OUT))
        found = kept[true_rows]
        numbers = (np.cumsum(kept) - 1)[true_rows[found]]
        yield _lookup_pass(reference.filter(kept), Table.from_arrow(queries), true_queries[found], numbers)


def group_examples(folder: Path) -> Iterator[Examples]:
    """Each pair is a list of its own. Its target is the share of its rows' pairs that are one entity."""
    records = _read(folder / "records.csv.gz")
    entities = records["entity"].combine_chunks().dictionary_encode().indices.to_numpy()
    records = records.drop_columns("entity")
    batch = Batch(Table.from_arrow(records), Comparison.model_validate({"columns": records.column_names[1:]}))
    rng, copies, parts = _random(folder), batch.forms.alive, []
    repeated = np.where(copies > 1, np.arange(batch.size), -1)
    # Forms are in no order, so the first ones are a fair sample.
    sample = min(batch.size, _MOST_QUERIES)
    for partners in (None, repeated):
        for start, found in batch.rivals(0, sample, partners):
            left, right = start + np.repeat(np.arange(len(found.scored)), found.scored), found.items >> LEVEL_BITS
            standing, targets = _standing(found), np.zeros(len(left))
            for _ in range(8):
                mine = rng.integers(copies[left])
                theirs = (mine + 1 + rng.integers(np.maximum(copies[right] - (left == right), 1))) % copies[right]
                rows = batch.members[batch.bounds[left] + mine], batch.members[batch.bounds[right] + theirs]
                targets += (entities[rows[0]] == entities[rows[1]]) / 8
            kept = rng.random(len(left)) < _MOST_PAIRS / (15 * sample)
            ones = np.ones(np.count_nonzero(kept), np.int64)
            parts.append(
                (ones, found.evidence[kept], standing[kept], ones.astype(np.float32), targets[kept].astype(np.float32))
            )
    yield _join(parts, settings_of(batch.profile))


def _random(folder: Path) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(folder.name.encode()))
