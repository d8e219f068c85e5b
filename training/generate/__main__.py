"""Invent labelled tables: OUT/lookup/*/{reference,queries,truth}.csv.gz and OUT/group/*/records.csv.gz."""

import argparse
import random
from pathlib import Path

from training.generate.items import Codes, Terms
from training.generate.organisations import Companies
from training.generate.people import People
from training.generate.sets import KINDS, between, draw_conditions, draw_kind, write_group, write_lookup

# The fewest rows, the most rows, and the share of the sets.
_LOOKUP_SIZES = [(3, 30, 44), (30, 300, 19), (300, 8000, 33), (20_000, 200_000, 4)]
_GROUP_SIZES = [(3, 30, 35), (30, 500, 25), (500, 8000, 34), (8000, 50_000, 6)]
_HUGE = {
    ("lookup", 300): (People, 1_000_000),
    ("lookup", 600): (Companies, 1_000_000),
    ("group", 200): (People, 1_000_000),
    ("group", 300): (Companies, 300_000),
    **{("group", number): (People, 150_000) for number in range(25, 400, 50)},
}
"""The largest sets, by their number."""


def make(out: Path, task: str, number: int, seed: int, lists: Path | None) -> None:
    """Write one set, which depends on no other."""
    rng = random.Random(f"{seed} {task} {number}")
    sizes = _LOOKUP_SIZES if task == "lookup" else _GROUP_SIZES
    low, high, _ = rng.choices(sizes, [share for *_, share in sizes])[0]
    rows = round(between(rng, low, high))
    chosen = rng.choice([kind for kind in KINDS if rows < 8000 or kind not in (Codes, Terms)])
    chosen, rows = _HUGE.get((task, number), (chosen, rows))
    kind, folder = draw_kind(rng, chosen, rows, lists), out / task / f"{chosen.__name__.lower()}-{number}"
    siblings, dirt = rng.choice((0, 0, 0.05, 0.1, 0.25, 0.5)), between(rng, 0.3, 2.4)
    if task == "group":
        # Wherever people are listed with their homes, some live together.
        siblings = siblings or 0.1 * (chosen is People)
        write_group(folder, kind, siblings=siblings, dirt=dirt * 0.8)
    else:
        queries = 5000 if rows > 150_000 else 1500 if rows > 8000 else min(40 + rows * 3, rng.randint(300, 1100))
        write_lookup(folder, kind, queries, draw_conditions(rng, siblings, dirt))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.generate", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sets", type=int, default=600, help="lookup sets; half as many group sets come with them")
    parser.add_argument("--words", type=Path, metavar="DIR", help="lists of real names and places with their weights")
    args = parser.parse_args()
    if args.out.is_dir() and any(args.out.iterdir()):
        parser.error(f"{args.out} is not empty, and two runs must not be mixed")
    for task, count in (("lookup", args.sets), ("group", -(-args.sets // 2))):
        for number in range(1, count + 1):
            make(args.out, task, number, args.seed, args.words)


if __name__ == "__main__":
    main()
