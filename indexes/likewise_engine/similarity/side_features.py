"""What an aligned cell shows by itself: which of its words are unpaired, what sort of words they are, and where."""

import math
from enum import IntEnum, auto

from likewise_engine.knowledge.traits import (
    FILLER,
    GENERIC,
    GIVEN_NAME,
    LEGAL,
    MARKER,
    NUMERIC,
    PLACE,
    SIGN,
    STREET,
    SURNAME,
    UNIT,
    fame,
)
from likewise_engine.runtime.arrays import Floats, Ids, Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.steadiness import steadiness_of
from likewise_engine.text.lexicon import ABBREVIATION, MOVED, OTHER_NUMBER, SOUND
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_SPACE, GLUED, length


class Side(IntEnum):
    """Weights are shares of the weight of a word that one row has. A *clause* ends at a comma or a bracket."""

    UNPAIRED_SHARE = 0
    UNPAIRED_WEIGHT = auto()
    RAREST_UNPAIRED = auto()
    UNPAIRED_WORDS = auto()
    UNPAIRED_NUMBER = auto()
    UNPAIRED_MARKER = auto()
    UNPAIRED_GIVEN_NAME = auto()
    UNPAIRED_SURNAME = auto()
    UNPAIRED_PLACE = auto()
    UNPAIRED_GENERIC = auto()
    UNPAIRED_STREET = auto()
    UNPAIRED_LEGAL = auto()
    UNPAIRED_SIGN = auto()
    UNPAIRED_LETTER = auto()
    UNPAIRED_FILLER = auto()
    UNPAIRED_SUFFIX = auto()
    """A short word that hangs on a paired number, as in 12b, 305XL and 26 bis."""
    UNPAIRED_KNOWN = auto()
    """How many other rows have an unpaired word: it is then less likely to be a garbled one."""
    RAREST_ELSEWHERE = auto()
    """The rarest unpaired word that other rows have."""
    OWN_SHARE = auto()
    """This and the next two are of unpaired words, weighted by how much each is a name and not everyday wording."""
    OWN_WEIGHT = auto()
    MOST_OWN = auto()
    STEADY_WEIGHT = auto()
    """This and the next two are of unpaired words, weighted by how steadily the table's near neighbours share each."""
    STEADIEST = auto()
    LOOSE_SHARE = auto()
    DESIGNATION_MISSING = auto()
    """The steadiest designation that the other cell lacks."""
    UNPAIRED_HEAD = auto()
    """The unpaired share of the first clause."""
    OWN_HEAD = auto()
    HEAD_IN_ORDER = auto()
    """How many of the first clause's words follow each other on the other side too."""
    HEAD_CLAUSES = auto()
    """How often they jump to another clause there."""
    CLAUSE_UNPAIRED = auto()
    """This and the next four are of the clause that has most of the other side's first one."""
    CLAUSE_OWN = auto()
    CLAUSE_BEFORE = auto()
    CLAUSE_WITHIN = auto()
    CLAUSE_AFTER = auto()
    CLAUSE_IS_FIRST = auto()
    TAIL_PAIRED = auto()
    """The weight that is paired in all later clauses."""
    FIRST_SCORE = auto()
    LAST_SCORE = auto()
    TYPO_KNOWN = auto()
    """How many other rows have a word that was paired as a misspelling: it may then be a word of its own."""
    TYPO_FAME = auto()
    TYPO_NAME = auto()
    MOVED_SHARE = auto()
    """This and all later ones do not need a cell on the other side."""
    GRAMS_HERE = auto()
    GRAMS_ANYWHERE = auto()
    GRAM_WEIGHT = auto()
    CODE_WHOLE = auto()
    CODE_PART = auto()
    CODE_NEAR = auto()
    CODE_MISSING = auto()
    WORDS = auto()
    CLAUSES = auto()


SIDE = len(Side)
_FLAGGED = (
    (MARKER, Side.UNPAIRED_MARKER.value),
    (GIVEN_NAME, Side.UNPAIRED_GIVEN_NAME.value),
    (SURNAME, Side.UNPAIRED_SURNAME.value),
    (PLACE, Side.UNPAIRED_PLACE.value),
    (GENERIC, Side.UNPAIRED_GENERIC.value),
    (SIGN, Side.UNPAIRED_SIGN.value),
)


