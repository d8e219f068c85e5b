"""An Excel workbook of one sheet. Text is always written as text, and so is what Excel would round or not show."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow.compute as pc
import xlsxwriter

from likewise.tables.frame import DATE, Frame
from likewise_engine.errors import InvalidInput
from likewise_engine.tables.table import JSON, NUMBER

_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS = 1 << 20, 32_767, 15
_FIRST_DATE = "1900-03-01"
# A sheet has no time zones, and nothing finer than milliseconds.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,3})?)?")
_CLOCK = re.compile(r"(\d{2,6}):(\d\d):(\d\d(\.\d{1,3})?)")


def write_xlsx(parts: Iterable[Frame]) -> Iterator[bytes]:
    file = io.BytesIO()
    with (
        tempfile.TemporaryDirectory(prefix="likewise-") as scratch,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
    ):
        sheet, line = _Sheet(book), 1
        for at, part in enumerate(parts):
            for place, name in enumerate(() if at else part.names):
                sheet.write_text(0, place, name)
            check_fits(part, line)
            columns = (zip(column.text.to_pylist(), column.kinds.tolist(), strict=True) for column in part.columns)
            for cells in zip(*columns, strict=True):
                for place, (text, kind) in enumerate(cells):
                    if text and not sheet.write_typed(line, place, text, kind):
                        sheet.write_text(line, place, text)
                line += 1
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


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._sheet = book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        # In the default width, a date shows as ####.
        self._sheet.set_column(0, 16_383, 18)
        self._format = cache(lambda number_format: book.add_format({"num_format": number_format}))

    def write_typed(self, line: int, place: int, text: str, kind: int) -> bool:
        if kind == NUMBER and ((len(text) <= _MOST_DIGITS and "E" not in text) or _fits_excel(text)):
            # Excel shows a longer integer with an exponent, and saves that in CSV.
            is_long = len(text) > 11 and text.isdigit()
            self._sheet.write_number(line, place, float(text), self._format("0") if is_long else None)
            return True
        if kind == JSON and text in ("true", "false"):
            self._sheet.write_boolean(line, place, text == "true")
            return True
        if kind == DATE and (found := _MOMENT.fullmatch(text)) and text >= _FIRST_DATE:
            shown = "yyyy-mm-dd" + " hh:mm:ss" * bool(found[1]) + ".000" * bool(found[2])
            self._sheet.write_datetime(line, place, datetime.fromisoformat(text), self._format(shown))
            return True
        if kind == DATE and (found := _CLOCK.fullmatch(text)):
            days = timedelta(hours=int(found[1]), minutes=int(found[2]), seconds=float(found[3])) / timedelta(days=1)
            shown = ("hh" if days < 1 else "[h]") + ":mm:ss" + ".000" * bool(found[4])
            self._sheet.write_number(line, place, days, self._format(shown))
            return True
        return False

    def write_text(self, line: int, place: int, text: str) -> None:
        if text.startswith("<r>"):
            # XlsxWriter would take this for its own markup, and write it unescaped.
            self._sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(line, place, text)


def _fits_excel(number: str) -> bool:
    exact = Decimal(number)
    return -300 < exact.adjusted() < _MOST_DIGITS and exact == Decimal(repr(float(exact)))
