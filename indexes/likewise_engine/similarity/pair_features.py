"""What speaks for and against two aligned rows being one thing, as numbers that name no domain."""

import math
from enum import IntEnum, auto

import numpy as np

from likewise_engine.runtime.arrays import Doubles, Floats, Record, Records
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.qgrams import clear_grams, code_evidence, gram_shares, mark_grams
from likewise_engine.text.column_plan import AUTO
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    ACRONYM,
    INITIAL,
    JOINED,
    MOVED,
    NICKNAME,
    OTHER_NUMBER,
    SYNONYM,
    TYPO,
)
from likewise_engine.text.tokenise import (
    AFTER_BREAK,
    AFTER_SYMBOL,
    FILLER,
    GIVEN_NAME,
    MARKER,
    NUMERIC,
    has_unpaired_sign,
    length,
)


class Side(IntEnum):
    """What is known of each of the two cells. Weights are shares of the weight of a word that one row has."""

    UNPAIRED_SHARE = 0
    UNPAIRED_WEIGHT = auto()
    RAREST_UNPAIRED = auto()
    UNPAIRED_NUMBER = auto()
    UNPAIRED_MARKER = auto()
    UNPAIRED_GIVEN_NAME = auto()
    UNPAIRED_LETTER = auto()
    UNPAIRED_FILLER = auto()
    UNPAIRED_KNOWN = auto()
    """How many other rows have an unpaired word: it is then less likely to be a garbled one."""
    UNPAIRED_HEAD = auto()
    """The unpaired share of what stands before the first comma or bracket."""
    FIRST_SCORE = auto()
    LAST_SCORE = auto()
    UNPAIRED_WORDS = auto()
    RAREST_ELSEWHERE = auto()
    """The rarest unpaired word that other rows have."""
    MOVED_SHARE = auto()
    TYPO_KNOWN = auto()
    """How many other rows have a word that was paired as a misspelling: it may then be a word of its own."""
    GRAMS_HERE = auto()
    GRAMS_ANYWHERE = auto()
    GRAM_WEIGHT = auto()
    CODE_WHOLE = auto()
    CODE_PART = auto()
    CODE_NEAR = auto()
    CODE_MISSING = auto()
    WORDS = auto()


SIDE = len(Side)


class Cell(IntEnum):
    """What is known of the pair. The input's `Side` and the reference's stand before these."""

    COMPARED = 2 * SIDE
    INPUT_BLANK = auto()
    REFERENCE_BLANK = auto()
    EQUAL = auto()
    SIMILARITY = auto()
    EDIT_SHARE = auto()
    EDITS = auto()
    CHARACTERS = auto()
    AGREED = auto()
    SAME_WEIGHT = auto()
    RAREST_SAME = auto()
    TYPOS = auto()
    WORST_TYPO = auto()
    TYPO_OF_NAMES = auto()
    SYNONYMS = auto()
    NICKNAMES = auto()
    ACRONYMS = auto()
    ABBREVIATIONS = auto()
    INITIALS = auto()
    NUMBERS_AGREE = auto()
    NUMBER_TYPOS = auto()
    WORST_NUMBER_TYPO = auto()
    NUMBER_CONFLICT = auto()
    MARKER_CONFLICT = auto()
    WORD_CONFLICT = auto()
    NAME_CONFLICT = auto()
    REORDERED = auto()
    PREFIX = auto()
    COSINE = auto()


EVIDENCE = 2 * SIDE + len(Cell)


@inner
def _squash(amount: float) -> float:
    """0 stays 0 and 1 becomes a half; no amount reaches 1."""
    return amount / (amount + 1)


