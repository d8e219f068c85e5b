"""A table in the caller's memory as the core's input. Only the columns that the work names are read."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from likewise.formats.types import from_typed
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.tables.column_names import fold
from likewise.tables.frame import Frame, Series
from likewise_engine.errors import InvalidInput


class Columns(Upload):
    has_header = True
    reads_all = False

    def __init__(
        self, names: Sequence[str], size: int, values: Callable[[int], pa.ChunkedArray | Series], limits: Limits
    ) -> None:
        super().__init__(limits)
        self._names, self._size, self._values = tuple(name.strip() for name in names), size, values

    def _read(self, expected: Sequence[str]) -> Frame:
        wanted, columns = set(map(fold, [*expected, *self.optional])), [Series.nulls(self._size)] * len(self._names)
        read = [at for at, name in enumerate(self._names) if self.reads_all or fold(name) in wanted]
        for name, count in Counter(self._names[at] for at in read).items():
            if count > 1:
                raise InvalidInput(f"The column {name!r} appears twice. Drop or rename one.")
        self.limits.check_shape(self._size, len(read))
        for at in read:
            columns[at] = self._column(at)
        return Frame(self._names, columns, self._size)

    def _column(self, at: int) -> Series:
        try:
            values = self._values(at)
            if isinstance(values, Series):
                return values
            # Spark and Arrow let any bytes be a string, and kernels trust that text is UTF-8.
            values.validate(full=True)
            return from_typed(values, self.limits)
        except (pa.ArrowException, UnicodeError) as error:
            raise unreadable(self._names[at], error) from None


def unreadable(name: str, error: Exception) -> InvalidInput:
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return InvalidInput(f"The column {name!r} has text that is not UTF-8. Decode it first.")
    return InvalidInput(f"The column {name!r} cannot be read: {error}. Cast it to a plain type.")


def positions(size: int) -> Frame:
    """In place of a result's input, this makes its flat answer each line's input row and then the added columns."""
    return Frame(("\0",), [Series.of_numbers(pa.array(np.arange(size)))], size)
