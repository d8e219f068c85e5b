"""Measures each shape, with Likewise as a CSV batch over HTTP, or through Python. Each system answers a sample."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import likewise
from benchmarks import client, figures
from benchmarks.client import FUZZY, INDEX, send
from benchmarks.figures import Measured, markdown, median_of, sample_size, timed
from benchmarks.peers import lookup_peer
from benchmarks.server import Server, serve
from benchmarks.shapes import Shape, backlog
from benchmarks.workload import Workload

PEERS = ("tantivy", "cdist", "TF-IDF", "skrub")
_AS_ACCURATE = 0.01
_NOTE = (
    "Top 1 is of the queries with a match in each system's own sample, whose size is in brackets. A peer is as "
    "accurate if it is at most one point behind Likewise on the queries that both answered."
)


def measure(
    shapes: Sequence[Shape], sizes: Sequence[int], peers: Sequence[str], cache: Path, seconds: float, python: bool
) -> str:
    systems = [cell for name in ("Likewise", *peers) for cell in (f"{name}, lookups/s", "Top 1")]
    lines = [["", "Rows", *systems, "Times the fastest", "Times the fastest as accurate"]]
    with _likewise(python) as measure_ours:
        for shape in shapes:
            for rows in sizes:
                workload = shape.workload(cache, rows)
                print(f"Measuring: {shape.label}, {rows:,} rows", file=sys.stderr)
                ours, theirs = measure_ours(shape, workload, seconds), {}
                for name in peers:
                    with tempfile.TemporaryDirectory() as scratch:
                        theirs[name] = lookup_peer(name)(workload, Path(scratch), seconds)
                lines.append([shape.label, f"{len(workload.table):,}", *_cells(workload, ours, theirs)])
    return f"{markdown(lines)}\n\n{_NOTE}"


@contextmanager
def _likewise(python: bool) -> Iterator[Callable[[Shape, Workload, float], Measured]]:
    if python:
        yield _through_python
        return
    with tempfile.TemporaryDirectory() as data, serve("likewise", "serve", "--data-dir", data) as server:
        yield partial(_over_http, server)


def _through_python(shape: Shape, workload: Workload, seconds: float) -> Measured:
    """Arrow tables in and out. Such an index has no backlog."""
    index = likewise.Index(workload.table, key="id", columns=client.columns_of(workload), progress=False)
    queries = workload.as_table(workload.queries).rename_columns({"id": "query"})

    def seconds_for(count: int) -> float:
        return timed(lambda: index.fuzzy_lookup(queries.slice(0, count), limit=workload.limit, progress=False))[1]

    seconds_for(1)
    count = sample_size(seconds_for, len(queries), seconds)
    _, taken = median_of(3, lambda: (None, seconds_for(count)))
    lines = index.fuzzy_lookup(queries.slice(0, count), review={"confidence": 0}, progress=False)
    return Measured({figures.BATCH: count / taken}, lines["match_id"].to_pylist())


def _over_http(server: Server, shape: Shape, workload: Workload, seconds: float) -> Measured:
    rows, writes = backlog(workload.table) if shape.has_backlog else (workload.table, [])
    client.build(server, workload, rows)
    for written in writes:
        send(server, "POST", f"{INDEX}/rows", written)
    queries = workload.as_table(workload.queries)

    def seconds_for(count: int) -> float:
        return send(server, "POST", f"{FUZZY}?limit={workload.limit}", queries.slice(0, count))[1]

    # What the first lookup prepares would otherwise shrink the sample.
    seconds_for(1)
    count = sample_size(seconds_for, len(queries), seconds)
    rate = count / seconds_for(count)
    answers, _ = client.look_up_json(server, workload, workload.queries[:count])
    server.call("DELETE", INDEX)
    return Measured({figures.BATCH: rate}, client.decided(answers)[1])


def _cells(workload: Workload, ours: Measured, peers: Mapping[str, Measured]) -> list[str]:
    def as_accurate(peer: Measured) -> bool:
        both = min(len(ours.keys), len(peer.keys))
        return workload.recall(peer.keys[:both]) >= workload.recall(ours.keys[:both]) - _AS_ACCURATE

    cells = []
    for found in (ours, *peers.values()):
        top_1 = f"{workload.recall(found.keys):.1%}" if workload.findable(len(found.keys)) else "none"
        cells += [f"{found.figures[figures.BATCH]:,.0f}", f"{top_1} ({len(found.keys):,})"]
    for rivals in (peers.values(), filter(as_accurate, peers.values())):
        rates = [peer.figures[figures.BATCH] for peer in rivals]
        cells.append(f"{ours.figures[figures.BATCH] / max(rates):.2f}" if rates else "no peer")
    return cells
