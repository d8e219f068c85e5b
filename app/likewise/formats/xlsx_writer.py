"""An Excel workbook of one sheet. Text is always written as text, and so is what Excel would round or not show.

Arrow joins the sheet's XML a column at a time. A library that takes one cell in each call is several times slower.
"""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.formats.xlsx_parts import NUMBER_FORMATS, OTHER_PARTS, SHEET, SHEET_END, sheet_start
from likewise.tables.frame import DATE, STRING, Frame, Series, all_bytes, changed, flags, joined
from likewise_engine.errors import InvalidInput
from likewise_engine.tables.table import JSON, NUMBER, TEXT

_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS = 1 << 20, 32_767, 15
_PLAIN_DIGITS = 11
"""Excel shows a longer integer with an exponent, and saves that in CSV."""
_FIRST_DATE, _DAY_ZERO, _DAY = "1900-03-01", datetime(1899, 12, 30), timedelta(days=1)
# A sheet has no time zones, and nothing finer than milliseconds.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,3})?)?")
_CLOCK = re.compile(r"(\d{2,6}):(\d\d):(\d\d(\.\d{1,3})?)")
_NOT_IN_XML = "\x00-\x08\x0b-\x1f\ufffe\uffff"
_TO_ESCAPE = re.compile(f"[{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}})")
_NOT_PLAIN = f"[{_NOT_IN_XML}&<>]|_x|^[ \t\n]|[ \t\n]$"


def write_xlsx(parts: Iterable[Frame]) -> Iterator[bytes]:
    file, lines, width = io.BytesIO(), 1, 0
    # The sheet starts with its size, which is known only at the end.
    with tempfile.TemporaryFile(prefix="likewise-") as rows:
        for at, part in enumerate(parts):
            check_fits(part, lines)
            if not at:
                width = len(part.names)
                rows.write(_rows(Frame(part.names, [Series.of(pa.array([name])) for name in part.names], 1), 0))
            rows.write(_rows(part, lines))
            lines += len(part)
        start = sheet_start(f"{_letters(max(width - 1, 0))}{lines}")
        is_huge = len(start) + rows.tell() + len(SHEET_END) > zipfile.ZIP64_LIMIT
        rows.seek(0)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, text in OTHER_PARTS.items():
                archive.writestr(name, text)
            with archive.open(SHEET, "w", force_zip64=is_huge) as sheet:
                sheet.write(start)
                shutil.copyfileobj(rows, sheet, 1 << 20)
                sheet.write(SHEET_END)
    yield file.getvalue()


def check_fits(rows: Frame, lines_above: int = 1) -> None:
    if lines_above + len(rows) > _MOST_ROWS:
        raise InvalidInput(f"The answer has more than xlsx's {_MOST_ROWS:,} rows. Ask for another format.")
    for name, column in zip(rows.names, rows.columns, strict=True):
        if max(pc.max(pc.utf8_length(column.text)).as_py() or 0, len(name)) > _MOST_CHARACTERS:
            raise InvalidInput(
                f"The column {name[:100]!r} has a value with more than the {_MOST_CHARACTERS:,} characters "
                "that an xlsx cell holds. Ask for another format."
            )


def _rows(rows: Frame, lines_above: int) -> bytes:
    lines = pa.array(np.arange(len(rows)) + lines_above + 1).cast(STRING)
    cells = (_cells(column, _letters(place), lines) for place, column in enumerate(rows.columns))
    return all_bytes(joined('<row r="', lines, '">', *cells, "</row>"))


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def _cells(column: Series, letters: str, lines: pa.Array) -> pa.Array:
    """Short numbers and plain texts are only wrapped. Each of the other values goes through `_cell` once."""
    text, lengths = column.text, pc.binary_length(column.text).fill_null(0).to_numpy()
    is_number = (column.kinds == NUMBER) & (lengths <= _PLAIN_DIGITS) & ~flags(pc.match_substring(text, "E"))
    is_text = (column.kinds == TEXT) & ~flags(pc.match_substring_regex(text, _NOT_PLAIN))
    cells = joined(' t="inlineStr"><is><t>', text, "</t></is>")
    if is_number.any():
        cells = pc.if_else(is_number, joined("><v>", text, "</v>"), cells)
    is_other = ~is_number & ~is_text & (lengths > 0)
    for kind in np.unique(column.kinds[is_other]).tolist():
        where = pa.array(is_other & (column.kinds == kind))
        cells = pc.if_else(where, changed(text, where, partial(_cell, kind)), cells)
    cells = joined(f'<c r="{letters}', lines, '"', cells, "</c>")
    return cells if lengths.all() else pc.if_else(lengths > 0, cells, None)


def _cell(kind: int, text: str) -> str:
    """What follows a cell's place: its other attributes, and its content."""
    if kind == NUMBER and ((len(text) <= _MOST_DIGITS and "E" not in text) or _fits_excel(text)):
        return _number(text, "0" if len(text) > _PLAIN_DIGITS and text.isdigit() else "General")
    if kind == JSON and text in ("true", "false"):
        return f' t="b"><v>{text == "true":d}</v>'
    if kind == DATE and (found := _MOMENT.fullmatch(text)) and text >= _FIRST_DATE:
        shown = "yyyy-mm-dd" + " hh:mm:ss" * bool(found[1]) + ".000" * bool(found[2])
        return _number((datetime.fromisoformat(text) - _DAY_ZERO) / _DAY, shown)
    if kind == DATE and (found := _CLOCK.fullmatch(text)):
        days = timedelta(hours=int(found[1]), minutes=int(found[2]), seconds=float(found[3])) / _DAY
        return _number(days, ("hh" if days < 1 else "[h]") + ":mm:ss" + ".000" * bool(found[4]))
    escaped = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    return f' t="inlineStr"><is><t xml:space="preserve">{escaped}</t></is>'


def _number(value: str | float, number_format: str) -> str:
    return f' s="{NUMBER_FORMATS.index(number_format)}"><v>{value}</v>'


def _fits_excel(number: str) -> bool:
    exact = Decimal(number)
    return -300 < exact.adjusted() < _MOST_DIGITS and exact == Decimal(repr(float(exact)))
