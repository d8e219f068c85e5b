"""What a driver gives, as the values of an index."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from likewise.limits.caps import Limits
from likewise.tables.one_text import plain
from likewise_engine.tables.table import Table

ROWS_AT_ONCE = 10_000


def to_table(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> Table:
    columns = list(zip(*rows, strict=True))
    kinds = [set(map(type, values)) - {type(None)} for values in columns]
    if rows and all(kind in ({str}, {int}, set()) for kind in kinds):
        with suppress(OverflowError):
            return Table.from_arrow(pa.table(list(map(pa.array, columns)), names=list(names)))
    return Table.from_rows([dict(zip(names, map(plain, row), strict=True)) for row in rows], names)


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
