"""Measure Likewise and its peers, one after another on the same table, and print the figures as Markdown."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import likewise
from benchmarks.customers import write_customers
from benchmarks.figures import Figures, table
from benchmarks.peers import bm25, empty_route
from benchmarks.workload import Workload, load

Measure = Callable[[Workload, Path], Figures]
PEERS: dict[str, Measure] = {"tantivy": bm25.measure, "Empty route": empty_route.measure}


def _run(name: str, measure: Measure, workload: Workload) -> Figures:
    print(f"Measuring: {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        return measure(workload, Path(scratch))


def _customers(rows: int, queries: int) -> Workload:
    print(f"Inventing {rows:,} customers", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        write_customers(Path(scratch), rows, queries)
        return load(Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="holds reference.csv.gz and queries.csv.gz (id, then the same columns) "
        "and truth.csv.gz (query_id, reference_id)",
    )
    source.add_argument("--rows", type=int, default=1_000_000, help="invent so many customers (default: %(default)s)")
    args = parser.parse_args()
    if args.rows < 1:
        parser.error("--rows must be at least 1")
    try:
        workload = load(args.folder) if args.folder else _customers(args.rows, min(max(args.rows, 100), 100_000))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the table: {error}")
    ours = _run("Likewise", likewise.measure, workload)
    peers = {name: _run(name, measure, workload) for name, measure in PEERS.items()}
    print(
        f"{len(workload.reference):,} rows; {len(workload.queries):,} queries, {workload.findable:,} with a match; "
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n"
    )
    print(table(ours, peers))


if __name__ == "__main__":
    main()
