"""The exact join."""

from functools import cache
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import ExactOptions
from likewise_engine.errors import UnknownColumn
from likewise_engine.index import Index
from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW, Matches
from likewise_engine.runtime.arrays import Bytes, Doubles, Flags, Hash, Hashes, Ids, Ints, Smalls
from likewise_engine.runtime.intrinsics import ONE, ZERO, mix, u64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.segments.build import collapse
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.equality import hash_bytes, same_bytes, span, without_final_zeros
from likewise_engine.tables.keys import file_hashes
from likewise_engine.tables.postings import find, item
from likewise_engine.tables.table import NUMBER, Cells, Table
from likewise_engine.tables.utf8 import decode
from likewise_engine.text.alphabet import ORDER_SHIFT, ROLE_SHIFT, SEVERAL, Alphabets, Spelling

_COUNTED = 16
"""Past so many equal rows, their number is taken from the length of the lists."""
_MOST_JOINS = 8
"""For so many sets of columns a segment keeps its postings."""


class _Side(NamedTuple):
    cells: Cells
    positions: Ints


class _Joinable(NamedTuple):
    side: _Side
    rows: Smalls
    """What the postings' items stand for. Equal rows are in the order of their keys, not that of their arrival."""
    as_written: Ids
    any_case: Ids
    live: Flags
    entities: Hashes
    base: int


@cache
def _caseless() -> Alphabets:
    return Alphabets([Spelling(frozenset(["case"]), None, whole=True)])


def _postings(segment: Segment, on: tuple[str, ...], key: tuple[str, ...]) -> tuple[Smalls, Ids, Ids]:
    joins: dict[tuple[str, ...], tuple[Smalls, Ids, Ids]] = segment.derived.get("joins", {})
    if on not in joins:
        _caseless().learn(segment.table)
        side, hashes = (
            _Side(segment.table.cells, segment.table.positions(on)),
            np.empty((2, len(segment.table)), np.uint64),
        )
        in_parts(lambda a, b: _hash_rows(side, _caseless().entries, a, b, hashes), len(segment.table), 10_000, 100_000)
        # Blank rows are not filed, so they are kept from looking equal and being sorted.
        rows, _ = collapse(
            np.where(hashes[1], hashes[1], np.arange(len(hashes[1]), dtype=np.uint64)), segment.table, key
        )
        filed = rows, file_hashes(hashes[0][rows]), file_hashes(hashes[1][rows])
        joins = dict(list(joins.items())[1 - _MOST_JOINS :]) | {on: filed}
        segment.derived["joins"] = joins
    return joins[on]


