"""Splitting a row into normalised words."""

from typing import NamedTuple

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS
from likewise_engine.runtime.arrays import Hash, Ints, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, extend, i64, join, mix, u64
from likewise_engine.runtime.jit import inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.tables.equality import span
from likewise_engine.tables.table import Cells
from likewise_engine.tables.utf8 import decode
from likewise_engine.text.alphabet import (
    ALONE,
    BREAK,
    DIGIT,
    DROPPED,
    LETTER,
    NEW_NUMBER,
    ORDER_SHIFT,
    ROLE_SHIFT,
    SEVERAL,
    SPACE,
    SYMBOL,
)

MOST_CHARACTERS = 32_768
"""In one cell of a fuzzy column: whatever fits in a spreadsheet's cell. Real product descriptions reach 20,000."""
MOST_ROW_CHARACTERS = 524_288
"""In all compared cells of a row, once normalised."""

ROOM = MOST_ROW_CHARACTERS + 1104
"""The odd end keeps the arrays of a `ROW` from sharing cache sets."""

_MOST_MARKS = 30
"""So many marks on one letter are put in order, as in Unicode's stream-safe format."""

GLUED, AFTER_SYMBOL, AFTER_SPACE, AFTER_BREAK = range(4)
"""What stood before a word. Letters and digits are always parted, so that KX450 and KX-450 are the same words."""

NUMERIC, WHOLE, FILLER, GIVEN_NAME, MARKER, PLACEHOLDER, LINKED = (1 << bit for bit in range(7))
"""A word's traits. WHOLE is the value of an exact column; the later ones come from the lexicon."""

_PLUS, _SHARP, _MINUS, _DIGITS = b"+#-0"

MISSING, NOT_COMPARED = -1, -2
"""In place of a column's position in the input."""

_PER_COLUMN = MOST_COMPARED_COLUMNS + 1
ROW = np.dtype(
    [
        ("first", "i4", _PER_COLUMN),  # a column's words run from first[column] to first[column + 1]
        ("placeholder", "u1", _PER_COLUMN),
        ("chars", "i4", ROOM),  # all words, with nothing between them
        ("start", "i4", ROOM),  # a word's characters run from start[word] to start[word + 1]
        ("hash", "u8", ROOM),
        ("letters", "u4", ROOM),  # a bit for each of the word's characters, of which many share one
        ("gap", "u1", ROOM),
        ("traits", "u1", ROOM),
        ("rows", "i4", ROOM),  # how many reference rows have the word
        ("weight", "f4", ROOM),
        ("link", "u1", ROOM),  # how the word was paired in the latest comparison, or 0
        ("score", "f4", ROOM),  # how alike the pair is
        ("partner", "i4", ROOM),
        ("gram", "u2", ROOM),  # for each character, a hash of it and its neighbours
        ("parted", "u1", ROOM),  # while those are made, whether a space stands before the character
        ("orders", "u1", _MOST_MARKS),  # while reading, the combining classes of the latest letter's marks
    ],
    align=True,
)
"""One row, laid out for comparison."""


class Reader(NamedTuple):
    """A table, and how to read its compared columns."""

    cells: Cells
    positions: Ints
    columns: Records
    alphabets: Ints


def two_rows() -> Records:
    return scratch("rows", ROW, 2)


@inner
def _sort_mark(row: Record, at: int, marks: int, order: int) -> None:
    """Marks on one letter may be typed in any order. Move the one at `at` to its place among those before it."""
    while marks and row.orders[marks - 1] > order:
        row.chars[at], row.chars[at - 1], row.orders[marks] = row.chars[at - 1], row.chars[at], row.orders[marks - 1]
        at, marks = at - 1, marks - 1
    row.orders[marks] = order


@inner
def _is_sign(symbol: int, before: int, read: int, row: Record, size: int, following: int) -> bool:
    """Whether a symbol is a part of a value, as in C++, C#, A+ and -5, and does not just part two words."""
    if symbol == _MINUS:
        return bool(read == 1 and _DIGITS <= following < _DIGITS + 10)
    attached = before == LETTER or (before == ALONE and row.chars[size - 1] == _PLUS)
    return bool(symbol in (_PLUS, _SHARP) and attached and following < _DIGITS)


@inner
def has_unpaired_sign(row: Record, column: int) -> bool:
    found = False
    for word in range(row.first[column], row.first[column + 1]):
        if not row.link[word] and row.start[word + 1] - row.start[word] == 1:
            symbol = i64(row.chars[row.start[word]])
            found |= symbol in (_PLUS, _SHARP) or (symbol == _MINUS and word == row.first[column])
    return found


