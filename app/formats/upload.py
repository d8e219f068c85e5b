"""Rows that have arrived and are not read yet."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from app.limits import Limits
from indexes.table import Table


class Upload(ABC):
    """Reading waits for the column names that the work expects, by which a file's header is found."""

    has_header: bool
    """Whether the input states its columns, as opposed to each row having its own fields."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def read(self, expected: Sequence[str]) -> Table:
        """Call this once: the bytes are let go, so that they take no memory during the work."""
        table = self._read(expected)
        if len(table.cells.data) > self.limits.cell_bytes:
            sizes = np.diff(table.cells.offsets)
            row, column = divmod(int(sizes.argmax()), len(table.names))
            self.limits.check("cell_bytes", sizes.max(), f"Row {row + 1}, column {table.names[column]!r} is too long. ")
        return table

    @abstractmethod
    def _read(self, expected: Sequence[str]) -> Table: ...