def exact_lookup(index: Index, queries: Table, options: ExactOptions) -> Matches:
    """One equal row is a match. Several are for review, and so is one that differs only in case."""
    on = tuple(dict.fromkeys(options.on or index.plan.names))
    for name in on:
        if name not in index.names and name not in index.plan.names:
            raise UnknownColumn(name, index.names)
    _caseless().learn(queries)
    asked, key = _Side(queries.cells, queries.positions(on)), index.definition.key
    segments = tuple(
        _Joinable(_Side(s.table.cells, s.table.positions(on)), *_postings(s, on, key), s.live, s.row_entities, base)
        for s, base in zip(index.segments, index.bases, strict=False)
    )
    limit = min(options.limit, max(index.bases[-1], 1))

    def join(start: int, stop: int) -> Matches:
        decisions, offsets = np.empty(stop - start, np.uint8), np.zeros(stop - start + 1, np.int64)
        rows, confidence = np.empty((stop - start) * limit, np.int64), np.empty((stop - start) * limit)
        seen = np.empty(max(limit, _COUNTED), np.uint64)
        _join(
            segments,
            asked,
            _caseless().entries,
            options.ignore_case,
            limit,
            start,
            seen,
            decisions,
            offsets,
            rows,
            confidence,
        )
        size = offsets[-1]
        return Matches(
            on,
            decisions,
            offsets,
            rows[:size].copy(),
            np.ones(size),
            confidence[:size].copy(),
            np.ones((size, len(on))),
        )

    most = max(100_000 // limit, 1)
    return Matches.concat(in_parts(join, len(queries), min(5_000, most), most))


@inner
def _hash_caseless(seed: Hash, data: Bytes, start: int, end: int, alphabets: Ints) -> Hash:
    while start < end:
        point, start = decode(data, start)
        entry, parts = alphabets[0, point], 1
        if entry >> ROLE_SHIFT & 0xFF == SEVERAL:
            point, parts = entry & 0xFFFFFF, entry >> ORDER_SHIFT
        for part in range(point, point + parts):
            seed = mix(seed ^ u64(alphabets[0, part])) + ONE
    return mix(seed)


@inner
def _hash_row(side: _Side, alphabets: Ints, row: int, any_case: bool) -> Hash:
    """Equal for all rows that `_equal` could accept; 0 when a value is blank."""
    value, data = ZERO, side.cells.data
    for position in side.positions:
        start, end = span(side.cells, row * side.cells.width + position) if position >= 0 else (0, 0)
        if start == end:
            return ZERO
        end = without_final_zeros(data, start, end)
        value = _hash_caseless(value, data, start, end, alphabets) if any_case else hash_bytes(value, data, start, end)
    return value


@kernel
def _hash_rows(side: _Side, alphabets: Ints, start: int, stop: int, hashes: Hashes) -> None:
    for row in range(start, stop):
        for any_case in range(2):
            hashes[any_case, row] = _hash_row(side, alphabets, row, any_case == 1)


@inner
def _equal(left: _Side, row: int, right: _Side, other: int, alphabets: Ints, any_case: bool) -> bool:
    for at in range(len(left.positions)):
        cell, other_cell = row * left.cells.width + left.positions[at], other * right.cells.width + right.positions[at]
        data, other_data = left.cells.data, right.cells.data
        (start, end), (other_start, other_end) = span(left.cells, cell), span(right.cells, other_cell)
        # Beside a number, text is read as one. Two texts such as the codes 250.0 and 250 stay apart.
        if left.cells.kinds[cell] == NUMBER or right.cells.kinds[other_cell] == NUMBER:
            end, other_end = (
                without_final_zeros(data, start, end),
                without_final_zeros(other_data, other_start, other_end),
            )
        if same_bytes(data, start, end, other_data, other_start, other_end):
            continue
        if not any_case or _hash_caseless(ZERO, data, start, end, alphabets) != _hash_caseless(
            ZERO, other_data, other_start, other_end, alphabets
        ):
            return False
    return True


@inner
def _collect(
    segments: tuple[_Joinable, ...], asked: _Side, alphabets: Ints, query: int, any_case: bool, seen: Hashes, rows: Ints
) -> tuple[int, int]:
    """Fill `rows` with equal rows, one for each entity. Gives how many were found, and how many there may be."""
    key, count, listed = _hash_row(asked, alphabets, query, any_case), 0, 0
    for segment in segments:
        postings = segment.any_case if any_case else segment.as_written
        start, stop = find(postings, key) if key and len(segment.live) else (0, 0)
        listed += stop - start
        for at in range(start, stop):
            row = segment.rows[item(postings, at)]
            if count == len(seen):
                break
            entity, known = segment.entities[row] if len(segment.entities) else ZERO, False
            for earlier in range(count if entity else 0):
                known |= seen[earlier] == entity
            if not known and segment.live[row] and _equal(segment.side, row, asked, query, alphabets, any_case):
                if count < len(rows):
                    rows[count] = segment.base + row
                seen[count] = entity
                count += 1
    return count, count if count < _COUNTED else listed


@kernel
def _join(
    segments: tuple[_Joinable, ...],
    asked: _Side,
    alphabets: Ints,
    ignore_case: bool,
    limit: int,
    start: int,
    seen: Hashes,
    decisions: Bytes,
    offsets: Ints,
    rows: Ints,
    confidence: Doubles,
) -> None:
    for at in range(len(decisions)):
        first, count, rivals, doubtful = offsets[at], 0, 0, False
        for any_case in (ignore_case, True):
            count, rivals = _collect(
                segments, asked, alphabets, start + at, any_case, seen, rows[first : first + limit]
            )
            doubtful = any_case and not ignore_case
            if count or any_case:
                break
        decisions[at] = NO_MATCH if not count else MATCH if count == 1 and not doubtful else REVIEW
        offsets[at + 1] = first + min(count, limit)
        for place in range(first, offsets[at + 1]):
            confidence[place] = ((5_000 if doubtful else 10_000) // rivals) / 10_000
