"""Measures each shape, with Likewise over HTTP as a CSV batch. All systems get the same time for their samples."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import client, figures
from benchmarks.client import FUZZY, INDEX, send
from benchmarks.figures import Measured, markdown, sample_size
from benchmarks.peers import lookup_peer
from benchmarks.server import Server, serve
from benchmarks.shapes import Shape, backlog
from benchmarks.workload import Workload

PEERS = ("tantivy", "cdist", "TF-IDF")
_AS_ACCURATE = 0.01
_NOTE = (
    "Top 1 is of the queries with a match in each system's own sample, whose size is in brackets. A peer is as "
    "accurate if it is at most one point behind Likewise on the queries that both answered."
)


def measure(shapes: Sequence[Shape], sizes: Sequence[int], peers: Sequence[str], cache: Path, seconds: float) -> str:
    systems = [cell for name in ("Likewise", *peers) for cell in (f"{name}, lookups/s", "Top 1")]
    lines = [["", "Rows", *systems, "Times the fastest", "Times the fastest as accurate"]]
    with tempfile.TemporaryDirectory() as data, serve("likewise", "serve", "--data-dir", data) as server:
        for shape in shapes:
            for rows in sizes:
                workload = shape.workload(cache, rows)
                print(f"Measuring: {shape.label}, {rows:,} rows", file=sys.stderr)
                ours, theirs = _likewise(server, shape, workload, seconds), {}
                for name in peers:
                    with tempfile.TemporaryDirectory() as scratch:
                        theirs[name] = lookup_peer(name)(workload, Path(scratch), seconds)
                lines.append([shape.label, f"{len(workload.table):,}", *_cells(workload, ours, theirs)])
    return f"{markdown(lines)}\n\n{_NOTE}"


def _likewise(server: Server, shape: Shape, workload: Workload, seconds: float) -> Measured:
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
