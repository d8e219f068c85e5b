"""Reading a telephone number.

Its words are the country code after a plus, if it has one; its extension after an x, if it has one; its last seven
digits, by which it is found however much stands before them; and the national number without leading zeros.
"""

from likewise_engine.knowledge.facts import CALLING_CODE, fact
from likewise_engine.runtime.arrays import Hashes, Record
from likewise_engine.runtime.intrinsics import ZERO, extend, i64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.tokenise import (
    AFTER_POINT,
    AFTER_SPACE,
    NO_VALUE,
    PARSED,
    integer,
    is_digits,
    length,
    write_word,
)

LOCAL_DIGITS = 7
_MOST_DIGITS = 17
_PLACEHOLDERS = (123456789, 1234567890, 1234567, 12345678)
_PLUS, _SHARP, _NOUGHT = b"+#0"


@inner
def calling_code(row: Record, start: int, end: int, facts: Hashes) -> tuple[int, int]:
    """How many of these digits are a country's code, which no other starts with; and its fact."""
    text = ZERO
    for at in range(start, min(start + 3, end)):
        text = extend(text, row.chars[at])
        known = fact(facts, text, CALLING_CODE)
        if known:
            return at + 1 - start, known
    return 0, 0


@inner
def read_phone(row: Record, first: int, stop: int, facts: Hashes) -> tuple[int, int]:
    """Gives the cell's new end and its state."""
    lead = first
    while lead < stop and not is_digits(row, lead):
        lead += 1
    last = lead
    while last < stop and is_digits(row, last) and (last == lead or row.symbol[last] != _SHARP):
        last += 1
    # A spreadsheet has taken it for a number, and added .0.
    decimal = last == lead + 2 and row.gap[last - 1] == AFTER_POINT and length(row, last - 1) == 1
    exported = decimal and row.chars[row.start[last - 1]] == _NOUGHT
    start, end, extension = i64(row.start[lead]), i64(row.start[last - exported]), -1
    if (
        not LOCAL_DIGITS <= end - start <= _MOST_DIGITS
        or lead - first > 2
        or stop - last > 3
        or (last < stop and row.symbol[last] == ord("-") and row.gap[last] < AFTER_SPACE)
    ):
        return stop, 0
    for word in range(last, stop):
        if is_digits(row, word):
            if extension >= 0 or length(row, word) > 6:
                return stop, 0
            extension = integer(row, row.start[word], row.start[word + 1])
    exit_code = (
        2
        if integer(row, start, start + 2) == 0
        else 3
        if integer(row, start, start + 3) == 11 and end - start > 12
        else 0
    )
    exit_code = 4 if integer(row, start, start + 4) == 11 and end - start > 13 else exit_code
    code = 0
    if row.symbol[lead] == _PLUS or (exit_code and end - start > 10):
        start += exit_code
        size, _ = calling_code(row, start, end, facts)
        code, start = integer(row, start, start + size), start + size
    national = integer(row, start, end)
    if national < 10_000:
        return stop, 0
    stop = write_word(row, first, _PLUS, code, 1) if code else first
    if extension >= 0:
        stop = write_word(row, stop, ord("x"), extension, 1)
    stop = write_word(row, stop, 0, national % 10**LOCAL_DIGITS, LOCAL_DIGITS)
    same = national > 1_000_000 and (10 * national + national % 10) % 10**LOCAL_DIGITS == national % 10**LOCAL_DIGITS
    return write_word(row, stop, 0, national, 1), PARSED | (NO_VALUE if same or national in _PLACEHOLDERS else 0)
