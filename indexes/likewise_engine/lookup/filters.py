"""Which rows may answer an input: those that pass a fixed test, and whose ranges hold the input's values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likewise_engine.index import Index
from likewise_engine.lookup.decide import Holder
from likewise_engine.model.table_profile import SAMPLE, Profile, Trait, measure
from likewise_engine.retrieval.read_postings import in_block
from likewise_engine.retrieval.search import Rivals
from likewise_engine.retrieval.shortlist import Shortlists, shortlists
from likewise_engine.runtime.arrays import (
    Doubles2D,
    Flags,
    Ids,
    Ints,
    Records,
    Smalls,
    Smalls2D,
    Smalls3D,
    Three,
)
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.segments.forms import Forms, load_joined
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.segment import Segment
from likewise_engine.segments.terms import cell_key
from likewise_engine.tables.postings import find, item
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.tokenise import NO_VALUE, Rows, two_rows

Magnitudes = NDArray[np.complex128]
"""A value, and as its imaginary part what a double cannot hold of it. NumPy orders them by both. NaN is blank."""
_LEAST_SHARE = 0.1
"""Of the sampled forms, so many must pass for a profile of their own."""


@dataclass(frozen=True, eq=False)
class Ranges:
    """Some ranges of each row of a segment. Bounds and values are replaced by their ranks among the bounds."""

    bounds: Sequence[Magnitudes]
    lows: Smalls
    highs: Smalls
    """A row for each row, and a column for each range. It holds the ranks from its low up to before its high."""
    derived: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, pairs: Sequence[tuple[Magnitudes, Magnitudes]]) -> "Ranges":
        bounds, (lows, highs) = [], np.empty((2, size, len(pairs)), np.int32)
        for at, (low, high) in enumerate(pairs):
            both = np.concatenate([np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)])
            distinct, ranks = np.unique(both, return_inverse=True)
            lows[:, at], highs[:, at] = ranks[:size], ranks[size:]
            bounds.append(distinct)
        return cls(bounds, lows, highs)

    def rank(self, at: int, values: Magnitudes) -> Ints:
        """No range holds a blank's."""
        return np.where(np.isnan(values), -1, np.searchsorted(self.bounds[at], values, side="right") - 1)


@dataclass(frozen=True, eq=False)
class Sieve:
    """A filter's part that is the same for all inputs, for one segment. It stays true when rows die."""

    passes: Flags
    ranges: Ranges
    derived: dict[Any, Any] = field(default_factory=dict)


class _Members(NamedTuple):
    """The rows of each form that pass."""

    rows: Smalls
    bounds: Ints
    lows: Smalls2D
    highs: Smalls2D
    live: Flags
    base: int


@dataclass(frozen=True)
class Filter:
    sieves: Sequence[Sieve]
    points: Smalls
    """For each input, segment and range, the rank of the input's value."""

    def admits(self, index: Index, inputs: Ints, rows: Ints) -> Flags:
        """For each pair of an input and a row."""
        admitted = np.zeros(len(rows), np.bool_)
        for level, sieve in enumerate(self.sieves):
            own = (rows >= index.bases[level]) & (rows < index.bases[level + 1])
            at, points = rows[own] - index.bases[level], self.points[inputs[own], level]
            held = (sieve.ranges.lows[at] <= points) & (points < sieve.ranges.highs[at])
            admitted[own] = sieve.passes[at] & held.all(axis=1)
        return admitted

    def for_search(self, index: Index) -> list[Segment]:
        """The segments with the blocks that `in_block` reads under a filter."""
        segments = []
        for segment, sieve in zip(index.segments, self.sieves, strict=True):
            _, bounds, blocks = _filed(segment, sieve)
            alive = segment.forms.alive * (bounds[1:] > bounds[:-1]) if index.plan.textbook else segment.forms.alive
            segments.append(replace(segment, forms=segment.forms._replace(blocks=blocks, alive=alive)))
        return segments

    def profile(self, index: Index, columns: Records) -> Profile | None:
        """That of the rows which can be rivals, or a member's versions would teach that namesakes are everywhere.

        None if too few rows pass to tell.
        """
        sieve, key = self.sieves[0], ("profile", columns.tobytes())
        if key not in sieve.derived:
            rows, bounds, blocks = _filed(index.segments[0], sieve)
            passing = np.diff(bounds[: SAMPLE + 1]) > 0
            if passing.sum() <= _LEAST_SHARE * len(passing):
                return None
            # Each form is looked up at the last moment of one of its rows.
            points = np.zeros((len(passing), *self.points.shape[1:]), np.int32)
            points[passing, 0] = sieve.ranges.highs[rows[bounds[: len(passing)][passing]]] - 1
            forms = index.segments[0].forms._replace(blocks=blocks)
            measured, counts = measure(index.plan, forms, columns, passing, points), np.zeros((2, len(columns)))
            _count_repeats(forms, columns, np.flatnonzero(passing), points, two_rows(), shortlists(), counts)
            repeated = measured.traits[:, Trait.REPEATED]
            np.minimum(repeated, counts[1] / (counts[0] + 1), out=repeated, casting="same_kind")
            sieve.derived[key] = measured
        profile: Profile = sieve.derived[key]
        return profile

    def narrow(self, index: Index, found: Rivals, start: int, limit: int) -> tuple[Rivals, Ints, tuple[Holder, ...]]:
        """The rivals that have a row for their input, and the items and holders by which `decide` finds those rows.

        A form's rows read the same but have ranges of their own, so each rival becomes a form of its own.
        """
        members = tuple(
            _Members(*_filed(segment, sieve)[:2], sieve.ranges.lows, sieve.ranges.highs, segment.live, base)
            for segment, sieve, base in zip(index.segments, self.sieves, index.bases, strict=False)
        )
        size = len(found.scored)
        inputs = np.repeat(np.arange(size), np.diff(found.offsets))
        copies, points = np.zeros(len(inputs), np.int32), self.points[start : start + size]
        _list_rows(members, points, inputs, found.items, np.zeros(len(inputs) + 1, np.int32), copies[:0], copies)
        kept = np.flatnonzero(copies)
        inputs, items, copies = inputs[kept], found.items[kept], copies[kept]
        bounds = np.concatenate([[0], np.cumsum(np.minimum(copies, limit))]).astype(np.int32)
        rows = np.empty(bounds[-1], np.int32)
        _list_rows(members, points, inputs, items, bounds, rows, copies)
        offsets = np.searchsorted(kept, found.offsets)
        scored = np.searchsorted(kept, found.offsets[:-1] + found.scored) - offsets[:-1]
        holder = Holder(rows, bounds, copies, np.ones(index.bases[-1] if (copies > limit).any() else 0, np.bool_), 0)
        rivals = Rivals(offsets, scored, items, found.similarities[kept], found.evidence[kept])
        return rivals, np.arange(len(kept)) << LEVEL_BITS, (holder,) * len(members)


