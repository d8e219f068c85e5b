"""Where two aligned cells say different things, as opposed to one thing in different ways.

A network weighs such a difference against all that agrees, and how far it lets shared wording outweigh it varies with
its training. So conflicts are named here, and `model.vetoes` says what alone may outweigh one.
"""

from enum import IntEnum, auto

from likewise_engine.knowledge.traits import FILLER, GIVEN_NAME, MARKER, NUMERIC, SIGN, STREET, UNIT, fame
from likewise_engine.runtime.arrays import Floats, Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.first_names import are_two_names, first_name, is_other_person, may_be_first_name
from likewise_engine.text.edit_distance import likeness
from likewise_engine.text.kinds import ADDRESS, PERSON
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    MOVED,
    NICKNAME,
    OTHER_NUMBER,
    OTHER_QUANTITY,
    ROMANISED,
    SAME,
    SOUND,
    TYPO,
)
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_POINT, AFTER_SPACE, AFTER_SYMBOL, length


class Conflict(IntEnum):
    NUMBER = 0
    """Another number, quantity, marker, letter, sign or type of street: 5 and 6, North and South, Flat C and D."""
    ADDED = auto()
    """One of those on one side only: 12 and 12b, Pro and Pro Max."""
    ORDER = auto()
    """The same words the other way round: from Helsinki to Tallinn, and back."""
    OTHER_WORD = auto()
    """Two words that are more than a slip apart, as hydralazine and hydroxyzine, or too short for one."""
    FIRST_NAME = auto()
    UNLIKE = auto()
    """Most of each is its own."""


CONFLICTS = len(Conflict)
_MOST_WORDS = 16
"""A longer cell is a description, in which two numbers that differ are mostly of different things."""
_MOSTLY = 0.45
_MOST_LEFT = 3
"""Where more words than this are unpaired, the cells are loosely worded, and one small difference proves little."""
_EVERYDAY = 0.5
"""The fame from which a word has many endings."""
_NUMBER, _LETTER, _SIGN, _STREET, _ADDED, _WORD, _IDEOGRAPH = (1 << bit for bit in range(7))
_FIRST_IDEOGRAPH, _LAST_IDEOGRAPH, _LAST_LETTER = 0x3400, 0x9FFF, 0x500
_PLUS, _MINUS = b"+-"
_ZEROS = 1 << (ord("0") & 31)


@inner
def is_ideograph(point: int) -> bool:
    return bool(_FIRST_IDEOGRAPH <= point <= _LAST_IDEOGRAPH)


@inner
def _is_added(row: Record, word: int, first: int, stop: int) -> bool:
    """Whether an unpaired word makes a variant of the thing by standing where it does."""
    traits, size = row.traits[word], length(row, word)
    hanging = word > first and row.link[word - 1] == SAME and row.traits[word - 1] & NUMERIC != 0
    if traits & NUMERIC:
        return bool(hanging and row.gap[word] == AFTER_POINT and row.letters[word] != _ZEROS)
    if hanging and size <= 3 and row.gap[word] < AFTER_SPACE and not traits & UNIT:
        return True
    # Between an article's name and its quantity, as in Coffee Decaf 500 g.
    measured = first < word < stop - 2 and row.traits[word + 1] & NUMERIC != 0 and row.traits[word + 2] & UNIT != 0
    return bool(size > 1 and (traits & MARKER or (measured and row.link[word - 1] and row.link[word + 1])))


@inner
def _left_over(row: Record, column: int) -> tuple[int, int]:
    """Which sorts of word a cell has that the other lacks, and how many such words."""
    first, stop, sorts, count = row.first[column], row.first[column + 1], 0, 0
    for word in range(first, stop):
        link, traits, size, lead = row.link[word], row.traits[word], length(row, word), row.chars[row.start[word]]
        if link:
            sorts |= _NUMBER if link == OTHER_QUANTITY or (link == OTHER_NUMBER and traits & NUMERIC) else 0
        elif traits & FILLER:
            sorts |= _STREET if traits & STREET else 0
        elif traits & SIGN:
            sorts, count = sorts | _SIGN | (_ADDED if lead in (_PLUS, _MINUS) else 0), count + 1
        else:
            sorts, count = sorts | (_ADDED if _is_added(row, word, first, stop) else 0), count + 1
            sorts |= _NUMBER if traits & (NUMERIC | MARKER) else 0
            if not traits & NUMERIC:
                sorts |= _WORD if size > 2 else _IDEOGRAPH if is_ideograph(lead) else 0
                sorts |= _LETTER if size == 1 and lead < _LAST_LETTER else 0
    return sorts, count


