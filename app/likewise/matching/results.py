"""What the operations give, before it has a format."""

from dataclasses import dataclass

import numpy as np

from likewise.limits.estimates import CELL_OVERHEAD
from likewise.matching.survival import Clean
from likewise.tables.frame import Frame, buffers
from likewise_engine.grouping.group import Groups
from likewise_engine.index import Index
from likewise_engine.lookup.matches import Matches
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

FEW_CANDIDATES = 20
_LIGHT_BYTES, _LIGHT_ROWS = 1 << 17, 300
_SCORE_BYTES = 16


def row_sizes(rows: Table | Frame) -> Ints:
    """The bytes that each row takes."""
    sizes = np.full(len(rows), CELL_OVERHEAD * len(rows.names), np.int64)
    if isinstance(rows, Frame):
        for column in rows.columns:
            sizes += np.diff(buffers(column.text)[1])
    elif rows.names:
        sizes += np.diff(rows.cells.offsets[:: len(rows.names)])
    return sizes


def stored_sizes(index: Index, rows: Ints) -> Ints:
    """The bytes that each of these rows of an index takes."""
    sizes = np.full(len(rows), CELL_OVERHEAD * len(index.names), np.int64)
    for segment, start, stop in zip(index.segments, index.bases, index.bases[1:], strict=False):
        if start < stop and len(rows):
            _, offsets, _, width = segment.table.cells
            own = (rows >= start) & (rows < stop)
            firsts = (rows[own] - start) * width
            sizes[own] += offsets[firsts + width] - offsets[firsts]
    return sizes


def is_light(index: Index, matches: Matches) -> bool:
    """Even one stored row may be large."""
    rows = matches.rows
    if max(len(rows), len(matches.decisions)) > _LIGHT_ROWS:
        return False
    if len(rows) > FEW_CANDIDATES:
        return bool(stored_sizes(index, rows).sum() <= _LIGHT_BYTES)
    # For so few, numpy's calls would cost more than this loop.
    size = 0
    for row in rows.tolist():
        level = (row >= index.bases[1]) + (row >= index.bases[2])
        _, offsets, _, width = index.segments[level].table.cells
        first = (row - index.bases[level]) * width
        size += offsets.item(first + width) - offsets.item(first) + CELL_OVERHEAD * width
    return size <= _LIGHT_BYTES


def candidate_sizes(index: Index, matches: Matches) -> Ints:
    """For each input row, the bytes that its candidates take with their names and scores."""
    labels = sum(map(len, (*index.names, *matches.columns))) + _SCORE_BYTES * (len(matches.columns) + 2)
    ends = np.zeros(len(matches.rows) + 1, np.int64)
    np.cumsum(stored_sizes(index, matches.rows) + labels, out=ends[1:])
    return np.diff(ends[matches.offsets])


@dataclass(slots=True)
class Found:
    rows: Table | Frame
    """The input as it came."""
    index: Index
    matches: Matches
    stale: bool = False
    is_light: bool = False
    """Whether its JSON is quickly written, and in one piece."""
    queries: Table | None = None
    """The input as it was compared, if its doubtful rows are to be queued."""


@dataclass(slots=True)
class Grouped:
    rows: Table | Frame
    """The input as it came."""
    keys: Table
    groups: Groups
    shown: Ints
    """The rows that the answer has, in order."""
    clean: Clean
    """For each of those, its group's values."""
    entities: Ints | None = None
    """Each row's, if the options ask for them."""
    next_entity: int = 0

    @property
    def sizes(self) -> Ints:
        """The bytes that each shown row's result takes."""
        keys = row_sizes(self.keys)
        return self.clean.sizes + (keys + keys[self.groups.representative])[self.shown]

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.groups.representative == np.arange(len(self.rows))))
