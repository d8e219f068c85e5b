"""Excel workbooks.

openpyxl gives a sheet row by row, so its cells are counted as they come, and it gives their number formats, in which a
code's leading zeros are. The faster calamine does neither: it would allocate for every cell between two far corners.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
from openpyxl.cell.read_only import EMPTY_CELL

from likewise.errors import UnsupportedFormat
from likewise.formats.compression import Buffer, expand
from likewise.formats.header import (
    MOST_TITLE_ROWS,
    Header,
    below_header,
    best_header,
    candidates,
    refuse_repeated_names,
)
from likewise.formats.text import OLD_EXCEL
from likewise.formats.upload import File
from likewise.formats.xlsx_package import Package
from likewise.limits.caps import Limits
from likewise.limits.claims import still_wanted
from likewise.limits.estimates import CELL_OVERHEAD
from likewise.tables.column_names import find_name
from likewise.tables.frame import DATE, STRING, Frame, Series
from likewise_engine.errors import InvalidInput, LikewiseError
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT

Cell = tuple[str | None, int]
"""Text and kind."""

_NOTHING: Cell = (None, NULL)
_MOST_ROWS = 1 << 20
_ROWS_AT_ONCE = 4096
_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")

# Its warnings are about what it would lose in saving the workbook, and may quote a cell.
warnings.filterwarnings("ignore", module="openpyxl")


class Workbook(File):
    has_header = True

    def __init__(self, data: Buffer, limits: Limits, sheet: str | None) -> None:
        super().__init__(data, limits)
        self._sheet = sheet

    def _read(self, expected: Sequence[str]) -> Frame:
        data = bytes(expand(self._take(), self.limits))
        if data.startswith(OLD_EXCEL):
            raise UnsupportedFormat("This is an xls file, or a workbook with a password. Save it as plain xlsx.")
        with _readable():
            package = Package(data, self.limits)
            sheets = {sheet.title: sheet for sheet in package.load(values=True).worksheets}
            found = {}
            for title in self._wanted(sheets):
                rows = _rows(sheets[title], package, self.limits)
                head = list(islice(rows, MOST_TITLE_ROWS))
                records = (([text or "" for text, _ in row], end) for end, row in enumerate(head, 1))
                if head:
                    header = best_header(list(candidates(records, expected)))
                    found[title] = header, chain(head[header.end :], rows)
            header, below = found[_chosen({title: header for title, (header, _) in found.items()})]
            refuse_repeated_names(header.names)
            columns = _columns(below, len(header.names), self.limits)
        return below_header(columns, replace(header, names=header.names + [""] * (len(columns) - len(header.names))))

    def _wanted(self, sheets: dict[str, Any]) -> list[str]:
        titles = list(sheets)
        if self._sheet is None:
            return [title for title in titles if sheets[title].sheet_state == "visible"]
        title = find_name(self._sheet, titles) or {str(at): title for at, title in enumerate(titles, 1)}.get(
            self._sheet
        )
        if title is None:
            raise InvalidInput(f"The workbook has no sheet {self._sheet!r}. Use one of: {', '.join(titles)}.")
        return [title]


def _chosen(headers: dict[str, Header]) -> str:
    if not headers:
        raise InvalidInput("The sheet is empty. It needs at least a header with the column names.")
    most = max(header.hits for header in headers.values())
    best = [title for title, header in headers.items() if header.hits == most]
    if most and len(best) > 1:
        raise InvalidInput(f"Several sheets have the expected columns. Set `sheet` to one of: {', '.join(best)}.")
    return best[0]


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (LikewiseError, MemoryError):
        raise
    except Exception as error:
        # openpyxl has no error of its own, and lets through whatever a damaged part makes its parsers raise.
        raise InvalidInput(
            f"This is not a whole xlsx workbook ({type(error).__name__}). Save it again as xlsx, or as CSV."
        ) from None


def _all_rows(sheet: Any, package: Package) -> Iterator[Any]:
    # Programs state wrong dimensions, and openpyxl would leave out the cells beyond them.
    sheet.reset_dimensions()
    for cells in sheet.iter_rows():
        package.row_ended()
        yield cells


def _rows(sheet: Any, package: Package, limits: Limits) -> Iterator[list[Cell]]:
    """The rows that are not empty. A formula gives its saved result, or its text if it was never calculated."""
    formulas, passed, size = None, 0, 0
    for number, cells in enumerate(_all_rows(sheet, package), 1):
        if number > _MOST_ROWS:
            raise InvalidInput(f"The sheet has more than the {_MOST_ROWS:,} rows that xlsx allows. Save it as CSV.")
        row = []
        written = None
        for at, cell in enumerate(cells):
            value = cell.value
            if value is None and cell is not EMPTY_CELL and cell.data_type == "n":
                if written is None:
                    formulas = formulas or _all_rows(package.load(values=False)[sheet.title], package)
                    written, passed = next(islice(formulas, number - passed - 1, None)), number
                value = getattr(written[at].value, "text", written[at].value)
            row.append(_NOTHING if value is None else _cell(value, cell))
        while row and not (row[-1][0] or "").strip():
            row.pop()
        size += CELL_OVERHEAD * len(cells) + sum(len(text) for text, _ in row if text)
        limits.check("decoded_bytes", size)
        still_wanted()
        if row:
            limits.check("stored_columns", len(row))
            yield row


def _cell(value: object, cell: Any) -> Cell:
    if isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value, TEXT
    if isinstance(value, bool):
        return "true" if value else "false", JSON
    if isinstance(value, int | float):
        # Excel shows 15 digits, and the rest of a fraction is the noise of its arithmetic.
        text = str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")
        if cell.has_style and text.isdigit() and (mask := _code_mask(cell.number_format)):
            digits = text.zfill(mask.count("{"))
            extra = len(digits) - mask.count("{") + 1
            if (shown := mask.format(digits[:extra], *digits[extra:])) != text:
                return shown, TEXT
        return text, NUMBER
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return (value.isoformat(), DATE) if isinstance(value, date) else (str(value), TEXT)


@lru_cache(256)
def _code_mask(number_format: str) -> str | None:
    """A format such as 00000 or 000-00-0000 makes a number a code, whose zeros the person typed and sees."""
    mask = re.sub(r'[\\"]', "", number_format)
    return mask.replace("0", "{}") if re.fullmatch(r"0[0 -]*0", mask) else None


def _columns(rows: Iterator[list[Cell]], width: int, limits: Limits) -> list[Series]:
    parts, size, text = [], 0, 0
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        size, width = size + len(batch), max(width, *map(len, batch))
        # A shared text is one object until it is put into a column.
        text += sum(len(cell) for row in batch for cell, _ in row if cell)
        limits.check_shape(size, width, text)
        split = (zip(*cells, strict=True) for cells in zip_longest(*batch, fillvalue=_NOTHING))
        parts.append([Series(pa.array(texts, STRING), np.array(kinds, np.uint8)) for texts, kinds in split])
    columns = []
    for at in range(width):
        own = [part[at] if at < len(part) else Series.nulls(len(part[0].text)) for part in parts] or [Series.nulls(0)]
        columns.append(Series(pa.concat_arrays([part.text for part in own]), np.concatenate([p.kinds for p in own])))
    return columns
