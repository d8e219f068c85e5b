"""Finding the header of a CSV file or a sheet by the column names that the work expects, and tidying what is below."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.tables.column_names import fold
from likewise.tables.frame import Frame, Series, buffers, flags
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Flags

MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    """Empty in a sheet."""
    start: int
    end: int
    """Where the header starts and ends: in bytes, or in a sheet in rows."""
    row: int
    """How many rows that are not empty stand above it."""
    hits: int
    """How many of the expected names it has."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def candidates(
    records: Iterable[tuple[Sequence[str], int]], expected: Sequence[str], delimiter: str = "", start: int = 0
) -> Iterator[Header]:
    """The rows that could be the header. Each record is a row's cells, and where it ends."""
    wanted, widest = set(map(fold, expected)), 0
    filled = ((cells, end) for cells, end in records if "".join(cells).strip(" \t,;|"))
    for row, (cells, end) in enumerate(islice(filled, MOST_TITLE_ROWS)):
        names = [cell.strip() for cell in cells]
        header = Header(names, delimiter, start, end, row, len(wanted.intersection(map(fold, set(names)))))
        # One name below rows that are as wide is more likely a value, and taking it would drop those rows.
        if not row or header.hits > 1 or header.filled > widest or (widest == 1 and row <= 3):
            yield header
        if header.filled > 1 and header.hits == len(wanted):
            return
        start, widest = end, max(widest, header.filled)


def best_header(rows: Sequence[Header]) -> Header:
    """The first row with the most expected names. Without any, the likeliest, for a preview or an error to show."""
    if not rows:
        raise InvalidInput("The file is empty. It needs at least a header with the column names.")
    if any(row.hits for row in rows):
        # A title may be one of the names, and then stands alone on its line.
        return max(rows, key=lambda row: (row.hits, row.filled > 1, -row.start, len(row.names)))
    # With no names to go by, only what stands alone on the first few lines passes for a title.
    rows = [row for row in rows if row.filled > 1 and row.row <= 3] or rows
    return max(rows, key=lambda row: (-row.row, row.filled))


def refuse_repeated_names(names: Sequence[str]) -> None:
    seen: set[str] = set()
    for at, name in enumerate(names, 1):
        if name and name in seen:
            raise InvalidInput(f"The header has the column {name!r} twice, again as column {at}. Rename one.")
        seen.add(name)


def below_header(columns: list[Series], header: Header) -> Frame:
    """The rows that are not empty, under the header's names. `columns` is used up."""
    empty = np.ones(len(columns[0].text), np.bool_)
    for column in columns:
        empty &= _is_blank(column.text)
        if not empty.any():
            break
    else:
        kept = np.flatnonzero(~empty)
        for at, column in enumerate(columns):
            columns[at] = column.take(kept)
    _refuse_second_header(columns, header)
    return Frame.of(_named(columns, header), len(columns[0].text))


def _is_blank(text: pa.Array) -> Flags:
    blank: Flags = (np.diff(buffers(text)[1]) == 0) | flags(pc.utf8_is_space(text))
    return blank


def _refuse_second_header(columns: Sequence[Series], header: Header) -> None:
    """Files that were joined end to end. With one column, its name could as well be a value."""
    if header.filled < 2:
        return
    same = np.ones(len(columns[0].text), np.bool_)
    for column, name in zip(columns, header.names, strict=True):
        same &= flags(pc.equal(pc.utf8_trim(column.text, " \t\ufeff").fill_null(""), name))
        if not same.any():
            return
    raise InvalidInput(f"Row {same.argmax() + 1} below the header repeats the header. Remove it.")


def _named(columns: Sequence[Series], header: Header) -> dict[str, Series]:
    """A column with neither name nor values is dropped."""
    named = {}
    for at, (name, column) in enumerate(zip(header.names, columns, strict=True)):
        if not name:
            blank = _is_blank(column.text)
            if blank.all():
                continue
            name = f"column_{at + 1}"
            if not any(header.names[at:]) or name in header.names:
                quoting = f", or put double quotes around any cell that holds {header.delimiter!r}"
                raise InvalidInput(
                    f"Row {blank.argmin() + 1} below the header has a value in column {at + 1}, which has no name. "
                    f"Name the column{quoting if header.delimiter else ''}."
                )
        named[name] = column
    return named
