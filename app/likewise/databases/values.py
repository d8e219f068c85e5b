"""What a driver gives, as the values of an index."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from likewise.limits.caps import Limits
from likewise.tables.frame import STRING, Frame, Series
from likewise.tables.one_text import column_text, value_text
from likewise_engine.tables.table import Table

ROWS_AT_ONCE = 10_000


def to_table(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> Table:
    return to_frame(rows, names).to_table() if rows else Table.from_rows([], names)


def to_frame(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> Frame:
    return Frame(tuple(names), list(map(_series, zip(*rows, strict=True))), len(rows))


def _series(values: Sequence[object]) -> Series:
    if set(map(type, values)) - {type(None)} in ({str}, {int}, {float}, {date}, set()):
        with suppress(OverflowError):
            return Series.of(*column_text(pa.array(values)))
    texts, kinds = zip(*map(value_text, values), strict=True)
    return Series(pa.array(texts, STRING), np.array(kinds, np.uint8))


class Collected:
    """A table that arrives in parts, and is refused as soon as it is past a limit."""

    def __init__(self, names: Sequence[str], limits: Limits) -> None:
        self._limits, self._parts = limits, [Table.from_rows([], names)]
        self._rows = self._bytes = 0

    def add(self, part: Table) -> None:
        offsets = part.cells.offsets
        self._rows += len(part)
        self._bytes += len(part.cells.data) + offsets.nbytes + part.cells.kinds.nbytes
        self._limits.check("index_rows", self._rows, "The source is too large. ")
        self._limits.check("decoded_bytes", self._bytes, "The source is too large. ")
        longest = int((offsets[1:] - offsets[:-1]).max(initial=0))
        self._limits.check("cell_bytes", longest, "A value in the source is too long. ")
        self._parts.append(part)

    def table(self) -> Table:
        return Table.concat(self._parts)


def collect(batches: Iterable[Sequence[Sequence[Any]]], names: Sequence[str], limits: Limits) -> Table:
    collected = Collected(names, limits)
    for rows in batches:
        collected.add(to_table(rows, names))
    return collected.table()
