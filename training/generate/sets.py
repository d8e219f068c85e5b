"""Puts entities together into labelled sets, and writes these."""

import csv
import gzip
import io
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from training.generate.events import add_events
from training.generate.goods import Goods, Listings
from training.generate.identifiers import Identifiers
from training.generate.items import Codes, Products, Terms, Titles, Variants
from training.generate.kind import Kind, Thing, identity
from training.generate.organisations import Affiliations, Companies, Institutions, Shops, Sites
from training.generate.pen import Pen
from training.generate.people import Customers, People
from training.generate.places import Addresses, Places
from training.generate.words import LOCALES, OTHER_SCRIPTS, language

KINDS: list[type[Kind]] = (
    [People] * 14 + [Customers] * 7 + [Companies] * 7 + [Institutions] * 3 + [Products] * 7 + [Titles] * 3
)
KINDS += [Addresses] * 4 + [Goods] * 4 + [Identifiers] * 3 + [Affiliations, Sites] * 3
KINDS += [Listings, Places, Terms] * 2
KINDS += [Codes, Variants, Shops, Shops]


def between(rng: random.Random, low: float, high: float) -> float:
    """As likely in one order of magnitude as in the next."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw_kind(rng: random.Random, kind: type[Kind], rows: int, lists: Path | None) -> Kind:
    locale = "en_US" if rows > 200_000 else rng.choices(list(LOCALES), list(LOCALES.values()))[0]
    # Chinese names need rules of their own, and so more examples.
    locale = "zh_CN" if kind is People and rows < 5000 and rng.random() < 0.08 else locale
    drawn = kind(rng, language(locale, lists), rows)
    if kind in (Companies, Shops, Sites, Institutions, Places) and drawn.chance(0.3):
        drawn.add_heading()
    return drawn


def population(kind: Kind, count: int, siblings: float) -> dict[str, Thing]:
    """Distinct entities by their identity: `count` of them, or fewer if the kind has not so many."""
    things: dict[str, Thing] = {}
    thing = kind.new()
    for _ in range(count * 4):
        things.setdefault(identity(thing), thing)
        if len(things) == count:
            break
        thing = kind.sibling(thing) if kind.chance(siblings) else kind.new()
    return things


def stub(kind: Kind, thing: Thing, pen: Pen) -> list[str]:
    """A row that shares a little with an entity, and says too little to be anything."""
    row, vague = (
        [""] * len(kind.columns),
        ("city", "region", "country", "sex", "job", "sector", "brand", "year", "venue"),
    )
    if kind.chance(0.5):
        row = [cell * (column in vague) for column, cell in zip(kind.columns, kind.write(thing, pen), strict=True)]
    if not any(row):
        row[0] = pen.smudge(kind.columns[0], kind.fragment(thing), numbers=False)
    return row


@dataclass
class Conditions:
    """How hard a lookup set is."""

    keeper: Pen
    """Writes the reference."""
    asker: Pen
    """Writes the queries."""
    siblings: float
    """The share of reference rows that are easily mistaken for another."""
    unmatched: float
    """The share of queries without a match."""
    hard: float
    """The share of those that are easily mistaken for a reference row."""
    stubs: float = 0
    """The share of reference rows that are mostly blank."""
    attempts: int = 1
    """How often a query is written until it is not clean, like the rows that an exact lookup leaves over."""
    any_column_order: bool = False


def draw_conditions(rng: random.Random, rows: int, siblings: float, dirt: float) -> Conditions:
    keeper = Pen(rng, rng.choice((0, 0, 0, 0.1, 0.4)) * dirt)
    return Conditions(
        keeper=keeper,
        asker=Pen(rng, dirt, like=keeper),
        siblings=siblings,
        unmatched=rng.uniform(0.1, 0.55),
        # Only a large reference can show that siblings are rare, and even that does not rule them out of the queries.
        hard=min(siblings * rng.uniform(1, 3) + rng.uniform(0.05, 0.25), 0.8) if rows > 300 else rng.uniform(0.25, 0.8),
        stubs=rng.choice((0, 0, 0, 0.01, 0.06)),
        attempts=rng.choice((1, 1, 2, 5)),
        any_column_order=True,
    )


def write_lookup(folder: Path, kind: Kind, queries: int, conditions: Conditions) -> None:
    rng, keeper, asker, hard = kind.rng, conditions.keeper, conditions.asker, conditions.hard
    if kind.words.locale in OTHER_SCRIPTS and kind.words.locale != "ja_JP" and kind.chance(0.3):
        rng.choice((keeper, asker)).latin = True
    telling = [
        at for at, column in enumerate(kind.columns) if column in ("name", "phone", "email", "ssn", "register", "site")
    ]
    partial = rng.choice((0, 0, 0.03, 0.2)) * bool(telling and kind.columns[1:])
    known = population(kind, kind.rows, conditions.siblings)
    reference: list[tuple[list[str], Thing | None]] = [(kind.write(thing, keeper), thing) for thing in known.values()]
    stubs = (stub(kind, kind.new(), keeper) for _ in range(round(len(known) * conditions.stubs)))
    reference += [(row, None) for row in stubs if any(row)]
    rng.shuffle(reference)
    listed = [(key, thing) for key, (_, thing) in enumerate(reference, 1) if thing]
    firsts = {identity({"cell": row[0]}) for row, thing in reference if thing}

    def ask(thing: Thing) -> list[str]:
        """Serves queries with and without a match alike, or their dirt would give the label away."""
        clean = "".join(kind.write(thing, keeper)).casefold()
        for _ in range(conditions.attempts):
            row = kind.write(thing, asker)
            if "".join(row).casefold() != clean:
                break
        if kind.chance(partial):
            # A form in which one or two fields are filled.
            kept = rng.choice(telling), rng.randrange(2 * len(row))
            return [cell * (at in kept) for at, cell in enumerate(row)]
        return row

    asked: list[list[str]] = []
    truth = []
    for _ in range(queries * 3):
        key, thing = rng.choice(listed)
        if not kind.chance(conditions.unmatched):
            row = ask(thing)
        elif kind.chance(0.08 * hard):
            key, row = 0, stub(kind, thing, asker)
            if row[0] and identity({"cell": row[0]}) in firsts:
                continue
        else:
            others = (kind.sibling(thing) if kind.chance(hard) else kind.new() for _ in range(10))
            other = next((other for other in others if identity(other) not in known), None)
            key, row = 0, ask(other) if other else []
        if any(row):
            asked.append(row)
            truth += [(len(asked), key)] * bool(key)
        if len(asked) == queries:
            break
    order = _column_order(kind) if conditions.any_column_order else range(len(kind.columns))
    header = ["id", *(kind.columns[at] for at in order)]
    for name, rows in (("reference", [row for row, _ in reference]), ("queries", asked)):
        _save(folder / f"{name}.csv.gz", header, ([key, *[row[at] for at in order]] for key, row in enumerate(rows, 1)))
    _save(folder / "truth.csv.gz", ["query_id", "reference_id"], truth)


def write_group(folder: Path, kind: Kind, *, siblings: float, dirt: float) -> None:
    rng = kind.rng
    repeated = rng.choice((0.001, 0.01, 0.05, 0.15, 0.3, 0.5, 0.8, 1)) if kind.rows > 30 else rng.uniform(0.1, 0.8)
    largest = min(rng.choice((2, 3, 6, 6, 20, 60, 400)), max(kind.rows // 4, 2))
    if isinstance(kind, People) and kind.chance(0.8):
        # Few people are in a table more than a handful of times.
        largest = min(largest, rng.choice((2, 3, 4)))
    if isinstance(kind, Listings | Affiliations) and kind.chance(0.7):
        repeated, largest = 0.8, max(min(rng.choice((12, 60, 300)), kind.rows // 6), 2)
    sizes, left = [], kind.rows
    while left:
        sizes.append(min(int(between(rng, 2, largest + 1)) if kind.chance(repeated) else 1, left))
        left -= sizes[-1]
    keeper = Pen(rng, rng.choice((0, 0.2, 1)) * dirt)
    pens = [Pen(rng, dirt, like=keeper) for _ in range(rng.randint(1, 4))]
    pens[0].latin = kind.words.locale in OTHER_SCRIPTS and kind.words.locale != "ja_JP" and kind.chance(0.2)
    copies, stubs = rng.choice((0, 0.1, 0.4)), rng.choice((0, 0, 0.02))
    clusters = []
    for thing, size in zip(population(kind, len(sizes), siblings).values(), sizes, strict=False):
        rows = [kind.write(thing, keeper)]
        while len(rows) < size:
            rows.append(rng.choice(rows) if kind.chance(copies) else kind.write(thing, rng.choice(pens)))
        clusters.append([stub(kind, thing, keeper)] if size == 1 and kind.columns[1:] and kind.chance(stubs) else rows)
    rng.shuffle(clusters)
    if largest >= 6 and kind.rows > 30 and len(kind.columns) <= 4 and kind.chance(0.3):
        add_events(kind, clusters)
    order = _column_order(kind)
    records = [[*(row[at] for at in order), str(entity)] for entity, rows in enumerate(clusters, 1) for row in rows]
    rng.shuffle(records)
    header = ["id", *(kind.columns[at] for at in order), "entity"]
    _save(folder / "records.csv.gz", header, ([key, *record] for key, record in enumerate(records, 1)))


def _column_order(kind: Kind) -> list[int]:
    order = list(range(len(kind.columns)))
    return kind.rng.sample(order, len(order)) if kind.chance(0.3) else order


def _save(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.getvalue().encode(), compresslevel=1, mtime=0))
