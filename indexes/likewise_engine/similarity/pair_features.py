"""What speaks for and against two aligned rows being one thing, as numbers for the network."""

import math
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from likewise_engine.knowledge.traits import FEMALE, GIVEN_NAME, MALE, NUMERIC, SURNAME, fame
from likewise_engine.runtime.arrays import Doubles, Floats, Ids, Record, Records
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.conflicts import CONFLICTS, Conflict, find_conflicts, is_ideograph
from likewise_engine.similarity.qgrams import clear_grams, code_evidence, gram_shares, mark_grams
from likewise_engine.similarity.side_features import SIDE, Side, describe_side, number_clauses, ownness, squash
from likewise_engine.similarity.steadiness import designation, has_designation, steadiness_of
from likewise_engine.similarity.values import RELATIONS, SLIP
from likewise_engine.similarity.word_runs import SHORT_CELL
from likewise_engine.similarity.workspace import traits_among
from likewise_engine.text.column_plan import AUTO
from likewise_engine.text.kinds import EMAIL, URL
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    ACRONYM,
    INITIAL,
    JOINED,
    MISREAD,
    MOVED,
    NICKNAME,
    OTHER_NUMBER,
    OTHER_QUANTITY,
    QUANTITY,
    RELATED,
    RESPELT,
    ROMANISED,
    SAME,
    SOUND,
    SYNONYM,
    TYPO,
)
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_POINT, AFTER_SYMBOL, GLUED, NO_VALUE, PARSED, length


class Cell(IntEnum):
    """What is known of a pair of cells. The input's `Side` and the reference's stand before these."""

    COMPARED = 2 * SIDE
    INPUT_BLANK = auto()
    REFERENCE_BLANK = auto()
    EQUAL = auto()
    SIMILARITY = auto()
    LEAD = auto()
    """How far the similarity is ahead of the other candidates' in this column. It is filled in with their standing."""
    EDIT_SHARE = auto()
    EDITS = auto()
    CHARACTERS = auto()
    AGREED = auto()
    SAME_WEIGHT = auto()
    RAREST_SAME = auto()
    OWN_SAME = auto()
    STEADY_SAME = auto()
    STEADIEST_SAME = auto()
    DESIGNATION_SAME = auto()
    STEADY_CHANGED = auto()
    """How steady two words are that were taken for one another."""
    SERIES_CONFLICT = auto()
    """One word has different numbers beside it, as in D3200 and D3300, or Flat 4 and Flat 5."""
    DESIGNATION_CONFLICT = auto()
    TYPOS = auto()
    WORST_TYPO = auto()
    TYPO_SOUND = auto()
    """How unlike the misspelt words sound."""
    TYPO_SHORT = auto()
    TYPO_AT_START = auto()
    TYPO_AT_END = auto()
    TYPO_LENGTHS = auto()
    TYPO_OF_NAMES = auto()
    TYPO_OF_WORDS = auto()
    """How famous the less famous of two words is that were taken for one another."""
    OTHER_SEX = auto()
    SYNONYMS = auto()
    NICKNAMES = auto()
    MISREADINGS = auto()
    ACRONYMS = auto()
    RELATED_WORDS = auto()
    SOUNDS = auto()
    ABBREVIATIONS = auto()
    INITIALS = auto()
    ROMANISATIONS = auto()
    OTHER_SCRIPT = auto()
    SPOKEN = auto()
    IDEOGRAPHS = auto()
    NUMBERS_AGREE = auto()
    NUMBER_TYPOS = auto()
    WORST_NUMBER_TYPO = auto()
    NUMBERS_SWAPPED = auto()
    QUANTITY_CONFLICT = auto()
    NUMBER_CONFLICT = auto()
    MARKER_CONFLICT = auto()
    WORD_CONFLICT = auto()
    OWN_CONFLICT = auto()
    STEADY_CONFLICT = auto()
    NAME_CONFLICT = auto()
    STREET_CONFLICT = auto()
    SIGN_CONFLICT = auto()
    CODE_CONFLICT = auto()
    REORDERED = auto()
    PREFIX = auto()
    COSINE = auto()
    CLOSENESS = auto()
    RELATION = auto()
    """The first of one for each relation between values."""