@inner
def _describe_side(row: Record, column: int, own_rows: int, numbers: bool, scale: float, out: Floats) -> None:
    first, stop = row.first[column], row.first[column + 1]
    total = unpaired = moved = head = head_unpaired = rarest = 0.0
    in_head, known, typo_known, words, elsewhere = True, 0, 0, 0, 0.0
    for word in range(first, stop):
        weight, traits, link = row.weight[word] * scale, row.traits[word], row.link[word]
        in_head &= word == first or row.gap[word] != AFTER_BREAK
        total, head = total + weight, head + weight * in_head
        if link == MOVED:
            moved += weight
        elif link in (TYPO, ABBREVIATION, OTHER_NUMBER):
            typo_known = max(typo_known, row.rows[word] - own_rows)
        elif not link:
            unpaired, head_unpaired = unpaired + weight, head_unpaired + weight * in_head
            if traits & FILLER:
                out[Side.UNPAIRED_FILLER.value] = 1
                continue
            rarest, known = max(rarest, weight), max(known, row.rows[word] - own_rows)
            words, elsewhere = words + 1, max(elsewhere, weight * (row.rows[word] > own_rows))
            if traits & NUMERIC and numbers:
                out[Side.UNPAIRED_NUMBER.value] = 1
            if traits & MARKER:
                out[Side.UNPAIRED_MARKER.value] = 1
            if traits & GIVEN_NAME:
                out[Side.UNPAIRED_GIVEN_NAME.value] = 1
            if length(row, word) == 1 and not traits & NUMERIC:
                out[Side.UNPAIRED_LETTER.value] = 1
    out[Side.UNPAIRED_SHARE.value], out[Side.UNPAIRED_WEIGHT.value] = unpaired / total, _squash(unpaired)
    out[Side.RAREST_UNPAIRED.value], out[Side.UNPAIRED_HEAD.value] = rarest, head_unpaired / head
    out[Side.UNPAIRED_KNOWN.value], out[Side.TYPO_KNOWN.value] = (
        _squash(math.sqrt(known) / 2),
        _squash(math.sqrt(typo_known) / 2),
    )
    out[Side.UNPAIRED_WORDS.value], out[Side.RAREST_ELSEWHERE.value] = _squash(words / 3), elsewhere
    out[Side.FIRST_SCORE.value] = row.score[first] if row.link[first] else 0
    out[Side.LAST_SCORE.value] = row.score[stop - 1] if row.link[stop - 1] else 0
    out[Side.MOVED_SHARE.value], out[Side.WORDS.value] = moved / total, _squash((stop - first - 1) / 4)


@inner
def _describe_pairs(query: Record, row: Record, column: int, numbers: bool, scale: float, out: Floats) -> None:
    first, same, typos, number_typos, previous = row.first[column], 0.0, 0, 0, -1
    for word in range(first, row.first[column + 1]):
        link, partner, doubt = row.link[word], i64(row.partner[word]), 2 * (1 - row.score[word])
        if not link or link == MOVED:
            continue
        numeric = numbers and row.traits[word] & NUMERIC != 0
        if partner < previous:
            out[Cell.REORDERED.value] = 1
            # Words may come in any order, but 1.5 is not 5.1.
            if numeric and row.gap[word] == AFTER_SYMBOL and row.traits[word - 1] & NUMERIC:
                number_typos += 1
        if link <= JOINED:
            same += row.weight[word] * scale
            out[Cell.RAREST_SAME.value] = max(out[Cell.RAREST_SAME.value], row.weight[word] * scale)
            out[Cell.NUMBERS_AGREE.value] = max(out[Cell.NUMBERS_AGREE.value], numeric)
        elif link == OTHER_NUMBER and numbers:
            number_typos += partner != previous
            out[Cell.WORST_NUMBER_TYPO.value] = max(out[Cell.WORST_NUMBER_TYPO.value], doubt)
        elif link in (TYPO, OTHER_NUMBER):
            typos += partner != previous
            out[Cell.WORST_TYPO.value] = max(out[Cell.WORST_TYPO.value], doubt)
            if row.traits[word] & query.traits[partner] & GIVEN_NAME:
                out[Cell.TYPO_OF_NAMES.value] = 1
        else:
            kind = (
                Cell.SYNONYMS.value if link == SYNONYM
                else Cell.NICKNAMES.value if link == NICKNAME
                else Cell.ACRONYMS.value if link == ACRONYM
                else Cell.INITIALS.value if link == INITIAL
                else Cell.ABBREVIATIONS.value
            )  # fmt: skip
            out[kind] = max(out[kind], 0.3 + doubt)
        previous = partner
    out[Cell.SAME_WEIGHT.value] = _squash(same / 2)
    out[Cell.TYPOS.value], out[Cell.NUMBER_TYPOS.value] = _squash(typos), _squash(number_typos)


