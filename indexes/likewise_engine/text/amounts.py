"""Reading a number, with its currency or unit as a word before it."""

from likewise_engine.runtime.arrays import Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.kinds import EUROPEAN
from likewise_engine.text.tokenise import PARSED, SHORTENED, integer, is_digits, length, write_word

_MINUS, _POINT, _COMMA, _DIGITS = b"-.,0"
_MINUSES = tuple(map(ord, "-(\N{MINUS SIGN}\N{EN DASH}"))
_LONGEST_UNIT, _MOST_DIGITS = 3, 18


@inner
def read_amount(row: Record, first: int, stop: int, style: int) -> tuple[int, int]:
    """Its last word has a minus, digits and a point, and no needless zeros. Gives the cell's new end and its state."""
    unit = size = traits = lead = last = -1
    negative = False
    for word in range(first, stop):
        if is_digits(row, word):
            if lead >= 0 and last != word - 1:
                return stop, 0
            lead, last = word if lead < 0 else lead, word
        elif row.chars[row.start[word]] == _MINUS:
            negative = True
        elif unit < 0 and length(row, word) <= _LONGEST_UNIT:
            unit, size, traits = 0, length(row, word), i64(row.traits[word])
            for at in range(size):
                unit |= i64(row.chars[row.start[word] + at]) << 21 * at
        else:
            return stop, 0
    if lead < 0 or row.start[last + 1] - row.start[lead] > _MOST_DIGITS:
        return stop, 0
    # Accounts put a minus behind a number, or brackets around it.
    negative |= row.symbol[lead] in _MINUSES or row.symbol[first] in _MINUSES or row.symbol[stop] == _MINUS
    decimals = length(row, last) if row.symbol[last] in (_POINT, _COMMA) and last > lead else 0
    if decimals == 3 and last > lead and length(row, lead) <= 3 and row.chars[row.start[lead]] != _DIGITS:
        # 1,299 may be either, unless another separator or the column's other numbers say which.
        mark = _COMMA if style == EUROPEAN else _POINT
        decimals *= row.symbol[last] == mark if last == lead + 1 else row.symbol[last] != row.symbol[last - 1]
    for word in range(lead + 1, last + (not decimals)):
        if length(row, word) != 3 or row.symbol[word] not in (0, _POINT, _COMMA):
            return stop, 0
    value, state = integer(row, row.start[lead], row.start[last + 1]), PARSED
    while decimals and value % 10 == 0:
        value, decimals, state = value // 10, decimals - 1, PARSED | SHORTENED
    word = first
    if unit > 0:
        for at in range(size):
            row.chars[row.start[word] + at] = unit >> 21 * at & 0x1FFFFF
        row.start[word + 1], row.traits[word], word = row.start[word] + size, traits, word + 1
    stop = write_word(row, word, _MINUS * (negative and value > 0), value, decimals + 1)
    if decimals:
        end = i64(row.start[stop])
        for at in range(end, end - decimals, -1):
            row.chars[at] = row.chars[at - 1]
        row.chars[end - decimals], row.start[stop] = _POINT, end + 1
    return stop, state


@inner
def amount(row: Record, word: int) -> float:
    """The value of the word that `read_amount` has written."""
    value, scale, sign = 0.0, 0.0, 1.0
    for at in range(row.start[word], row.start[word + 1]):
        if row.chars[at] == _MINUS:
            sign = -1.0
        elif row.chars[at] == _POINT:
            scale = 1.0
        else:
            value, scale = 10 * value + (row.chars[at] - _DIGITS), 10 * scale
    return sign * value / max(scale, 1.0)
