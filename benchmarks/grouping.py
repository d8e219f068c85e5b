"""Grouping over HTTP, CSV in and out, and how groups are scored."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from urllib.parse import urlencode

import pyarrow as pa

from benchmarks import figures
from benchmarks.client import column, send
from benchmarks.figures import Figures
from benchmarks.server import serve
from benchmarks.workload import read


def load_records(folder: Path) -> pa.Table:
    records = read(folder / "records.csv.gz")
    if records.column_names[0] != "id" or records.column_names[-1] != "entity":
        raise ValueError(f"the records need id first and entity last; they have {records.column_names}")
    return records


def measure(records: pa.Table, scratch: Path) -> Figures:
    groups, seconds = _group(records, scratch)
    return {figures.GROUPING: seconds, figures.PAIR_F1: pair_f1(groups, records["entity"].to_pylist())}


def measure_sparse(records: pa.Table, scratch: Path) -> Figures:
    """Where duplicates are few, a few wrong merges among the many strangers cost much precision."""
    (groups, seconds), entities = _group(records, scratch), records["entity"].to_pylist()
    return {
        figures.SPARSE_GROUPING: seconds,
        figures.SPARSE_PRECISION: _pairs(zip(groups, entities, strict=True)) / max(_pairs(groups), 1),
        figures.SPARSE_F1: pair_f1(groups, entities),
    }


def _group(records: pa.Table, scratch: Path) -> tuple[Sequence[Hashable], float]:
    rows = records.drop_columns("entity")
    path = "/v1/group?" + urlencode({"key": "id", "columns": ",".join(rows.column_names[1:])})
    with serve("likewise", "serve", "--data-dir", str(scratch)) as server:
        answer, seconds = send(server, "POST", path, rows)
    return column(answer, "_key_out"), seconds


def _pairs(labels: Iterable[Hashable]) -> int:
    return sum(size * (size - 1) // 2 for size in Counter(labels).values())


def pair_f1(groups: Sequence[Hashable], entities: Sequence[Hashable]) -> float:
    claimed_and_true = _pairs(groups) + _pairs(entities)
    return 2 * _pairs(zip(groups, entities, strict=True)) / claimed_and_true if claimed_and_true else 1