FIRST_CONFLICT = Cell.RELATION.value + RELATIONS
EVIDENCE = FIRST_CONFLICT + CONFLICTS
_LINK_FEATURES = np.full(MOVED + 1, Cell.ABBREVIATIONS.value)
_LINK_FEATURES[[SYNONYM, QUANTITY, NICKNAME, MISREAD, ACRONYM, RELATED, SOUND, INITIAL, ROMANISED, OTHER_QUANTITY]] = (
    *(Cell.SYNONYMS, Cell.SYNONYMS, Cell.NICKNAMES, Cell.MISREADINGS, Cell.ACRONYMS, Cell.RELATED_WORDS, Cell.SOUNDS),
    *(Cell.INITIALS, Cell.ROMANISATIONS, Cell.QUANTITY_CONFLICT),
)
_CONFLICTS = (
    (Cell.NUMBER_CONFLICT.value, Side.UNPAIRED_NUMBER.value),
    (Cell.MARKER_CONFLICT.value, Side.UNPAIRED_MARKER.value),
    (Cell.WORD_CONFLICT.value, Side.RAREST_UNPAIRED.value),
    (Cell.OWN_CONFLICT.value, Side.MOST_OWN.value),
    (Cell.STEADY_CONFLICT.value, Side.STEADIEST.value),
    (Cell.DESIGNATION_CONFLICT.value, Side.DESIGNATION_MISSING.value),
    (Cell.NAME_CONFLICT.value, Side.UNPAIRED_GIVEN_NAME.value),
    (Cell.STREET_CONFLICT.value, Side.UNPAIRED_STREET.value),
    (Cell.SIGN_CONFLICT.value, Side.UNPAIRED_SIGN.value),
    (Cell.CODE_CONFLICT.value, Side.CODE_MISSING.value),
)


class Learnt(NamedTuple):
    """What a table has shown of its q-grams and words."""

    gram_weights: Floats
    steadiness: Ids


@inner
def _raise(out: Floats, at: int, value: float) -> None:
    out[at] = max(out[at], value)


@inner
def _is_displaced(row: Record, column: int, word: int) -> bool:
    """Whether a paired number has lost both of its neighbours, as in W32 L34 against W34 L32."""
    for step in (-1, 1):
        beside = word + step
        paired = row.first[column] <= beside < row.first[column + 1] and row.link[beside]
        if paired and abs(row.partner[beside] - row.partner[word] - step) <= (row.link[beside] != SAME):
            return False
    return True


@inner
def _describe_misspelling(query: Record, partner: int, row: Record, word: int, out: Floats) -> None:
    mine, theirs, size, other_size = query.traits[partner], row.traits[word], length(query, partner), length(row, word)
    _raise(out, Cell.TYPO_SHORT.value, 3 / max(size, other_size, 3))
    _raise(out, Cell.TYPO_LENGTHS.value, squash(abs(size - other_size) / 2))
    _raise(out, Cell.TYPO_AT_START.value, query.chars[query.start[partner]] != row.chars[row.start[word]])
    _raise(out, Cell.TYPO_AT_END.value, query.chars[query.start[partner + 1] - 1] != row.chars[row.start[word + 1] - 1])
    _raise(
        out, Cell.TYPO_OF_NAMES.value, 1.0 if mine & theirs & GIVEN_NAME else 0.5 if mine & theirs & SURNAME else 0.0
    )
    _raise(out, Cell.TYPO_OF_WORDS.value, min(fame(mine), fame(theirs)))


