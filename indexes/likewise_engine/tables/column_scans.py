"""Passes over one column of text, for a pipeline's checks. Cell `i` is `data[starts[i]:starts[i + 1]]`."""

import numpy as np

from likewise_engine.runtime.arrays import Bytes, ConstBytes, ConstInts, Doubles, Hashes, Ints
from likewise_engine.runtime.intrinsics import i64, u64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.tables.equality import span
from likewise_engine.tables.table import TEXT, Cells

NO_NUMBER, FRACTION, WHOLE = range(3)
FNV_START = np.uint64(0xCBF29CE484222325)

_FNV_PRIME, _AFTER_A_VALUE = u64(0x100000001B3), u64(0xFF)
_PLUS, _MINUS, _POINT, _ZERO, _NINE = b"+-.09"


def trim(data: Bytes, starts: Ints) -> tuple[Bytes, Ints]:
    """The column without the spaces that lookups ignore. If it has none, the same arrays."""
    kinds = np.full(len(starts) - 1, TEXT, np.uint8)
    if not _has_spaces(data, starts, kinds):
        return data, starts
    trimmed, new_starts = np.empty(starts[-1] - starts[0], np.uint8), np.zeros(len(starts), np.int64)
    _trim(data, starts, kinds, trimmed, new_starts)
    return trimmed, new_starts


def read_numbers(data: Bytes, starts: Ints) -> tuple[Bytes, Doubles]:
    """What kind of plain number each cell is, and its value to about 15 digits."""
    shapes, values = np.empty(len(starts) - 1, np.uint8), np.empty(len(starts) - 1)
    _read_numbers(data, starts, shapes, values)
    return shapes, values


@inner
def _next_with_spaces(cells: Cells, first: int) -> int:
    """The next cell that trimming changes, or the number of cells."""
    data, offsets = cells.data, cells.offsets
    for cell in range(first, len(cells.kinds)):
        start, end = i64(offsets[u64(cell)]), i64(offsets[u64(cell + 1)])
        is_plain = start == end or (0x20 < data[u64(start)] < 0x80 and 0x20 < data[u64(end - 1)] < 0x80)
        if not is_plain and span(cells, cell) != (start, end):
            return cell
    return len(cells.kinds)


@kernel
def _has_spaces(data: ConstBytes, starts: ConstInts, kinds: Bytes) -> bool:
    return _next_with_spaces(Cells(data, starts, kinds, 1), 0) < len(kinds)


@inner
def _copy(source: Bytes, start: int, end: int, target: Bytes, first: int) -> int:
    for at in range(end - start):
        target[u64(first + at)] = source[u64(start + at)]
    return first + end - start


@kernel
def _trim(given: ConstBytes, offsets: ConstInts, kinds: Bytes, data: Bytes, starts: Ints) -> None:
    """Few cells have spaces, and those between them are moved as one run."""
    cells = Cells(given, offsets, kinds, 1)
    size = first = 0
    while first < len(cells.kinds):
        stop, shift = _next_with_spaces(cells, first), size - cells.offsets[first]
        for cell in range(first + 1, stop + 1):
            starts[u64(cell)] = cells.offsets[u64(cell)] + shift
        size = _copy(cells.data, cells.offsets[first], cells.offsets[stop], data, size)
        if stop < len(cells.kinds):
            start, end = span(cells, stop)
            starts[stop + 1] = size = _copy(cells.data, start, end, data, size)
        first = stop + 1


@kernel
def _read_numbers(data: ConstBytes, starts: ConstInts, shapes: Bytes, values: Doubles) -> None:
    for cell in range(len(shapes)):
        start, end = starts[cell], starts[cell + 1]
        sign = data[start] if start < end else _ZERO
        value, place, digits, shape = 0.0, 0.0, 0, WHOLE
        for at in range(start + (sign in (_PLUS, _MINUS)), end):
            byte = i64(data[u64(at)])
            if byte == _POINT and not place:
                place = 1.0
            elif not _ZERO <= byte <= _NINE:
                digits = 0
                break
            elif place:
                place = max(place * 0.1, 1e-300)
                value, digits = value + place * (byte - _ZERO), digits + 1
                shape = shape if byte == _ZERO else FRACTION
            else:
                value, digits = value * 10 + (byte - _ZERO), digits + 1
        shapes[cell], values[cell] = shape if digits else NO_NUMBER, -value if sign == _MINUS else value


@kernel
def extend_checksums(data: ConstBytes, starts: ConstInts, hashes: Hashes) -> None:
    """FNV-1a of 64 bits, on each cell's bytes and then on 0xFF, which UTF-8 never has. Users store these."""
    for cell in range(len(hashes)):
        value = hashes[cell]
        for at in range(starts[cell], starts[cell + 1]):
            value = (value ^ u64(data[u64(at)])) * _FNV_PRIME
        hashes[cell] = (value ^ _AFTER_A_VALUE) * _FNV_PRIME
