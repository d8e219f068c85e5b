"""CSV as people save it. Every cell is text.

pyarrow reads a regular file without a Python object for each row. It can neither fill up a short row nor name a line,
so any other file goes through the standard library's reader, which does both.
"""

import csv
import importlib.util
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from likewise.formats.compression import Buffer
from likewise.formats.header import MOST_HEAD_ROWS, Header, Line, below_header, find_header, refuse_repeated_names
from likewise.formats.sql_reports import rule_below, unpadded, without_footer
from likewise.formats.text import as_utf8
from likewise.formats.upload import File
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import PYTHON_VALUE
from likewise.options import FileInput
from likewise.tables.frame import Frame, Series, buffers
from likewise_engine.errors import InvalidInput

_SEPARATOR_LINE = re.compile(rb'"?sep=([^"\r\n\0\x80-\xff])"?[,;\t]*[\r\n]+', re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MOST_HEAD_BYTES = 4 << 20
_CELLS_AT_ONCE = 1 << 16
_PIECE = 1 << 16


def _own_parser() -> Any:
    """A second copy of the standard parser. Its limit on a cell's size would else have to be raised for all."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


_PARSER = _own_parser()


def _reader(lines: Iterable[str], delimiter: str, quote: str, spaced: bool, strict: bool = False) -> Any:
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return _PARSER.reader(
        lines, delimiter=delimiter, quotechar=quote or None, quoting=quoting, skipinitialspace=spaced, strict=strict
    )


class CsvFile(File):
    has_header = True

    def __init__(self, data: Buffer, limits: Limits, options: FileInput, charset: str | None, tabs: bool) -> None:
        """With `tabs`, a header that has no delimiter at all is taken to be of a TSV file."""
        super().__init__(data, limits, options.encoding or charset)
        self._usual, self._options = "\t,;|" if tabs else ",;\t|", options
        self._quote = "" if options.quote == "none" else options.quote

    def _read(self, expected: Sequence[str]) -> Frame:
        data, null = as_utf8(self._take(), self._encoding, self.limits), self._options.null
        header = self._find_header(data, expected)
        self.delimiter = header.delimiter
        self.limits.check("stored_columns", len(header.names))
        _check_names(header, data, self._quote)
        if rule := rule_below(data, header.end, header.names, header.delimiter):
            header, null = replace(header, end=rule[0]), "NULL" if null is None else null
            # sqlcmd quotes nothing, unless the query itself has put quotes around its values.
            if not _quotes_are_closed(data, header.end, len(data), header.delimiter, self._quote):
                self._quote = ""
        if (end := without_footer(data, bool(rule))) < len(data):
            data = data[:end]
        columns = self._rows(data, header, expected).columns
        del data
        for at, chunks in enumerate(columns):
            columns[at] = unpadded(Series.of(chunks)) if rule and rule[1] else Series.of(chunks)
        return below_header(columns, header, null)

    def _find_header(self, data: Buffer, expected: Sequence[str]) -> Header:
        start, delimiter = 0, self._options.delimiter
        if stated := _SEPARATOR_LINE.match(data):
            start, delimiter = stated.end(), delimiter or stated[1].decode()
        if delimiter == self._quote:
            raise InvalidInput(f"{delimiter!r} cannot be both the delimiter and the quote. Change one of them.")
        heads = {
            each: list(islice(_head(data, start, each, self._quote), MOST_HEAD_ROWS))
            for each in delimiter or self._usual
        }
        return find_header(heads, expected, self._options)

    def _rows(self, data: Buffer, header: Header, expected: Sequence[str]) -> pa.Table:
        table = _read_regular(data, header, self._quote, self.limits)
        try:
            return _read_irregular(data, header, self._quote, self.limits) if table is None else table
        except _Irregular as error:
            if header.hits or not expected:
                raise
            wanted, found = (", ".join(repr(name[:100]) for name in names[:70]) for names in (expected, header.names))
            raise InvalidInput(f"No row is the header. Expected: {wanted}. Found: {found}. {error}") from None


class _Irregular(InvalidInput):
    """The rows do not fit the header."""


def _head(data: Buffer, start: int, delimiter: str, quote: str) -> Iterator[Line]:
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(data, start, _MOST_HEAD_BYTES):
            end = line.end()
            yield line[0].decode(errors="replace")

    for cells in _reader(lines(), delimiter, quote, spaced=delimiter != " "):
        if "".join(cells).strip(" \t,;|"):
            yield Line(cells, start, end)
        start = end


def _line_at(data: Buffer, position: int) -> int:
    return len(re.findall(rb"\r\n?|\n", data[:position])) + 1


def _check_names(header: Header, data: Buffer, quote: str) -> None:
    if "\0" in "".join(header.names):
        raise InvalidInput("The header holds zero bytes. Set `encoding`, for example to utf-16-le.")
    refuse_repeated_names(header.names)
    if not _quotes_are_closed(data, header.start, header.end, header.delimiter, quote):
        line = _line_at(data, header.start)
        if header.hits or quote.encode() in data[header.start : header.end].lstrip()[:1]:
            raise InvalidInput(f"The header (from line {line}) has a quote that is not closed at the end of its cell.")


def _quotes_are_closed(data: Buffer, start: int, end: int, delimiter: str, quote: str) -> bool:
    """pyarrow takes all that follows an unclosed quote for one cell, and says nothing."""
    if not quote or data.find(quote.encode(), start, end) < 0:
        return True
    stop = rf"\x{ord(delimiter):02x}\r\n"
    cell = rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{stop}][^{stop}]*)?"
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


def _is_spaced(data: Buffer, header: Header, quote: str) -> bool:
    """Whether a space follows each delimiter, as in `name, "city"`, which would keep the quotes from counting."""
    written, delimiter = data[header.start : header.end], header.delimiter.encode()
    is_spaced = 0 < written.count(delimiter) == written.count(delimiter + b" ")
    return is_spaced and bool(quote) and delimiter + b" " + quote.encode() in data


def _read_regular(data: Buffer, header: Header, quote: str, limits: Limits) -> pa.Table | None:
    if _is_spaced(data, header, quote) or header.end == len(data):
        return None
    # Checking the quotes takes nearly as long as reading.
    with ThreadPoolExecutor(1) as beside:
        closed = beside.submit(_quotes_are_closed, data, header.end, len(data), header.delimiter, quote)
        table = _read_with_arrow(data, header, quote, limits)
    return table if closed.result() else None


def _read_with_arrow(data: Buffer, header: Header, quote: str, limits: Limits) -> pa.Table | None:
    schema, is_quoted = _schema(header), bool(quote) and quote.encode() in data
    try:
        with pyarrow.csv.open_csv(
            # From the header's line break on, or pyarrow would look for a byte-order mark in the first cell.
            pa.BufferReader(pa.py_buffer(data).slice(max(header.end - 1, 0))),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=4 << 20, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter, quote_char=quote or False, newlines_in_values=is_quoted
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        ) as reader:
            return _collect(reader, header, limits)
    except pa.ArrowInvalid:
        return None


def _read_irregular(data: Buffer, header: Header, quote: str, limits: Limits) -> pa.Table:
    def batches() -> Iterator[pa.RecordBatch]:
        rows = _checked_rows(data, header, quote, limits)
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


def _checked_rows(data: Buffer, header: Header, quote: str, limits: Limits) -> Iterator[list[str]]:
    lines = _Lines(data, header, limits)
    reader = _reader(lines, header.delimiter, quote, _is_spaced(data, header, quote), strict=True)
    first = line = _line_at(data, header.end)
    width, short_rows, last_short = len(header.names), 0, 0
    try:
        for cells in reader:
            lines.row.clear()
            last_short = 0
            if "".join(cells).strip():
                if len(cells) > width:
                    raise _Irregular(
                        f"Line {line} has {len(cells)} cells, but the header has {width}. "
                        f"Put double quotes around any cell that holds {header.delimiter!r}."
                    )
                if len(cells) < width:
                    short_rows, last_short = short_rows + 1, line
                yield cells + [""] * (width - len(cells))
            line = first + reader.line_num
    except _PARSER.Error:
        raise _Irregular(
            f"The row on line {line} has a quote that is not closed at the end of its cell. "
            f"Close it, and write a quote inside a quoted cell as {quote * 2}. "
            "If no cell is quoted, as from bcp, set `quote` to none."
        ) from None
    if last_short and short_rows == 1 and not data.endswith((b"\n", b"\r")):
        raise _Irregular(
            f"The file seems cut off: line {last_short} has fewer cells than the header, and no line break. "
            "Send the whole file, or end that line."
        )
