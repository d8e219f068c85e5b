"""A reference table, queries against it, and their right answers."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

Row = list[str]
"""The id, then the value of each column."""


@dataclass
class Workload:
    table: pa.Table
    """The reference, id first. As Python objects, ten million rows would take more memory than the service does."""
    queries: list[Row]
    truth: list[set[str]]
    """For each query, the ids of the reference rows that are right; none if it has no match."""
    exact: bool = False
    """Whether a candidate must be equal in the last column."""
    jaro_winkler: bool = False
    limit: int = 1

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names[1:])

    @cached_property
    def reference(self) -> list[Row]:
        return rows_of(self.table)

    @cached_property
    def keys(self) -> list[str]:
        return list(self.table["id"].to_pylist())

    def as_table(self, rows: Sequence[Row]) -> pa.Table:
        return pa.table(list(map(list, zip(*rows, strict=True))), schema=self.table.schema)

    def texts(self, table: pa.Table) -> list[tuple[str, str]]:
        """Each row as the peers take it: its fuzzy columns in one text, and its exact column or else nothing."""
        fuzzy = table.columns[1:-1] if self.exact else table.columns[1:]
        blocks = table.columns[-1].to_pylist() if self.exact else [""] * len(table)
        return list(zip(pc.binary_join_element_wise(*fuzzy, " ").to_pylist(), blocks, strict=True))

    def right(self, keys: Sequence[str | None]) -> int:
        """Here and below, `keys` answers the first queries, or all."""
        return sum(key in truth for key, truth in zip(keys, self.truth, strict=False))

    def findable(self, count: int) -> int:
        return sum(map(bool, self.truth[:count]))

    def recall(self, keys: Sequence[str | None]) -> float:
        return self.right(keys) / max(self.findable(len(keys)), 1)

    def recall_at(self, precision: float, keys: Sequence[str | None], scores: Sequence[float]) -> float:
        """The recall of the best threshold on `scores`, chosen with the labels."""
        ranked = sorted(zip(scores, keys, self.truth, strict=False), key=lambda answer: -answer[0])
        accepted = right = best = 0
        # No threshold can part equal scores.
        for _, tied in groupby(ranked, key=lambda answer: answer[0]):
            hits = [key in truth for _, key, truth in tied]
            accepted, right = accepted + len(hits), right + sum(hits)
            if right >= precision * accepted:
                best = right
        return best / max(self.findable(len(keys)), 1)


def load(folder: Path) -> Workload:
    reference, queries, pairs = (read(folder / f"{name}.csv.gz") for name in ("reference", "queries", "truth"))
    header, asked = reference.column_names, queries.column_names
    if header[0] != "id" or asked != header:
        raise ValueError(
            f"the reference and the queries need the same columns, id first; they have {header} and {asked}"
        )
    if not len(pairs):
        raise ValueError("the truth has no pairs")
    truth = defaultdict(set)
    for query, key in rows_of(pairs):
        truth[query].add(key)
    return Workload(reference, rows_of(queries), [truth[query] for query in queries["id"].to_pylist()])


def read(path: Path) -> pa.Table:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        header = next(csv.reader(file), [])
    return pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
    )


def rows_of(table: pa.Table) -> list[Row]:
    return list(map(list, zip(*(column.to_pylist() for column in table.columns), strict=True)))


def as_csv(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink)
    return bytes(sink.getvalue())