@inner
def _is_alone(row: Record, word: int, column: int) -> bool:
    """Whether a paired word is not the start or the rest of a run."""
    for beside in (word - 1, word + 1):
        inside = row.first[column] <= beside < row.first[column + 1]
        if inside and row.link[beside] == row.link[word] and row.partner[beside] == row.partner[word]:
            return False
    return True


@inner
def _is_turned(query: Record, row: Record, word: int, end: int) -> bool:
    """Whether this word and the next change places over a hyphen, or this and the next but one around a third."""
    partner, following, last = i64(row.partner[word]), word + 1, word + 2
    if following == end or row.link[following] != SAME or row.partner[following] >= partner:
        return False
    middle = i64(row.partner[following])
    if row.gap[following] <= AFTER_SYMBOL:
        return bool(middle == partner - 1 and row.gap[following] == query.gap[partner])
    return bool(
        last < end
        and row.link[last] == SAME
        and row.partner[last] < middle
        and (row.traits[following] & FILLER or row.partner[last] == partner - 2)
        and max(row.gap[following], row.gap[last], query.gap[middle], query.gap[middle + 1]) < AFTER_BREAK
    )


@inner
def _are_two_words(query: Record, partner: int, row: Record, word: int, person: bool, own_rows: int) -> bool:
    """They are if one has a prefix, if three edits part them, or if two do and they start differently or are known."""
    size, other_size, score = length(row, word), length(query, partner), row.score[word] - 1e-4
    shorter, longer, shared = min(size, other_size), max(size, other_size), 0
    if longer <= 3 and not person:
        return bool(row.link[word] == TYPO)
    end, other_end = row.start[word + 1] - 1, query.start[partner + 1] - 1
    while shared < shorter and row.chars[end - shared] == query.chars[other_end - shared]:
        shared += 1
    fames = fame(row.traits[word]), fame(query.traits[partner])
    if shorter < (8 if row.link[word] == ABBREVIATION else 5) or max(fames) >= _EVERYDAY:
        return False
    if shared == shorter <= longer - 2:
        return not person
    known = min(fames) > 0 or min(row.rows[word], query.rows[partner]) > 1 + own_rows
    telling = not person and (known or row.chars[row.start[word]] != query.chars[query.start[partner]])
    return bool(
        row.sound[word] < 0.9
        and (score <= likeness(3 - telling, longer) or (telling and row.link[word] == ABBREVIATION))
    )


@inner
def find_conflicts(
    query: Record, row: Record, column: int, kind: int, own_rows: int, unpaired: float, out: Floats
) -> None:
    """Set to 1 each conflict between two cells that were just aligned. `unpaired` is the lesser of their shares."""
    first, stop, start, end = query.first[column], query.first[column + 1], row.first[column], row.first[column + 1]
    words, person = max(stop - first, end - start), kind == PERSON
    if words > _MOST_WORDS:
        return
    (mine, count), (theirs, other_count) = _left_over(query, column), _left_over(row, column)
    both, either, close = mine & theirs, mine | theirs, count + other_count <= _MOST_LEFT
    out[Conflict.UNLIKE.value] = both & _WORD != 0 and unpaired > _MOSTLY
    if close:
        out[Conflict.NUMBER.value] = both & (_NUMBER | _LETTER | _SIGN | (_STREET if kind == ADDRESS else 0)) != 0
        out[Conflict.ADDED.value] = either & _ADDED != 0 and not out[Conflict.NUMBER.value]
        out[Conflict.OTHER_WORD.value] = either & _IDEOGRAPH != 0 and words <= 5
    lead, other_lead, named = first_name(query, column, person), first_name(row, column, person), False
    for word in range(start, end):
        link, partner = row.link[word], i64(row.partner[word])
        if not 0 < link < MOVED:
            continue
        traits, others, leading = row.traits[word], query.traits[partner], word == other_lead or partner == lead
        if link == SAME:
            ordered = close and not traits & FILLER and (not person or is_ideograph(row.chars[row.start[word]]))
            if ordered and _is_turned(query, row, word, end):
                out[Conflict.ORDER.value] = 1
        elif NICKNAME <= link <= ABBREVIATION or link == ROMANISED:
            if not (_is_alone(row, word, column) and _is_alone(query, partner, column)):
                continue
            if leading and may_be_first_name(traits, person) and may_be_first_name(others, person):
                named |= are_two_names(query, partner, row, word)
            if SOUND <= link <= ABBREVIATION and close and _are_two_words(query, partner, row, word, person, own_rows):
                out[Conflict.OTHER_WORD.value] = 1
    if person and (both & _WORD or not either or query.traits[lead] & row.traits[other_lead] & GIVEN_NAME):
        named |= is_other_person(query, lead, row, other_lead, column)
    out[Conflict.FIRST_NAME.value] = named