@inner
def _read_cell(cells: Cells, cell: int, alphabets: Ints, alphabet: int, whole: bool, row: Record, words: int) -> int:
    """Append a cell's words. Gives their new count, or -1 when the cell is too long."""
    at, end = span(cells, cell)
    size, gap, before, read, marks = i64(row.start[words]), AFTER_SPACE, SPACE, 0, 0
    while at < end:
        point, at = decode(cells.data, at)
        entry, parts = alphabets[alphabet, point], 1
        if entry >> ROLE_SHIFT & 0xFF == SEVERAL:
            point, parts = entry & 0xFFFFFF, entry >> ORDER_SHIFT
        read += 1
        if entry >> ROLE_SHIFT == before and LETTER <= before <= DIGIT and read < MOST_CHARACTERS > size:
            # Most characters just go on with their word.
            row.chars[size], size, marks = entry & 0xFFFFFF, size + 1, 0
            continue
        if (read > MOST_CHARACTERS and not whole) or max(size, words) + parts > MOST_ROW_CHARACTERS:
            return -1
        for part in range(point, point + parts):
            entry = alphabets[alphabet, part]
            role, order = entry >> ROLE_SHIFT & 0xFF, entry >> ORDER_SHIFT
            if role == NEW_NUMBER:
                role = SPACE if before == DIGIT else DROPPED
            if role == SYMBOL and _is_sign(
                entry & 0xFFFFFF, before, read, row, size, cells.data[at] if at < end else 0
            ):
                role = ALONE
            if role == DROPPED:
                continue
            if role < LETTER:
                parting = role == BREAK or (role == SYMBOL and before == SPACE and read > 1)
                gap = max(gap, AFTER_BREAK if parting else AFTER_SPACE if role == SPACE else AFTER_SYMBOL)
            else:
                if role != before or role == ALONE:
                    row.start[words], row.gap[words] = size, gap
                    row.traits[words] = NUMERIC if role == DIGIT else 0
                    words += 1
                    gap, marks = GLUED, 0
                row.chars[size] = entry & 0xFFFFFF
                if order and marks < _MOST_MARKS:
                    _sort_mark(row, size, marks, order)
                    marks += 1
                else:
                    marks = 0
                size += 1
            before = role
    row.start[words] = size
    return words


@inner
def read_row(reader: Reader, number: int, row: Record) -> int:
    """Fill in a row's words. Gives the column whose cell is too long, or -1."""
    row.start[0] = words = 0
    for column in range(len(reader.columns)):
        row.first[column] = first = words
        if reader.positions[column] < 0:
            continue
        settings, cell = reader.columns[column], number * reader.cells.width + reader.positions[column]
        words = _read_cell(reader.cells, cell, reader.alphabets, settings.alphabet, settings.exact, row, words)
        if words < 0:
            return column
        for word in range(first, words):
            text, letters = ZERO, 0
            for at in range(row.start[word], row.start[word + 1]):
                text = extend(mix(text) if settings.exact else text, row.chars[at])
                letters |= 1 << (row.chars[at] & 31)
            row.hash[word], row.letters[word] = text, letters
        if settings.exact and words > first:
            # An exact value is one word with no letters, which equals no word of another column.
            row.hash[first] = mix(row.hash[first]) + u64(column)
            row.traits[first], row.start[words] = WHOLE, row.start[first]
    row.first[len(reader.columns)] = words
    return -1


@inner
def length(row: Record, word: int) -> int:
    return i64(row.start[word + 1] - row.start[word])


@inner
def joined(row: Record, first: int, stop: int) -> Hash:
    """The hash of some words written as one."""
    text = ZERO
    for word in range(first, stop):
        text = join(text, row.hash[word], length(row, word))
    return text


@inner
def initials(row: Record, first: int, stop: int, with_fillers: bool) -> tuple[Hash, int]:
    """The hash of the acronym of some words, and its length; 0 when a number is among them."""
    text, count = ZERO, 0
    for word in range(first, stop):
        if row.traits[word] & (NUMERIC | WHOLE):
            return ZERO, 0
        if with_fillers or not (row.traits[word] & FILLER and length(row, word) <= 3):
            text = extend(text, row.chars[row.start[word]])
            count += 1
    return text, count
