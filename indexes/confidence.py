"""From evidence to odds: a small network, evaluated pair by pair so that a row scores the same in any batch.

One network reads each column by itself, so it serves any number of columns. Its outputs are pooled, and a second one
adds how the rival stands among the others. The result is the log odds of the rival against "none of these".
"""

from enum import IntEnum, auto
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np

from indexes.evidence import EVIDENCE, Cell, Side
from indexes.jit import Doubles, Floats, Hashes, Ints, Record, Records, kernel, vectorised
from indexes.parallel import scratch
from indexes.profile import CROWDING, Profile, Trait
from indexes.search import Rivals

Task = Literal["lookup", "group"]


class Standing(IntEnum):
    """Of a rival as a whole."""

    SIMILARITY = 0
    GRAMS = auto()
    AGREED = auto()
    SIMILARITY_LEAD = auto()
    GRAMS_LEAD = auto()
    AGREED_LEAD = auto()
    BEST_OTHER = auto()
    COMPARED = auto()


STANDING = len(Standing)
SETTING = len(Trait) + CROWDING
WIDTH, HEAD = 32, 32
POOLED = 2 * WIDTH + STANDING + CROWDING
WEIGHTS = np.dtype(
    [
        ("evidence", "f4", (EVIDENCE, WIDTH)),
        ("setting", "f4", (SETTING, WIDTH)),
        ("first_bias", "f4", WIDTH),
        ("second", "f4", (WIDTH, WIDTH)),
        ("second_bias", "f4", WIDTH),
        ("head", "f4", (POOLED, HEAD)),
        ("head_bias", "f4", HEAD),
        ("out", "f4", HEAD),
        ("out_bias", "f4", 1),
    ]
)
_LAYERS = np.dtype([("first", "f4", WIDTH), ("second", "f4", WIDTH), ("pooled", "f4", POOLED), ("head", "f4", HEAD)])
_LEADS = 3
_LEAST_OTHER = 0.4
"""A search that stops early never sees weak rivals, so having one must count the same as having none."""


@cache
def shipped_weights(task: Task) -> Records:
    with (files("indexes") / "models" / f"{task}.npy").open("rb") as file:
        weights: Records = np.load(file)
    return weights


class Judge(NamedTuple):
    """A network, set up for one table's columns."""

    weights: Records
    biases: Floats
    """For each column, what the table's profile adds to the first layer."""
    shares: Floats
    """Each column's weight over the mean weight; 0 for one that is not compared."""
    crowding: Floats

    @classmethod
    def of(cls, weights: Records, profile: Profile, column_weights: Doubles) -> "Judge":
        biases = (settings_of(profile)[:, :, None] * weights["setting"]).sum(axis=1) + weights["first_bias"]
        shares = column_weights / column_weights[column_weights > 0].mean()
        return cls(weights, biases, shares.astype(np.float32), profile.crowding)

    def log_odds(self, rivals: Rivals, entities: Hashes) -> Doubles:
        """For each rival that has evidence. `entities` has each one's entity or 0, or is empty."""
        odds, standing = np.empty(len(rivals.items)), np.empty((len(rivals.items), STANDING), np.float32)
        _judge(
            self, rivals.offsets, rivals.scored, rivals.evidence, entities, standing, scratch("layers", _LAYERS), odds
        )
        return odds


def settings_of(profile: Profile) -> Floats:
    return np.hstack([profile.traits, np.tile(profile.crowding, (len(profile.traits), 1))])


@kernel
def fill_standing(offsets: Ints, scored: Ints, evidence: Floats, shares: Floats, entities: Hashes, out: Floats) -> None:
    for query in range(len(scored)):
        first, stop = offsets[query], offsets[query] + scored[query]
        for rival in range(first, stop):
            similarity = grams = agreed = compared = 0.0
            for column in range(len(shares)):
                share, squashed = shares[column], evidence[rival, column, Cell.AGREED.value]
                compared += share * evidence[rival, column, Cell.COMPARED.value]
                similarity += share * evidence[rival, column, Cell.SIMILARITY.value]
                grams += share * evidence[rival, column, Side.GRAMS_ANYWHERE.value]
                agreed += share * squashed / (1 - squashed)
            out[rival, Standing.SIMILARITY.value] = similarity / max(compared, 1e-9)
            out[rival, Standing.GRAMS.value] = grams / max(compared, 1e-9)
            out[rival, Standing.AGREED.value] = agreed / (agreed + 1)
            out[rival, Standing.COMPARED.value] = compared / (compared + 3)
        for rival in range(first, stop):
            entity = entities[rival] if len(entities) else np.uint64(0)
            for measure in range(_LEADS):
                best = _LEAST_OTHER
                for other in range(first, stop):
                    if other != rival and not (entity and entities[other] == entity):
                        best = max(best, out[other, measure])
                lead = out[rival, measure] - best
                out[rival, _LEADS + measure] = lead / (abs(lead) + 0.15)
                if measure == Standing.SIMILARITY.value:
                    out[rival, Standing.BEST_OTHER.value] = best


@vectorised
def _forward(weights: Record, judge: Judge, evidence: Floats, standing: Floats, layers: Record) -> float:
    zero = np.float32(0)
    for unit in range(2 * WIDTH):
        layers.pooled[unit] = 0
    for column in range(len(judge.shares)):
        if not judge.shares[column]:
            continue
        for unit in range(WIDTH):
            layers.first[unit], layers.second[unit] = judge.biases[column, unit], weights.second_bias[unit]
        for at in range(EVIDENCE):
            value = evidence[column, at]
            for unit in range(WIDTH):
                layers.first[unit] += value * weights.evidence[at, unit]
        for at in range(WIDTH):
            value = max(layers.first[at], zero)
            for unit in range(WIDTH):
                layers.second[unit] += value * weights.second[at, unit]
        share = judge.shares[column]
        for unit in range(WIDTH):
            value = max(layers.second[unit], zero)
            layers.pooled[unit] += value * share
            layers.pooled[WIDTH + unit] = max(layers.pooled[WIDTH + unit], value * min(share, np.float32(1)))
    for at in range(STANDING):
        layers.pooled[2 * WIDTH + at] = standing[at]
    for at in range(CROWDING):
        layers.pooled[2 * WIDTH + STANDING + at] = judge.crowding[at]
    for unit in range(HEAD):
        layers.head[unit] = weights.head_bias[unit]
    for at in range(POOLED):
        value = layers.pooled[at]
        for unit in range(HEAD):
            layers.head[unit] += value * weights.head[at, unit]
    odds = weights.out_bias[0]
    for unit in range(HEAD):
        odds += max(layers.head[unit], zero) * weights.out[unit]
    return float(odds)


@kernel
def _judge(
    judge: Judge,
    offsets: Ints,
    scored: Ints,
    evidence: Floats,
    entities: Hashes,
    standing: Floats,
    layers: Records,
    odds: Doubles,
) -> None:
    fill_standing(offsets, scored, evidence, judge.shares, entities, standing)
    for query in range(len(scored)):
        for rival in range(offsets[query], offsets[query] + scored[query]):
            odds[rival] = _forward(judge.weights[0], judge, evidence[rival], standing[rival], layers[0])
