"""Rows that have arrived and are not read yet."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from likewise.formats.compression import Buffer
from likewise.limits.caps import Limits
from likewise.limits.claims import current
from likewise.limits.estimates import CELL_OVERHEAD
from likewise.tables.frame import Frame, buffers
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

Rows = TypeVar("Rows", Table, Frame)


class Upload(ABC):
    """Reading waits for the column names that the work expects, by which a file's header is found.

    Read once: the bytes are let go, so that they take no memory during the work.
    """

    has_header: bool
    """Whether the input states its columns, as opposed to each row having its own fields."""
    optional: Sequence[str] = ()
    """Columns that the work reads if the input has them."""
    sheets: Sequence[str] = ()
    sheet: str | None = None
    """Once a workbook is read: its visible sheets, and the one that was chosen."""
    delimiter: str | None = None
    """Once CSV or TSV is read."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def read(self, expected: Sequence[str]) -> Table:
        rows = self._checked(expected)
        return _kept(rows if isinstance(rows, Table) else rows.to_table())

    def read_frame(self, expected: Sequence[str]) -> Frame:
        rows = self._checked(expected)
        return _kept(rows if isinstance(rows, Frame) else Frame.from_table(rows))

    def _checked(self, expected: Sequence[str]) -> Table | Frame:
        rows = self._read(expected)
        if isinstance(rows, Frame):
            for name, column in zip(rows.names, rows.columns, strict=True):
                self._check_cells([name], buffers(column.text)[1])
        else:
            self._check_cells(rows.names, rows.cells.offsets)
        return rows

    def _check_cells(self, names: Sequence[str], offsets: Ints) -> None:
        if offsets.item(-1) > self.limits.cell_bytes:
            sizes = np.diff(offsets)
            row, column = divmod(int(sizes.argmax()), len(names))
            self.limits.check("cell_bytes", sizes.max(), f"Row {row + 1}, column {names[column]!r} is too long. ")

    @abstractmethod
    def _read(self, expected: Sequence[str]) -> Table | Frame:
        """The rows in whichever shape the format gives."""


class File(Upload):
    """Bytes that are taken once."""

    def __init__(self, data: Buffer, limits: Limits, encoding: str | None = None) -> None:
        super().__init__(limits)
        self._data, self._encoding = data, encoding

    def _take(self) -> Buffer:
        data, self._data = self._data, b""
        return data


def _kept(rows: Rows) -> Rows:
    """The bytes and the parts are gone by now. The work copies the columns that it reads, so the rows count twice."""
    if claim := current.get():
        text = len(rows.cells.data) if isinstance(rows, Table) else rows.text_bytes
        claim.finish("body", "expanded", "decoding", "reading")
        claim.need("rows", 2 * (text + CELL_OVERHEAD * len(rows) * len(rows.names)), more=True)
    return rows


class Held(Upload):
    """Rows that have been read already, and can be read again."""

    def __init__(self, rows: Table, has_header: bool, limits: Limits) -> None:
        super().__init__(limits)
        self._rows, self.has_header = rows, has_header

    def _read(self, expected: Sequence[str]) -> Table:
        return self._rows
