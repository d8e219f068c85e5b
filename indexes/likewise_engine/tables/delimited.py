"""Columns of text as delimited lines. The cells come column after column, each with its marks."""

import numpy as np

from likewise_engine.runtime.arrays import Bytes, ConstBytes, ConstInts
from likewise_engine.runtime.jit import kernel
from likewise_engine.tables.table import copy_ahead

QUOTED, GUARDED = 1, 2
"""A cell stands in double quotes, with its own doubled; it starts with an apostrophe."""

_QUOTE, _APOSTROPHE, _NEW_LINE = b"\"'\n"


def mark_cells(data: ConstBytes, starts: ConstInts, anywhere: Bytes, first: Bytes) -> Bytes:
    """The two tables say which marks a byte gives its cell, wherever it stands and as the first one."""
    marks = np.zeros(len(starts) - 1, np.uint8)
    _mark(data, starts, anywhere, first, marks)
    return marks


def write_lines(data: ConstBytes, starts: ConstInts, marks: Bytes, width: int, delimiter: int) -> Bytes:
    marked = np.flatnonzero(marks != 0)
    added = (starts[marked + 1] - starts[marked] + 3).sum()
    lines = np.empty(starts[-1] - starts[0] + len(marks) + added, np.uint8)
    return lines[: _write(data, starts, marks, width, delimiter, lines)]


@kernel
def _mark(data: ConstBytes, starts: ConstInts, anywhere: Bytes, first: Bytes, marks: Bytes) -> None:
    for cell in range(len(marks) if len(data) else 0):
        marks[cell] = first[data[min(starts[cell], len(data) - 1)]] * (starts[cell] < starts[cell + 1])
    # A loop for each cell would spend most of its time on ending.
    cell = 0
    for at in range(starts[0], starts[-1]):
        if anywhere[data[at]]:
            while starts[cell + 1] <= at:
                cell += 1
            marks[cell] |= anywhere[data[at]]


@kernel
def _write(data: ConstBytes, starts: ConstInts, marks: Bytes, width: int, delimiter: int, lines: Bytes) -> int:
    size, height = 0, len(marks) // width
    for row in range(height):
        for column in range(width):
            cell = column * height + row
            start, end, mark = starts[cell], starts[cell + 1], marks[cell]
            if mark & QUOTED:
                lines[size], size = _QUOTE, size + 1
            if mark & GUARDED:
                lines[size], size = _APOSTROPHE, size + 1
            if mark & QUOTED:
                for at in range(start, end):
                    lines[size], lines[size + 1] = data[at], _QUOTE
                    size += 1 + (data[at] == _QUOTE)
                lines[size], size = _QUOTE, size + 1
            else:
                copy_ahead(data, start, end - start, lines, size)
                size += end - start
            lines[size], size = delimiter, size + 1
        lines[size - 1] = _NEW_LINE
    return size