@inner
def _describe_pairs(
    query: Record, row: Record, column: int, numbers: bool, scale: float, steadiness: Ids, out: Floats
) -> None:
    first, stop = row.first[column], row.first[column + 1]
    same = own = steady = 0.0
    typos = number_typos = 0
    previous = displaced = -1
    for word in range(first, stop):
        link, partner, doubt = row.link[word], i64(row.partner[word]), 2 * (1 - row.score[word])
        if not link or link == MOVED:
            continue
        traits, weight = row.traits[word], row.weight[word] * scale
        numeric = numbers and traits & NUMERIC != 0
        if partner < previous:
            out[Cell.REORDERED.value] = 1
            # Words may come in any order, but 1.5 is not 5.1.
            if numeric and AFTER_POINT <= row.gap[word] <= AFTER_SYMBOL and row.traits[word - 1] & NUMERIC:
                out[Cell.NUMBERS_SWAPPED.value] = 1
        if numeric and stop - first <= SHORT_CELL and _is_displaced(row, column, word):
            _raise(out, Cell.NUMBERS_SWAPPED.value, partner < displaced)
            displaced = partner
        if link <= JOINED or link == RESPELT:
            kept = max(steadiness_of(steadiness, row.hash[word]), 0.0) if len(steadiness) > 1 else 0.0
            same, own, steady = same + weight, own + weight * ownness(traits), steady + weight * kept
            _raise(out, Cell.RAREST_SAME.value, weight)
            _raise(out, Cell.STEADIEST_SAME.value, weight * kept)
            _raise(out, Cell.NUMBERS_AGREE.value, numeric)
        elif link == OTHER_NUMBER and numbers:
            number_typos += partner != previous
            _raise(out, Cell.WORST_NUMBER_TYPO.value, doubt)
        elif link in (TYPO, OTHER_NUMBER):
            typos += partner != previous
            _raise(out, Cell.WORST_TYPO.value, doubt)
            _raise(out, Cell.TYPO_SOUND.value, min(3 * (1 - row.sound[word]), 1.0) if partner != previous else 0.0)
        else:
            _raise(out, _LINK_FEATURES[link], 0.3 + doubt)
        if SOUND <= link <= ABBREVIATION and partner != previous:
            _describe_misspelling(query, partner, row, word, out)
        if NICKNAME <= link <= ABBREVIATION and (traits | query.traits[partner]) & (MALE | FEMALE) == MALE | FEMALE:
            out[Cell.OTHER_SEX.value] = 1
        previous = partner
    out[Cell.SAME_WEIGHT.value], out[Cell.OWN_SAME.value] = squash(same / 2), squash(own)
    out[Cell.STEADY_SAME.value] = squash(2 * steady)
    out[Cell.TYPOS.value], out[Cell.NUMBER_TYPOS.value] = squash(typos), squash(number_typos)


@inner
def _describe_designations(query: Record, row: Record, column: int, steadiness: Ids, out: Floats) -> None:
    first, stop, start, end = query.first[column], query.first[column + 1], row.first[column], row.first[column + 1]
    for word in range(start, end):
        link, partner = row.link[word], i64(row.partner[word])
        if len(steadiness) > 1 and link in (TYPO, OTHER_NUMBER):
            kept = steadiness_of(steadiness, row.hash[word]) + steadiness_of(steadiness, query.hash[partner])
            _raise(out, Cell.STEADY_CHANGED.value, kept / 2)
        for step in (1, -1):
            mine, theirs = partner + step, word + step
            beside = link == SAME and not row.traits[word] & NUMERIC and first <= mine < stop and start <= theirs < end
            if beside and query.traits[mine] & row.traits[theirs] & NUMERIC and query.hash[mine] != row.hash[theirs]:
                gap = max(query.gap[max(mine, partner)], row.gap[max(theirs, word)])
                if row.link[theirs] in (0, OTHER_NUMBER) or query.link[mine] in (0, OTHER_NUMBER):
                    _raise(
                        out,
                        Cell.SERIES_CONFLICT.value,
                        1.0 if gap == GLUED else 0.0 if gap == AFTER_BREAK else 0.3 + 0.3 * (step > 0),
                    )
    for side in range(2 if len(steadiness) > 1 and max(stop - first, end - start) <= 4 * SHORT_CELL else 0):
        one, other = (row, query) if side else (query, row)
        for word in range(one.first[column] + 1, one.first[column + 1]):
            text = designation(one, word)
            kept = steadiness_of(steadiness, text) if text else 0.0
            if kept > 0 and has_designation(other, column, one, word):
                _raise(out, Cell.DESIGNATION_SAME.value, kept)
            elif kept > 0 and one.link[word] != JOINED:
                _raise(out, side * SIDE + Side.DESIGNATION_MISSING.value, kept)


