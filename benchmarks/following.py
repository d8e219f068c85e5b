"""Measure an index that follows a PostgreSQL table through triggers, and print the figures as Markdown.

The service, the database, the writer and the client share this machine, all with default settings.
"""

import argparse
import asyncio
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import cycle, product
from pathlib import Path
from typing import Any

import asyncpg

from benchmarks.customers import write_customers
from benchmarks.figures import timed
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, load
from scripts.databases import postgres

_INDEX = "/v1/indexes/benchmark"
_RATE, _ROWS_IN_A_STATEMENT = 5000, 50


async def _fill(url: str, workload: Workload) -> None:
    connection = await asyncpg.connect(url)
    columns = ", ".join(f"{name} text" for name in workload.columns)
    await connection.execute(f"CREATE TABLE customers (id int, {columns})")
    rows = ((key, *row[1:]) for key, row in enumerate(workload.reference))
    await connection.copy_records_to_table("customers", records=rows)
    await connection.execute("ALTER TABLE customers ADD PRIMARY KEY (id)")
    await connection.execute("VACUUM ANALYZE customers")
    await connection.execute("CHECKPOINT")
    await connection.close()


def _name(server: Server, key: int) -> Any:
    return json.loads(server.call("GET", f"{_INDEX}/rows/{key}"))["name"]


async def _delays(url: str, server: Server, rows: int, commits: int) -> list[float]:
    """For single-row updates, the seconds from sending each until a request shows it."""
    connection, draw, delays = await asyncpg.connect(url), random.Random(1), []
    for number in range(commits):
        key, name = draw.randrange(rows), f"Renamed Customer {number}"
        start = time.perf_counter()
        await connection.execute("UPDATE customers SET name = $1 WHERE id = $2", name, key)
        while _name(server, key) != name:
            time.sleep(0.0005)
        delays.append(time.perf_counter() - start)
        await asyncio.sleep(0.05)
    await connection.close()
    return delays


async def _write(url: str, workload: Workload, seconds: float) -> tuple[float, int, str]:
    """Give random rows the names of others. Returns the rows changed in a second, and the last change."""
    connection, draw, rows = await asyncpg.connect(url), random.Random(2), workload.reference
    update = (
        "UPDATE customers c SET name = new.name FROM unnest($1::int[], $2::text[]) new(id, name) WHERE c.id = new.id"
    )
    start, changed = time.perf_counter(), 0
    while changed < _RATE * seconds:
        keys = draw.sample(range(len(rows)), _ROWS_IN_A_STATEMENT)
        names = [draw.choice(rows)[1] for _ in keys]
        await asyncio.sleep(start + changed / _RATE - time.perf_counter())
        await connection.execute(update, keys, names)
        changed += len(keys)
    rate = changed / (time.perf_counter() - start)
    await connection.close()
    return rate, keys[-1], names[-1]


def _look_up(server: Server, workload: Workload, seconds: float) -> tuple[float, float]:
    """The fuzzy lookups in a second, in requests of 1,000 rows, and the most seconds that the index was behind."""
    queries = [dict(zip(workload.columns, row[1:], strict=True)) for row in workload.queries]
    batches = [queries[at : at + 1000] for at in range(0, len(queries), 1000)]
    bodies = cycle([(len(rows), json.dumps({"rows": rows}).encode()) for rows in batches])
    server.reconnect()
    start, done, behind = time.perf_counter(), 0, 0.0
    while (elapsed := time.perf_counter() - start) < seconds:
        count, body = next(bodies)
        server.call("POST", f"{_INDEX}/fuzzy-lookup", body)
        done += count
        synced_at = datetime.fromisoformat(json.loads(server.call("GET", _INDEX))["synced_at"])
        behind = max(behind, time.time() - synced_at.timestamp())
    return done / elapsed, behind


