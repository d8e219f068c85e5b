"""Whole commands, from the start of the interpreter to its exit."""

import subprocess
import sys
from pathlib import Path

import pyarrow.compute as pc

from benchmarks import figures
from benchmarks.client import column
from benchmarks.figures import Figures, median_of, timed
from benchmarks.server import ROOT, default_settings
from benchmarks.workload import Workload, as_csv


def measure(workload: Workload, scratch: Path) -> Figures:
    """`match` gets the first 100 queries that have a match, and their true rows as the reference."""
    queries, truth = zip(
        *[pair for pair in zip(workload.queries, workload.truth, strict=True) if pair[1]][:100], strict=True
    )
    reference, asked = scratch / "reference.csv", scratch / "queries.csv"
    reference.write_bytes(as_csv(workload.table.filter(pc.field("id").isin(list(set().union(*truth))))))
    asked.write_bytes(as_csv(workload.as_table(queries)))
    answer, matching = _run("match", reference, asked, "--key", "id", "--columns", ",".join(workload.columns))
    right = sum(key in keys for key, keys in zip(column(answer, "_Key"), truth, strict=True))
    return {
        figures.MATCH_COMMAND: matching,
        figures.MATCH_RIGHT: right / len(truth),
        figures.HELP_COMMAND: _run("--help")[1],
    }


def _run(*arguments: str | Path) -> tuple[bytes, float]:
    def once() -> bytes:
        command = [sys.executable, "-m", "likewise", *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, env=default_settings(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"likewise {arguments[0]} failed:\n{done.stderr.decode(errors='replace')}")
        return done.stdout

    return median_of(3, lambda: timed(once))