@inner
def _describe_grams(
    row: Record, column: int, other: Record, other_side: int, columns: int, weights: Floats, work: Record, out: Floats
) -> None:
    here, anywhere, total = gram_shares(row, column, other_side, weights, work)
    out[Side.GRAMS_HERE.value], out[Side.GRAMS_ANYWHERE.value] = here, anywhere
    out[Side.GRAM_WEIGHT.value] = _squash(total / 8)
    whole, part, near, missing = code_evidence(row, column, other, other_side, columns, weights, work)
    out[Side.CODE_WHOLE.value], out[Side.CODE_PART.value] = whole, part
    out[Side.CODE_NEAR.value], out[Side.CODE_MISSING.value] = near, missing


@inner
def _describe_cell(query: Record, row: Record, column: int, similarity: float, work: Record, out: Floats) -> None:
    """What follows from the two sides, and from the cells as strings."""
    start, other = query.start[query.first[column]], row.start[row.first[column]]
    size, other_size = query.start[query.first[column + 1]] - start, row.start[row.first[column + 1]] - other
    # An exact value keeps no characters, and counts as a word of usual length.
    characters, prefix = max(size, other_size) if size else 6, 0 if size else 6
    while prefix < min(size, other_size, 12) and query.chars[start + prefix] == row.chars[other + prefix]:
        prefix += 1
    edits = work.edits[column] if work.edits[column] >= 0 else characters * (1 - similarity)
    out[Cell.COMPARED.value], out[Cell.EQUAL.value], out[Cell.SIMILARITY.value] = 1, similarity == 1, similarity
    out[Cell.EDIT_SHARE.value], out[Cell.EDITS.value] = edits / characters, _squash(edits / 2)
    out[Cell.CHARACTERS.value], out[Cell.PREFIX.value] = _squash(characters / 10), prefix / min(characters, 12)
    out[Cell.COSINE.value] = math.sqrt(out[Side.GRAMS_HERE.value] * out[SIDE + Side.GRAMS_HERE.value])
    for both, one in (
        (Cell.NUMBER_CONFLICT.value, Side.UNPAIRED_NUMBER.value),
        (Cell.MARKER_CONFLICT.value, Side.UNPAIRED_MARKER.value),
        (Cell.NAME_CONFLICT.value, Side.UNPAIRED_GIVEN_NAME.value),
        (Cell.WORD_CONFLICT.value, Side.RAREST_UNPAIRED.value),
    ):
        out[both] = min(out[one], out[SIDE + one])


@inner
def describe(
    query: Record,
    row: Record,
    settings: Records,
    similarities: Doubles,
    top: float,
    gram_weights: Floats,
    own_rows: int,
    work: Record,
    evidence: Floats,
) -> None:
    """Write one row of evidence for each column of two rows that were just aligned.

    The input's grams must be marked. `own_rows` is 1 when the input is itself among the indexed rows.
    """
    columns, scale = len(settings), 1 / top
    mark_grams(row, columns, 1, work)
    for column in range(columns):
        out = evidence[column]
        for at in range(EVIDENCE):
            out[at] = 0
        if np.isnan(similarities[column]) or query.placeholder[column]:
            out[Cell.INPUT_BLANK.value] = 1
            continue
        numbers, theirs = settings[column].numerals == AUTO, out[SIDE:]
        _describe_side(query, column, own_rows, numbers, scale, out)
        _describe_grams(query, column, row, 1, columns, gram_weights, work, out)
        if row.first[column] == row.first[column + 1] or (row.placeholder[column] and similarities[column] < 1):
            for at in range(Side.MOVED_SHARE.value):
                out[at] = 0
            out[Cell.REFERENCE_BLANK.value] = 1
            continue
        _describe_side(row, column, 1, numbers, scale, theirs)
        _describe_grams(row, column, query, 0, columns, gram_weights, work, theirs)
        _describe_pairs(query, row, column, numbers, scale, out)
        if similarities[column] < 1 and (has_unpaired_sign(query, column) or has_unpaired_sign(row, column)):
            # A+ is not A, and -5 is not 5: a sign on one side is as telling as two numbers that differ.
            for at in (Side.UNPAIRED_NUMBER.value, Side.UNPAIRED_MARKER.value, Side.RAREST_UNPAIRED.value):
                out[at] = theirs[at] = 1
        _describe_cell(query, row, column, similarities[column], work, out)
        out[Cell.AGREED.value] = _squash(work.agreed[column] * scale / 2)
    clear_grams(row, columns, 1, work)
