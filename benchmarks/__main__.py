"""Measure Likewise and its peers, one after another on the same table, and print the figures as Markdown."""

import argparse
import importlib
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import commands, features, figures, grouping, likewise, shape_table
from benchmarks.chart import chart
from benchmarks.customers import cached, write_customers, write_duplicates
from benchmarks.figures import CORES, Figures, Measured, Result, table, timed
from benchmarks.peers import LOOKUP_PEERS, lookup_peer
from benchmarks.server import serve
from benchmarks.shapes import SHAPES
from benchmarks.workload import Workload, load

_PEERS = {name.lower().replace("-", ""): name for name in LOOKUP_PEERS}
_OURS = (*likewise.PARTS, *features.PARTS, "commands", "grouping")
_PARTS = (*_OURS, *_PEERS, "splink")
_SHAPE_PEERS = [part for part, name in _PEERS.items() if name in shape_table.PEERS]
_SPLINK = "benchmarks.peers.linkage"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="holds reference.csv.gz and queries.csv.gz (id, then the same columns) "
        "and truth.csv.gz (query_id, reference_id)",
    )
    parser.add_argument("--group", type=Path, metavar="FOLDER", help="holds records.csv.gz (id, the columns, entity)")
    parser.add_argument(
        "--rows", type=int, help="the size of invented tables (default: 1,000,000; for shapes, 5,000 and 200,000)"
    )
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep invented tables here for the next run")
    parser.add_argument("--shapes", action="store_true", help="measure tables and options of other shapes instead")
    parser.add_argument("--python", action="store_true", help="with --shapes: call Likewise in this process")
    parser.add_argument(
        "--only",
        type=lambda names: names.split(","),
        metavar="NAME,...",
        help=f"run these parts: {', '.join(_PARTS)}, or likewise for the first {len(_OURS)}. With --shapes: "
        f"{', '.join(SHAPES)}, and the systems likewise (which always runs), {', '.join(_SHAPE_PEERS)}",
    )
    parser.add_argument("--seconds", type=float, help="the time for each sample of queries (default: 4; shapes: 0.5)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG of top 1 against lookups a second")
    return parser


