"""Reading a date in any common spelling as one word, yyyymmdd, and its time as another."""

from likewise_engine.knowledge.facts import MONTH, fact
from likewise_engine.knowledge.traits import FOREIGN, SIGN
from likewise_engine.runtime.arrays import Hashes, Record
from likewise_engine.runtime.intrinsics import hash_text
from likewise_engine.runtime.jit import inner
from likewise_engine.text.kinds import AMERICAN
from likewise_engine.text.tokenise import (
    AFTER_SPACE,
    EITHER_ORDER,
    GLUED,
    NO_VALUE,
    PARSED,
    SHORTENED,
    integer,
    is_digits,
    joined,
    length,
    write_word,
)

_PIVOT = 40
"""Two digits below this are taken for a year from 2000 on. Either century agrees with them."""
_PLACEHOLDERS = (10101, 17530101, 18000101, 18991230, 18991231, 19000101, 19700101, 29991231, 99990101, 99991231)
"""What databases and spreadsheets write for no date."""
_MOST_WORDS, _MOST_UNKNOWN = 16, 2
_COLON = ord(":")
_AFTERNOON = hash_text("下午"), hash_text("午後")
_AM, _PM = hash_text("am"), hash_text("pm")


@inner
def _is_day(month: int, day: int) -> bool:
    return 1 <= month <= 12 and 1 <= day <= 31


@inner
def _day_and_month(left: int, right: int, style: int) -> tuple[int, int, int]:
    """The month, the day and the cell's state, from two numbers that may be either."""
    if left <= 12 and right <= 12 and left != right:
        return (left, right, EITHER_ORDER) if style == AMERICAN else (right, left, EITHER_ORDER)
    return (left, right, 0) if right > 12 else (right, left, 0)


@inner
def _seconds(row: Record, word: int, stop: int) -> int:
    """Of a time that starts at this word. Its zone is left out, as a date's is."""
    hours, seconds, unit = integer(row, row.start[word], row.start[word + 1]), 0, 60
    for at in range(word + 1, stop):
        if at <= word + 2 and row.symbol[at] == _COLON and is_digits(row, at):
            seconds, unit = seconds + unit * integer(row, row.start[at], row.start[at + 1]), 1
        elif not is_digits(row, at):
            text = joined(row, at, min(at + 2, stop)) if length(row, at) == 1 else row.hash[at]
            hours = hours % 12 + 12 * (text == _PM) if text in (_AM, _PM) else hours
    # Chinese and Japanese put the half of the day first.
    hours = hours % 12 + 12 if word > 1 and joined(row, word - 2, word) in _AFTERNOON else hours
    return 3600 * hours + seconds


@inner
def read_date(row: Record, first: int, stop: int, style: int, facts: Hashes) -> tuple[int, int]:
    """Gives the cell's new end and its state. A month or a day that is not given is 0."""
    count = month = unknown = strange = seconds = state = a = b = c = size = last_size = 0
    for word in range(first, stop):
        if not is_digits(row, word):
            named = fact(facts, row.hash[word], MONTH)
            # A weekday may be spelt like a month, and comes before it.
            month = named if 0 < named <= 12 else month
            unknown += not named and length(row, word) > 2 and row.gap[word] != GLUED
            strange += not named and not row.traits[word] & FOREIGN
            prefixed = word + 1 < stop and row.gap[word + 1] < AFTER_SPACE and is_digits(row, word + 1)
            if not (month or count) and (row.traits[word] & SIGN or (prefixed and not row.traits[word] & FOREIGN)):
                # It is a code such as PO-2021-03-14, or a bound.
                return stop, 0
        elif word + 1 < stop and row.symbol[word + 1] == _COLON and count:
            seconds = 0 if row.symbol[word] == ord("+") else _seconds(row, word, stop)
            break
        else:
            value, last_size = integer(row, row.start[word], row.start[word + 1]), length(row, word)
            a, b, c, size = (
                (value, 0, 0, last_size) if not count else (a, value, 0, size) if count == 1 else (a, b, value, size)
            )
            count += 1
    if stop - first > _MOST_WORDS or unknown > _MOST_UNKNOWN or (count == 3 if month else count < 3 and strange > 0):
        return stop, 0
    year = day = 0
    if count == 1 and size == 8:
        year, month, day = a // 10_000, a // 100 % 100, a % 100
        if not (_is_day(month, day) and (1700 <= year <= 2200 or a in _PLACEHOLDERS)):
            year, (month, day, state) = a % 10_000, _day_and_month(a // 1_000_000, a // 10_000 % 100, style)
            year *= 1800 <= year <= 2200
    elif count == 1 and size == 4 and not unknown and 1000 <= a <= 2200:
        return write_word(row, first, 0, 10_000 * a + 100 * month, 8), PARSED
    elif count == 2 and month:
        year, day, size = (a, b, size) if size == 4 or a > 31 else (b, a, last_size)
    elif count == 2 and size + last_size in (5, 6) and 1 <= min(a, b) <= 12 and 1000 <= max(a, b) <= 2200:
        return write_word(row, first, 0, 10_000 * max(a, b) + 100 * min(a, b), 8), PARSED
    elif count == 3 and (size == 4 or a > 31):
        year, (month, day) = a, (b, c) if b <= 12 else (c, b)
    elif count == 3:
        year, size, (month, day, state) = c, last_size, _day_and_month(a, b, style)
    if count == 3 and not a + b + c:
        return stop, NO_VALUE
    if size == 2:
        year, state = year + (2000 if year < _PIVOT else 1900), state | SHORTENED
    if not (size in (2, 4, 8) and (1000 <= year < 3000 or year in (1, 9999)) and _is_day(month, day)):
        return stop, 0
    # Thailand counts from the year 543 BC.
    date = 10_000 * (year - 543 * (2400 < year < 2700)) + 100 * month + day
    stop = write_word(row, first, 0, date, 8)
    if seconds:
        stop = write_word(row, stop, ord("t"), seconds, 5)
    return stop, state | PARSED | (NO_VALUE if date in _PLACEHOLDERS else 0)
