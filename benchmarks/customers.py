"""The tables that are measured when the user brings none. They are equally dirty at every size."""

import gzip
import multiprocessing
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.figures import CORES
from benchmarks.workload import read
from training.generate.kind import Kind
from training.generate.pen import Option, Pen
from training.generate.people import People
from training.generate.sets import Conditions, population, write_lookup
from training.generate.words import language

_PART = 250_000
"""The generator takes over a kilobyte for each row, so a large table is invented in parts, on every core."""


class Customers(People):
    def plan(self) -> None:
        super().plan()
        # What that draws depends on the number of rows, and the towns must not.
        self.rng.seed("benchmark")
        self.doubles, self.generations, self.formal, self.careless = 0.01, 0, 0, False
        self.suffixes = self.boxes = self.numbered = 0
        self.columns = ["name", "street", "city", "postcode"]
        self.numbers = tuple(self.columns)
        self.shown = {"number", "road", "type", "compass", "unit", "city", "postcode"}
        self.compass, self.units, self.middles, self.clues, self.replaces = 0.1, 0.1, 0, 1, False
        self.towns = [
            {"city": self.words.towns.draw(self.rng), "postcode": self.digits(5), "_area": ""} for _ in range(30_000)
        ]


class _SteadyPen(Pen):
    """Makes every mistake at its usual rate, and keeps to the first of each choice of conventions but for lapses."""

    def does(self, habit: str, rate: float) -> bool:
        return self.rng.random() < rate * self.dirt

    def prefers(self, habit: str, options: Sequence[Option]) -> Option:
        return self.rng.choice(options) if self.does(habit, 0.15) else options[0]


def cached(cache: Path, name: str, write: Callable[[Path], None]) -> Path:
    """The folder of this name in `cache`, which `write` fills if it is not there yet."""
    if not (cache / name).exists():
        print(f"Inventing: {name}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            write(Path(scratch) / name)
            (Path(scratch) / name).rename(cache / name)
    return cache / name


def write_kind(folder: Path, kind: type[Kind], rows: int, queries: int, part: int = 0) -> None:
    made = _start(kind, rows, part)
    conditions = Conditions(_SteadyPen(made.rng, 0), _SteadyPen(made.rng, 1.5), siblings=0.1, unmatched=0.2, hard=0.25)
    write_lookup(folder, made, queries, conditions)


def write_customers(folder: Path, rows: int, queries: int) -> None:
    references, asked, truths = zip(*_in_parts(_lookup_part, rows, queries), strict=True)
    _save(folder / "reference.csv.gz", pa.concat_tables(_renumbered(references, "id", references)))
    _save(folder / "queries.csv.gz", _shuffled(_renumbered(asked, "id", asked)))
    pairs = _renumbered(_renumbered(truths, "query_id", asked), "reference_id", references)
    _save(folder / "truth.csv.gz", pa.concat_tables(pairs))


def write_duplicates(folder: Path, rows: int, share: float = 0.3) -> None:
    """This share of the rows are dirty copies, and the others are distinct customers."""
    parts = [part for (part,) in _in_parts(_group_part, rows, round(rows * share))]
    for column in ("id", "entity"):
        parts = _renumbered(parts, column, parts)
    _save(folder / "records.csv.gz", _shuffled(parts))


def _start(kind: type[Kind], rows: int, part: int) -> Kind:
    # Training's seeds start with a number. All parts share their towns, and then go their own ways.
    made = kind(random.Random("benchmark"), language("en_US", None), rows)
    made.rng.seed(f"benchmark {part}")
    return made


def _lookup_part(part: int, rows: int, queries: int) -> list[pa.Table]:
    with tempfile.TemporaryDirectory() as scratch:
        write_kind(Path(scratch), Customers, rows, queries, part)
        return [read(Path(scratch) / f"{name}.csv.gz") for name in ("reference", "queries", "truth")]


def _group_part(part: int, rows: int, copies: int) -> list[pa.Table]:
    kind = _start(Customers, rows, part)
    people = list(population(kind, max(rows - copies, 1), 0.1).values())
    keeper, copier = _SteadyPen(kind.rng, 0), _SteadyPen(kind.rng, 1.5)
    copied = [int(len(people) * kind.rng.random() ** 1.5) for _ in range(rows - len(people))]
    records = [
        [str(at), *kind.write(people[entity], keeper if at < len(people) else copier), str(entity)]
        for at, entity in enumerate([*range(len(people)), *copied])
    ]
    return [pa.table(list(map(list, zip(*records, strict=True))), names=["id", *kind.columns, "entity"])]


def _in_parts(make: Callable[[int, int, int], list[pa.Table]], rows: int, queries: int) -> list[list[pa.Table]]:
    count = -(-rows // _PART)
    if count == 1:
        return [make(0, rows, queries)]
    shares = [[(total + part) // count for part in range(count)] for total in (rows, queries)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(make, range(count), *shares))


def _renumbered(parts: Sequence[pa.Table], column: str, numbered: Sequence[pa.Table]) -> list[pa.Table]:
    """`column` holds numbers of rows in each part of `numbered`. This makes them run through all parts."""
    shifts = accumulate(map(len, numbered), initial=0)
    return [
        part.set_column(
            part.column_names.index(column), column, pc.add(part[column].cast("int64"), shift).cast("string")
        )
        for part, shift in zip(parts, shifts, strict=False)
    ]


def _shuffled(parts: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(parts)
    return table.take(np.random.default_rng(1).permutation(len(table)))


def _save(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb", compresslevel=1) as file:
        pyarrow.csv.write_csv(table, file)