@inner
def _describe_grams(
    row: Record, column: int, other: Record, other_side: int, columns: int, weights: Floats, work: Record, out: Floats
) -> None:
    here, anywhere, total = gram_shares(row, column, other_side, weights, work)
    out[Side.GRAMS_HERE.value], out[Side.GRAMS_ANYWHERE.value] = here, anywhere
    out[Side.GRAM_WEIGHT.value] = squash(total / 8)
    whole, part, near, missing = code_evidence(row, column, other, other_side, columns, weights, work)
    out[Side.CODE_WHOLE.value], out[Side.CODE_PART.value] = whole, part
    out[Side.CODE_NEAR.value], out[Side.CODE_MISSING.value] = near, missing


@inner
def _describe_texts(query: Record, row: Record, column: int, similarity: float, work: Record, out: Floats) -> None:
    """What follows from the two sides, and from the cells as strings."""
    start, other = query.start[query.first[column]], row.start[row.first[column]]
    size, other_size = query.start[query.first[column + 1]] - start, row.start[row.first[column + 1]] - other
    # An exact value keeps no characters, and counts as a word of usual length.
    characters, prefix = max(size, other_size) if size else 6, 0 if size else 6
    while prefix < min(size, other_size, 12) and query.chars[start + prefix] == row.chars[other + prefix]:
        prefix += 1
    edits = work.edits[column] if work.edits[column] >= 0 else characters * (1 - similarity)
    out[Cell.EDIT_SHARE.value], out[Cell.EDITS.value] = edits / characters, squash(edits / 2)
    out[Cell.CHARACTERS.value], out[Cell.PREFIX.value] = squash(characters / 10), prefix / min(characters, 12)
    out[Cell.IDEOGRAPHS.value] = size > 0 and is_ideograph(row.chars[other])
    if work.spoken[column] >= 0:
        out[Cell.OTHER_SCRIPT.value], out[Cell.SPOKEN.value] = 1, work.spoken[column] ** 2
        _agree_by(max(out[Side.GRAMS_HERE.value], similarity), out)
    out[Cell.COSINE.value] = math.sqrt(out[Side.GRAMS_HERE.value] * out[SIDE + Side.GRAMS_HERE.value])
    for both, one in _CONFLICTS:
        out[both] = min(out[one], out[SIDE + one])
    if not edits and similarity < 1 and not work.relation[column] and out[Cell.NUMBERS_AGREE.value]:
        # Only a symbol between digits can have differed.
        _raise(
            out,
            Cell.NUMBERS_SWAPPED.value,
            out[Side.UNPAIRED_SHARE.value] == 0 and _has_point(query, column) != _has_point(row, column),
        )


@inner
def _has_point(row: Record, column: int) -> bool:
    found = False
    for word in range(row.first[column] + 1, row.first[column + 1]):
        found |= row.gap[word] == AFTER_POINT and length(row, word) < 3
    return found


@inner
def _is_only_respelt(query: Record, column: int, theirs: Floats) -> bool:
    """Whether the cells differ only by umlauts, units and synonyms, so that their letters would mislead."""
    found, others = False, theirs[Side.UNPAIRED_SHARE.value] + theirs[Side.MOVED_SHARE.value] > 0
    for word in range(query.first[column], query.first[column + 1]):
        respelt = query.link[word] in (RESPELT, QUANTITY, SYNONYM)
        found, others = found or respelt, others or not (respelt or query.link[word] == SAME)
    return bool(found and not others)


