"""Parting and joining words as a column's kind calls for."""

from likewise_engine.knowledge.facts import STREET_ENDING, fact
from likewise_engine.knowledge.traits import NUMERIC, SIGN
from likewise_engine.runtime.arrays import Hashes, Record
from likewise_engine.runtime.intrinsics import ZERO, extend, i64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.phones import LOCAL_DIGITS, calling_code
from likewise_engine.text.tokenise import AFTER_SYMBOL, GLUED, is_digits, length

_SHORTEST_STEM, _LONGEST_ENDING = 3, 9
_MOST_WORDS = 24
"""A longer cell is not a name or an address."""


@inner
def _part(row: Record, word: int, at: int, stop: int) -> int:
    """Part a word before this character. Gives the cell's new end."""
    for later in range(stop, word, -1):
        row.start[later + 1], row.gap[later + 1], row.traits[later + 1] = (
            row.start[later],
            row.gap[later],
            row.traits[later],
        )
    row.start[word + 1], row.gap[word + 1], row.traits[word + 1] = at, GLUED, row.traits[word]
    return stop + 1


@inner
def _ending(row: Record, end: int, size: int, facts: Hashes) -> int:
    text = ZERO
    for at in range(end - size, end):
        text = extend(text, row.chars[at])
    return fact(facts, text, STREET_ENDING)


@inner
def part_streets(row: Record, first: int, stop: int, facts: Hashes) -> int:
    """Make Erlen and weg of Erlenweg. Gives the cell's new end."""
    for word in range(stop - 1, first - 1 if stop - first <= _MOST_WORDS else stop, -1):
        end, size = i64(row.start[word + 1]), min(length(row, word) - _SHORTEST_STEM, _LONGEST_ENDING)
        if size >= 3 and not row.traits[word] and _ending(row, end, 3, facts):
            while size >= 3 and _ending(row, end, size, facts) != 2:
                size -= 1
            if size >= 3:
                stop = _part(row, word, end - size, stop)
    return stop


@inner
def part_calling_code(row: Record, first: int, stop: int, facts: Hashes) -> int:
    """A column of bare digits may hold telephone numbers, and an input may have one with its country code."""
    if (
        row.symbol[first] == ord("+")
        and is_digits(row, first)
        and length(row, first) > LOCAL_DIGITS
        and stop == first + 1
    ):
        size, _ = calling_code(row, row.start[first], row.start[stop], facts)
        if size:
            return _part(row, first, row.start[first] + size, stop)
    return stop


@inner
def join_initials(row: Record, first: int, stop: int) -> int:
    """Make one word of S.A. and of A/S. Gives the cell's new end."""
    kept, joinable = first, False
    for word in range(first, stop):
        letter = (
            length(row, word) == 1 and not row.traits[word] & (NUMERIC | SIGN) and row.chars[row.start[word]] < 0x500
        )
        if not (letter and joinable and row.gap[word] == AFTER_SYMBOL and row.symbol[word] in (ord("."), ord("/"))):
            row.start[kept], row.gap[kept], row.traits[kept] = row.start[word], row.gap[word], row.traits[word]
            kept += 1
        joinable = letter
    row.start[kept] = row.start[stop]
    return kept
