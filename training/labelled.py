"""Reading labelled sets, and making more of them from one: smaller, with fewer columns, or for the other task."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from likewise_engine.runtime.arrays import Flags, Ints

_MOST_QUERIES = 4_000
_LEFT_OUT = 0.3
"""The share of true rows that is taken out of a reference, where few queries lack a match."""


class Lookups(NamedTuple):
    """Both tables start with `id`. Query `asked[i]` has the reference's row `found[i]` as a right answer."""

    reference: pa.Table
    queries: pa.Table
    asked: Ints
    found: Ints

    def keeping(self, rows: Flags, queries: Flags) -> "Lookups":
        kept = rows[self.found] & queries[self.asked]
        asked, found = (np.cumsum(queries) - 1)[self.asked[kept]], (np.cumsum(rows) - 1)[self.found[kept]]
        return Lookups(self.reference.filter(rows), self.queries.filter(queries), asked, found)


class Clusters(NamedTuple):
    rows: pa.Table
    entities: Ints

    def keeping(self, rows: Flags) -> "Clusters":
        return Clusters(self.rows.filter(rows), self.entities[rows])


def seeded(folder: Path) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(folder.name.encode()))


def _read(path: Path) -> pa.Table:
    text = csv.ConvertOptions(column_types=dict.fromkeys(csv.open_csv(path).schema.names, pa.string()))
    return csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=text)


def read_lookups(folder: Path) -> Lookups:
    """Of a set for grouping, each entity's first row is the reference, and a few of its others are queries."""
    if (folder / "records.csv.gz").exists():
        rows, entities = read_records(folder)
        _, firsts, which, counts = np.unique(entities, return_index=True, return_inverse=True, return_counts=True)
        others = np.setdiff1d(np.flatnonzero(seeded(folder).random(len(rows)) < 6 / counts[which]), firsts)
        return Lookups(rows.take(firsts), rows.take(others), np.arange(len(others)), which[others])
    reference, queries, truth = (_read(folder / f"{name}.csv.gz") for name in ("reference", "queries", "truth"))
    asked = pc.index_in(truth["query_id"], queries["id"].combine_chunks()).to_numpy().astype(np.int64)
    found = pc.index_in(truth["reference_id"], reference["id"].combine_chunks()).to_numpy().astype(np.int64)
    return Lookups(reference, queries, asked, found)


def read_records(folder: Path) -> Clusters:
    """Of a set for lookups, both tables are stacked, without the queries that have several right rows."""
    if not (folder / "records.csv.gz").exists():
        reference, queries, asked, found = read_lookups(folder)
        entities = np.arange(len(reference) + len(queries))
        entities[len(reference) + asked] = found
        single = np.concatenate([np.ones(len(reference), np.bool_), np.bincount(asked, minlength=len(queries)) <= 1])
        rows = pa.concat_tables([reference, queries]).set_column(
            0, "id", pa.array(np.arange(len(entities))).cast(pa.string())
        )
        return Clusters(rows, entities).keeping(single)
    rows = _read(folder / "records.csv.gz")
    entities = rows["entity"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    return Clusters(rows.drop_columns("entity"), entities)


def lookup_variants(folder: Path, real: bool) -> Iterator[Lookups]:
    """The set with a share of its true rows gone, and real ones also with a small part of their reference."""
    rng, whole = seeded(folder), read_lookups(folder)
    size = len(whole.reference)
    whole = whole.keeping(np.ones(size, np.bool_), np.arange(len(whole.queries)) < _MOST_QUERIES)
    every, wanted = np.ones(len(whole.queries), np.bool_), np.isin(np.arange(size), whole.found)
    if len(np.unique(whole.asked)) < 0.95 * len(every):
        yield whole
        return
    draws = rng.random(size)
    for start in (0, _LEFT_OUT, 2 * _LEFT_OUT):
        yield whole.keeping(~(wanted & (draws >= start) & (draws < start + _LEFT_OUT)), every)
    if real:
        chosen = rng.random(size) < 0.12
        queries = np.isin(np.arange(len(every)), whole.asked[chosen[whole.found]])
        if queries.any():
            yield whole.keeping(chosen & ~(wanted & (draws < _LEFT_OUT)), queries)


def surrounded(labelled: Clusters, others: Clusters) -> Clusters:
    """With one row for each entity of another set around it, under its own columns. Those get negative entities."""
    rows = others.rows.take(np.unique(others.entities, return_index=True)[1])
    columns = [
        rows.column(at) if at < rows.num_columns else pa.nulls(len(rows), pa.string())
        for at in range(labelled.rows.num_columns)
    ]
    both = pa.concat_tables([labelled.rows, pa.table(columns, names=labelled.rows.column_names)])
    return Clusters(both, np.concatenate([labelled.entities, -1 - np.arange(len(rows))]))


def group_variants(folder: Path, real: bool, crowds: Sequence[Clusters]) -> Iterator[Clusters]:
    """A real set also comes with a part of its entities, and with most of its duplicates gone.

    Some sets also come among the many unrelated rows of one of the `crowds`.
    """
    rng, whole = seeded(folder), read_records(folder)
    yield whole
    if (
        crowds
        and 20 < len(whole.rows) < 10_000
        and whole.rows.num_columns <= 9
        and rng.random() < (0.4 if real else 0.1)
    ):
        yield surrounded(whole, crowds[int(rng.integers(len(crowds)))])
    if real:
        draws = rng.random(whole.entities.max() + 1)[whole.entities]
        firsts = np.isin(np.arange(len(draws)), np.unique(whole.entities, return_index=True)[1])
        repeated = np.bincount(whole.entities)[whole.entities] > 1
        yield whole.keeping(draws < np.where(repeated, 0.3, 0.1))
        yield whole.keeping(
            firsts | (draws > 0.7) & (rng.random(len(draws)) < 3 / np.bincount(whole.entities)[whole.entities])
        )