def _run(name: str, measure: Callable[[Path], Result]) -> Result:
    print(f"Measuring: {name}", end="", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        result, seconds = timed(lambda: measure(Path(scratch)))
    print(f" ({seconds:.0f} s)", file=sys.stderr)
    return result


def _peer(name: str, workload: Workload, seconds: float, scratch: Path) -> Measured:
    return lookup_peer(name)(workload, scratch, seconds)


def _compile(scratch: Path) -> None:
    """The first start on a machine compiles the kernels, and would be measured with the compiler's time and memory."""
    with serve("likewise", "serve", "--data-dir", str(scratch)):
        pass


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read the table: {error}")


def _customers(args: argparse.Namespace, parts: Sequence[str], cache: Path) -> tuple[list[str], dict[str, Figures]]:
    """What was measured on, and each system's figures."""
    rows, seconds = args.rows or 1_000_000, args.seconds or 4
    about, ours, peers = [], Measured(), dict[str, Figures]()
    workload = records = None
    with _reading():
        if set(parts) - {"grouping", "splink"}:
            queries = min(max(rows, 100), 100_000)
            workload = load(
                args.folder or cached(cache, f"customers-{rows}", lambda to: write_customers(to, rows, queries))
            )
            asked = len(workload.queries)
            about.append(f"{len(workload.table):,} rows; {asked:,} queries, {workload.findable(asked):,} with a match")
            rows = args.rows or len(workload.table)
        if {"grouping", "splink"} & set(parts):
            folder = args.group or cached(cache, f"duplicates-{rows}", lambda to: write_duplicates(to, rows))
            records = grouping.load_records(folder)
            if "splink" in parts and records.num_columns != 6:
                raise ValueError("Splink's model needs four columns: a name, a street, a city and a postcode")
            about.append(f"{len(records):,} rows to group")
    if set(parts) & set(_OURS):
        _run("a first start", _compile)
    if workload:
        if set(parts) & set(likewise.PARTS):
            ours, peers["Empty route"] = _run("Likewise", lambda to: likewise.measure(workload, to, parts))
        for part in (part for part in features.PARTS if part in parts):
            ours.figures |= _run(part, partial(features.measure, part, workload))
        if "commands" in parts:
            ours.figures |= _run("commands", partial(commands.measure, workload))
        for name in (name for part, name in _PEERS.items() if part in parts):
            found = _run(name, partial(_peer, name, workload, seconds))
            peers[name] = found.figures
            if ours.keys:
                peers[name][figures.OUR_TOP_1] = workload.recall(ours.keys[: len(found.keys)])
    if "grouping" in parts:
        ours.figures |= _run("grouping", partial(grouping.measure, records))
        if not args.group:
            sparse = cached(cache, f"few-duplicates-{rows}", lambda to: write_duplicates(to, rows, 0.01))
            ours.figures |= _run(
                "grouping 1% duplicates", partial(grouping.measure_sparse, grouping.load_records(sparse))
            )
    if "splink" in parts:
        peers["Splink"] = _run("Splink", partial(importlib.import_module(_SPLINK).measure, records))
    return about, {"Likewise": ours.figures} | {name: found for name, found in peers.items() if found}


def _parts(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[str]:
    """Refuses now what would otherwise fail after minutes."""
    if (args.rows is not None and args.rows < 100) or (args.seconds is not None and args.seconds <= 0):
        parser.error("--rows must be at least 100, and --seconds above 0")
    if args.shapes and (args.folder or args.group or args.chart):
        parser.error("--shapes takes no folder, --group or --chart")
    if args.python and not args.shapes:
        parser.error("--python needs --shapes")
    known = ["likewise", *([*SHAPES, *_SHAPE_PEERS] if args.shapes else _PARTS)]
    # skrub compares every pair, which takes long, so it runs only when it is named.
    parts = list(args.only or (name for name in known if name != "skrub"))
    if unknown := [name for name in parts if name not in known]:
        parser.error(f"--only knows {', '.join(known)}, and not {unknown[0]!r}")
    if args.shapes:
        parts += [] if set(parts) & set(SHAPES) else SHAPES
        parts += [] if set(parts) - set(SHAPES) else [name for name in _SHAPE_PEERS if name != "skrub"]
    elif "likewise" in parts:
        parts += _OURS
    if args.chart and not (set(parts) & {"lookups", *_PEERS} and args.chart.parent.is_dir()):
        parser.error("--chart needs the part lookups or a lookup peer, and a folder that exists")
    try:
        for part in set(parts) & set(_PEERS):
            lookup_peer(_PEERS[part])
        if "splink" in parts:
            importlib.import_module(_SPLINK)
    except ModuleNotFoundError as error:
        parser.error(f"{error}. Run `python3 scripts/run.py benchmark`, which installs it, or choose parts with --only")
    return parts


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    parts = _parts(parser, args)
    machine = f"{CORES} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}"
    with tempfile.TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)
        if args.shapes:
            shapes = [shape for name, shape in SHAPES.items() if name in parts]
            peers = [name for part, name in _PEERS.items() if part in parts]
            sizes = [args.rows] if args.rows else [5000, 200_000]
            print(f"{machine}\n\n{shape_table.measure(shapes, sizes, peers, cache, args.seconds or 0.5, args.python)}")
            return
        about, systems = _customers(args, parts, cache)
    theirs = {name: found for name, found in systems.items() if name != "Likewise"}
    print(f"{'; '.join([*about, machine])}\n\n{table(systems['Likewise'], theirs)}")
    if args.chart:
        args.chart.write_text(chart({name: found for name, found in systems.items() if figures.TOP_1 in found}))


if __name__ == "__main__":
    main()
