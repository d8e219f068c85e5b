"""Finding the header of a CSV file or a sheet by the column names that the work expects, and tidying what is below."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.options import FileInput
from likewise.tables.column_names import fold
from likewise.tables.frame import Frame, Series, buffers, flags
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Flags
from likewise_engine.tables.table import NULL

_MOST_TITLE_ROWS = 30
MOST_HEAD_ROWS = 50
"""So many rows that are not empty are looked at."""
_VALUE = re.compile(r"(?<!\S)[-+]?\d[\d.,:/-]*(?!\S)|:$")
"""In a title or among the rows, but seldom in a column's name: a number or a date as a word, or a label's colon."""
_NUMBER = re.compile(r"[-+]?\d[\d.,:/T -]*")


class Line(NamedTuple):
    """A row that is not empty."""

    cells: Sequence[str]
    start: int
    end: int
    """Where it starts and ends: in bytes, or in a sheet in rows."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    """Empty in a sheet."""
    start: int
    end: int
    row: int
    """How many rows that are not empty stand above it."""
    hits: int
    """How many of the expected names it has."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))

    @property
    def reads_as_names(self) -> bool:
        return not any(map(_VALUE.search, self.names))


def find_header(heads: Mapping[str, Sequence[Line]], expected: Sequence[str], options: FileInput) -> Header:
    """The first row with the most expected names. Without any, the likeliest, for a preview or an error to show.

    `heads` has the first rows as each delimiter would split them.
    """
    wanted = set(map(fold, expected or options.header or ()))
    splits = [list(_as_headers(head, delimiter, wanted)) for delimiter, head in heads.items() if head]
    if not splits:
        raise InvalidInput("The file is empty. It needs at least a header with the column names.")
    likeliest = [_below_titles(rows) for rows in splits]
    named = [row for rows, likely in zip(splits, likeliest, strict=True) for row in _named_rows(rows, likely, wanted)]
    # A title may be one of the names, and then stands alone on its line.
    best = max(named, key=lambda row: (row.hits, row.filled > 1, -row.start, len(row.names)), default=None)
    # Of the two files of a match, one may have a header and the other none.
    if options.header and not (best and best.hits >= min(len(wanted), 2)):
        return _given(splits, list(options.header), wanted)
    if best:
        return best
    return max(zip(splits, likeliest, strict=True), key=lambda split: _fit(*split))[1]


def _as_headers(head: Sequence[Line], delimiter: str, wanted: set[str]) -> Iterator[Header]:
    for row, (cells, start, end) in enumerate(head):
        names = [cell.strip() for cell in cells]
        yield Header(names, delimiter, start, end, row, len(wanted.intersection(map(fold, set(names)))))


def _fit(rows: Sequence[Header], header: Header) -> tuple[bool, bool, int, int]:
    """How well a delimiter does. A comma in a title splits no rows, and commas in an address split no header."""
    usual = median_high(len(row.names) for row in rows[header.row :])
    return header.filled > 1, usual == len(header.names), -header.row, header.filled


def _named_rows(rows: Sequence[Header], likeliest: Header, wanted: set[str]) -> Iterator[Header]:
    """The rows that have expected names and could be the header."""
    widest = 0
    for row in rows[:_MOST_TITLE_ROWS]:
        is_high_up = row.row <= 3 and (widest <= 1 or (_is_apart(rows, row.row) and row.reads_as_names))
        # One name below rows that are as wide is more likely a value, and taking it would drop those rows.
        if row.hits > 1 or (row.hits and (row.filled > widest or is_high_up or row is likeliest)):
            yield row
        if row.filled > 1 and row.hits == len(wanted):
            return
        widest = max(widest, row.filled)


def _is_apart(rows: Sequence[Header], at: int) -> bool:
    """Whether an empty line stands above a row, and not below it too."""
    above, below = (0 < row < len(rows) and rows[row - 1].end < rows[row].start for row in (at, at + 1))
    return above and not below


def _below_titles(rows: Sequence[Header]) -> Header:
    """With no names to go by: the first row that the rows below it do not show to be a title."""
    best = rows[0]
    for row in rows[1:_MOST_TITLE_ROWS]:
        below = rows[row.row :]
        is_narrow = 2 * best.filled <= median_high(each.filled for each in below)
        is_wider, is_apart = row.filled > best.filled, _is_apart(rows, row.row)
        if is_narrow:
            is_better = is_wider and (row.reads_as_names or best.filled == 1 or not best.reads_as_names)
        elif row.row - best.row > 2 or (best.reads_as_names and not is_apart):
            break
        else:
            is_better = row.reads_as_names and row.filled >= best.filled
            is_better &= is_wider or (is_apart and (not best.reads_as_names or _heads_numbers(row, below[1:])))
        if is_better:
            best = row
    return best


def _heads_numbers(row: Header, below: Sequence[Header]) -> bool:
    return any(
        name and below and all(at < len(each.names) and _NUMBER.fullmatch(each.names[at]) for each in below)
        for at, name in enumerate(row.names)
    )


def _given(splits: Sequence[Sequence[Header]], names: list[str], wanted: set[str]) -> Header:
    """The header of a file that has none."""

    def fitting(rows: Sequence[Header]) -> int:
        return sum(len(row.names) == len(names) for row in rows)

    rows = max(splits, key=lambda rows: (fitting(rows), len(rows[0].names)))
    first, hits = rows[0], len(wanted.intersection(map(fold, names)))
    if first.delimiter and not fitting(rows):
        raise InvalidInput(f"`header` has {len(names)} names, but the first row has {len(first.names)} cells.")
    is_there = list(map(fold, first.names)) == list(map(fold, names))
    return replace(first, names=names, end=first.end if is_there else first.start, hits=hits)


def number_repeated_names(names: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Sheets repeat names for groups of columns. That is an error only where the work reads such a column."""
    wanted, seen, numbered = set(map(fold, expected)), Counter[str](), []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}_{seen[name]}" if name and seen[name] > 1 and fold(name) not in wanted else name)
    refuse_repeated_names(numbered)
    return numbered


def refuse_repeated_names(names: Sequence[str]) -> None:
    seen: set[str] = set()
    for at, name in enumerate(names, 1):
        if name and name in seen:
            raise InvalidInput(f"The header has the column {name!r} twice, again as column {at}. Rename one.")
        seen.add(name)


def below_header(columns: list[Series], header: Header, null: str | None) -> Frame:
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
    for at, column in enumerate(columns if null is not None else ()):
        is_null = flags(pc.equal(column.text, null))
        columns[at] = Series(pc.if_else(is_null, None, column.text), np.where(is_null, np.uint8(NULL), column.kinds))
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
            # In a sheet, no stray delimiter can have pushed a value past the last name.
            if name in header.names or (header.delimiter and not any(header.names[at:])):
                quoting = f", or put double quotes around any cell that holds {header.delimiter!r}"
                raise InvalidInput(
                    f"Row {blank.argmin() + 1} below the header has a value in column {at + 1}, which has no name. "
                    f"Name the column{quoting if header.delimiter else ''}."
                )
        named[name] = column
    return named