@inner
def squash(amount: float) -> float:
    """0 stays 0 and 1 becomes a half; no amount reaches 1."""
    return amount / (amount + 1)


@inner
def ownness(traits: int) -> float:
    """How much a word is a name for one thing. That falls from Zipf 3 to Zipf 5.5, and a table cannot show it."""
    if traits & (FILLER | GENERIC):
        return 0.1
    own = min(max(2.2 - 3 * fame(traits), 0.1), 1.0)
    return max(own, 0.7) if traits & (GIVEN_NAME | PLACE | NUMERIC) else own


@inner
def number_clauses(row: Record, column: int) -> None:
    clause = 0
    for word in range(row.first[column], row.first[column + 1]):
        clause += row.gap[word] == AFTER_BREAK
        row.clause[word] = clause


@inner
def _describe_unpaired(
    row: Record, column: int, own_rows: int, numbers: bool, scale: float, steadiness: Ids, out: Floats
) -> None:
    first, stop = row.first[column], row.first[column + 1]
    total = own_total = left = own_left = moved = head = head_left = own_head = rarest = most_own = elsewhere = 0.0
    steady = steadiest = loose = 0.0
    known = words = flags = small = 0
    for word in range(first, stop):
        weight, traits, link = row.weight[word] * scale, i64(row.traits[word]), row.link[word]
        own = weight * ownness(traits)
        total, own_total, head = total + weight, own_total + own, head + weight * (row.clause[word] == 0)
        if link == MOVED:
            moved += weight
        elif not link:
            left, own_left = left + weight, own_left + own
            if not row.clause[word]:
                head_left, own_head = head_left + weight, own_head + own
            if traits & FILLER:
                small |= traits
                continue
            rarest, most_own, known = max(rarest, weight), max(most_own, own), max(known, row.rows[word] - own_rows)
            words, elsewhere = words + 1, max(elsewhere, weight * (row.rows[word] > own_rows))
            flags |= traits
            kept = steadiness_of(steadiness, row.hash[word]) if len(steadiness) > 1 else 0.0
            steady, steadiest, loose = (
                steady + weight * max(kept, 0.0),
                max(steadiest, kept),
                loose + weight * max(-kept, 0.0),
            )
            if not traits & NUMERIC and length(row, word) <= 3:
                if length(row, word) == 1 and not traits & SIGN:
                    out[Side.UNPAIRED_LETTER.value] = 1
                if word > first and row.link[word - 1] and row.traits[word - 1] & NUMERIC and not traits & UNIT:
                    hanging = 1.0 if row.gap[word] < AFTER_SPACE else 0.5
                    out[Side.UNPAIRED_SUFFIX.value] = max(out[Side.UNPAIRED_SUFFIX.value], hanging)
                elif word > first and row.gap[word] == GLUED and row.link[word - 1]:
                    out[Side.UNPAIRED_SUFFIX.value] = max(out[Side.UNPAIRED_SUFFIX.value], 0.7)
    for trait, at in _FLAGGED:
        out[at] = flags & trait != 0
    out[Side.UNPAIRED_NUMBER.value], out[Side.UNPAIRED_FILLER.value] = numbers and flags & NUMERIC != 0, small != 0
    out[Side.UNPAIRED_STREET.value], out[Side.UNPAIRED_LEGAL.value] = (
        (flags | small) & STREET != 0,
        (flags | small) & LEGAL != 0,
    )
    out[Side.UNPAIRED_SHARE.value], out[Side.UNPAIRED_WEIGHT.value] = left / total, squash(left)
    out[Side.RAREST_UNPAIRED.value], out[Side.UNPAIRED_WORDS.value] = rarest, squash(words / 3)
    out[Side.UNPAIRED_KNOWN.value], out[Side.RAREST_ELSEWHERE.value] = squash(math.sqrt(known) / 2), elsewhere
    out[Side.OWN_SHARE.value], out[Side.OWN_WEIGHT.value] = own_left / own_total, squash(own_left)
    out[Side.MOST_OWN.value], out[Side.OWN_HEAD.value] = most_own, squash(own_head)
    out[Side.STEADY_WEIGHT.value], out[Side.STEADIEST.value] = squash(2 * steady), steadiest
    out[Side.LOOSE_SHARE.value] = loose / max(left, 1e-9)
    out[Side.UNPAIRED_HEAD.value], out[Side.MOVED_SHARE.value] = head_left / head, moved / total