def _filed(segment: Segment, sieve: Sieve) -> tuple[Smalls, Ints, Ids]:
    """The rows that pass, form by form, where each form's start, and the blocks."""
    if "filed" not in sieve.derived:
        passes, exact, ranges = sieve.passes[segment.members], segment.forms.blocks, sieve.ranges
        rows, bounds = segment.members[passes], np.concatenate([[0], np.cumsum(passes)])[segment.bounds]
        forms, count = len(exact), ranges.lows.shape[1]
        blocks = np.zeros((forms + len(rows) * bool(count), max(exact.shape[1] + 2, 2 * count)), np.uint32)
        blocks[:forms, : exact.shape[1]] = exact
        blocks[:forms, -2], blocks[:forms, -1] = forms + bounds[:-1], forms + bounds[1:]
        if count:
            blocks[forms:, 0 : 2 * count : 2] = ranges.lows[rows]
            blocks[forms:, 1 : 2 * count : 2] = ranges.highs[rows]
        sieve.derived["filed"] = rows, bounds, blocks
    filed: tuple[Smalls, Ints, Ids] = sieve.derived["filed"]
    return filed


@inner
def holds(lows: Smalls, highs: Smalls, row: int, points: Smalls, query: int, level: int) -> bool:
    at = 0
    while at < lows.shape[1] and lows[row, at] <= points[query, level, at] < highs[row, at]:
        at += 1
    return bool(at == lows.shape[1])


@kernel
def _count_repeats(
    forms: Forms,
    settings: Columns,
    sample: Ints,
    points: Smalls3D,
    rows: Rows,
    shortlists: Shortlists,
    counts: Doubles2D,
) -> None:
    """For each column, how many of the sampled forms fill it, and how many share its value with one that passes."""
    row, shortlist = rows[0], shortlists[0]
    shortlist.blocked, shortlist.filtered, shortlist.ranges = 0, True, points.shape[2]
    for form in sample:
        load_joined(forms.starts, forms.tokens, forms.words, forms.chars, form, settings, row)
        for which in range(shortlist.ranges):
            shortlist.point[0, which] = points[form, 0, which]
        for column in range(len(settings)):
            if row.first[column] < row.first[column + 1] and not row.state[column] & NO_VALUE:
                at, stop = find(forms.by_key, cell_key(row, column))
                while at < stop and (
                    item(forms.by_key, at) == form or not in_block(forms.blocks, 0, item(forms.by_key, at), shortlist)
                ):
                    at += 1
                counts[0, column] += 1
                counts[1, column] += at < stop


@kernel
def _list_rows(
    segments: Three[_Members],
    points: Smalls3D,
    inputs: Ints,
    items: Ints,
    bounds: Smalls,
    rows: Smalls,
    copies: Smalls,
) -> None:
    """Count each rival's rows that its input may have, and list as many of them as `bounds` has room for."""
    for rival in range(len(items)):
        level, form, count = items[rival] & LEVEL_MASK, items[rival] >> LEVEL_BITS, 0
        segment = segments[level]
        for member in range(segment.bounds[form], segment.bounds[form + 1]):
            row = segment.rows[member]
            if segment.live[row] and holds(segment.lows, segment.highs, row, points, inputs[rival], level):
                if bounds[rival] + count < bounds[rival + 1]:
                    rows[bounds[rival] + count] = segment.base + row
                count += 1
        copies[rival] = count
