"""The process in which calamine reads a workbook. It imports little, so that it starts quickly.

Through its standard streams it is sent the file and then sheets to read, and answers with pickles.
"""

import io
import os
import pickle
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from likewise.formats.sheet_details import Details, Place, details

Row = tuple[int, list[Any]]
"""A row's number from 0, and its values up to the last one that is not blank."""
_CELLS_AT_ONCE = 1 << 14


class _Sheet:
    def __init__(self, book: CalamineWorkbook, title: str) -> None:
        self.title, self._sheet = title, book.get_sheet_by_name(title, load_merged_cells=False)

    def rows(self, detailed: Details) -> Iterator[Row]:
        left, last = (self._sheet.start or (0, 0))[1], -1
        by_row: dict[int, list[Place]] = {}
        for place in detailed:
            by_row.setdefault(place[0], []).append(place)

        def row(number: int, values: list[Any]) -> Iterator[Row]:
            for place in by_row.get(number, ()):
                values += [None] * (place[1] + 1 - len(values))
                values[place[1]] = detailed[place]
            if values.count(None) < len(values):
                while values and (values[-1] is None or (type(values[-1]) is str and not values[-1].strip())):
                    values.pop()
                if values:
                    yield number, [value.value if type(value) is CellError else value for value in values]

        # Its rows start at the sheet's first one, but its columns at the first that has a value.
        found = self._sheet.iter_rows(preserve_errors=True, empty_as_none=True) if self._sheet.start else ()
        for last, values in enumerate(found):
            yield from row(last, [None] * left + values)
        for number in sorted(number for number in by_row if number > last):
            yield from row(number, [])


def _answers() -> Iterator[object]:
    yield os.getpid()
    data = pickle.load(sys.stdin.buffer)
    book, sheet = CalamineWorkbook.from_filelike(io.BytesIO(data)), None
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    yield {each.name: each.visible == SheetVisibleEnum.Visible for each in sheets}
    while True:
        title, most = pickle.load(sys.stdin.buffer)
        if sheet is None or sheet.title != title:
            del sheet
            sheet, detailed = _Sheet(book, title), details(data, title)
        part, cells = [], 0
        for row in islice(sheet.rows(detailed), most):
            part.append(row)
            if (cells := cells + len(row[1])) >= _CELLS_AT_ONCE:
                yield part
                part, cells = [], 0
        yield from [part, []] if part else [[]]


def main() -> None:
    def send(answer: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(answer))
        sys.stdout.buffer.flush()

    try:
        for answer in _answers():
            send(answer)
    except PasswordError:
        send(PermissionError())
    except Exception as error:
        send(ValueError(str(error).partition("\n")[0][:200] or type(error).__name__))


if __name__ == "__main__":
    main()
