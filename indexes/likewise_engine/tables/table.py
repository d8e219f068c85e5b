"""Rows of values in three flat arrays, which kernels read and files map without a Python object for each value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from likewise_engine.runtime.arrays import Bytes, ConstBytes, ConstInts, Ints, Smalls
from likewise_engine.runtime.intrinsics import LANES, copy_lanes, prefetch
from likewise_engine.runtime.jit import fixed_kernel, inner, kernel

NULL, TEXT, NUMBER, JSON = range(4)
"""A cell's kind. Every value is held as UTF-8 text; the kind says how to give it back. JSON is anything else."""
_AHEAD = 8
_CELLS_AT_ONCE, _LEAST_ROWS = 1 << 15, 256


class Cells(NamedTuple):
    """Row after row: cell `row * width + column` is `data[offsets[cell]:offsets[cell + 1]]`."""

    data: Bytes
    offsets: Ints
    kinds: Bytes
    width: int


_encode_json = msgspec.json.Encoder(decimal_format="number").encode


def _encode(value: object) -> tuple[int, bytes]:
    if value is None:
        return NULL, b""
    if isinstance(value, str):
        return TEXT, value.encode()
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        if not number.is_finite():
            return NULL, b""
        # Equal numbers must have equal digits, but 1e999999 is not worth a megabyte of zeros.
        return NUMBER, (format(number, "f") if abs(number.adjusted()) < 40 else str(number)).encode()
    text = _encode_json(value)
    return NUMBER if text[0] in b"-0123456789" else JSON, text


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]
    cells: Cells
    size: int

    def __len__(self) -> int:
        return self.size

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, object]], names: Sequence[str] | None = None) -> "Table":
        """An absent field is null. Decode JSON with `float_hook=Decimal` to keep every digit of its numbers."""
        names = tuple(dict.fromkeys(chain.from_iterable(rows)) if names is None else names)
        values = [row.get(name) for row in rows for name in names]
        kinds = bytearray([TEXT]) * len(values)
        texts = [value.encode() if type(value) is str else b"" for value in values]
        for at, value in enumerate(values):
            if type(value) is not str:
                kinds[at], texts[at] = _encode(value)
        offsets = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
        data = np.frombuffer(bytearray().join(texts), np.uint8)
        return cls(names, Cells(data, offsets, np.frombuffer(kinds, np.uint8), len(names)), len(rows))

    @classmethod
    def from_arrow(cls, table: pa.Table, kinds: Bytes | None = None) -> "Table":
        """Integer columns become numbers and all others text, unless `kinds` (one row for each row) says more."""
        size, width = table.num_rows, table.num_columns
        if not size or not width:
            return cls.from_rows([{}] * size, table.column_names)
        texts = [column.cast(pa.large_string()).combine_chunks() for column in table.columns]
        if kinds is None:
            kinds = np.empty((size, width), np.uint8)
            for at, column in enumerate(table.columns):
                kind = NUMBER if pa.types.is_integer(column.type) else TEXT
                kinds[:, at] = np.where(column.is_valid().to_numpy(), kind, NULL) if column.null_count else kind
        room = sum(int(_starts(text)[-1] - _starts(text)[0]) for text in texts)
        cells = Cells(np.empty(room, np.uint8), np.zeros(size * width + 1, np.int64), np.array(kinds).ravel(), width)
        step = max(_CELLS_AT_ONCE // width, _LEAST_ROWS)
        for first in range(0, size, step):
            block = pa.concat_arrays([text.slice(first, step) for text in texts])
            data = np.frombuffer(block.buffers()[2] or b"", np.uint8)
            data.flags.writeable = False
            _place_rows(data, _starts(block), cells, first)
        # A null may have covered bytes.
        cells = cells._replace(data=cells.data[: cells.offsets[-1]])
        return cls(tuple(table.column_names), cells, size)

    @classmethod
    def concat(cls, tables: Sequence["Table"]) -> "Table":
        """All rows in order, with every column that any of the tables has."""
        names = tuple(dict.fromkeys(chain.from_iterable(table.names for table in tables)))
        parts = [table.select(names) for table in tables if len(table)] or [cls.from_rows([], names)]
        if len(parts) == 1:
            return parts[0]
        data = [part.cells.data[part.cells.offsets[0] : part.cells.offsets[-1]] for part in parts]
        offsets = np.concatenate([np.zeros(1, np.int64), *(np.diff(part.cells.offsets) for part in parts)])
        np.cumsum(offsets, out=offsets)
        kinds = np.concatenate([part.cells.kinds for part in parts])
        return cls(names, Cells(np.concatenate(data), offsets, kinds, len(names)), sum(map(len, parts)))

    @property
    def kinds(self) -> Bytes:
        """The cells' kinds, one row for each row."""
        return self.cells.kinds.reshape(self.size, len(self.names))

    def values(self) -> list[Any]:
        """Every cell, row after row. What is neither text nor null comes as `msgspec.Raw`, to be written as it is."""
        first = self.cells.offsets.item(0)
        data = self.cells.data[first : self.cells.offsets.item(-1)].tobytes()
        bounds = pairwise((self.cells.offsets - first if first else self.cells.offsets).tolist())
        return [
            data[start:end].decode() if kind == TEXT else None if kind == NULL else msgspec.Raw(data[start:end])
            for kind, (start, end) in zip(self.cells.kinds.tolist(), bounds, strict=True)
        ]

    def to_rows(self) -> list[dict[str, Any]]:
        values, width = self.values(), len(self.names)
        return [dict(zip(self.names, values[at * width : (at + 1) * width], strict=True)) for at in range(self.size)]

    def to_arrow(self) -> pa.Table:
        """Every column as text. With `kinds`, `from_arrow` gives this table back."""
        columns = []
        for name in self.names:
            data, offsets, kinds, _ = self.select([name]).cells
            valid = np.packbits(kinds != NULL, bitorder="little")
            columns.append(pa.LargeStringArray.from_buffers(self.size, *map(pa.py_buffer, (offsets, data, valid))))
        return pa.table(columns, names=list(self.names))

    def slice(self, start: int, stop: int) -> "Table":
        """A view of some rows."""
        start, stop = min(start, self.size), min(stop, self.size)
        data, offsets, kinds, width = self.cells
        first, last = start * width, stop * width
        return Table(self.names, Cells(data, offsets[first : last + 1], kinds[first:last], width), stop - start)

    def renamed(self, names: Sequence[str]) -> "Table":
        return Table(tuple(names), self.cells, self.size)

    def select(self, names: Sequence[str]) -> "Table":
        """These columns in this order. One that the table lacks is null."""
        return self if tuple(names) == self.names else self.take(np.arange(self.size), names)

    def take(self, rows: Ints | Smalls, names: Sequence[str] | None = None) -> "Table":
        """These rows, and of them these columns. A negative row is all null."""
        names = self.names if names is None else tuple(names)
        rows, columns = np.ascontiguousarray(rows, np.int64), self.positions(names)
        offsets, kinds = np.empty(len(rows) * len(names) + 1, np.int64), np.empty(len(rows) * len(names), np.uint8)
        _measure(self.cells, rows, columns, offsets, kinds)
        taken = Cells(np.empty(offsets.item(-1), np.uint8), offsets, kinds, len(names))
        _gather(self.cells, rows, columns, taken)
        return Table(names, taken, len(rows))

    def positions(self, names: Sequence[str]) -> Ints:
        """Where each column is, or -1."""
        if names == self.names:
            return np.arange(len(names))
        return np.array([self._places.get(name, -1) for name in names], np.int64)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def beside(self, *others: "Table") -> "Table":
        """This table's columns, then those of others with as many rows."""
        parts = [table for table in (self, *others) if table.names] or [self]
        if len(parts) == 1:
            return parts[0]
        columns = [column for part in parts for column in part.to_arrow().columns]
        joined = pa.table(columns, names=[name for part in parts for name in part.names])
        return Table.from_arrow(joined, np.hstack([part.kinds for part in parts]))


@inner
def _copy(source: Bytes, start: int, size: int, target: Bytes, first: int) -> None:
    for at in range(size):
        target[first + at] = source[start + at]


@inner
def copy_ahead(source: Bytes, start: int, size: int, target: Bytes, first: int) -> None:
    """For a target that is filled from its start on, since the bytes that follow may be overwritten."""
    if size <= 2 * LANES <= min(len(source) - start, len(target) - first):
        copy_lanes(source, start, target, first)
        copy_lanes(source, start + LANES, target, first + LANES)
    else:
        _copy(source, start, size, target, first)


def _starts(text: pa.Array) -> ConstInts:
    starts = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)
    starts.flags.writeable = False
    return starts


