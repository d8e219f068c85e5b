"""Jaro, Jaro-Winkler and Levenshtein of each input with each stored text, sixteen stored texts at a time.

A stored text has one lane, with a bit for each of its characters. The scores are those that rapidfuzz gives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import JaroWinkler

from likewise_engine.definition import Scorer
from likewise_engine.runtime.arrays import Floats, Hashes, Ids, Ints, Smalls, ranges
from likewise_engine.runtime.intrinsics import LANES, ONE, u64
from likewise_engine.runtime.jit import inlined, kernel
from likewise_engine.runtime.lanes import Lanes, as_doubles, bits_in, load, store, where
from likewise_engine.runtime.parallel import scratch

_SCORERS: tuple[Scorer, ...] = "jaro", "jaro_winkler", "levenshtein"
_JARO, _JARO_WINKLER, _LEVENSHTEIN = range(3)
LONGEST, _NARROW = 63, 32
"""The characters that fit a lane, and one of half the width, which is twice as fast."""


class Spelt(NamedTuple):
    """Text `i` has the letters from `starts[i]` to `starts[i + 1]`."""

    letters: Smalls
    starts: Ints


def _points(texts: Sequence[str]) -> tuple[Smalls, Ints]:
    return np.frombuffer("".join(texts).encode("utf-32-le"), np.int32), np.cumsum([0, *map(len, texts)])


def matrix(name: str, rows: int, columns: int) -> Floats:
    """In this thread's working memory, which spares it the page faults of a new array."""
    return scratch(name, np.dtype(np.float32), rows * columns)[: rows * columns].reshape(rows, columns)


class InLanes:
    """Texts of up to `LONGEST` characters. Those that share a block have one length, as far as Jaro's window goes."""

    def __init__(self, scorer: Scorer, texts: Sequence[str]) -> None:
        self._scorer = _SCORERS.index(scorer)
        halves = np.fromiter(map(len, texts), np.int64, len(texts)) // 2
        counts = np.bincount(halves)
        room = counts + -counts % LANES
        self.places = np.empty(len(texts), np.int64)
        """Each text's lane, which is its column in the scores."""
        self.places[np.argsort(halves)] = ranges(np.cumsum(room) - room, counts)
        self._texts = np.full(room.sum(), "", object)
        self._texts[self.places] = texts
        points, starts = _points(self._texts.tolist())
        used = np.zeros(points.max(initial=0) + 2, np.bool_)
        used[points] = True
        # The characters are numbered from 1, and 0 is any that no stored text has.
        self._alphabet, self._letters = np.cumsum(used, dtype=np.int32) * used, int(used.sum()) + 1
        self._spelt = Spelt(self._alphabet[points], starts)

    def scores(self, texts: Sequence[str]) -> Floats:
        """A row for each of these texts, of any length but 0, and a column for each lane. It lasts until the next."""
        points, starts = _points(texts)
        asked = Spelt(self._alphabet.take(points, mode="clip"), starts)
        size = LANES * (self._letters + 1 + max(map(len, texts), default=0))
        # Unlike numpy's arrays these are aligned, so that no vector spans two lines of the cache.
        rooms = [scratch(f"lanes_{kind}", np.dtype(kind), size)[:size] for kind in ("u4", "u8")]
        for room in rooms:
            room.fill(0)
        scores = matrix("lane_scores", len(texts), len(self._spelt.starts) - 1)
        _score_all(self._scorer, self._spelt, asked, self._letters, rooms[0], rooms[1], scores.ravel())
        if self._scorer == _JARO_WINKLER:
            rows, lanes = np.divmod(np.flatnonzero(np.isnan(scores)), scores.shape[1])
            pairs = [texts[row] for row in rows.tolist()], self._texts[lanes].tolist()
            scores[rows, lanes] = process.cpdist(*pairs, scorer=JaroWinkler.normalized_similarity).ravel()
        return scores


