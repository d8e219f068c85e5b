"""Workbooks: xlsx, xls and ods."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from likewise.formats.compression import Buffer, expand, is_zip, members, pieces_of
from likewise.formats.header import MOST_HEAD_ROWS, Header, Line, below_header, find_header, number_repeated_names
from likewise.formats.sheet_details import OLD_EXCEL
from likewise.formats.sheet_reading import Sheets, open_sheets, unreadable
from likewise.formats.upload import File
from likewise.limits.caps import Limits
from likewise.options import FileInput
from likewise.tables.column_names import find_name
from likewise.tables.frame import STRING, Frame, Series
from likewise.tables.one_text import Cell, value_text
from likewise_engine.errors import InvalidInput
from likewise_engine.tables.table import NUMBER

_ENTITY = b"<!ENTITY"


class Workbook(File):
    has_header = True

    def __init__(self, data: Buffer, limits: Limits, options: FileInput) -> None:
        super().__init__(data, limits)
        self._options = options

    def _read(self, expected: Sequence[str]) -> Frame:
        data = bytes(expand(self._take(), self.limits))
        if not data.startswith(OLD_EXCEL):
            _check_parts(data, self.limits)
        with open_sheets(data, self.limits) as sheets:
            del data
            self.sheets = [title for title, is_visible in sheets.visible.items() if is_visible]
            heads = {title: _head(sheets, title) for title in self._wanted(list(sheets.visible))}
            headers = {title: find_header({"": head}, expected, self._options) for title, head in heads.items() if head}
            self.sheet = _chosen(headers, heads)
            header = headers[self.sheet]
            parts = ([row for number, row in part if number >= header.end] for part in sheets.rows(self.sheet))
            columns = _columns(filter(None, parts), len(header.names), self.limits)
        names = number_repeated_names(header.names, expected) + [""] * (len(columns) - len(header.names))
        return below_header(columns, replace(header, names=names), self._options.null)

    def _wanted(self, titles: list[str]) -> list[str]:
        if (asked := self._options.sheet) is None:
            return list(self.sheets)
        title = find_name(asked, titles) or {str(at): title for at, title in enumerate(titles, 1)}.get(asked)
        if title is None:
            raise InvalidInput(f"The workbook has no sheet {asked!r}. Use one of: {', '.join(titles)}.")
        return [title]


def _check_parts(data: bytes, limits: Limits) -> None:
    """calamine would expand a part past the size that the archive states, and Python's reader does not."""
    if not is_zip(data):
        raise unreadable("it is neither xlsx, xls nor ods")
    try:
        archive, parts = members(data)
    except InvalidInput as error:
        raise unreadable(str(error).partition(".")[0].lower()) from None
    limits.check("decoded_bytes", sum(part.file_size for part in parts))
    for part in parts:
        end, tags = b"", 0
        for piece in pieces_of(archive, part):
            # Entities would expand once more, uncounted. The zeros are those of UTF-16.
            if _ENTITY in (end := end[-len(_ENTITY) :] + piece.replace(b"\0", b"")):
                raise unreadable("it defines XML entities")
            if part.filename.endswith("styles.xml"):
                limits.check("row_values", tags := tags + piece.count(b"<"), "The workbook has too many styles. ")


def _head(sheets: Sheets, title: str) -> list[Line]:
    rows = chain.from_iterable(sheets.rows(title, MOST_HEAD_ROWS))
    return [Line([_cell(value)[0] or "" for value in row], number, number + 1) for number, row in rows]


def _chosen(headers: dict[str, Header], heads: dict[str, list[Line]]) -> str:
    if not headers:
        raise InvalidInput("The sheet is empty. It needs at least a header with the column names.")
    most = max(header.hits for header in headers.values())
    best = [title for title, header in headers.items() if header.hits == most]
    if most and len(best) > 1:
        raise InvalidInput(f"Several sheets have the expected columns. Set `sheet` to one of: {', '.join(best)}.")
    # With no names to go by, a cover sheet is told from the table by how few cells it has.
    cells = {title: headers[title].filled * len(heads[title]) for title in best}
    return next(title for title in best if 2 * cells[title] > max(cells.values()))


def _cell(value: object) -> Cell:
    if type(value) is float and not value.is_integer() and np.isfinite(value):
        # Excel shows 15 digits, and the rest of a fraction is the noise of its arithmetic.
        return format(Decimal(f"{value:.15g}"), "f"), NUMBER
    return value_text(value)


def _series(values: Sequence[Any]) -> Series:
    if set(map(type, values)) <= {str, type(None)}:
        return Series.of(pa.array(values, STRING))
    texts, kinds = zip(*map(_cell, values), strict=True)
    return Series(pa.array(texts, STRING), np.array(kinds, np.uint8))


def _columns(batches: Iterable[list[list[Any]]], width: int, limits: Limits) -> list[Series]:
    parts, size, text = [], 0, 0
    for batch in batches:
        size, width = size + len(batch), max(width, *map(len, batch))
        limits.check_shape(size, width, text)
        parts.append(list(map(_series, zip_longest(*batch))))
        text += sum(column.text.nbytes for column in parts[-1])
    limits.check_shape(size, width, text)
    columns = []
    for at in range(width):
        own = [part[at] if at < len(part) else Series.nulls(len(part[0].text)) for part in parts] or [Series.nulls(0)]
        columns.append(Series(pa.concat_arrays([part.text for part in own]), np.concatenate([p.kinds for p in own])))
    return columns
