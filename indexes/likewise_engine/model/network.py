"""From evidence to odds: a small network, evaluated pair by pair so that a row scores the same in any batch.

One network reads each column by itself, so it serves any number of columns. Its outputs are pooled, and a second one
adds how the rival stands among the others. The result is the log odds of the rival against "none of these".
Several such networks, trained from different seeds, are averaged: on unfamiliar tables each errs in its own way.
"""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import IO, Annotated, Literal, NamedTuple

import numpy as np

from likewise_engine.errors import InvalidInput
from likewise_engine.model.candidate_features import STANDING, fill_standing, mean_share
from likewise_engine.model.simd_layer import WIDTH, layer
from likewise_engine.model.table_profile import CROWDING, Profile, Trait
from likewise_engine.model.vetoes import Rates, Vetoes, apply_vetoes
from likewise_engine.retrieval.search import Rivals
from likewise_engine.runtime.arrays import Doubles, Floats, Floats2D, Floats3D, Hashes, Ints, Record, Records
from likewise_engine.runtime.jit import fixed_kernel, inner, vectorised
from likewise_engine.runtime.parallel import scratch, untouched
from likewise_engine.similarity.pair_features import EVIDENCE, Cell
from likewise_engine.text.kinds import KINDS

Task = Literal["lookup", "group"]


SETTING = len(Trait) + len(KINDS) + CROWDING
POOLED = 2 * WIDTH + STANDING + CROWDING
WEIGHTS = np.dtype(
    [
        ("evidence", "f4", (EVIDENCE, WIDTH)),
        ("setting", "f4", (SETTING, WIDTH)),
        ("first_bias", "f4", WIDTH),
        ("second", "f4", (WIDTH, WIDTH)),
        ("second_bias", "f4", WIDTH),
        ("head", "f4", (POOLED, WIDTH)),
        ("head_bias", "f4", WIDTH),
        ("out", "f4", WIDTH),
        ("out_bias", "f4", 1),
    ]
)
_ALIGNED = np.dtype([*WEIGHTS.descr, ("padding", "u1", -WEIGHTS.itemsize % 64)])
"""No vector then straddles two lines of the cache, which would halve the speed."""
_LAYERS = np.dtype([("first", "f4", WIDTH), ("second", "f4", WIDTH), ("pooled", "f4", POOLED)])
NO_ENTITIES = np.empty(0, np.uint64)
_CLEAR, _AGREED = 6.0, 3.5
"""Log odds beyond which the word of one network is taken, and that of two."""
_HOPELESS = 4.0
"""In a lookup, a rival that is so far behind "none of these" is not judged again."""
MOST_SUMMED = 8
"""Of more columns than this the mean counts and not the sum, or in many long ones chance would add up to a match."""


def load_weights(task: Task, path: Traversable | None = None) -> Records:
    """The weights in this file or, with None, the shipped ones."""
    if path is None:
        return _shipped(task)
    try:
        with path.open("rb") as file:
            weights = np.lib.format.read_array(file)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The weights file {path} cannot be read: {error}") from None
    if (
        weights.dtype != WEIGHTS
        or weights.ndim != 1
        or not len(weights)
        or not np.isfinite(weights.view(np.float32)).all()
    ):
        raise InvalidInput(f"The weights file {path} does not fit this version's network. Train it again.")
    return aligned(weights)


@cache
def _shipped(task: Task) -> Records:
    return load_weights(task, files("likewise_engine.model") / "weights" / f"{task}.npy")


def aligned(weights: Records) -> Records:
    """As a `Judge` needs them."""
    padded = untouched(_ALIGNED, len(weights))
    padded[list(WEIGHTS.names or ())] = weights
    return padded


def save_weights(weights: Records, file: IO[bytes]) -> None:
    np.save(file, weights[list(WEIGHTS.names or ())].astype(WEIGHTS))


