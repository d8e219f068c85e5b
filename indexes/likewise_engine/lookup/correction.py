"""What an index has learnt from its decisions: a sum that is added to the network's log odds.

It has a weight for each feature of the evidence in each column, and one for each word that only one of two rows often
has. It is made for one index by one version of the engine, and means nothing to another.
"""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.retrieval.search import Rivals
from likewise_engine.runtime.arrays import (
    Doubles,
    Flags2D,
    Floats,
    Floats2D,
    Floats3D,
    Hashes,
    Ints,
    Record,
    Records,
    Three,
)
from likewise_engine.runtime.intrinsics import u64
from likewise_engine.runtime.jit import fixed_kernel, inner, vectorised
from likewise_engine.runtime.parallel import scratch
from likewise_engine.segments.forms import Forms, load_compared
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import Rows, two_rows

GENERAL = 3
"""The features beside the evidence and the words: 1, the log odds, and their lead over the other rivals'."""
MOST_CHANGE = 5.0
"""In log odds. It can take a lone rival from 50% to 99%, but from under 6% to no `match`."""
_SURE, _HOPELESS = 6.0, -8.0
"""A rival that leads by the first, or lies below the second, is left as it is. Nobody has reviewed such a row, and
most rows of a batch then cost nothing."""
_MOST_WORDS = 32
"""Only so many words of a row are looked for in the other."""
_INT, _DOUBLE, _HASH = np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.uint64)


class Correction(NamedTuple):
    general: Doubles
    evidence: Floats2D
    """A weight for each column and feature."""
    words: Hashes
    """In order. Each is a word's hash, above a bit that is set if the reference has it and not the input."""
    word_weights: Doubles
    shapes: Flags2D
    """For each column, whether the inputs that it is for may be blank there, and whether they may have a value."""

    def apply(
        self, found: Rivals, odds: Doubles, entities: Hashes, segments: tuple[Forms, ...], reader: Reader, start: int
    ) -> None:
        room = _room(len(odds))
        if count := _describe(found, odds, entities, segments, reader, start, self.shapes, two_rows(), room):
            _correct(self, found.evidence, room, count, odds)


class Doubts(NamedTuple):
    """The rivals that a correction may change."""

    places: Ints
    """Where each is among all rivals."""
    general: Doubles
    bounds: Ints
    words: Hashes
    """The words that rival `i` or its input lacks run from bounds[i] to bounds[i + 1]."""


def doubts_among(
    found: Rivals, odds: Doubles, entities: Hashes, segments: tuple[Forms, ...], reader: Reader, start: int
) -> Doubts:
    room, shapes = _room(len(odds)), np.ones((len(reader.columns), 2), np.bool_)
    count = _describe(found, odds, entities, segments, reader, start, shapes, two_rows(), room)
    general, words = room.general[: count * GENERAL].reshape(count, GENERAL), room.words[: room.bounds[count]]
    return Doubts(room.places[:count].copy(), general.copy(), room.bounds[: count + 1].copy(), words.copy())


def _room(rivals: int) -> Doubts:
    return Doubts(
        scratch("doubts", _INT, rivals),
        scratch("doubts_general", _DOUBLE, rivals * GENERAL),
        scratch("doubts_bounds", _INT, rivals + 1),
        scratch("doubts_words", _HASH, rivals * 2 * _MOST_WORDS),
    )


@inner
def _best_other(odds: Doubles, entities: Hashes, own: int) -> float:
    best = -np.inf
    for other in range(len(odds)):
        if other != own and not (len(entities) and entities[own] and entities[other] == entities[own]):
            best = max(best, odds[other])
    return best


@inner
def _list_unshared(
    one: Record, other: Record, side: int, settings: Records, similarities: Doubles, out: Hashes, size: int
) -> int:
    """Add the words of one row's compared cells that the other row lacks, each once. Gives the new size."""
    first, others, read = size, min(other.first[len(settings)], 4 * _MOST_WORDS), 0
    for column in range(len(settings)):
        for word in range(one.first[column], one.first[column + 1]):
            if read == _MOST_WORDS or np.isnan(similarities[column]):
                break
            key, known, read = (one.hash[word] << u64(1)) | u64(side), False, read + 1
            for at in range(others):
                known |= other.hash[at] == one.hash[word]
            for at in range(first, size):
                known |= out[at] == key
            if not known:
                out[size], size = key, size + 1
    return size


@fixed_kernel
def _describe(
    found: Rivals,
    all_odds: Doubles,
    all_entities: Hashes,
    segments: Three[Forms],
    reader: Reader,
    start: int,
    shapes: Flags2D,
    rows: Rows,
    out: Doubts,
) -> int:
    settings, joining, query, row = reader.columns, False, rows[0], rows[1]
    for column in range(len(settings)):
        joining |= settings[column].joined
    out.bounds[0] = count = size = 0
    for number in range(len(found.scored)):
        first, stop = found.offsets[number], found.offsets[number] + found.scored[number]
        odds, entities, best = all_odds[first:stop], all_entities[first:stop], 0
        for at in range(len(odds)):
            best = at if odds[at] > odds[best] else best
        if not len(odds) or odds[best] < _HOPELESS or odds[best] - max(_best_other(odds, entities, best), 0.0) > _SURE:
            continue
        similarities, fits = found.similarities[first + best], True
        for column in range(len(settings)):
            fits &= shapes[column, 0 if np.isnan(similarities[column]) else 1]
        if not fits:
            continue
        read_row(reader, start + number, query)
        for at in range(len(odds)):
            if odds[at] >= _HOPELESS:
                item, own = found.items[first + at], min(max(odds[at], -_SURE), _SURE)
                load_compared(segments[item & LEVEL_MASK], item >> LEVEL_BITS, settings, joining, row)
                size = _list_unshared(query, row, 0, settings, similarities, out.words, size)
                size = _list_unshared(row, query, 1, settings, similarities, out.words, size)
                other = min(max(_best_other(odds, entities, at), -_SURE), _SURE)
                out.general[count * GENERAL], out.general[count * GENERAL + 1] = 1.0, own
                out.general[count * GENERAL + 2] = math.tanh((own - other) / 3)
                out.places[count], out.bounds[count + 1] = first + at, size
                count += 1
    return count


@vectorised
def _weighed(evidence: Floats, weights: Floats) -> float:
    total = np.float32(0)
    for at in range(len(weights)):
        total += evidence[at] * weights[at]
    return float(total)


@inner
def _word_weight(correction: Correction, word: int) -> float:
    low, high = 0, len(correction.words)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if correction.words[middle] < word else (low, middle)
    return float(correction.word_weights[low]) if low < len(correction.words) and correction.words[low] == word else 0.0


@fixed_kernel
def _correct(correction: Correction, evidence: Floats3D, doubts: Doubts, count: int, odds: Doubles) -> None:
    for at in range(count):
        rival, change = doubts.places[at], 0.0
        for feature in range(GENERAL):
            change += doubts.general[at * GENERAL + feature] * correction.general[feature]
        for column in range(len(correction.evidence)):
            change += _weighed(evidence[rival, column], correction.evidence[column])
        for word in range(doubts.bounds[at], doubts.bounds[at + 1]):
            change += _word_weight(correction, doubts.words[word])
        odds[rival] += min(max(change, -MOST_CHANGE), MOST_CHANGE)
