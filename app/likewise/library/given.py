"""The kinds of table that Python callers have: how to read a column of each, and to give it back with added ones."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from likewise.formats.arrow_files import without_views
from likewise.tables.frame import STRING, Series
from likewise.tables.one_text import value_text
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Ints


class DataFrame(Protocol):
    """Of pandas or Polars."""

    def to_numpy(self) -> Any: ...
    def head(self) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


FilePath = str | os.PathLike[str]
Dicts = Sequence[Mapping[str, Any]]
Rows = DataFrame | ArrowStream | FilePath | Dicts
Same = TypeVar("Same", bound=DataFrame)


class Given(ABC):
    names: Sequence[str]
    size: int
    has_header = True

    @abstractmethod
    def values(self, at: int) -> pa.ChunkedArray | Series: ...

    @abstractmethod
    def beside(self, lines: Ints, added: pa.Table) -> Any:
        """A table of the same kind: these of its rows, and then the added columns."""


def given(table: object) -> Given | Path:
    # A library that is not imported has made no table.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser()
    if pandas and isinstance(table, pandas.DataFrame):
        return _Pandas(table)
    if polars and isinstance(table, polars.DataFrame):
        return _Polars(table)
    if isinstance(table, list | tuple):
        return ListOfDicts(table)
    kind = type(table).__name__
    if hasattr(table, "__arrow_c_stream__") and kind not in ("Series", "LazyFrame"):
        try:
            return _Arrow(table if isinstance(table, pa.Table) else pa.table(table))
        except (pa.ArrowException, OSError) as error:
            raise InvalidInput(f"The Arrow stream cannot be read as a table: {error}") from None
    advice = {"Series": "Call its to_frame().", "LazyFrame": "Call its collect().", "dict": "Put one row in a list."}
    raise InvalidInput(
        f"This is of the type {kind}, and no pandas or Polars DataFrame, Arrow table or stream, list of dicts or path. "
        + advice.get(kind, "Convert it to one.")
    )


class _Pandas(Given):
    """A named index can be read like a column."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.size = frame, len(frame)
        own = list(map(str, frame.columns))
        self._levels = [at for at, name in enumerate(frame.index.names) if name is not None and str(name) not in own]
        self.names = [*(str(frame.index.names[at]) for at in self._levels), *own]

    def values(self, at: int) -> pa.ChunkedArray | Series:
        frame, levels = self._frame, self._levels
        column = frame.index.get_level_values(levels[at]) if at < len(levels) else frame.iloc[:, at - len(levels)]
        if column.dtype == object and sys.modules["pandas"].api.types.infer_dtype(column) != "string":
            # Arrow would make one type of mixed objects, such as dates of moments, and take bytes for text.
            return _cells(column.tolist())
        try:
            values = pa.array(column, STRING if column.dtype == object else None, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):
            return _cells(column.tolist())
        if getattr(values.type, "extension_name", "").startswith("pandas."):
            # To Arrow, a period is a count since 1970.
            return _cells(column.tolist())
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])

    def beside(self, lines: Ints, added: pa.Table) -> Any:
        import pandas as pd

        # As floats, which pandas makes of integers with nulls, large keys would change.
        nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
        rows = self._frame.take(lines)
        both = pd.concat([rows.reset_index(drop=True), added.to_pandas(types_mapper=nullable.get)], axis=1)
        both.index = rows.index
        return both


class _Polars(Given):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names, self.size = frame, frame.columns, len(frame)

    def values(self, at: int) -> pa.ChunkedArray | Series:
        column = self._frame.to_series(at)
        return _cells(column.to_list()) if column.dtype.is_object() else _plain(pa.chunked_array([column.to_arrow()]))

    def beside(self, lines: Ints, added: pa.Table) -> Any:
        import polars as pl

        return self._frame[lines].hstack(pl.DataFrame(added))


class _Arrow(Given):
    def __init__(self, table: pa.Table) -> None:
        self._table, self.names, self.size = table, table.column_names, len(table)

    def values(self, at: int) -> pa.ChunkedArray:
        return _plain(self._table.column(at))

    def beside(self, lines: Ints, added: pa.Table) -> pa.Table:
        columns = self._table.columns
        if not np.array_equal(lines, np.arange(self.size)):
            columns = [_plain(column).take(lines).cast(column.type) for column in columns]
        schema = pa.schema([*self._table.schema, *added.schema], self._table.schema.metadata)
        return pa.table([*columns, *added.columns], schema=schema)


class ListOfDicts(Given):
    """As rows of JSON: each has its own fields."""

    has_header = False

    def __init__(self, rows: Dicts) -> None:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise InvalidInput(f"Row {number} is of the type {type(row).__name__}. Give each row as a dict.")
        self.rows, self.size, self._fields = rows, len(rows), list(dict.fromkeys(chain.from_iterable(rows)))
        self.names = list(map(str, self._fields))

    def values(self, at: int) -> Series:
        return _cells(row.get(self._fields[at]) for row in self.rows)

    def beside(self, lines: Ints, added: pa.Table) -> list[dict[str, Any]]:
        return [{**self.rows[line], **more} for line, more in zip(lines.tolist(), added.to_pylist(), strict=True)]


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(without_views(column.type)).unify_dictionaries()


def _cells(values: Iterable[object]) -> Series:
    cells = [value_text(native(value)) for value in values]
    return Series(pa.array([text for text, _ in cells], STRING), np.array([kind for _, kind in cells], np.uint8))


def native(value: object) -> object:
    """Python's own value for one of NumPy or pandas."""
    if isinstance(value, np.floating):
        return float(str(value))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return None if type(value).__name__ in ("NAType", "NaTType") else value