@inlined
def _jaro(text: Smalls, places: Lanes, lengths: Lanes, longest: int, hits: Lanes) -> Lanes:
    reach, every = max(longest, len(text), 2) // 2, (1 << longest) - 1
    window, matched = (1 << min(reach, longest)) - 1, lengths & 0
    # Each letter takes the first equal one within its window that is still free.
    for at in range(len(text)):
        equal = load(places, text[at] * LANES)
        free = equal & (equal ^ matched) & window
        matched = matched | (free & (0 - free))
        store(hits, at * LANES, where(free > 0, equal, 0))
        window = (window << 1 | (at + 1 < reach)) & every
    # Then the matched letters of both texts are paired in their order.
    left, agreeing = matched, lengths & 0
    for at in range(len(text)):
        equal = load(hits, at * LANES)
        first = left & (0 - left)
        agreeing, left = agreeing | (equal & first), where(equal > 0, left ^ first, left)
    common, swaps = as_doubles(bits_in(matched)), as_doubles(bits_in(matched ^ agreeing) // 2)
    total, product = as_doubles(lengths) + len(text), as_doubles(lengths) * len(text)
    return where(matched > 0, (common * common * total + (common - swaps) * product) / (3 * common * product), 0)


@inlined
def _with_prefix(text: Smalls, places: Lanes, lengths: Lanes, jaro: Lanes) -> Lanes:
    """NaN at exactly 0.7, where it depends on the rounding in rapidfuzz's version whether a prefix counts."""
    equal = lengths & 0
    for at in range(min(len(text), 4)):
        equal = equal | (load(places, text[at] * LANES) & (1 << at))
    prefix = as_doubles(bits_in(equal & (equal ^ (equal + 1))))
    return where(jaro > 0.7, jaro + prefix * 0.1 * (1 - jaro), where(jaro + prefix * 1e-9 > 0.7, jaro * np.nan, jaro))


@inlined
def _levenshtein(text: Smalls, places: Lanes, lengths: Lanes) -> Lanes:
    """Myers' algorithm. The last column's steps up and down add up to the distance."""
    down = lengths & 0
    up = every = down - 1
    for at in range(len(text)):
        equal = load(places, text[at] * LANES)
        diagonal = (((equal & up) + up) ^ up) | equal | down
        more, fewer = (down | (every ^ (diagonal | up))) << 1 | 1, (diagonal & up) << 1
        up, down = fewer | (every ^ (diagonal | more)), more & diagonal
    own = (1 << lengths) - 1
    edits = bits_in(up & own) + len(text) - bits_in(down & own)
    return 1 - as_doubles(edits) / as_doubles(where(lengths > len(text), lengths, len(text)))


@inlined
def _score_block(
    scorer: int, stored: Spelt, first: int, longest: int, asked: Spelt, letters: int, room: Lanes, scores: Floats
) -> None:
    """The room holds where each letter stands in each lane's text, then their lengths, then what `_jaro` notes."""
    for lane in range(LANES):
        start, stop = stored.starts[first + lane], stored.starts[first + lane + 1]
        room[letters * LANES + lane] = stop - start
        for at in range(start, stop):
            place = stored.letters[at] * LANES + lane
            room[place] = u64(room[place]) | ONE << u64(at - start)
    lengths, hits = load(room, letters * LANES), room[(letters + 1) * LANES :]
    for query in range(len(asked.starts) - 1):
        text = asked.letters[asked.starts[query] : asked.starts[query + 1]]
        if scorer == _LEVENSHTEIN:
            score = _levenshtein(text, room, lengths)
        else:
            score = _jaro(text, room, lengths, longest, hits)
        if scorer == _JARO_WINKLER:
            score = _with_prefix(text, room, lengths, score)
        store(scores, query * (len(stored.starts) - 1) + first, score)
    for at in range(stored.starts[first], stored.starts[first + LANES]):
        store(room, stored.letters[at] * LANES, lengths & 0)


@kernel
def _score_all(
    scorer: int, stored: Spelt, asked: Spelt, letters: int, narrow: Ids, wide: Hashes, scores: Floats
) -> None:
    for first in range(0, len(stored.starts) - 1, LANES):
        longest = 0
        for at in range(first, first + LANES):
            longest = max(longest, stored.starts[at + 1] - stored.starts[at])
        if longest > _NARROW:
            _score_block(scorer, stored, first, longest, asked, letters, wide, scores)
        else:
            _score_block(scorer, stored, first, longest, asked, letters, narrow, scores)
