"""Measure a pipeline's checks, a lookup pipeline beside a plain fuzzy lookup, and each file format."""

import argparse
import io
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.customers import write_customers
from benchmarks.figures import timed
from benchmarks.server import Server, serve
from likewise.cli.local_run import opened
from likewise.config.settings import Settings
from likewise.formats import media
from likewise.formats.files import open_file, write_file
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.options import parse_options
from likewise.pipelines.steps import Pipeline, Run
from likewise.tables.frame import Frame
from likewise_engine.warm_up import warm_up

Line = tuple[str, str]

_INDEX = "/v1/indexes/benchmark"
_MOST_DISTINCT, _FORMAT_ROWS = 100_000, 100_000
_RULES: list[dict[str, Any]] = [
    {"type": "integer", "min": 0, "max": 1_000_000},
    {"type": "decimal", "min": 0},
    {"type": "date", "format": "%d/%m/%Y", "min": "2015-01-01"},
    {"required": True, "type": "text", "max": 40},
    {"default": "N/A"},
]
"""Each applies to 12 of the 60 columns, and two columns of text have a pattern too."""


class _Read(Upload):
    has_header = True

    def __init__(self, rows: Frame) -> None:
        super().__init__(Limits())
        self._rows = rows

    def _read(self, expected: Sequence[str]) -> Frame:
        return self._rows


