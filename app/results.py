"""What the operations give, before it has a format."""

from dataclasses import dataclass

import numpy as np

from app.estimates import CELL_OVERHEAD
from app.frame import Frame, buffers
from indexes.index import Index
from indexes.jit import Doubles, Ints
from indexes.matches import Matches
from indexes.table import Table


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
        if start < stop:
            _, offsets, _, width = segment.table.cells
            own = (rows >= start) & (rows < stop)
            firsts = (rows[own] - start) * width
            sizes[own] += offsets[firsts + width] - offsets[firsts]
    return sizes


@dataclass(slots=True)
class Found:
    rows: Table | Frame
    """The input as it came."""
    index: Index
    matches: Matches
    stale: bool = False


@dataclass(slots=True)
class Grouped:
    rows: Table | Frame
    """The input as it came."""
    keys: Table
    clean: Table
    """For each row, its group's values."""
    representatives: Ints
    scores: Doubles

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.representatives == np.arange(len(self.rows))))
