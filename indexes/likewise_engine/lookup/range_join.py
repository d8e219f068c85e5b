"""The exact join of rows that also have ranges, such as the versions of a member or the bands of a price list.

Equal rows are sorted by the start of their first range, so an input finds its own by bisection, however many there are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import ExactOptions
from likewise_engine.index import Index
from likewise_engine.lookup.exact import Found, Side, caseless, equal, hash_row, join, note_row, row_hashes
from likewise_engine.lookup.filters import Filter, Ranges, holds
from likewise_engine.lookup.matches import Matches
from likewise_engine.runtime.arrays import Flags, Hashes, Ids, Ints2D, Smalls, Smalls2D, Smalls3D, Three
from likewise_engine.runtime.intrinsics import ONE, ZERO
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.segments.build import collapse
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.keys import file_hashes
from likewise_engine.tables.postings import find, item
from likewise_engine.tables.table import Table

_MOST_JOINS = 4


class _Sorted(NamedTuple):
    groups: Ids
    """Postings from a hash of the compared values, in any case, to the group of rows that have them."""
    bounds: Smalls
    rows: Smalls
    lows: Smalls2D
    highs: Smalls2D
    skips: Smalls
    """For each of `rows`, the nearest earlier one of its group whose first range ends later, or -1."""


class _Joinable(NamedTuple):
    side: Side
    sorted: _Sorted
    live: Flags
    passes: Flags
    entities: Hashes
    base: int


def _sorted(segment: Segment, ranges: Ranges, on: tuple[str, ...], key: tuple[str, ...]) -> _Sorted:
    joins: dict[tuple[str, ...], _Sorted] = ranges.derived.get("joins", {})
    if on not in joins:
        hashes = row_hashes(segment.table, on)[1] if on else np.full(len(segment.table), ONE)
        # Rows that start together are in the order of their keys, once they are read backwards.
        rows = collapse(hashes + ranges.lows[:, 0].astype(np.uint64), segment.table, key)[0][::-1]
        rows = rows[np.lexsort([ranges.lows[rows, 0], hashes[rows]])]
        distinct, starts = np.unique(hashes[rows], return_index=True)
        bounds, highs, skips = np.append(starts, len(rows)).astype(np.int32), ranges.highs[rows], np.empty_like(rows)
        _link(bounds, highs, skips)
        made = _Sorted(file_hashes(distinct), bounds, rows, ranges.lows[rows], highs, skips)
        ranges.derived["joins"] = joins = dict(list(joins.items())[1 - _MOST_JOINS :]) | {on: made}
    return joins[on]


def range_lookup(index: Index, queries: Table, options: ExactOptions, within: Filter) -> Matches:
    """As `exact_lookup`, for a filter that has a range. Of rows that overlap, the one that starts last comes first."""
    on, key = tuple(dict.fromkeys(index.plan.names if options.on is None else options.on)), index.definition.key
    caseless().learn(queries)
    asked = Side(queries.cells, queries.positions(on))
    segments = tuple(
        _Joinable(
            Side(segment.table.cells, segment.table.positions(on)),
            _sorted(segment, sieve.ranges, on, key),
            segment.live,
            sieve.passes,
            segment.row_entities,
            base,
        )
        for segment, sieve, base in zip(index.segments, within.sieves, index.bases, strict=False)
    )
    return join(index, len(queries), on, options, partial(_collect, segments, asked, within.points, caseless().entries))


@kernel
def _link(bounds: Smalls, highs: Smalls2D, skips: Smalls) -> None:
    for group in range(len(bounds) - 1):
        for at in range(bounds[group], bounds[group + 1]):
            earlier = at - 1 if at > bounds[group] else -1
            while earlier >= 0 and highs[earlier, 0] <= highs[at, 0]:
                earlier = skips[earlier]
            skips[at] = earlier


@inner
def _last_started(lows: Smalls, start: int, stop: int, point: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if lows[middle, 0] <= point:
            start = middle + 1
        else:
            stop = middle
    return start - 1


@kernel
def _collect(
    segments: Three[_Joinable], asked: Side, points: Smalls3D, alphabets: Ints2D, found: Found, any_case: bool
) -> None:
    for at in range(len(found.counts)):
        if found.counts[at]:
            continue
        query = found.start + at
        key = hash_row(asked, alphabets, query, True) if len(asked.positions) else ONE
        for level in range(len(segments)):
            segment = segments[level]
            order, point = segment.sorted, points[query, level, 0]
            start, stop = find(order.groups, key) if key and len(segment.live) else (0, 0)
            for posting in range(start, stop):
                group = item(order.groups, posting)
                place = _last_started(order.lows, order.bounds[group], order.bounds[group + 1], point)
                while place >= order.bounds[group] and found.counts[at] < len(found.seen):
                    if order.highs[place, 0] <= point:
                        place = order.skips[place]
                        continue
                    row = order.rows[place]
                    if (
                        segment.live[row]
                        and segment.passes[row]
                        and holds(order.lows, order.highs, place, points, query, level)
                        and equal(segment.side, row, asked, query, alphabets, any_case)
                    ):
                        entity = segment.entities[row] if len(segment.entities) else ZERO
                        note_row(found, at, segment.base + row, entity)
                    place -= 1
