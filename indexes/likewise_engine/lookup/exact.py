"""The exact join."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import ExactOptions
from likewise_engine.errors import UnknownColumn
from likewise_engine.index import Index
from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW, Matches
from likewise_engine.runtime.arrays import (
    Bytes,
    Doubles,
    Flags,
    Hash,
    Hashes,
    Hashes2D,
    Ids,
    Ints,
    Ints2D,
    Smalls,
    Three,
)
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


class Side(NamedTuple):
    cells: Cells
    positions: Ints


class Found(NamedTuple):
    """The equal rows of some inputs, one for each entity."""

    start: int
    """The number of the first input."""
    rows: Ints2D
    counts: Ints
    rivals: Ints
    """How many there may be, where counting has stopped."""
    seen: Hashes
    """The entities of the input that is being looked up."""


class _Joinable(NamedTuple):
    side: Side
    rows: Smalls
    """What the postings' items stand for. Equal rows are in the order of their keys, not that of their arrival."""
    as_written: Ids
    any_case: Ids
    live: Flags
    entities: Hashes
    base: int


@cache
def caseless() -> Alphabets:
    return Alphabets([Spelling(frozenset(["case"]), None, whole=True)])


def row_hashes(table: Table, on: tuple[str, ...]) -> Hashes:
    """Those of the values as they are written, and those in any case."""
    caseless().learn(table)
    side, hashes = Side(table.cells, table.positions(on)), np.empty((2, len(table)), np.uint64)
    in_parts(lambda a, b: _hash_rows(side, caseless().entries, a, b, hashes), len(table), 10_000, 100_000)
    return hashes


def _postings(segment: Segment, on: tuple[str, ...], key: tuple[str, ...]) -> tuple[Smalls, Ids, Ids]:
    joins: dict[tuple[str, ...], tuple[Smalls, Ids, Ids]] = segment.derived.get("joins", {})
    if on not in joins:
        hashes = row_hashes(segment.table, on)
        # Blank rows are not filed, so they are kept from looking equal and being sorted.
        rows, _ = collapse(
            np.where(hashes[1], hashes[1], np.arange(len(hashes[1]), dtype=np.uint64)), segment.table, key
        )
        filed = rows, file_hashes(hashes[0][rows]), file_hashes(hashes[1][rows])
        joins = dict(list(joins.items())[1 - _MOST_JOINS :]) | {on: filed}
        segment.derived["joins"] = joins
    return joins[on]


def exact_lookup(index: Index, queries: Table, options: ExactOptions, passes: Sequence[Flags] = ()) -> Matches:
    """One equal row is a match. Several are for review, and so is one that differs only in case.

    `passes` says for each segment which of its rows count; by default, all.
    """
    on = tuple(dict.fromkeys(options.on or index.plan.names))
    for name in on:
        if name not in index.names and name not in index.plan.names:
            raise UnknownColumn(name, index.names)
    caseless().learn(queries)
    asked, key = Side(queries.cells, queries.positions(on)), index.definition.key
    lives = [segment.live & passes[at] if passes else segment.live for at, segment in enumerate(index.segments)]
    segments = tuple(
        _Joinable(Side(s.table.cells, s.table.positions(on)), *_postings(s, on, key), live, s.row_entities, base)
        for s, live, base in zip(index.segments, lives, index.bases, strict=False)
    )
    return join(index, len(queries), on, options, partial(_collect, segments, asked, caseless().entries))


