"""Invent labelled tables: OUT/lookup/*/{reference,queries,truth}.csv.gz and OUT/group/*/records.csv.gz."""

import argparse
import random
from pathlib import Path

from training.generate.goods import Goods, Listings
from training.generate.identifiers import Identifiers
from training.generate.items import Codes, Terms, Titles
from training.generate.kind import Kind
from training.generate.near_misses import Answers, Branches, Grids, Names, Series, Substances
from training.generate.organisations import Affiliations, Brands, Companies, Shops
from training.generate.people import Customers, People
from training.generate.sets import KINDS, between, draw_conditions, draw_kind, write_group, write_lookup
from training.generate.words import language

# The fewest rows, the most rows, and the share of the sets.
_LOOKUP_SIZES = [(3, 30, 50), (30, 300, 20), (300, 5000, 28), (10_000, 50_000, 2)]
_GROUP_SIZES = [(2, 30, 66), (30, 500, 24), (500, 4000, 9.6), (6000, 15_000, 0.4)]
_OFTEN_GROUPED: list[type[Kind]] = [Customers] * 12 + [Brands] * 8 + [Affiliations] * 4 + [Listings] * 3 + [People] * 4
_OFTEN_GROUPED += [Shops] * 6 + [Companies] * 3
_NEARLY_MISSED: list[type[Kind]] = [Substances, Series, Grids, Titles, People, Goods, Branches, People, Series]
_NEARLY_MERGED: list[type[Kind]] = [Names, Names, Answers]
_HUGE = {
    ("lookup", 300): (Customers, 400_000),
    ("lookup", 600): (Companies, 100_000),
    **{("lookup", number): ((People, Customers)[number // 100 % 2], 40_000) for number in range(50, 1000, 100)},
    ("group", 200): (Customers, 200_000),
    **{("group", number): ((People, Customers)[number // 100 % 2], 14_000) for number in range(25, 1000, 100)},
}
"""The largest sets, by their number."""


def make(out: Path, task: str, number: int, seed: int, lists: Path | None) -> None:
    """Write one set, which depends on no other."""
    rng = random.Random(f"{seed} {task} {number}")
    sizes = _LOOKUP_SIZES if task == "lookup" else _GROUP_SIZES
    low, high, _ = rng.choices(sizes, [share for *_, share in sizes])[0]
    rows = round(between(rng, low, high))
    kinds = KINDS + _OFTEN_GROUPED * (task == "group")
    chosen = rng.choice([kind for kind in kinds if rows < 8000 or kind not in (Codes, Terms, Identifiers)])
    chosen, rows = _HUGE.get((task, number), (chosen, rows))
    kind, folder = draw_kind(rng, chosen, rows, lists), out / task / f"{chosen.__name__.lower()}-{number}"
    siblings, dirt = rng.choice((0, 0, 0.05, 0.1, 0.25, 0.5)), between(rng, 0.3, 2.4)
    # Wherever people are listed with their homes, some live together.
    siblings = siblings or 0.15 * (chosen is Customers or (chosen is People and (task == "group" or rows > 10_000)))
    if task == "group":
        write_group(
            folder,
            kind,
            siblings=max(
                siblings,
                rng.choice((0.3, 0.5) if chosen in (Brands, Affiliations) else (0.08, 0.2))
                * (rows < 30 or chosen in _OFTEN_GROUPED),
            ),
            dirt=dirt * 0.8,
        )
    else:
        queries = 5000 if rows > 150_000 else 1500 if rows > 8000 else min(40 + rows * 3, rng.randint(300, 1100))
        conditions = draw_conditions(rng, rows, siblings, dirt)
        if chosen is Customers:
            # A new customer is often a relative of an old one, however few the table has.
            conditions.hard = rng.uniform(0.4, 0.8)
        write_lookup(folder, kind, queries, conditions)


def make_near_misses(out: Path, number: int, seed: int, lists: Path | None) -> None:
    """Write a lookup set whose queries are often a near miss, whatever its reference is like."""
    rng = random.Random(f"{seed} near misses {number}")
    chosen, rows = (
        _NEARLY_MISSED[number % len(_NEARLY_MISSED)],
        round(between(rng, *rng.choice(((5, 30), (500, 3000))))),
    )
    kind = chosen(rng, language("zh_CN" if chosen is People else rng.choice(("en_US", "en_US", "de_DE")), lists), rows)
    conditions = draw_conditions(rng, rows, rng.choice((0, 0, 0.2)), between(rng, 0.6, 2))
    conditions.hard, conditions.unmatched = 0.8, 0.5
    write_lookup(out / "lookup" / f"near-{chosen.__name__.lower()}-{number}", kind, min(100 + rows, 700), conditions)


def make_near_merges(out: Path, number: int, seed: int, lists: Path | None) -> None:
    """Write a small grouping set, with few rows to show what tells its things apart."""
    rng, chosen = random.Random(f"{seed} near merges {number}"), _NEARLY_MERGED[number % len(_NEARLY_MERGED)]
    rows = round(between(rng, 3, 25))
    kind = chosen(rng, language("en_US", lists), rows)
    folder = out / "group" / f"near-{chosen.__name__.lower()}-{number}"
    write_group(folder, kind, siblings=0.3 if chosen is Names else 0.5, dirt=between(rng, 0.3, 1.2))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.generate", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--sets", type=int, default=600, help="so many for lookups, and half as many again for grouping"
    )
    parser.add_argument("--words", type=Path, metavar="DIR", help="lists of real names and places with their weights")
    args = parser.parse_args()
    if args.out.is_dir() and any(args.out.iterdir()):
        parser.error(f"{args.out} is not empty, and two runs must not be mixed")
    for task, count in (("lookup", args.sets), ("group", args.sets * 3 // 2)):
        for number in range(1, count + 1):
            make(args.out, task, number, args.seed, args.words)
    for number in range(args.sets // 3):
        make_near_misses(args.out, number, args.seed, args.words)
    for number in range(args.sets // 6):
        make_near_merges(args.out, number, args.seed, args.words)


if __name__ == "__main__":
    main()
