"""Measure resolving beside grouping, how many ids last, and lookups on a resolved index beside a plain one."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.client import CSV, column
from benchmarks.customers import write_duplicates
from benchmarks.figures import timed
from benchmarks.grouping import load_records
from benchmarks.server import Server, serve
from benchmarks.workload import as_csv

Line = tuple[str, str]

_RESOLVED, _PLAIN = "/v1/indexes/resolved", "/v1/indexes/plain"
_GROWTH, _QUERIES, _SINGLE = 1.05, 50_000, 2000


class _Took(NamedTuple):
    seconds: float
    busy: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.busy:.2f} s of CPU)"

    def over(self, other: "_Took", form: str) -> str:
        return f"{self.seconds / other.seconds:{form}} ({self.busy / other.busy:{form}} by CPU)"


def _took(server: Server, work: Callable[[], object]) -> _Took:
    server.reconnect()
    before, seconds = sum(server.process.cpu_times()[:2]), timed(work)[1]
    return _Took(seconds, max(sum(server.process.cpu_times()[:2]) - before, 0.01))


def _in_turns(server: Server, runs: int, *works: Callable[[], object]) -> list[_Took]:
    """The median of each. Taking turns, they meet the same moods of the machine."""
    took = zip(*([_took(server, work) for work in works] for _ in range(runs)), strict=True)
    return [_Took(*map(median, zip(*each, strict=True))) for each in took]


def _file(server: Server, listing: str) -> bytes:
    server.reconnect()
    server.connection.request("GET", f"{_RESOLVED}/{listing}", headers={"Accept": CSV})
    return server.connection.getresponse().read()


def _crosswalk(server: Server) -> dict[str | None, str | None]:
    answer = _file(server, "crosswalk")
    return dict(zip(column(answer, "_Key"), column(answer, "_Entity"), strict=True))


def _resolving(server: Server, rows: pa.Table, runs: int) -> Iterator[Line]:
    definition = {"key": "id", "columns": rows.column_names[1:]}
    old, survive = round(len(rows) / _GROWTH), {"*": "filled"}
    server.call("PUT", _RESOLVED, json.dumps(definition | {"resolve": {"survive": survive}}).encode())
    server.call("PUT", f"{_RESOLVED}/rows", as_csv(rows[:old]), CSV)
    resolve = partial(server.call, "POST", f"{_RESOLVED}/resolve?force=true")
    yield f"Resolving {old:,} rows for the first time", str(_took(server, resolve))
    before, logged = _crosswalk(server), json.loads(server.call("GET", f"{_RESOLVED}/events"))["total"]
    server.call("POST", f"{_RESOLVED}/rows", as_csv(rows[old:]), CSV)
    query = urlencode({"key": "id", "columns": ",".join(definition["columns"]), "survive": json.dumps(survive)})
    again, grouping = _in_turns(
        server, runs, resolve, partial(server.call, "POST", f"/v1/group?{query}", as_csv(rows), CSV)
    )
    yield f"Resolving again, with 5% more: {len(rows):,} rows", str(again)
    yield "Grouping the same rows", str(grouping)
    yield "Resolving again, over grouping", again.over(grouping, ".2f")
    after, events = _crosswalk(server), _file(server, f"events?after={logged}")
    named = zip(*(column(events, name) for name in ("_Kind", "_Entity", "_Other")), strict=True)
    told = {(other, entity) if kind == "merged" else (entity, other) for kind, entity, other in named}
    moves = [(entity, after[key]) for key, entity in before.items() if after[key] != entity]
    yield "Old rows that have another id", f"{len(moves):,} ({len(moves) / old:.2%})"
    yield "Of those, not explained by the log", f"{sum(move not in told for move in moves):,}"
    for listing in ("entities", "crosswalk", "events"):
        yield f"All of `{listing}` as CSV", str(_took(server, partial(_file, server, listing)))


def _lookups(server: Server, rows: pa.Table, runs: int) -> Iterator[Line]:
    """The inputs are rows whose first value lacks a character."""
    names = rows.column_names[1:]
    server.call("PUT", _PLAIN, json.dumps({"key": "id", "columns": names}).encode())
    server.call("PUT", f"{_PLAIN}/rows", as_csv(rows), CSV)
    server.call("POST", f"{_RESOLVED}/refresh")
    asked = rows[:_QUERIES].set_column(1, names[0], pc.utf8_replace_slice(rows[names[0]][:_QUERIES], 2, 3, ""))
    singles = [json.dumps({"rows": [row]}).encode() for row in asked.select(names)[:_SINGLE].to_pylist()]

    def call(path: str, bodies: Sequence[bytes], media: str) -> None:
        for body in bodies:
            server.call("POST", path, body, media)

    for label, operation, bodies, media in (
        ("Fuzzy lookups in a batch", "fuzzy-lookup", [as_csv(asked)], CSV),
        ("Exact lookups in a batch", "lookup", [as_csv(rows[:_QUERIES])] * 3, CSV),
        ("Fuzzy lookups of one row", "fuzzy-lookup", singles, "application/json"),
    ):
        works = (partial(call, f"{index}/{operation}", bodies, media) for index in (_PLAIN, _RESOLVED))
        plain, resolved = _in_turns(server, 2 * runs + 1, *works)
        yield f"{label}, as a share of their speed without `resolve`", plain.over(resolved, ".0%")
    yield from _meanwhile(server, singles[0], json.dumps({"rows": rows[:1].to_pylist()}).encode())


def _meanwhile(server: Server, asked: bytes, written: bytes) -> Iterator[Line]:
    waits: list[list[float]] = []
    with ThreadPoolExecutor() as threads:
        resolving = threads.submit(server.second_client().call, "POST", f"{_RESOLVED}/resolve?force=true")
        while not waits or not resolving.done():
            calls = ("fuzzy-lookup", asked), ("rows", written)
            waits.append([server.microseconds(f"{_RESOLVED}/{path}", body) / 1000 for path, body in calls])
            time.sleep(0.01)
        resolving.result()
    for label, each in zip(("lookup", "write"), zip(*waits, strict=True), strict=True):
        yield f"A {label} of one row while it resolves", f"{median(each):.1f} ms, at most {max(each):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.entities", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a labelled set for grouping (default: invented rows)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to invent (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="of which the median is taken (default: %(default)s)")
    args = parser.parse_args()
    print(f"Measuring on {os.cpu_count()} cores", file=sys.stderr)
    print("| What | Likewise |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if not args.folder:
            write_duplicates(Path(scratch), args.rows)
        rows = load_records(args.folder or Path(scratch)).drop_columns("entity")
        with serve("likewise", "serve", "--data-dir", str(Path(scratch) / "data")) as server:
            for measure in (_resolving, _lookups):
                for label, value in measure(server, rows, args.runs):
                    print(f"| {label} | {value} |", flush=True)


if __name__ == "__main__":
    main()
