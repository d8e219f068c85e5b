#!/usr/bin/env python3
"""Usage: python3 scripts/run.py TASK [ARGUMENTS]

Sets up .venv when that is needed, then runs a task and passes it the arguments.

  demo       the service, with sample data
  test       the tests, after installing the database servers, browsers and Java that they start
  check      lint, formatting, types and the direction of imports
  lowest     the engine's and some other tests, with bounds checks and the lowest version of each library
  windows    the slow smoke test of Windows' Python under Wine, after installing both
  loads      the slow tests of warehouse loads, beside dbt and under kills
  benchmark  Likewise beside its peers
  following  the benchmark of an index that follows a PostgreSQL table
  entities   the benchmark of resolving, and of lookups on a resolved index
  pipelines  the benchmark of pipelines and file formats
  warehouse  the benchmark of a warehouse load, beside dbt snapshot and COPY
  replicas   the benchmark of several workers and servers
  soak       20 minutes of mixed work on two replicas, with random kills
"""

# Older Pythons must get as far as the message that names the version.
from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Each holds all that the earlier ones do.
TARGETS = [".", ".[dev]", ".[dev,benchmarks]"]
TASKS = {
    "demo": [["likewise", "serve", "--demo"]],
    "test": [["scripts.databases"], ["scripts.browser"], ["scripts.java"], ["pytest", "-n2", "--dist=loadfile"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["scripts.imports"]],
    "lowest": [["scripts.lowest"]],
    "windows": [["scripts.wine"], ["pytest", "tests/slow/test_windows.py"]],
    "loads": [["scripts.databases"], ["pytest", "tests/slow/test_warehouse.py"]],
    "benchmark": [["benchmarks"]],
    "following": [["benchmarks.following"]],
    "entities": [["benchmarks.entities"]],
    "pipelines": [["benchmarks.pipelines"]],
    "warehouse": [["benchmarks.warehouse"]],
    "replicas": [["benchmarks.replicas"]],
    "soak": [["benchmarks.soak"]],
}


def succeeds(*arguments: str, quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else None
    return subprocess.call([str(PYTHON), "-m", *arguments], cwd=ROOT, stdout=output, stderr=output) == 0


def set_up(target: str) -> None:
    """Install the checkout in place, unless that was done for this pyproject.toml in this folder."""
    stamp = VENV / "likewise-installed"
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    enough = [state + each for each in TARGETS[TARGETS.index(target) :]]
    if PYTHON.exists() and stamp.exists() and stamp.read_text() in enough:
        return
    print(f"Installing into {VENV}; the first time takes a minute or two.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, clear=True, symlinks=os.name != "nt")
    if not succeeds("pip", "--version", quiet=True) and not succeeds("ensurepip", quiet=True):
        package = f"python3.{sys.version_info.minor}-venv"
        sys.exit(
            "This Python cannot put pip into a virtual environment, because it lacks a working ensurepip.\n"
            f"On Debian or Ubuntu, run `sudo apt install {package}`, then this command again."
        )
    if not succeeds("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target):
        sys.exit(f"pip could not install the project; its message is above. To start afresh, delete {VENV}.")
    stamp.write_text(state + target)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Likewise needs Python 3.11 or later, and {sys.executable} is {sys.version.split()[0]}.")
    task, *arguments = sys.argv[1:] or [""]
    if task not in TASKS:
        print(__doc__, file=sys.stderr)
        sys.exit(0 if task in ("-h", "--help") else 2)
    set_up(TARGETS[{"demo": 0, "benchmark": 2}.get(task, 1)])
    *earlier, last = TASKS[task]
    if not all(succeeds(*command) for command in earlier):
        sys.exit(1)
    if os.name == "nt":
        sys.exit(not succeeds(*last, *arguments))
    # Becoming the task lets signals reach it.
    os.chdir(ROOT)
    os.execv(PYTHON, [str(PYTHON), "-m", *last, *arguments])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
