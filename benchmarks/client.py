"""Calls on the benchmark's index. Bodies are encoded and decoded outside the timings."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.figures import timed
from benchmarks.server import Server
from benchmarks.workload import Row, Workload, as_csv

INDEX = "/v1/indexes/benchmark"
FUZZY = f"{INDEX}/fuzzy-lookup"
CSV, PARQUET = "text/csv", "application/vnd.apache.parquet"


def send(server: Server, method: str, path: str, table: pa.Table, media: str = CSV) -> tuple[bytes, float]:
    body = as_csv(table) if media == CSV else _as_parquet(table)
    server.reconnect()
    return timed(lambda: server.call(method, path, body, media))


def columns_of(workload: Workload) -> list[Any]:
    scorer = "jaro_winkler" if workload.jaro_winkler else "auto"
    columns = [{"name": name, "scorer": scorer} for name in workload.columns]
    if workload.exact:
        columns[-1] = {"name": workload.columns[-1], "match": "exact"}
    return columns


def build(server: Server, workload: Workload, rows: pa.Table) -> float:
    """The seconds that it takes to define the index and to upload its rows."""
    columns = columns_of(workload)
    server.reconnect()
    _, defining = timed(lambda: server.call("PUT", INDEX, json.dumps({"key": "id", "columns": columns}).encode()))
    return defining + send(server, "PUT", f"{INDEX}/rows", rows)[1]


def column(answer: bytes, name: str, media: str = CSV) -> list[str | None]:
    """One column of an answer that is a file."""
    if media == CSV:
        values = pyarrow.csv.read_csv(
            pa.BufferReader(answer),
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(column_types={name: pa.string()}, include_columns=[name]),
        )
    else:
        values = pyarrow.parquet.read_table(pa.BufferReader(answer), columns=[name])
    return [value or None for value in values[name].cast("string").to_pylist()]


def as_json(workload: Workload, rows: Sequence[Row]) -> bytes:
    columns = workload.columns
    named = [dict(zip(columns, row[1:], strict=True)) for row in rows]
    return json.dumps({"rows": named, "limit": workload.limit}).encode()


def look_up_json(server: Server, workload: Workload, rows: Sequence[Row]) -> tuple[list[bytes], float]:
    bodies = [as_json(workload, rows[at : at + 1000]) for at in range(0, len(rows), 1000)]
    server.reconnect()
    return timed(lambda: [server.call("POST", FUZZY, body) for body in bodies])


def decided(answers: Sequence[bytes]) -> tuple[list[str | None], list[str | None], list[float]]:
    """The accepted keys, the best keys and their confidences. Unlike a file, JSON names the best of a `no_match`."""
    nothing: dict[str, Any] = {"key": None, "confidence": 0}
    accepted, best, confidences = [], [], []
    for answer in answers:
        for result in json.loads(answer)["results"]:
            first = next(iter(result["candidates"]), nothing)
            accepted.append(result["key"])
            best.append(first["key"])
            confidences.append(first["confidence"])
    return accepted, best, confidences


def _as_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink)
    return bytes(sink.getvalue())
