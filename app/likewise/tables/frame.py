"""Rows held column by column, as files are read, checked and written. The engine's `Table` holds them row by row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise_engine.runtime.arrays import Bytes, Flags, Ints
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT, Table

DATE = JSON + 1
"""The kind of a cell that its file had as a date, a time or a duration. To the engine it is text."""
STRING = pa.large_string()


@dataclass(frozen=True, slots=True)
class Series:
    """One column."""

    text: pa.Array
    kinds: Bytes
    typed: pa.Array | pa.ChunkedArray | None = None
    """The values as Parquet and Arrow get them, if that is known."""

    @classmethod
    def of(cls, text: pa.Array | pa.ChunkedArray, kind: int = TEXT, typed: pa.Array | None = None) -> "Series":
        """A column whose cells, but for nulls, are of one kind."""
        text = whole(text).cast(STRING)
        kinds = np.broadcast_to(np.uint8(kind), len(text))
        return cls(text, kinds * flags(text.is_valid()) if text.null_count else kinds, typed)

    @classmethod
    def of_numbers(cls, numbers: pa.Array) -> "Series":
        return cls.of(numbers, NUMBER, numbers)

    @classmethod
    def nulls(cls, size: int) -> "Series":
        return cls.of(pa.nulls(size, STRING), NULL)

    def slice(self, start: int, stop: int) -> "Series":
        typed = None if self.typed is None else self.typed[start:stop]
        return Series(self.text[start:stop], self.kinds[start:stop], typed)

    def take(self, rows: Ints) -> "Series":
        return Series(self.text.take(rows), self.kinds[rows], None if self.typed is None else self.typed.take(rows))

    def gather(self, rows: Ints) -> "Series":
        """A negative row is null."""
        absent = rows < 0
        kinds = self.kinds[rows] * ~absent if len(self.kinds) else np.zeros(len(rows), np.uint8)
        return Series(self.text.take(pa.array(rows, mask=absent)), kinds)

    def with_rows(self, rows: Ints, values: "Series") -> "Series":
        """With other values in these rows, which must be in order."""
        kinds, where = self.kinds.copy(), np.zeros(len(self.kinds), np.bool_)
        kinds[rows], where[rows] = values.kinds, True
        return Series(pc.replace_with_mask(self.text, where, values.text), kinds) if len(rows) else self


@dataclass(frozen=True)
class Frame:
    names: tuple[str, ...]
    columns: Sequence[Series]
    size: int

    def __len__(self) -> int:
        return self.size

    @classmethod
    def of(cls, columns: Mapping[str, Series], size: int) -> "Frame":
        return cls(tuple(columns), list(columns.values()), size)

    @classmethod
    def from_table(cls, table: Table) -> "Frame":
        columns = [Series(whole(text), table.kinds[:, at]) for at, text in enumerate(table.to_arrow().columns)]
        return cls(table.names, columns, len(table))

    @property
    def kinds(self) -> Bytes:
        """The kinds that the engine knows, one row for each row."""
        kinds = np.empty((self.size, len(self.names)), np.uint8)
        for at, column in enumerate(self.columns):
            kinds[:, at] = column.kinds
        kinds[kinds == DATE] = TEXT
        return kinds

    @property
    def text_bytes(self) -> int:
        return sum(int(starts[-1] - starts[0]) for _, starts in (buffers(column.text) for column in self.columns))

    def to_table(self) -> Table:
        if not self.names:
            return Table.from_rows([{}] * self.size)
        return Table.from_arrow(pa.table([column.text for column in self.columns], names=list(self.names)), self.kinds)

    def to_arrow(self) -> pa.Table:
        return pa.table([each.text if each.typed is None else each.typed for each in self.columns], list(self.names))

    def __getitem__(self, name: str) -> Series:
        return self.columns[self.names.index(name)]

    def by_name(self) -> dict[str, Series]:
        return dict(zip(self.names, self.columns, strict=True))

    def gather(self, rows: Ints) -> "Frame":
        """These rows, in any order. A negative row is null."""
        return Frame(self.names, [column.gather(rows) for column in self.columns], len(rows))

    def select(self, names: Sequence[str]) -> "Frame":
        by_name = self.by_name()
        return Frame(tuple(names), [by_name[name] for name in names], self.size)

    def slice(self, start: int, stop: int) -> "Frame":
        stop = min(stop, self.size)
        return Frame(self.names, [column.slice(start, stop) for column in self.columns], stop - start)

    def take(self, rows: Ints) -> "Frame":
        """These rows, which must be in order."""
        if not len(rows):
            return self.slice(0, 0)
        # Arrow would join all chunks of a column to take from it.
        span = self.slice(rows[0], rows[-1] + 1)
        if len(span) == len(rows) and np.diff(rows).all():
            return span
        return Frame(self.names, [column.take(rows - rows[0]) for column in span.columns], len(rows))


def stacked(frames: Sequence[Frame]) -> Frame:
    """The rows of frames that have the same columns, in order."""
    columns = [
        Series(pa.concat_arrays([part.text for part in parts]), np.concatenate([part.kinds for part in parts]))
        for parts in zip(*(frame.columns for frame in frames), strict=True)
    ]
    return Frame(frames[0].names, columns, sum(map(len, frames)))


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def flags(values: pa.Array) -> Flags:
    """Null is false."""
    found: Flags = (values.fill_null(False) if values.null_count else values).to_numpy(zero_copy_only=False)
    return found


def buffers(text: pa.Array) -> tuple[Bytes, Ints]:
    """A column's bytes, and where among them each cell starts. Both are read-only, as kernels were compiled for."""
    _, offsets, values = text.buffers()
    data = np.frombuffer(values or b"", np.uint8)
    starts = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset) if len(text) else np.zeros(1, np.int64)
    data.flags.writeable = starts.flags.writeable = False
    return data, starts


def all_bytes(text: pa.Array) -> bytes:
    data, starts = buffers(text)
    return data[starts[0] : starts[-1]].tobytes()


def joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Cell by cell. Null counts as empty."""
    if not separator:
        # Arrow's time goes by the number of parts.
        runs = [(is_text, list(run)) for is_text, run in groupby(parts, lambda part: isinstance(part, str))]
        parts = tuple(part for is_text, run in runs for part in (["".join(run)] if is_text else run))
    texts = [pa.scalar(part, STRING) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def merged(columns: Sequence[Series]) -> Series:
    """Several columns as one: their values with a space between, and without the blank ones."""
    if len(columns) == 1:
        return columns[0]
    text = columns[0].text
    for column in columns[1:]:
        text = pc.utf8_trim_whitespace(joined(*map(pc.utf8_trim_whitespace, (text, column.text)), separator=" "))
    return Series.of(pc.if_else(pc.equal(text, ""), None, text))


def changed(text: pa.Array, where: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a Python function to the cells that need it, once for each distinct value."""
    where = where.fill_null(False)
    if not where.true_count:
        return text
    distinct = text.filter(where).dictionary_encode()
    new = pa.array(map(change, distinct.dictionary.to_pylist()), STRING)
    return pc.replace_with_mask(text, where, new.take(distinct.indices))
