"""Likewise, through a real server with default settings. Bodies are encoded and decoded outside the timings."""

import csv
import io
import json
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import figures
from benchmarks.figures import Figures, timed
from benchmarks.server import Server, serve
from benchmarks.workload import Row, Workload

_INDEX = "/v1/indexes/benchmark"
_FUZZY = f"{_INDEX}/fuzzy-lookup"


def measure(workload: Workload, scratch: Path) -> Figures:
    command = ("app", "serve", "--data-dir", str(scratch))
    # The first start on a machine compiles the kernels, and would be measured with the compiler's memory.
    with serve(*command):
        pass
    with serve(*command) as server:
        found = _build(server, workload)
        # Warming up on the queries themselves would flatter any cache.
        _send_file(server, "POST", _FUZZY, workload, workload.reference[:1000])
        accepted, seconds = _look_up_file(server, _FUZZY, workload, workload.queries)
        found[figures.BATCH] = len(workload.queries) / seconds
        results, seconds = _look_up_json(server, workload)
        found[figures.JSON] = len(workload.queries) / seconds
        if accepted != [result["key"] for result in results]:
            raise RuntimeError("The CSV and JSON answers accept different rows.")
        found |= _accuracy(workload, results)
        found[figures.LATENCY] = server.median_microseconds(_FUZZY, one_row_bodies(workload))
        found[figures.MEMORY] = server.megabytes()
        found[figures.EXACT_KEY] = _exact_rate(server, workload, f"{_INDEX}/lookup?on=id")
        found[figures.EXACT_ROW] = _exact_rate(server, workload, f"{_INDEX}/lookup")
    with serve(*command) as server:
        found |= {figures.RESTART: server.seconds_to_ready, figures.MEMORY_READY: server.megabytes()}
        if _look_up_file(server, _FUZZY, workload, workload.queries)[0] != accepted:
            raise RuntimeError("The answers changed with the restart.")
        return found | {figures.MEMORY_SERVING: server.megabytes()}


def one_row_bodies(workload: Workload) -> list[bytes]:
    return [_json(workload, [row]) for row in workload.queries[:3000]]


def _json(workload: Workload, rows: list[Row]) -> bytes:
    return json.dumps({"rows": [dict(zip(workload.columns, row[1:], strict=True)) for row in rows]}).encode()


def _send_file(server: Server, method: str, path: str, workload: Workload, rows: list[Row]) -> tuple[bytes, float]:
    text = io.StringIO()
    csv.writer(text).writerows([["id", *workload.columns], *rows])
    body = text.getvalue().encode()
    server.reconnect()
    return timed(lambda: server.call(method, path, body, "text/csv"))


def _build(server: Server, workload: Workload) -> Figures:
    definition = json.dumps({"key": "id", "columns": workload.columns}).encode()
    _, defining = timed(lambda: server.call("PUT", _INDEX, definition))
    _, loading = _send_file(server, "PUT", f"{_INDEX}/rows", workload, workload.reference)
    return {figures.BUILD: defining + loading}


def _look_up_file(server: Server, path: str, workload: Workload, rows: list[Row]) -> tuple[list[str | None], float]:
    """The accepted key of each row, and the seconds taken."""
    answer, seconds = _send_file(server, "POST", path, workload, rows)
    return [line["_Key"] or None for line in csv.DictReader(io.StringIO(answer.decode(), newline=""))], seconds


def _look_up_json(server: Server, workload: Workload) -> tuple[list[dict[str, Any]], float]:
    bodies = [_json(workload, workload.queries[at : at + 1000]) for at in range(0, len(workload.queries), 1000)]
    server.reconnect()
    answers, seconds = timed(lambda: [server.call("POST", _FUZZY, body) for body in bodies])
    return [result for answer in answers for result in json.loads(answer)["results"]], seconds


def _accuracy(workload: Workload, results: list[dict[str, Any]]) -> Figures:
    """From the JSON answers, which list a candidate for every decision."""
    nothing: dict[str, Any] = {"key": None, "confidence": 0}
    firsts = [next(iter(result["candidates"]), nothing) for result in results]
    keys, accepted = [first["key"] for first in firsts], [result["key"] for result in results]
    found = {
        figures.TOP_1: workload.right(keys) / workload.findable,
        figures.RECALL: workload.right(accepted) / workload.findable,
        figures.RECALL_AT_99: workload.recall_at(0.99, keys, [first["confidence"] for first in firsts]),
    }
    if matches := len(accepted) - accepted.count(None):
        found[figures.PRECISION] = workload.right(accepted) / matches
    return found


def _exact_rate(server: Server, workload: Workload, path: str) -> float:
    """Looks up the reference's own rows, as many as there are queries, taken from all over it."""
    step = max(len(workload.reference) // len(workload.queries), 1)
    rows = list(islice(cycle(workload.reference[::step]), len(workload.queries)))
    _look_up_file(server, path, workload, rows[:1])
    keys, seconds = _look_up_file(server, path, workload, rows)
    # A row with a blank, or with an equal elsewhere, is rightly not accepted.
    if any(key not in (None, row[0]) for key, row in zip(keys, rows, strict=True)):
        raise RuntimeError(f"{path} accepted a wrong row.")
    return len(rows) / seconds
