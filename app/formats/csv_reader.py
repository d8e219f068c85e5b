"""CSV as people save it. Every cell is text.

pyarrow reads a regular file without a Python object for each row. It can neither fill up a short row nor name a line,
so any other file goes through the standard library's reader, which does both.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from app.errors import UnsupportedFormat
from app.formats.compression import Buffer, expand
from app.formats.csv_header import Header, find_header
from app.formats.upload import Upload
from app.limits import Limits
from indexes.errors import InvalidInput
from indexes.table import Table

_OTHER_FORMATS = {b"PK\x03\x04": "a zip or xlsx", b"\xd0\xcf\x11\xe0": "an xls", b"PAR1\x15": "a Parquet"}
_CELLS_AT_ONCE = 1 << 18

# The module's own limit would pre-empt `limits.cell_bytes`.
csv.field_size_limit(2**31 - 1)


class CsvFile(Upload):
    has_header = True

    def __init__(self, data: Buffer, limits: Limits, encoding: str | None, delimiter: str | None) -> None:
        super().__init__(limits)
        self._data, self._encoding, self._delimiter = data, encoding or "utf-8", delimiter

    def _read(self, expected: Sequence[str]) -> Table:
        data, self._data = self._data, b""
        data = _as_utf8(expand(data, self.limits), self._encoding)
        header = find_header(data, expected, self._delimiter)
        _check_names(header, data)
        self.limits.check("stored_columns", len(header.names))
        table = _read_regular(data, header, self.limits)
        if table is None and not header.hits:
            # The rows do not fit a header that is wrong anyway, and the missing names are the better message.
            return Table.from_rows([], [name for name in header.names if name])
        if table is None:
            table = _read_irregular(data, header, self.limits)
        del data
        table = _without_empty_rows(table)
        _refuse_second_header(table, header)
        return Table.from_arrow(_named(table, header))


def _as_utf8(data: Buffer, encoding: str) -> Buffer:
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise UnsupportedFormat(f"This is {kind} file. Save it as CSV.")
    try:
        data = data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"Line {line} is not {encoding} text (byte {error.start + 1:,} of the file). "
            "Save it as UTF-8, or set `encoding`, for example to cp1252 or utf-16."
        ) from None
    except (LookupError, ValueError):
        raise InvalidInput(f"The encoding {encoding!r} cannot be used. Try utf-8, cp1252 or utf-16.") from None
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")


def _line_at(data: Buffer, position: int) -> int:
    return len(re.findall(rb"\r\n?|\n", data[:position])) + 1


def _check_names(header: Header, data: Buffer) -> None:
    seen: set[str] = set()
    for at, name in enumerate(header.names, 1):
        if "\0" in name:
            raise InvalidInput("The header holds zero bytes. Set `encoding`, for example to utf-16-le.")
        if name and name in seen:
            raise InvalidInput(f"The header has the column {name!r} twice, again as column {at}. Rename one.")
        seen.add(name)
    if not _quotes_are_closed(data, header.start, header.end, header.delimiter):
        line = _line_at(data, header.start)
        if header.hits or b'"' in data[header.start : header.end].lstrip()[:1]:
            raise InvalidInput(f"The header (from line {line}) has a quote that is not closed at the end of its cell.")


def _quotes_are_closed(data: Buffer, start: int, end: int, delimiter: str) -> bool:
    """pyarrow takes all that follows an unclosed quote for one cell, and says nothing."""
    if data.find(b'"', start, end) < 0:
        return True
    stop = rf"\x{ord(delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{stop}][^{stop}]*)?'
    bounds = pa.py_buffer(np.array([start, end], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(whole, rf"\A{cell}(?:[{stop}]{cell})*\z")[0].as_py())


def _schema(header: Header) -> pa.Schema:
    return pa.schema([(str(at), pa.large_string()) for at in range(len(header.names))])


def _collect(batches: Iterator[pa.RecordBatch], header: Header, limits: Limits) -> pa.Table:
    kept, rows = [], 0
    for batch in batches:
        rows += len(batch)
        limits.check_shape(rows, len(header.names))
        kept.append(batch)
    return pa.Table.from_batches(kept, _schema(header))


def _read_regular(data: Buffer, header: Header, limits: Limits) -> pa.Table | None:
    if header.end == len(data) or not _quotes_are_closed(data, header.end, len(data), header.delimiter):
        return None
    schema = _schema(header)
    try:
        with pyarrow.csv.open_csv(
            # From the header's line break on, or pyarrow would look for a byte-order mark in the first cell.
            pa.BufferReader(pa.py_buffer(data).slice(header.end - 1)),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=4 << 20, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        ) as reader:
            return _collect(reader, header, limits)
    except pa.ArrowInvalid:
        return None


def _read_irregular(data: Buffer, header: Header, limits: Limits) -> pa.Table:
    def batches() -> Iterator[pa.RecordBatch]:
        rows = _checked_rows(data, header)
        while part := list(islice(rows, 1 + _CELLS_AT_ONCE // len(header.names))):
            yield pa.record_batch(list(zip(*part, strict=True)), schema=_schema(header))

    return _collect(batches(), header, limits)


def _checked_rows(data: Buffer, header: Header) -> Iterator[list[str]]:
    stream = io.BytesIO(data)
    stream.seek(header.end)
    reader = csv.reader(io.TextIOWrapper(stream, "utf-8", newline=""), delimiter=header.delimiter, strict=True)
    first = line = _line_at(data, header.end)
    width, short_rows, last_short = len(header.names), 0, 0
    try:
        for cells in reader:
            last_short = 0
            if "".join(cells).strip():
                if len(cells) > width:
                    raise InvalidInput(
                        f"Line {line} has {len(cells)} cells, but the header has {width}. "
                        f"Put double quotes around any cell that holds {header.delimiter!r}."
                    )
                if len(cells) < width:
                    short_rows, last_short = short_rows + 1, line
                yield cells + [""] * (width - len(cells))
            line = first + reader.line_num
    except csv.Error:
        raise InvalidInput(
            f"The row on line {line} has a quote that is not closed at the end of its cell. "
            'Close it, and write a quote inside a quoted cell as "".'
        ) from None
    if last_short and short_rows == 1 and not data.endswith((b"\n", b"\r")):
        raise InvalidInput(
            f"The file seems cut off: line {last_short} has fewer cells than the header, and no line break. "
            "Send the whole file, or end that line."
        )


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = None
    for column in table.columns:
        empty = _is_blank(column) if empty is None else pc.and_(empty, _is_blank(column))
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))


def _refuse_second_header(table: pa.Table, header: Header) -> None:
    """Files that were joined end to end. With one column, its name could as well be a value."""
    if header.filled < 2:
        return
    same = None
    for column, name in zip(table.columns, header.names, strict=True):
        equal = pc.equal(pc.utf8_trim(column, " \t\ufeff"), name)
        same = equal if same is None else pc.and_(same, equal)
        if not pc.any(same).as_py():
            return
    raise InvalidInput(f"Row {pc.index(same, True).as_py() + 1} below the header repeats the header. Remove it.")


def _named(table: pa.Table, header: Header) -> pa.Table:
    """A column with neither name nor values is dropped."""
    columns = {}
    for at, (name, column) in enumerate(zip(header.names, table.columns, strict=True)):
        if not name:
            row = pc.index(_is_blank(column), False).as_py()
            if row < 0:
                continue
            name = f"column_{at + 1}"
            if not any(header.names[at:]) or name in header.names:
                raise InvalidInput(
                    f"Row {row + 1} below the header has a value in column {at + 1}, which has no name. "
                    f"Name the column, or put double quotes around any cell that holds {header.delimiter!r}."
                )
        columns[name] = column
    return pa.table(columns)
