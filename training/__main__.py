"""Train the network for lookups or for grouping on folders of labelled sets."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from likewise_engine.model.network import aligned
from likewise_engine.runtime.arrays import Records
from training.batches import batches
from training.examples import Examples, group_examples, lookup_examples
from training.labelled import Clusters, group_variants, lookup_variants, read_records, seeded
from training.network import RECIPES, fit

Sets = list[tuple[Examples, float]]
Named = dict[str, list[Examples]]


_CAUTION = {"lookup": 0.0, "group": 0.4}
"""Taken from the log odds. Most batches have fewer duplicates than the labelled sets, and so more look-alikes."""
_CROWD = range(5_000, 12_000)
"""The sizes of the invented sets whose rows are put around other sets."""


def examples_of(task: str, folders: list[Path], real: bool, crowds: list[Clusters], first: Records | None) -> Named:
    """For grouping, `first` are the weights of a first judgement, and the examples are then of both."""
    found = {}
    for folder in sorted(folders):
        if task == "lookup":
            made: Iterator[Examples] = map(lookup_examples, lookup_variants(folder, real))
        else:
            variants = (each for each in group_variants(folder, real, crowds) if len(each.rows))
            made = (examples for each in variants for examples in group_examples(each, first, seeded(folder)))
        found[folder.name] = [examples for examples in made if len(examples.sizes)]
    return found


def crowds_among(folders: list[Path]) -> list[Clusters]:
    return [each for each in map(read_records, sorted(folders)) if each.entities.max() in _CROWD]


def weigh(sets: Named, share: float, real: bool) -> Sets:
    """Each set's part of `share`. A large one counts for more, but by less than its size.

    Real sets whose names start with the same word have one origin, and together count for less than their number.
    """
    origins = Counter(name.partition("-")[0] for name in sets)
    sizes = [
        (found, len(found.sizes) ** 0.25 / len(variants) / origins[name.partition("-")[0]] ** (0.4 * real))
        for name, variants in sets.items()
        for found in variants
    ]
    total = sum(size for _, size in sizes)
    return [(found, share * size / total) for found, size in sizes]


def train(task: str, sets: Sets, steps: int, seed: int, networks: int) -> Records:
    rng = np.random.default_rng(seed)
    source = batches([found for found, _ in sets], [share for _, share in sets], rng)
    recipes, report = islice(cycle(RECIPES[task]), networks), partial(print, file=sys.stderr)
    weights = np.concatenate([fit(source, recipe, steps, rng, report) for recipe in recipes])
    weights["out_bias"] -= _CAUTION[task]
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("task", choices=["lookup", "group"])
    parser.add_argument("out", type=Path, metavar="OUT", help="the weights file to write")
    parser.add_argument("--generated", type=Path, nargs="+", required=True, metavar="SET", help="invented sets")
    parser.add_argument("--real", type=Path, nargs="*", default=[], metavar="SET", help="sets of real data")
    parser.add_argument("--real-share", type=float, default=0.5, help="the share of the examples drawn from those")
    parser.add_argument("--steps", type=int, default=8_000)
    parser.add_argument("--networks", type=int, default=3, help="how many to train and average")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    crowds = crowds_among(args.generated) if args.task == "group" else []

    first = None
    if args.task == "group":
        # It has seen no real set, and so errs on those as the final one will on a user's.
        invented = weigh(examples_of("group", args.generated[::3], False, [], None), 1, False)
        first = aligned(train("group", invented, args.steps // 2, args.seed, 1))
    sets = []
    for folders, share, real in ((args.generated, 1 - args.real_share, False), (args.real, args.real_share, True)):
        sets += weigh(examples_of(args.task, folders, real, crowds, first), share, real)
    with args.out.open("wb") as file:
        np.save(file, train(args.task, sets, args.steps, args.seed, args.networks))


if __name__ == "__main__":
    main()