@inner
def _agree_by(similarity: float, out: Floats) -> None:
    """Where q-grams say nothing, the similarity stands in for them."""
    for side in (0, SIDE):
        out[side + Side.GRAMS_HERE.value] = out[side + Side.GRAMS_ANYWHERE.value] = similarity


@inner
def describe(
    query: Record,
    row: Record,
    settings: Records,
    similarities: Doubles,
    top: float,
    learnt: Learnt,
    own_rows: int,
    work: Record,
    evidence: Floats,
) -> None:
    """Write one row of evidence for each column of two rows that were just aligned.

    The input's grams must be marked. `own_rows` is 1 when the input is itself among the indexed rows.
    """
    columns, scale, (gram_weights, steadiness) = len(settings), 1 / top, learnt
    mark_grams(row, columns, 1, work)
    for column in range(columns):
        out, similarity, kind = evidence[column], similarities[column], settings[column].kind
        for at in range(EVIDENCE):
            out[at] = 0
        if np.isnan(similarity):
            out[Cell.INPUT_BLANK.value] = 1
            continue
        numbers, theirs, equal = settings[column].numerals == AUTO, out[SIDE:], similarity == 1
        number_clauses(query, column)
        number_clauses(row, column)
        if row.first[column] == row.first[column + 1] or (row.state[column] & NO_VALUE and not equal):
            out[Cell.REFERENCE_BLANK.value] = 1
            if not query.state[column] & PARSED:
                describe_side(query, column, row, own_rows, numbers, False, scale, steadiness, out)
                _describe_grams(query, column, row, 1, columns, gram_weights, work, out)
                for at in range(Side.MOVED_SHARE.value):
                    out[at] = 0
            continue
        out[Cell.COMPARED.value], out[Cell.EQUAL.value], out[Cell.SIMILARITY.value] = 1, equal, similarity
        out[Cell.AGREED.value] = squash(work.agreed[column] * scale / 2)
        if work.relation[column]:
            out[Cell.RELATION.value + work.relation[column] - 1], out[Cell.CLOSENESS.value] = 1, work.closeness[column]
            out[FIRST_CONFLICT + Conflict.NUMBER.value] = work.relation[column] == SLIP
        if work.relation[column] and kind != EMAIL and kind != URL:
            _agree_by(similarity, out)
            out[Side.GRAM_WEIGHT.value] = theirs[Side.GRAM_WEIGHT.value] = 0.4
            out[Cell.COSINE.value], out[Cell.RAREST_SAME.value] = similarity, work.agreed[column] * scale
            continue
        describe_side(query, column, row, own_rows, numbers, equal, scale, steadiness, out)
        describe_side(row, column, query, 1, numbers, equal, scale, steadiness, theirs)
        _describe_grams(query, column, row, 1, columns, gram_weights, work, out)
        if equal:
            for at in range(Side.GRAMS_HERE.value, Side.WORDS.value):
                theirs[at] = out[at]
        else:
            _describe_grams(row, column, query, 0, columns, gram_weights, work, theirs)
        _describe_pairs(query, row, column, numbers, scale, steadiness, out)
        if (not equal and numbers and traits_among(row, row.first[column], row.first[column + 1]) & NUMERIC) or len(
            steadiness
        ) > 1:
            _describe_designations(query, row, column, steadiness, out)
        _describe_texts(query, row, column, similarity, work, out)
        if not equal and numbers and not work.relation[column]:
            unpaired = min(out[Side.UNPAIRED_SHARE.value], theirs[Side.UNPAIRED_SHARE.value])
            find_conflicts(query, row, column, kind, own_rows, unpaired, out[FIRST_CONFLICT:])
            _raise(out, FIRST_CONFLICT + Conflict.ORDER.value, out[Cell.NUMBERS_SWAPPED.value])
        if not equal and _is_only_respelt(query, column, theirs):
            _agree_by(1.0, out)
            out[Cell.EDITS.value] = out[Cell.EDIT_SHARE.value] = 0
            out[Cell.COSINE.value] = out[Cell.PREFIX.value] = 1
    clear_grams(row, columns, 1, work)
