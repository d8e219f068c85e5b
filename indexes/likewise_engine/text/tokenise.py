"""Splitting a cell into normalised words."""

from typing import Annotated

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS
from likewise_engine.knowledge.traits import FILLER, FOREIGN, NUMERIC, SIGN, WHOLE
from likewise_engine.runtime.arrays import Bytes, Hash, Ints, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, extend, i64, join
from likewise_engine.runtime.jit import inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.tables.equality import span
from likewise_engine.tables.table import Cells
from likewise_engine.tables.utf8 import decode
from likewise_engine.text.alphabet import (
    ALONE,
    BREAK,
    BY_NUMBER,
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

GLUED, AFTER_POINT, AFTER_SYMBOL, AFTER_SPACE, AFTER_BREAK = range(5)
"""What stood before a word. Letters and digits are always parted, so that KX450 and KX-450 are the same words.

AFTER_POINT is a point or a comma between digits.
"""

NO_VALUE, PARSED, EITHER_ORDER, SHORTENED = (1 << bit for bit in range(4))
"""A cell's state. It is only a placeholder; it was read as its column's kind; its day and month may be the other way
round; its century, or the final zeros of its number, are not in its words."""

_PLUS, _SHARP, _MINUS, _DIGITS, _POINT, _COMMA, _BLANK = b"+#-0., "
_FIRST_FOREIGN = 0x370
"""Latin ends and Greek starts here, once accents are taken off."""

_PER_COLUMN = MOST_COMPARED_COLUMNS + 1
ROW = np.dtype(
    [
        ("first", "i4", _PER_COLUMN),  # a column's words run from first[column] to first[column + 1]
        ("state", "u1", _PER_COLUMN),
        ("chars", "i4", ROOM),  # all words, with nothing between them
        ("start", "i4", ROOM),  # a word's characters run from start[word] to start[word + 1]
        ("hash", "u8", ROOM),
        ("letters", "u4", ROOM),  # a bit for each of the word's characters, of which many share one
        ("gap", "u1", ROOM),
        ("symbol", "i4", ROOM),  # while reading, the last symbol before the word, or 0
        ("traits", "u4", ROOM),
        ("rows", "i4", ROOM),  # how many reference rows have the word
        ("weight", "f4", ROOM),
        ("link", "u1", ROOM),  # how the word was paired in the latest comparison, or 0
        ("score", "f4", ROOM),  # how alike the pair is
        ("sound", "f4", ROOM),  # how alike it sounds, if it is a misspelling
        ("partner", "i4", ROOM),
        ("clause", "i4", ROOM),  # how many commas and brackets stand before it in its cell
        ("gram", "u2", ROOM),  # for each character, a hash of it and its neighbours
        ("parted", "u1", ROOM),  # while those are made, whether a space stands before the character
        ("orders", "u1", _MOST_MARKS),  # while reading, the combining classes of the latest letter's marks
    ],
    align=True,
)
"""One row, laid out for comparison."""
Row = Annotated[Record, ROW]
Rows = Annotated[Records, ROW]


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
def _is_sign(symbol: int, before: int, row: Record, size: int, following: int) -> bool:
    """Whether a symbol is a part of a value, as in C++, C#, S24+ and -5, and does not just part two words."""
    if symbol == _MINUS:
        return bool(before == SPACE and (_DIGITS <= following < _DIGITS + 10 or following == _POINT))
    attached = before == LETTER or (before == ALONE and row.chars[size - 1] == _PLUS)
    return bool(
        ((symbol == _SHARP and attached) or (symbol == _PLUS and (attached or before == DIGIT))) and following < _DIGITS
    )


@inner
def _number_follows(data: Bytes, at: int, end: int) -> bool:
    while at < end and (data[at] == _BLANK or data[at] == ord("=") or data[at] == ord("$")):
        at += 1
    return bool(at < end and _DIGITS <= data[at] < _DIGITS + 10)


@inner
def read_cell(cells: Cells, cell: int, alphabets: Ints, alphabet: int, whole: bool, row: Record, words: int) -> int:
    """Append a cell's words. Gives their new count, or -1 when the cell is too long."""
    at, end = span(cells, cell)
    size, gap, before, read, marks = i64(row.start[words]), AFTER_SPACE, SPACE, 0, 0
    first, symbol = words, 0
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
            letter, following, sign = entry & 0xFFFFFF, i64(cells.data[at]) if at < end else 0, False
            if role == BY_NUMBER:
                counted = (
                    words > first and row.traits[words - 1] == NUMERIC and letter != ord(">") and letter != ord("<")
                )
                sign = counted or _number_follows(cells.data, at, end)
                role = ALONE if sign else SYMBOL
            elif role == SYMBOL and _is_sign(letter, before, row, size, following):
                role, sign = ALONE, True
            elif role == SYMBOL and letter == _POINT and before != DIGIT and _DIGITS <= following < _DIGITS + 10:
                if before == SPACE or (before == ALONE and row.traits[words - 1] == SIGN):
                    # .5 is 0.5, and not 5.
                    row.start[words], row.symbol[words] = size, symbol
                    words, size, before = write_word(row, words, 0, 0, 1), size + 1, DIGIT
            elif role == SYMBOL and letter == ord('"') and before == DIGIT:
                # 6" is 6 in, and not 6'.
                row.start[words], row.symbol[words], row.gap[words], row.traits[words] = size, 0, GLUED, 0
                row.chars[size], row.chars[size + 1], words, size = ord("i"), ord("n"), words + 1, size + 2
            if role == DROPPED:
                continue
            if role < LETTER:
                parting = role == BREAK or (role == SYMBOL and before == SPACE and read > 1)
                if before == DIGIT and letter in (_POINT, _COMMA) and _DIGITS <= following < _DIGITS + 10:
                    gap = AFTER_POINT
                else:
                    gap = max(gap, AFTER_BREAK if parting else AFTER_SPACE if role == SPACE else AFTER_SYMBOL)
                symbol = symbol if role == SPACE else letter
            else:
                if role != before or role == ALONE:
                    row.start[words], row.symbol[words] = size, symbol
                    row.gap[words] = gap if words > first else AFTER_SPACE
                    foreign = FOREIGN if letter >= _FIRST_FOREIGN and letter != 0xFFFD else 0
                    row.traits[words] = NUMERIC if role == DIGIT else SIGN if sign else foreign
                    words += 1
                    gap, marks, symbol = GLUED, 0, 0
                row.chars[size] = letter
                if order and marks < _MOST_MARKS:
                    _sort_mark(row, size, marks, order)
                    marks += 1
                else:
                    marks = 0
                size += 1
            before = role
    row.start[words], row.symbol[words] = size, symbol
    return words


@inner
def hash_words(row: Record, first: int, stop: int) -> None:
    for word in range(first, stop):
        text, letters = ZERO, 0
        for at in range(row.start[word], row.start[word + 1]):
            text = extend(text, row.chars[at])
            letters |= 1 << (row.chars[at] & 31)
        row.hash[word], row.letters[word] = text, letters


@inner
def is_digits(row: Record, word: int) -> bool:
    """Digits of other scripts are left as they are where width counts."""
    return bool(row.traits[word] & NUMERIC and row.chars[row.start[word]] < _DIGITS + 10)


@inner
def integer(row: Record, start: int, end: int) -> int:
    """The value of up to 18 digits."""
    value = 0
    for at in range(start, min(end, start + 18)):
        value = 10 * value + i64(row.chars[at]) - _DIGITS
    return value


@inner
def write_word(row: Record, word: int, lead: int, value: int, digits: int) -> int:
    """Make a word of an optional character and a number with at least so many digits. Gives the next word."""
    at, needed, rest = i64(row.start[word]), 1, value
    if lead:
        row.chars[at], at = lead, at + 1
    while rest >= 10:
        needed, rest = needed + 1, rest // 10
    digits = max(digits, needed)
    for place in range(at + digits - 1, at - 1, -1):
        row.chars[place], value = _DIGITS + value % 10, value // 10
    row.start[word + 1], row.gap[word], row.traits[word] = at + digits, AFTER_SPACE, NUMERIC
    return word + 1


@inner
def drop_words(row: Record, first: int, kept: int, stop: int) -> int:
    """Remove the words from `first` up to `kept`, in the last cell that was read. Gives its new end."""
    shift, count = i64(row.start[kept] - row.start[first]), kept - first
    for at in range(row.start[kept], row.start[stop]):
        row.chars[at - shift] = row.chars[at]
    for word in range(kept, stop):
        to = word - count
        row.start[to], row.gap[to], row.traits[to] = row.start[word] - shift, row.gap[word], row.traits[word]
        row.symbol[to] = row.symbol[word]
    row.start[stop - count] = row.start[stop] - shift
    return stop - count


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
