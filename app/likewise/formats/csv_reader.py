"""CSV as people save it. Every cell is text.

pyarrow reads a regular file without a Python object for each row. It can neither fill up a short row nor name a line,
so any other file goes through the standard library's reader, which does both.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from likewise.formats.compression import Buffer
from likewise.formats.header import Header, below_header, best_header, candidates, refuse_repeated_names
from likewise.formats.text import as_utf8
from likewise.formats.upload import File
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import PYTHON_VALUE
from likewise.tables.frame import Frame, Series, buffers
from likewise_engine.errors import InvalidInput

_SEPARATOR_LINE = re.compile(rb'"?sep=([^"\r\n\0\x80-\xff])"?[,;\t]*[\r\n]+', re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MOST_HEAD_BYTES = 4 << 20
_CELLS_AT_ONCE = 1 << 16
_PIECE = 1 << 16

# The module's own limit would pre-empt `limits.cell_bytes`.
csv.field_size_limit(2**31 - 1)


class CsvFile(File):
    has_header = True

    def __init__(self, data: Buffer, limits: Limits, encoding: str | None, delimiter: str | None, tabs: bool) -> None:
        """With `tabs`, a header that has no delimiter at all is taken to be of a TSV file."""
        super().__init__(data, limits, encoding)
        self._usual = "\t,;|" if tabs else ",;\t|"
        self._delimiter = delimiter

    def _read(self, expected: Sequence[str]) -> Frame:
        data = as_utf8(self._take(), self._encoding, self.limits)
        header = _find_header(data, expected, self._delimiter, self._usual)
        self.limits.check("stored_columns", len(header.names))
        _check_names(header, data)
        table = _read_regular(data, header, self.limits)
        if table is None and not header.hits:
            # The rows do not fit a header that is wrong anyway, and the missing names are the better message.
            return Frame.of({name: Series.nulls(0) for name in header.names if name}, 0)
        if table is None:
            table = _read_irregular(data, header, self.limits)
        columns = table.columns
        del data, table
        for at, chunks in enumerate(columns):
            columns[at] = Series.of(chunks)
        return below_header(columns, header)


def _find_header(data: Buffer, expected: Sequence[str], delimiter: str | None, usual: str) -> Header:
    start = 0
    if stated := _SEPARATOR_LINE.match(data):
        start, delimiter = stated.end(), delimiter or stated[1].decode()
    tried = delimiter or usual
    return best_header([row for each in tried for row in candidates(_head(data, start, each), expected, each, start)])


def _head(data: Buffer, start: int, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """The first rows, and where each ends."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(data, start, _MOST_HEAD_BYTES):
            end = line.end()
            yield line[0].decode(errors="replace")

    return ((cells, end) for cells in csv.reader(lines(), delimiter=delimiter))


def _line_at(data: Buffer, position: int) -> int:
    return len(re.findall(rb"\r\n?|\n", data[:position])) + 1


def _check_names(header: Header, data: Buffer) -> None:
    if "\0" in "".join(header.names):
        raise InvalidInput("The header holds zero bytes. Set `encoding`, for example to utf-16-le.")
    refuse_repeated_names(header.names)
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
    kept, rows, text = [], 0, 0
    for batch in batches:
        rows += len(batch)
        text += sum(int(buffers(column)[1][-1]) for column in batch.columns)
        limits.check_shape(rows, len(header.names), text)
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
        rows = _checked_rows(data, header, limits)
        while part := list(islice(rows, 1 + _CELLS_AT_ONCE // len(header.names))):
            yield pa.record_batch(list(zip(*part, strict=True)), schema=_schema(header))

    return _collect(batches(), header, limits)


class _Lines:
    """The lines below the header. The standard reader makes a row at once, so each is measured before it."""

    def __init__(self, data: Buffer, header: Header, limits: Limits) -> None:
        stream = pa.BufferReader(pa.py_buffer(data).slice(header.end))
        self._text = io.TextIOWrapper(stream, "utf-8", newline="")
        self._delimiter, self._limits = header.delimiter, limits
        self.row: list[str] = []
        """The pieces of the row that is being read. Empty it after each row."""

    def __iter__(self) -> Iterator[str]:
        row, unseen, begun = self.row, 0, 0
        size = values = 0
        while piece := self._text.readline(_PIECE):
            if not row:
                size = values = begun = 0
            row.append(piece)
            size, values, unseen = size + len(piece), values + piece.count(self._delimiter), unseen + len(piece)
            if unseen >= _PIECE:
                self._check(size, values)
                unseen = 0
            if len(piece) < _PIECE or piece[-1] in "\r\n":
                yield piece if begun == len(row) - 1 else "".join(row[begun:])
                begun = len(row)
        if row[begun:]:
            yield "".join(row[begun:])

    def _check(self, size: int, values: int) -> None:
        place = "A row is too long, or has a quote that is not closed. "
        self._limits.check("row_bytes", size, place)
        self._limits.check("row_values", values, place)
        need("decoding", 8 * size + PYTHON_VALUE * (values + len(self.row)))


def _checked_rows(data: Buffer, header: Header, limits: Limits) -> Iterator[list[str]]:
    lines = _Lines(data, header, limits)
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True)
    first = line = _line_at(data, header.end)
    width, short_rows, last_short = len(header.names), 0, 0
    try:
        for cells in reader:
            lines.row.clear()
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