def _as_csv(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pyarrow.csv.write_csv(table, file)
    return file.getvalue()


def _wide_file(rows: int) -> bytes:
    """One value in 10,000 is wrong, and as many have a space before them."""
    draw = np.random.default_rng(1)
    numbers = draw.integers(0, 1_000_000, 100_000).tolist()
    days = pc.strftime(pa.array(np.arange(16_500, 20_150, dtype=np.int32), pa.date32()), "%d/%m/%Y").to_pylist()
    pools = [
        list(map(str, numbers)),
        [f"{number / 100:.2f}" for number in numbers],
        days * 27,
        [f"Item {number:x}" for number in numbers],
        ["", "web", "till", "phone", "post"] * 20_000,
    ]
    dirty = [pa.array([*pool, *(f" {value}" for value in pool[:10]), *["-1x"] * 10]) for pool in pools]
    columns = {f"c{at}": dirty[at % 5].take(draw.integers(0, len(dirty[at % 5]), rows)) for at in range(60)}
    return _as_csv(pa.table(columns))


def _checks(rows: int, scratch: Path) -> Iterator[Line]:
    rules = {f"c{at}": _RULES[at % 5] | ({"pattern": "Item [0-9a-f]+"} if at in (3, 8) else {}) for at in range(60)}
    step = {"min_rows": 1, "unique": ["c0", "c1"], "checksum": list(rules), "columns": rules}
    pipeline, options = Pipeline.model_validate({"steps": [{"validate": step}]}), parse_options(Run)
    warm_up()
    upload = open_file(_wide_file(rows), media.CSV, options, Limits())
    frame, reading = timed(lambda: upload.read_frame(list(rules)))
    with opened(Settings.model_validate({"data_dir": scratch / "checks"})) as (pipelines, _):
        began = time.process_time()
        state, seconds = timed(lambda: pipelines.run(pipeline, _Read(frame), options, media.JSON))
        busy = time.process_time() - began
    yield f"Reading {rows:,} rows of 60 columns from CSV", f"{reading:.2f} s"
    invalid = rows - state.steps[0].out
    yield f"Their checks, which find {invalid:,} invalid", f"{seconds:.2f} s ({busy:.2f} s of CPU)"


def _watched(server: Server, work: Callable[[], bytes]) -> tuple[bytes, float, float]:
    """The answer, the seconds, and by how many MB the server's memory grew at most."""
    sizes, done = [server.megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(server.process.memory_info().rss / 1e6)

    threading.Thread(target=watch).start()
    server.reconnect()
    try:
        return *timed(work), max(sizes) - sizes[0]
    finally:
        done.set()


def _read_text(file: Path | io.BytesIO, names: Sequence[str]) -> pa.Table:
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=list(names))
    return pyarrow.csv.read_csv(file, convert_options=options)


def _lookups(reference: int, rows: int, scratch: Path) -> Iterator[Line]:
    write_customers(scratch, reference, min(rows, _MOST_DISTINCT))
    columns = ["name", "street", "city", "postcode"]
    queries = _read_text(scratch / "queries.csv.gz", ["id", *columns])
    body = _as_csv(queries.take(np.arange(rows) % len(queries)))
    steps = [
        {"validate": {"columns": {"name": {"required": True, "severity": "warn"}}}},
        {"lookup": {"index": "benchmark", "on_review": "continue"}},
        {"fuzzy_lookup": {"index": "benchmark"}},
    ]
    with serve("likewise", "serve", "--data-dir", str(scratch / "data")) as server:
        server.call("PUT", _INDEX, json.dumps({"key": "id", "columns": columns}).encode())
        server.call("PUT", f"{_INDEX}/rows", (scratch / "reference.csv.gz").read_bytes(), media.CSV)
        server.call("PUT", "/v1/pipelines/benchmark", json.dumps({"steps": steps}).encode())
        # This brings the index's pages into memory, so that they do not count as the run's.
        server.call("POST", "/v1/pipelines/benchmark/run", _as_csv(queries), media.CSV)
        rates = []
        for label, path in (
            ("Plain fuzzy lookup", f"{_INDEX}/fuzzy-lookup"),
            ("Pipeline", "/v1/pipelines/benchmark/run"),
        ):
            answer, seconds, grown = _watched(server, partial(server.call, "POST", path, body, media.CSV))
            matched = pc.sum(pc.not_equal(_read_text(io.BytesIO(answer), ["_Key"])["_Key"], "")).as_py()
            rates.append(rows / seconds)
            yield (
                f"{label}, {rows:,} rows in {reference:,}",
                f"{rates[-1]:,.0f} rows/s, {matched / rows:.1%} matched, {grown:,.0f} MB beyond the index",
            )
        yield "The pipeline's speed, as a share of the plain lookup's", f"{rates[1] / rates[0]:.0%}"
        yield from _formats(server, _as_csv(queries[:_FORMAT_ROWS]), columns)


def _formats(server: Server, text: bytes, columns: Sequence[str]) -> Iterator[Line]:
    rows = open_file(text, media.CSV, parse_options(Run), Limits()).read_frame(columns)
    for suffix in (".csv", ".tsv", ".jsonl", ".parquet", ".arrow", ".xlsx"):
        form = media.SUFFIXES[suffix]
        body = b"".join(write_file([rows], form, raw=True))
        # The first call imports the format's library.
        server.reconnect()
        server.call("POST", f"{_INDEX}/lookup", b"".join(write_file([rows.slice(0, 1)], form, raw=True)), form)
        _, seconds = timed(partial(server.call, "POST", f"{_INDEX}/lookup", body, form))
        yield f"Exact lookup of {len(rows):,} rows, {suffix} in and out", f"{len(rows) / seconds:,.0f} rows/s"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipelines", description=__doc__)
    for flag, default, text in (
        ("--checked", 1_500_000, "rows of 60 columns to check; 0 for none"),
        ("--rows", 2_000_000, "rows to look up; 0 for none"),
        ("--reference", 1_000_000, "rows to look in"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{text} (default: %(default)s)")
    args = parser.parse_args()
    # The allocator that the service uses.
    pa.set_memory_pool(pa.system_memory_pool())
    print(f"Measuring on {os.cpu_count()} cores", file=sys.stderr)
    print("| What | Likewise |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        checks = _checks(args.checked, Path(scratch)) if args.checked else ()
        for label, value in chain(checks, _lookups(args.reference, args.rows, Path(scratch)) if args.rows else ()):
            print(f"| {label} | {value} |", flush=True)


if __name__ == "__main__":
    main()
