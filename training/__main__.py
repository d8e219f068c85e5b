"""Train the network for lookups or for grouping on folders of labelled sets."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np

from likewise_engine.runtime.arrays import Records
from training.examples import Examples, group_examples, lookup_examples
from training.network import batches, fit

Sets = list[tuple[Examples, float]]


def gather(task: str, folders: list[Path], share: float) -> Sets:
    """The sets' examples with their parts of `share`. A large set counts for more, but by less than its size."""
    sets = []
    for folder in folders:
        passes = [
            found for found in (lookup_examples if task == "lookup" else group_examples)(folder) if len(found.sizes)
        ]
        sets += [(found, len(found.sizes) ** 0.25 / len(passes)) for found in passes]
    total = sum(size for _, size in sets)
    return [(found, share * size / total) for found, size in sets]


def train(sets: Sets, steps: int, seed: int, networks: int) -> Records:
    rng = np.random.default_rng(seed)
    source = batches([found for found, _ in sets], [share for _, share in sets], rng)
    return np.concatenate([fit(source, steps, rng, partial(print, file=sys.stderr)) for _ in range(networks)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("task", choices=["lookup", "group"])
    parser.add_argument("out", type=Path, metavar="OUT", help="the weights file to write")
    parser.add_argument("--generated", type=Path, nargs="+", required=True, metavar="SET", help="invented sets")
    parser.add_argument("--real", type=Path, nargs="*", default=[], metavar="SET", help="sets of real data")
    parser.add_argument("--real-share", type=float, default=0.3, help="the share of the examples drawn from those")
    parser.add_argument("--steps", type=int, default=8_000)
    parser.add_argument("--networks", type=int, default=3, help="how many to train and average")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    sets = gather(args.task, sorted(args.generated), 1 - args.real_share) + gather(
        args.task, sorted(args.real), args.real_share
    )
    with args.out.open("wb") as file:
        np.save(file, train(sets, args.steps, args.seed, args.networks))


if __name__ == "__main__":
    main()