@kernel
def _place_rows(data: ConstBytes, starts: ConstInts, cells: Cells, first: int) -> None:
    """From the row `first` on. `starts` has the cells of one column after those of another."""
    rows, at = (len(starts) - 1) // cells.width, first * cells.width
    for row in range(rows):
        for column in range(cells.width):
            cell = column * rows + row
            size = 0 if cells.kinds[at] == NULL else starts[cell + 1] - starts[cell]
            copy_ahead(data, starts[cell], size, cells.data, cells.offsets[at])
            cells.offsets[at + 1], at = cells.offsets[at] + size, at + 1


@fixed_kernel
def _measure(cells: Cells, rows: Ints, columns: Ints, offsets: Ints, kinds: Bytes) -> None:
    offsets[0] = at = 0
    for place, row in enumerate(rows):
        ahead = max(rows[min(place + _AHEAD, len(rows) - 1)], 0) * cells.width
        prefetch(cells.offsets, ahead)
        prefetch(cells.offsets, ahead + cells.width)
        prefetch(cells.kinds, ahead)
        for column in columns:
            cell, absent = row * cells.width + column, row < 0 or column < 0
            offsets[at + 1] = offsets[at] + (0 if absent else cells.offsets[cell + 1] - cells.offsets[cell])
            kinds[at] = NULL if absent else cells.kinds[cell]
            at += 1


@fixed_kernel
def _gather(cells: Cells, rows: Ints, columns: Ints, taken: Cells) -> None:
    at = 0
    for place, row in enumerate(rows):
        prefetch(cells.offsets, max(rows[min(place + 2 * _AHEAD, len(rows) - 1)], 0) * cells.width)
        prefetch(cells.data, cells.offsets[max(rows[min(place + _AHEAD, len(rows) - 1)], 0) * cells.width])
        for column in columns:
            if taken.kinds[at] != NULL:
                start, first = cells.offsets[row * cells.width + column], taken.offsets[at]
                copy_ahead(cells.data, start, taken.offsets[at + 1] - first, taken.data, first)
            at += 1
