"""Measure a long review queue, and what learning costs lookups. Prints the figures as Markdown."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.client import FUZZY, INDEX, as_json, build, column, send
from benchmarks.customers import write_customers
from benchmarks.figures import markdown, timed
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, load

_REVIEWS = f"{INDEX}/reviews"
_ALL_DOUBTFUL = "accept=%7B%22similarity%22:1%7D&review=%7B%22confidence%22:0%7D"
"""Every input that equals no row is then for `review`."""


def _call(server: Server, method: str, path: str, body: object = None) -> tuple[Any, float]:
    server.reconnect()
    answer, seconds = timed(lambda: server.call(method, path, None if body is None else json.dumps(body).encode()))
    return json.loads(answer), seconds


def _queue(server: Server, queries: pa.Table) -> Iterator[list[str]]:
    plain = send(server, "POST", f"{FUZZY}?{_ALL_DOUBTFUL}", queries)[1]
    filling = send(server, "POST", f"{FUZZY}?{_ALL_DOUBTFUL}&queue=true", queries)[1]
    yield [f"Looking up {len(queries):,} rows without and with `queue`, s", f"{plain:.1f} and {filling:.1f}"]
    taking, deciding = [], []
    for _ in range(9):
        given, seconds = _call(server, "POST", f"{_REVIEWS}/next")
        decision = {"decisions": [{"row": given["reviews"][0]["row"], "none": True}]}
        taking.append(seconds)
        deciding.append(_call(server, "POST", f"{INDEX}/decisions", decision)[1])
    yield ["Taking the next ten, median ms", f"{1000 * statistics.median(taking):.0f}"]
    yield ["Deciding one, median ms", f"{1000 * statistics.median(deciding):.0f}"]


def _opening(server: Server, when: str) -> Iterator[list[str]]:
    page, seconds = _call(server, "GET", _REVIEWS)
    yield [f"Items that wait {when}", f"{page['total']:,}"]
    yield [f"Opening the first {len(page['reviews']):,} {when}, ms", f"{1000 * seconds:.0f}"]


def _learning(server: Server, workload: Workload, queries: pa.Table) -> Iterator[list[str]]:
    """The network is right about these rows, so the answers disagree with it, or there would be nothing to learn."""
    decided = column(send(server, "POST", FUZZY, queries)[0], "_Decision")
    doubtful = [row for row, decision in zip(workload.queries, decided, strict=False) if decision == "review"]
    rows = json.loads(as_json(workload, doubtful[:200]))["rows"]
    paths = {"none": FUZZY}
    for name, learn in (("unlearnt", False), ("learnt", True)):
        index, paths[name] = f"{INDEX}-{name}", f"{INDEX}-{name}/fuzzy-lookup"
        _call(server, "PUT", index, {"key": "id", "columns": workload.columns, "learn": learn})
        send(server, "PUT", f"{index}/rows", workload.table)
        _call(server, "POST", f"{index}/decisions", {"decisions": [{"row": row, "none": True} for row in rows]})
        if _call(server, "POST", f"{index}/refresh")[0]["learned"]["in_use"] != learn:
            raise RuntimeError("Too few rows were doubtful to learn from. Raise --queued.")
    bodies = [as_json(workload, [row]) for row in workload.queries[:2000]]

    def cpu_seconds(path: str) -> float:
        before = sum(server.process.cpu_times()[:2])
        send(server, "POST", path, queries)
        return sum(server.process.cpu_times()[:2]) - before

    def medians(turns: list[Callable[[str], float]]) -> list[float]:
        times = [[turn(path) for path in paths.values()] for turn in turns]
        return [statistics.median(own) for own in zip(*times, strict=True)]

    shown = f"with no decisions, with {len(rows)}, and with what they taught"
    yield [
        f"Rows for each CPU second {shown}",
        ", ".join(f"{len(queries) / s:,.0f}" for s in medians([cpu_seconds] * 3)),
    ]
    single = medians([partial(server.microseconds, body=body) for body in bodies])
    yield [f"One row, median µs {shown}", ", ".join(f"{each:,.0f}" for each in single)]


def _measure(folder: Path, workload: Workload) -> Iterator[list[str]]:
    queries, arguments = workload.as_table(workload.queries), ("serve", "--data-dir", str(folder / "data"))
    with serve("likewise", *arguments) as server:
        build(server, workload, workload.table)
        yield from _learning(server, workload, queries)
        yield from _queue(server, queries)
        yield from _opening(server, "at first")
        server.process.kill()
    with serve("likewise", *arguments) as server:
        yield from _opening(server, "after kill -9")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queued", type=int, default=150_000, help="input rows, of which those that equal none wait")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="likewise-reviews-") as name:
        folder = Path(name)
        write_customers(folder, arguments.rows, arguments.queued)
        print(markdown([["", "Likewise"], *_measure(folder, load(folder))]))


if __name__ == "__main__":
    main()