def measure(workload: Workload, seconds: float, scratch: Path) -> dict[str, str]:
    with postgres() as database:
        url, config = database.url(), scratch / "likewise.toml"
        asyncio.run(_fill(url, workload))
        config.write_text(f'data_dir = "data"\nconnections.shop.url = "{url}"')
        source = {"connection": "shop", "table": "customers", "sync": "triggers"}
        definition = json.dumps({"columns": workload.columns, "source": source}).encode()
        with serve("likewise", "serve", "--config", str(config)) as server, ThreadPoolExecutor(1) as beside:
            _, loading = timed(lambda: server.call("PUT", _INDEX, definition))
            _look_up(server, workload, seconds / 30)
            at_rest, _ = _look_up(server, workload, seconds / 4)
            delays = asyncio.run(_delays(url, server, len(workload.reference), 2 + int(4 * seconds)))
            writing = beside.submit(asyncio.run, _write(url, workload, seconds))
            meanwhile, behind = _look_up(server, workload, seconds)
            rate, key, name = writing.result()
            server.call("POST", f"{_INDEX}/lookup", b'{"rows": [{"id": 0}], "on": ["id"], "fresh": true}')
            if _name(server, key) != name:
                raise RuntimeError("The index has not followed the table.")
    return {
        "First load, s": f"{loading:.1f}",
        "From commit to visible, median ms": f"{statistics.median(delays) * 1000:.1f}",
        "From commit to visible, 99th percentile ms": f"{statistics.quantiles(delays, n=100)[-1] * 1000:.1f}",
        f"Rows changed/s, for {seconds:g} s": f"{rate:,.0f}",
        "Furthest behind meanwhile, s": f"{behind:.1f}",
        "Fuzzy lookups/s, at rest": f"{at_rest:,.0f}",
        "Fuzzy lookups/s, meanwhile": f"{meanwhile:,.0f}",
        "Share of their speed that lookups keep": f"{meanwhile / at_rest:.0%}",
    }


def measure_writers(seconds: float, scratch: Path) -> dict[str, str]:
    """What the triggers cost those who write to the table. In a full run, a figure is the median of three turns."""
    config, insert = scratch / "likewise.toml", scratch / "insert.sql"
    insert.write_text("INSERT INTO customers (name) VALUES ('John Sward')")
    ways = {"no triggers": None, "triggers without NOTIFY": ["--no-notify"], "triggers": []}
    rates = defaultdict(list)
    with postgres() as database:
        url = database.url()
        config.write_text(f'connections.shop.url = "{url}"')
        for _, (way, flags) in product(range(3 if seconds >= 20 else 1), ways.items()):
            _output("psql", url, "-c", "DROP TABLE IF EXISTS customers; CREATE TABLE customers (id serial, name text)")
            if flags is not None:
                command = ["triggers", "sql", "--config", config, "shop", "customers", "--key", "id", *flags]
                _output("psql", url, "-v", "ON_ERROR_STOP=1", text=_output(sys.executable, "-m", "likewise", *command))
            for clients in (1, 8):
                report = _output("pgbench", url, "-n", "-f", insert, "-c", clients, "-T", math.ceil(seconds / 20))
                rates[clients, way].append(float(report.partition("tps = ")[2].split()[0]))
    return {
        f"Single-row inserts/s, {clients} at once, {way}": f"{statistics.median(rates[clients, way]):,.0f}"
        for clients, way in product((1, 8), ways)
    }


def _output(*command: object, text: str = "") -> str:
    return subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.following", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="invent so many customers (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=60, help="how long the writer runs (default: %(default)s)")
    args = parser.parse_args()
    if args.rows < _ROWS_IN_A_STATEMENT or args.seconds <= 0:
        parser.error(f"--rows must be at least {_ROWS_IN_A_STATEMENT}, and --seconds more than 0")
    print(f"Inventing {args.rows:,} customers", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        write_customers(Path(scratch), args.rows, min(args.rows, 100_000))
        figures = measure(load(Path(scratch)), args.seconds, Path(scratch))
        figures |= measure_writers(args.seconds, Path(scratch))
    print(f"{args.rows:,} rows; {os.cpu_count()} cores\n\n| | Likewise |\n|---|--:|")
    print("\n".join(f"| {label} | {value} |" for label, value in figures.items()))


if __name__ == "__main__":
    main()