def join(
    index: Index, queries: int, on: tuple[str, ...], options: ExactOptions, collect: Callable[[Found, bool], None]
) -> Matches:
    """`collect` finds the rows of the inputs that have none yet, as they are written or in any case."""
    limit = min(options.limit, max(index.bases[-1], 1))

    def part(start: int, stop: int) -> Matches:
        size, seen = stop - start, np.empty(max(limit, _COUNTED), np.uint64)
        counts, rivals = np.zeros((2, size), np.int64)
        found = Found(start, np.empty((size, limit), np.int64), counts, rivals, seen)
        collect(found, options.ignore_case)
        doubtful = (counts == 0) & (not options.ignore_case)
        if doubtful.any():
            collect(found, True)
        decisions, offsets = np.empty(size, np.uint8), np.zeros(size + 1, np.int64)
        total = np.minimum(counts, limit).sum()
        rows, confidence = np.empty(total, np.int64), np.empty(total)
        _decide(found, doubtful, decisions, offsets, rows, confidence)
        return Matches(on, decisions, offsets, rows, np.ones(total), confidence, np.ones((total, len(on))))

    most = max(100_000 // limit, 1)
    return Matches.concat(in_parts(part, queries, min(5_000, most), most))


@inner
def _hash_caseless(seed: Hash, data: Bytes, start: int, end: int, alphabets: Ints2D) -> Hash:
    while start < end:
        point, start = decode(data, start)
        entry, parts = alphabets[0, point], 1
        if entry >> ROLE_SHIFT & 0xFF == SEVERAL:
            point, parts = entry & 0xFFFFFF, entry >> ORDER_SHIFT
        for part in range(point, point + parts):
            seed = mix(seed ^ u64(alphabets[0, part])) + ONE
    return mix(seed)


@inner
def hash_row(side: Side, alphabets: Ints2D, row: int, any_case: bool) -> Hash:
    """Equal for all rows that `equal` could accept; 0 when a value is blank."""
    value, data = ZERO, side.cells.data
    for position in side.positions:
        start, end = span(side.cells, row * side.cells.width + position) if position >= 0 else (0, 0)
        if start == end:
            return ZERO
        end = without_final_zeros(data, start, end)
        value = _hash_caseless(value, data, start, end, alphabets) if any_case else hash_bytes(value, data, start, end)
    return value


@kernel
def _hash_rows(side: Side, alphabets: Ints2D, start: int, stop: int, hashes: Hashes2D) -> None:
    for row in range(start, stop):
        for any_case in range(2):
            hashes[any_case, row] = hash_row(side, alphabets, row, any_case == 1)


@inner
def equal(left: Side, row: int, right: Side, other: int, alphabets: Ints2D, any_case: bool) -> bool:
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
def note_row(found: Found, at: int, row: int, entity: Hash) -> None:
    """Count an equal row, unless its entity has been seen."""
    count = found.counts[at]
    for earlier in range(count if entity else 0):
        if found.seen[earlier] == entity:
            return
    if count < found.rows.shape[1]:
        found.rows[at, count] = row
    found.seen[count] = entity
    found.counts[at] = found.rivals[at] = count + 1


@kernel
def _collect(segments: Three[_Joinable], asked: Side, alphabets: Ints2D, found: Found, any_case: bool) -> None:
    for at in range(len(found.counts)):
        if found.counts[at]:
            continue
        query, listed = found.start + at, 0
        key = hash_row(asked, alphabets, query, any_case)
        for segment in segments:
            postings = segment.any_case if any_case else segment.as_written
            start, stop = find(postings, key) if key and len(segment.live) else (0, 0)
            listed += stop - start
            for posting in range(start, stop):
                row = segment.rows[item(postings, posting)]
                if found.counts[at] == len(found.seen):
                    break
                if segment.live[row] and equal(segment.side, row, asked, query, alphabets, any_case):
                    note_row(found, at, segment.base + row, segment.entities[row] if len(segment.entities) else ZERO)
        if found.counts[at] >= _COUNTED:
            found.rivals[at] = listed


@kernel
def _decide(found: Found, doubtful: Flags, decisions: Bytes, offsets: Ints, rows: Ints, confidence: Doubles) -> None:
    for at, count in enumerate(found.counts):
        decisions[at] = NO_MATCH if not count else MATCH if count == 1 and not doubtful[at] else REVIEW
        offsets[at + 1] = offsets[at] + min(count, found.rows.shape[1])
        for place in range(offsets[at], offsets[at + 1]):
            rows[place] = found.rows[at, place - offsets[at]]
            confidence[place] = ((5_000 if doubtful[at] else 10_000) // found.rivals[at]) / 10_000