@inner
def _is_paired(row: Record, word: int) -> bool:
    return bool(0 < row.link[word] < MOVED)


@inner
def _describe_clauses(row: Record, column: int, other: Record, scale: float, out: Floats) -> None:
    first, stop = i64(row.first[column]), i64(row.first[column + 1])
    best, best_start, start, held, tail = 0.0, first, first, 0.0, 0.0
    steps = ordered = jumps = 0
    previous = partner = -1
    for word in range(first, stop):
        if row.gap[word] == AFTER_BREAK:
            start, held = word, 0.0
        paired = _is_paired(row, word)
        if paired and not other.clause[row.partner[word]]:
            held += row.weight[word] * row.score[word]
            if held > best:
                best, best_start = held, start
        if row.clause[word]:
            tail += row.weight[word] * row.score[word] if paired else 0.0
        elif not row.traits[word] & FILLER:
            if previous >= 0 and paired and partner >= 0:
                step, before = row.partner[word] - partner, row.partner[word] - 1
                ordered += 0 <= step <= 1 or (step == 2 and other.traits[before] & FILLER != 0)
                jumps += other.clause[row.partner[word]] != other.clause[partner]
            steps, previous, partner = steps + (previous >= 0), word, row.partner[word] if paired else -1
    out[Side.HEAD_IN_ORDER.value], out[Side.HEAD_CLAUSES.value] = ordered / steps if steps else 1, squash(jumps)
    out[Side.CLAUSE_IS_FIRST.value], out[Side.TAIL_PAIRED.value] = best_start == first, squash(tail * scale)
    total = left = own = pending = before_all = within = 0.0
    met = False
    for word in range(best_start, stop):
        if row.clause[word] != row.clause[best_start]:
            break
        weight = row.weight[word] * scale
        total += weight
        if row.link[word] and not row.traits[word] & FILLER:
            before_all, within = (before_all, within + pending) if met else (pending, 0.0)
            pending, met = 0.0, True
        elif not row.link[word] and not row.traits[word] & FILLER:
            left, own, pending = left + weight, own + weight * ownness(row.traits[word]), pending + weight
    out[Side.CLAUSE_UNPAIRED.value], out[Side.CLAUSE_OWN.value] = left / total, squash(own)
    out[Side.CLAUSE_BEFORE.value], out[Side.CLAUSE_WITHIN.value] = squash(2 * before_all), squash(2 * within)
    out[Side.CLAUSE_AFTER.value] = squash(2 * pending)


@inner
def describe_side(
    row: Record,
    column: int,
    other: Record,
    own_rows: int,
    numbers: bool,
    equal: bool,
    scale: float,
    steadiness: Ids,
    out: Floats,
) -> None:
    """Both cells' clauses must be numbered. `own_rows` is 1 for a row that is among the indexed ones."""
    first, stop = row.first[column], row.first[column + 1]
    out[Side.WORDS.value], out[Side.CLAUSES.value] = squash((stop - first - 1) / 4), squash(row.clause[stop - 1] / 2)
    out[Side.FIRST_SCORE.value] = row.score[first] if row.link[first] else 0
    out[Side.LAST_SCORE.value] = row.score[stop - 1] if row.link[stop - 1] else 0
    if equal:
        out[Side.HEAD_IN_ORDER.value] = out[Side.CLAUSE_IS_FIRST.value] = 1
        return
    _describe_unpaired(row, column, own_rows, numbers, scale, steadiness, out)
    _describe_clauses(row, column, other, scale, out)
    for word in range(first, stop):
        if SOUND <= row.link[word] <= ABBREVIATION or row.link[word] == OTHER_NUMBER:
            known, traits = squash(math.sqrt(max(row.rows[word] - own_rows, 0)) / 2), row.traits[word]
            out[Side.TYPO_KNOWN.value] = max(out[Side.TYPO_KNOWN.value], known)
            out[Side.TYPO_FAME.value] = max(out[Side.TYPO_FAME.value], fame(traits))
            named = 1.0 if traits & GIVEN_NAME else 0.5 if traits & (SURNAME | PLACE) else 0.0
            out[Side.TYPO_NAME.value] = max(out[Side.TYPO_NAME.value], named)
