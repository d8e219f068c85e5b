"""Tables and options of other shapes than a plain table of customers."""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from benchmarks.customers import Customers, cached, write_kind
from benchmarks.workload import Row, Workload, load
from training.generate.items import Products
from training.generate.kind import Cells, Kind, Thing
from training.generate.organisations import Companies
from training.generate.pen import Pen
from training.generate.places import Places
from training.generate.words import zipf

_MOST_QUERIES = 20_000


class _Companies(Companies):
    def plan(self) -> None:
        super().plan()
        self.plan_homes(0, street=False)
        self.columns, self.located, self.numbers, self.formal = ["name"], False, (), 0.6
        self.trades = zipf(self.words.trades.words)


class _Places(Places):
    def plan(self) -> None:
        super().plan()
        self.columns, self.inline = ["place"], True


class _Descriptions(Products):
    """A product's name and about 35 more words, of which a query rewords some."""

    def plan(self) -> None:
        super().plan()
        self.columns, self.coded, self.loose = ["description"], 0.5, 0.3
        self.terms = zipf(self.words.plain.words, 8)

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        words = [self.phrase(1) if pen.does("other word", 0.1) else word for word in thing["_features"].split()]
        return {"description": " ".join([super().cells(thing, pen)["name"], *words, *thing["_figures"].split()[:5]])}


def _rewritten(workload: Workload, change: Callable[[Row, Row], Row]) -> Workload:
    """`change` gets each row with its source: itself, a query's true row, or any row for a query that has none."""
    rng, by_key = random.Random(1), {row[0]: row for row in workload.reference}
    sources = (by_key[min(keys)] if keys else rng.choice(workload.reference) for keys in workload.truth)
    table = workload.as_table([change(row, row) for row in workload.reference])
    return replace(workload, table=table, queries=list(map(change, workload.queries, sources)))


def _skewed(workload: Workload) -> Workload:
    return _rewritten(workload, lambda row, source: [row[0], "Global " * (int(source[0]) % 2) + row[1]])


def _exact_postcode(workload: Workload) -> Workload:
    return replace(_rewritten(workload, lambda row, source: [*row[:-1], source[-1]]), exact=True)


def _exact_region(workload: Workload) -> Workload:
    def change(row: Row, source: Row) -> Row:
        return [*row[:-1], ("north", "middle", "south")[zlib.crc32(source[-1].encode()) % 3]]

    changed = _rewritten(workload, change)
    return replace(changed, table=changed.table.rename_columns({"postcode": "region"}), exact=True)


def _unmatched(workload: Workload) -> Workload:
    queries = [row for row, keys in zip(workload.queries, workload.truth, strict=True) if not keys]
    return replace(workload, queries=queries, truth=[set() for _ in queries])


def backlog(table: pa.Table) -> tuple[pa.Table, list[pa.Table]]:
    """The rows to build with, and ten writes that add 6% and replace 1.5%: just short of causing a rebuild."""
    built, written = len(table) * 940 // 1000, table.slice(len(table) * 925 // 1000)
    step = -(-len(written) // 10)
    return table.slice(0, built), [written.slice(at, step) for at in range(0, len(written), step)]


@dataclass(frozen=True)
class Shape:
    label: str
    kind: type[Kind]
    change: Callable[[Workload], Workload] = lambda workload: workload
    has_backlog: bool = False
    """The peers get a fresh index all the same."""

    def workload(self, cache: Path, rows: int) -> Workload:
        name, queries = f"shape-{self.kind.__name__.strip('_').lower()}-{rows}", min(4 * rows, _MOST_QUERIES)
        return self.change(load(cached(cache, name, lambda folder: write_kind(folder, self.kind, rows, queries))))


SHAPES = {
    "companies": Shape("Company names", _Companies),
    "places": Shape("Place names", _Places),
    "descriptions": Shape("Long product descriptions", _Descriptions),
    "skewed": Shape("Company names, half sharing a word", _Companies, _skewed),
    "selective": Shape("Customers, `exact` postcode", Customers, _exact_postcode),
    "unselective": Shape("Customers, `exact` region of three", Customers, _exact_region),
    "limit": Shape("Customers, `limit` 100", Customers, lambda workload: replace(workload, limit=100)),
    "unmatched": Shape("Customers, no matches", Customers, _unmatched),
    "textbook": Shape("Company names, `jaro_winkler`", _Companies, lambda plain: replace(plain, jaro_winkler=True)),
    "backlog": Shape("Customers, backlog of changes", Customers, has_backlog=True),
}
