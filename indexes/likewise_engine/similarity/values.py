"""Comparing two values that were read by their format. Each function gives a relation and a closeness from 0 to 1."""

import math

from likewise_engine.runtime.arrays import Hashes, Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.workspace import mark
from likewise_engine.text.amounts import amount
from likewise_engine.text.edit_distance import distance
from likewise_engine.text.kinds import AMOUNT, DATE, PHONE, UNKNOWN_STYLE
from likewise_engine.text.lexicon import SAME, VALUE
from likewise_engine.text.phones import calling_code
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_SPACE, EITHER_ORDER, SHORTENED, integer

EQUAL, LIKELY, PARTIAL, SLIP, FIRST_PART, DIFFERENT = range(1, 7)
"""Two values are one; are one on a likely reading; agree as far as the shorter goes; are one mistake apart; share the
day, the line, the mailbox or the host and differ in the rest; or none of these."""
RELATIONS = 6

_SIMILARITIES = (0.0, 1.0, 0.97, 0.85, 0.75, 0.6, 0.0)
_PLUS, _EXTENSION = b"+x"
_SHORTEST_NATIONAL = 8


@inner
def _compare_dates(query: Record, row: Record, column: int, style: int, work: Record) -> tuple[int, float]:
    word, other, mine, theirs = query.first[column], row.first[column], query.state[column], row.state[column]
    start, other_start = query.start[word], row.start[other]
    date, other_date = integer(query, start, start + 8), integer(row, other_start, other_start + 8)
    years, shortened = abs(date // 10_000 - other_date // 10_000), (mine | theirs) & SHORTENED
    years = min(years % 100, -years % 100) if shortened else years
    day, other_day = date % 10_000, other_date % 10_000
    closeness = 1 / (1 + years / 4 + abs(day // 100 - other_day // 100) / 48)
    # The stored side's own column may have shown which way round it is.
    open_ended = mine & EITHER_ORDER or (theirs & EITHER_ORDER and style == UNKNOWN_STYLE)
    if not years and day == other_day:
        timed, other_timed = query.first[column + 1] - word > 1, row.first[column + 1] - other > 1
        if timed != other_timed or (timed and query.hash[word + 1] != row.hash[other + 1]):
            return FIRST_PART if timed == other_timed else PARTIAL, closeness
        return EQUAL if mine == theirs or not (shortened or open_ended) else LIKELY, closeness
    if not years and day == other_day % 100 * 100 + other_day // 100:
        return LIKELY if open_ended and not mine & theirs & EITHER_ORDER else SLIP, 1.0
    for one, another in ((day, other_day), (other_day, day)):
        # Where only the year is known, many systems write the first of January.
        if not years and (one in (0, 101) or (one % 100 == 0 and one // 100 == another // 100)):
            return PARTIAL, closeness * (one != 101)
    edits = distance(
        query.chars,
        start + 2 * bool(shortened),
        start + 8,
        row.chars,
        other_start + 2 * bool(shortened),
        other_start + 8,
        work,
    )
    return SLIP if edits == 1 else DIFFERENT, closeness


@inner
def _phone_part(row: Record, column: int, lead: int) -> int:
    """The country code or the extension, or -1."""
    for word in range(row.first[column], row.first[column + 1] - 2):
        if row.chars[row.start[word]] == lead:
            return integer(row, row.start[word] + 1, row.start[word + 1])
    return -1


@inner
def _is_dialling(longer: Record, column: int, extra: int, code: int, size: int, facts: Hashes) -> bool:
    """Whether the first digits of a number are a country code or a trunk prefix. `code` is the other number's."""
    start = longer.start[longer.first[column + 1] - 1]
    if _phone_part(longer, column, _PLUS) >= 0 or size < _SHORTEST_NATIONAL:
        return False
    if code >= 0:
        return extra == 1 or integer(longer, start, start + extra) in (code, 10 * code)
    return calling_code(longer, start, start + extra, facts)[0] == extra or extra == 1


@inner
def _compare_phones(query: Record, row: Record, column: int, facts: Hashes, work: Record) -> tuple[int, float]:
    word, other = query.first[column + 1] - 1, row.first[column + 1] - 1
    start, end, other_start, other_end = (
        query.start[word],
        query.start[word + 1],
        row.start[other],
        row.start[other + 1],
    )
    size, extra = min(end - start, other_end - other_start), (end - start) - (other_end - other_start)
    code, other_code = _phone_part(query, column, _PLUS), _phone_part(row, column, _PLUS)
    if code != other_code and min(code, other_code) >= 0:
        return DIFFERENT, 0.0
    if integer(query, end - size, end) == integer(row, other_end - size, other_end):
        extension, other_extension = _phone_part(query, column, _EXTENSION), _phone_part(row, column, _EXTENSION)
        if extension != other_extension:
            return FIRST_PART if min(extension, other_extension) >= 0 else PARTIAL, 1.0
        if not extra:
            return EQUAL, 1.0
        if (
            _is_dialling(query, column, extra, other_code, size, facts)
            if extra > 0
            else _is_dialling(row, column, -extra, code, size, facts)
        ):
            return LIKELY, 1.0
        return PARTIAL if abs(extra) > 1 else SLIP, 0.5
    shared = 0
    while shared < size and query.chars[start + shared] == row.chars[other_start + shared]:
        shared += 1
    if work.prefix and shared == end - start:
        return PARTIAL, shared / (other_end - other_start)
    edits = distance(query.chars, start, end, row.chars, other_start, other_end, work)
    return SLIP if edits == 1 else DIFFERENT, shared / size if edits > 2 or edits == 1 else max(shared / size, 0.8)


@inner
def _compare_amounts(query: Record, row: Record, column: int, spread: float) -> tuple[int, float]:
    word, other = query.first[column + 1] - 1, row.first[column + 1] - 1
    has_unit, other_has_unit = word > query.first[column], other > row.first[column]
    if has_unit and other_has_unit and query.hash[word - 1] != row.hash[other - 1]:
        return DIFFERENT, 0.0
    if query.hash[word] == row.hash[other]:
        return EQUAL if has_unit == other_has_unit and query.state[column] == row.state[column] else LIKELY, 1.0
    value, other_value = amount(query, word), amount(row, other)
    # Coordinates in one town are all close for their size, and prices are far apart for their spread.
    scale = max(abs(value), abs(other_value))
    apart = abs(value - other_value) / (min(scale, spread) if spread else scale)
    return DIFFERENT, min(max(-math.log10(apart + 1e-9) / 4 + 0.1, 0.0), 1.0)


@inner
def _parts(row: Record, column: int) -> tuple[int, int, int, int]:
    """Where a two-part value starts, its tag starts, its second part starts, and it ends."""
    first, stop = i64(row.first[column]), i64(row.first[column + 1])
    tag = first + 1
    while tag < stop and row.gap[tag] < AFTER_SPACE:
        tag += 1
    second = tag
    while second < stop and row.gap[second] < AFTER_BREAK:
        second += 1
    return i64(row.start[first]), i64(row.start[tag]), i64(row.start[second]), i64(row.start[stop])


@inner
def _host_words(row: Record, column: int) -> int:
    word = i64(row.first[column + 1]) - 1
    while word > row.first[column] and row.gap[word] != AFTER_BREAK:
        word -= 1
    return i64(row.first[column + 1]) - word


@inner
def compare_addresses(query: Record, row: Record, column: int, email: bool, work: Record) -> tuple[int, float]:
    """Of two e-mail or web addresses that are not equal. The closeness is that of their first parts."""
    start, tag, second, end = _parts(query, column)
    other_start, other_tag, other_second, other_end = _parts(row, column)
    longer = max(tag - start, other_tag - other_start)
    if max(end - start, other_end - other_start) > 256:
        return DIFFERENT, 0.0
    edits = distance(query.chars, start, tag, row.chars, other_start, other_tag, work)
    later = distance(query.chars, second, end, row.chars, other_second, other_end, work)
    if not edits and not later:
        # A hyphen makes another host, while many providers ignore the dots in a mailbox.
        return LIKELY if email and _host_words(query, column) == _host_words(row, column) else SLIP, 1.0
    if not edits and (
        second == end or other_second == other_end or (work.prefix and later == other_end - other_second - end + second)
    ):
        return PARTIAL, 1.0
    if (edits == 1 and not later) or (email and not edits and later == 1):
        return SLIP, 1 - edits / longer
    return DIFFERENT if edits else FIRST_PART, 1 - edits / longer


@inner
def value_similarity(relation: int, closeness: float) -> float:
    return _SIMILARITIES[relation] if relation < DIFFERENT else 0.5 * closeness * closeness


@inner
def align_values(query: Record, row: Record, column: int, settings: Record, facts: Hashes, work: Record) -> float:
    """Pair two dates, telephone numbers or numbers as wholes. Gives their similarity."""
    if settings.kind == DATE:
        relation, closeness = _compare_dates(query, row, column, settings.style, work)
    elif settings.kind == PHONE:
        relation, closeness = _compare_phones(query, row, column, facts, work)
    else:
        relation, closeness = _compare_amounts(query, row, column, settings.spread)
    similarity = value_similarity(relation, closeness)
    if settings.kind == AMOUNT and relation == DIFFERENT:
        similarity = 0.95 * (1 - (1 - closeness) ** 3)
    first, stop, start, end = query.first[column], query.first[column + 1], row.first[column], row.first[column + 1]
    link = SAME if relation <= LIKELY else VALUE
    mark(query, first, stop, start, link, similarity)
    mark(row, start, end, first, link, similarity)
    work.relation[column], work.closeness[column] = relation, closeness
    work.agreed[column] = row.weight[start if settings.kind == DATE else end - 1] * similarity
    return similarity