class Judge(NamedTuple):
    """The networks, set up for one table's columns."""

    weights: Annotated[Records, _ALIGNED]
    biases: Floats3D
    """For each network and column, what the table's profile adds to the first layer."""
    shares: Floats
    """Each column's weight."""
    crowding: Floats
    competing: bool
    """Whether the rivals compete for one input, as in a lookup."""
    vetoes: Vetoes

    @classmethod
    def of(
        cls, weights: Records, profile: Profile, columns: Records, competing: bool, rates: Rates | None = None
    ) -> "Judge":
        settings = settings_of(profile, columns)
        biases = (settings[:, :, None] * weights["setting"][:, None]).sum(axis=2) + weights["first_bias"][:, None]
        shares = columns["weight"].astype(np.float32)
        return cls(weights, biases, shares, profile.crowding, competing, Vetoes.of(profile, columns, competing, rates))

    def log_odds(self, rivals: Rivals, entities: Hashes) -> Doubles:
        """For each rival that has evidence. `entities` has each one's entity or 0, or is empty."""
        odds, standing = np.empty(len(rivals.items)), np.empty((len(rivals.items), STANDING), np.float32)
        _judge(
            self, rivals.offsets, rivals.scored, rivals.evidence, entities, standing, scratch("layers", _LAYERS), odds
        )
        return odds


def settings_of(profile: Profile, columns: Records) -> Floats:
    kinds = np.eye(len(KINDS), dtype=np.float32)[columns["kind"]]
    return np.hstack([profile.traits, kinds, np.tile(profile.crowding, (len(profile.traits), 1))])


@vectorised
def _forward(weights: Record, biases: Floats, shares: Floats, evidence: Floats, layers: Record) -> float:
    """The standing and the crowding must be in place at the end of `layers.pooled`."""
    for unit in range(2 * WIDTH):
        layers.pooled[unit] = 0
    mean, count = np.float32(mean_share(evidence, shares)), 0
    for column in range(len(shares)):
        if not evidence[column, Cell.INPUT_BLANK.value]:
            share, count = shares[column] / mean, count + 1
            layer(evidence[column], weights.evidence, biases[column], layers.first)
            layer(layers.first, weights.second, weights.second_bias, layers.second)
            for unit in range(WIDTH):
                layers.pooled[unit] += layers.second[unit] * share
            for unit in range(WIDTH):
                value, most = layers.second[unit] * min(share, np.float32(1)), layers.pooled[WIDTH + unit]
                layers.pooled[WIDTH + unit] = value if value > most else most
    for unit in range(WIDTH if count > MOST_SUMMED else 0):
        layers.pooled[unit] *= np.float32(MOST_SUMMED / count)
    layer(layers.pooled, weights.head, weights.head_bias, layers.first)
    odds = weights.out_bias[0]
    for unit in range(WIDTH):
        odds += layers.first[unit] * weights.out[unit]
    return float(odds)


@inner
def _lead(odds: Doubles) -> float:
    """How far the best candidate is ahead of all others and of "none of these"."""
    best = second = 0.0
    for own in odds:
        best, second = max(best, own), max(second, min(best, own))
    return best - second


@fixed_kernel
def _judge(
    judge: Judge,
    offsets: Ints,
    scored: Ints,
    evidence: Floats3D,
    entities: Hashes,
    standing: Floats2D,
    layers: Annotated[Records, _LAYERS],
    odds: Doubles,
) -> None:
    for at in range(CROWDING):
        layers[0].pooled[2 * WIDTH + STANDING + at] = judge.crowding[at]
    for query in range(len(scored)):
        first, stop = offsets[query], offsets[query] + scored[query]
        fill_standing(offsets[query:], scored[query : query + 1], evidence, judge.shares, entities, standing)
        for member in range(len(judge.weights)):
            if member and judge.competing and _lead(odds[first:stop]) > (_CLEAR if member == 1 else _AGREED):
                break
            for rival in range(first, stop):
                if member and (odds[rival] < -_HOPELESS if judge.competing else abs(odds[rival]) > _CLEAR):
                    continue
                for at in range(STANDING):
                    layers[0].pooled[2 * WIDTH + at] = standing[rival, at]
                own = _forward(judge.weights[member], judge.biases[member], judge.shares, evidence[rival], layers[0])
                odds[rival] = (odds[rival] * member + own) / (member + 1) if member else own
        apply_vetoes(judge.vetoes, evidence[first:stop], judge.competing, odds[first:stop])
