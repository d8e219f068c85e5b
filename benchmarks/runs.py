"""Measure what a person waits for in a stored run. Prints the figures as Markdown."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.client import FUZZY, INDEX, build, send
from benchmarks.customers import write_customers
from benchmarks.figures import markdown, timed
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, load

_ANSWERS = 9


def _call(server: Server, method: str, path: str, body: object = None) -> tuple[Any, float]:
    server.reconnect()
    answer, seconds = timed(lambda: server.call(method, path, None if body is None else json.dumps(body).encode()))
    return json.loads(answer), 1000 * seconds


def _measure(server: Server, workload: Workload) -> Iterator[tuple[str, float]]:
    queries = workload.as_table(workload.queries)
    build(server, workload, workload.table)
    yield "A plain lookup of the file", 1000 * send(server, "POST", FUZZY, queries)[1]
    made, seconds = send(server, "POST", f"{INDEX}/runs", queries)
    yield "Storing and matching it", 1000 * seconds
    run, waits = f"/v1/runs/{json.loads(made)['id']}", []
    following = f"{run}/reviews?limit=1&candidates=30&explain=true"
    yield "A page of rows", _call(server, "GET", f"{run}/rows?limit=25")[1]
    yield "Another threshold", _call(server, "PATCH", run, {"accept": {"confidence": 0.95}})[1]
    listed = _call(server, "GET", following)[0]
    for _ in range(_ANSWERS):
        (row,) = listed["rows"]
        decision = {"decisions": [{"row": row["input"], "is": row["candidates"][0]["key"]}]}
        saving = _call(server, "POST", f"{INDEX}/decisions", decision)[1]
        listed, loading = _call(server, "GET", following)
        waits.append(saving + loading)
    yield "From an answer to the next row, median", statistics.median(waits)
    made, seconds = send(server, "POST", f"/v1/group/runs?columns={','.join(workload.columns)}", queries)
    yield "Storing and grouping it", 1000 * seconds
    run = f"/v1/runs/{json.loads(made)['id']}"
    yield "A page of groups", _call(server, "GET", f"{run}/groups?limit=10&min_size=2")[1]
    _call(server, "POST", f"{run}/decisions", {"decisions": [{"together": [1, 2]}]})
    yield "The groups after a correction", _call(server, "GET", run)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="of the index, and of the file")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory(prefix="likewise-runs-") as name:
        folder = Path(name)
        write_customers(folder, rows, rows)
        with serve("likewise", "serve", "--data-dir", str(folder / "data")) as server:
            print(markdown([["", "ms"], *([what, f"{ms:,.0f}"] for what, ms in _measure(server, load(folder)))]))


if __name__ == "__main__":
    main()
