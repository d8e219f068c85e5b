"""Finding a CSV file's header and delimiter, by the column names that the work expects."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from app.columns import fold
from app.formats.compression import Buffer
from indexes.errors import InvalidInput

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(rb'"?sep=([^"\r\n\0\x80-\xff])"?[,;\t]*[\r\n]+', re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MOST_TITLE_ROWS = 30
_MOST_HEAD_BYTES = 4 << 20


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    start: int
    end: int
    """Where the header starts and ends, in bytes."""
    row: int
    """How many rows that are not empty stand above it."""
    hits: int
    """How many of the expected names it has."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def find_header(data: Buffer, expected: Sequence[str], delimiter: str | None) -> Header:
    """The first row with the most expected names. Without any, the first row, so that an error can show it."""
    start = 0
    if stated := _SEPARATOR_LINE.match(data):
        start, delimiter = stated.end(), delimiter or stated[1].decode()
    wanted = {fold(name) for name in expected}
    rows = [row for each in delimiter or _DELIMITERS for row in _candidates(data, start, each, wanted)]
    if not rows:
        raise InvalidInput("The file is empty. It needs at least a header with the column names.")
    if any(row.hits for row in rows):
        # A title may be one of the names, and then stands alone on its line.
        return max(rows, key=lambda row: (row.hits, row.filled > 1, -row.start, len(row.names)))
    return max(rows, key=lambda row: (-row.row, row.filled))


def _candidates(data: Buffer, start: int, delimiter: str, wanted: set[str]) -> Iterator[Header]:
    end, widest = start, 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(data, start, _MOST_HEAD_BYTES):
            end = line.end()
            yield line[0].decode(errors="replace")

    records = (cells for cells in csv.reader(lines(), delimiter=delimiter) if "".join(cells).strip(" \t,;|"))
    before = start
    for row, cells in enumerate(islice(records, _MOST_TITLE_ROWS)):
        names = [cell.strip() for cell in cells]
        header = Header(names, delimiter, before, end, row, len(wanted.intersection(map(fold, names))))
        # One name below rows that are as wide is more likely a value, and taking it would drop those rows.
        if not row or header.hits > 1 or header.filled > widest or (widest == 1 and row <= 3):
            yield header
        if header.filled > 1 and header.hits == len(wanted):
            return
        before, widest = end, max(widest, header.filled)
