"""Pairing the words of two rows, and the similarity that follows from it."""

import numpy as np

from likewise_engine.knowledge.traits import FILLER, FOREIGN, NUMERIC, UNIT, WHOLE
from likewise_engine.runtime.arrays import Doubles, Hash, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, i64, join
from likewise_engine.runtime.jit import inner, separate
from likewise_engine.similarity.near_words import pair_alike
from likewise_engine.similarity.quantities import pair_quantities
from likewise_engine.similarity.values import EQUAL, align_values, compare_addresses, value_similarity
from likewise_engine.similarity.word_runs import FIRST, LINK, SHORT_CELL, STOP, find_reading, may_join
from likewise_engine.similarity.workspace import Work, mark, pair, traits_among, unpaired
from likewise_engine.text.column_plan import AUTO, BOTH, LEADING, TRAILING
from likewise_engine.text.edit_distance import distance, likeness
from likewise_engine.text.kinds import ADDRESS, EMAIL, PERSON, URL
from likewise_engine.text.lexicon import (
    ACRONYM,
    COMPLETED,
    JOINED,
    MOVED,
    OTHER_QUANTITY,
    SAME,
    SCORES,
    SYNONYM,
    Lexicon,
)
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.sounds import sounds_alike
from likewise_engine.text.tokenise import (
    AFTER_POINT,
    AFTER_SPACE,
    AFTER_SYMBOL,
    NO_VALUE,
    PARSED,
    Row,
    initials,
    length,
)

_LONGEST_EDITED = 256
_ALMOST = 0.99
"""The most for texts that are not equal."""


@inner
def _pair_reading(
    query: Record, at: int, row: Record, start: int, end: int, link: int, column: int, work: Record
) -> None:
    pair(query, work.words[at, FIRST], work.words[at, STOP], row, start, end, link, SCORES[link], column, work)


@inner
def _pair_runs(query: Record, row: Record, column: int, phrases_only: bool, work: Record) -> None:
    """Pair runs of the row's words, longest first, with the input's readings."""
    end = row.first[column + 1]
    short = end - row.first[column] <= SHORT_CELL and not phrases_only
    for start in range(row.first[column], end):
        text, best, best_stop, best_link = ZERO, -1, 0, 0
        for stop in range(start + 1, min(start + work.longest_run, end) + 1):
            if row.link[stop - 1]:
                break
            text = join(text, row.hash[stop - 1], length(row, stop - 1))
            if not may_join(row, start, stop) or (phrases_only and stop == start + 1):
                continue
            at = find_reading(
                query, work, text, column, SYNONYM if phrases_only else SAME, SYNONYM if phrases_only else ACRONYM
            )
            if at >= 0:
                best, best_stop, best_link = at, stop, max(i64(work.words[at, LINK]), JOINED)
            elif short and stop > start + 1:
                for with_fillers in (True, False):
                    acronym, letters = initials(row, start, stop, with_fillers)
                    at = find_reading(query, work, acronym, column, SAME, JOINED) if letters >= 2 else -1
                    if at >= 0 and (best < 0 or best_link == ACRONYM):
                        best, best_stop, best_link = at, stop, ACRONYM
        if best >= 0:
            _pair_reading(query, best, row, start, best_stop, best_link, column, work)


@inner
def _in_context(query: Record, at: int, row: Record, word: int, column: int, work: Record) -> int:
    """Of the first few places where the input has a word, the one with the row's neighbours."""
    best, most, before, after = at, -1, word > row.first[column], word + 1 < row.first[column + 1]
    for _ in range(4):
        if at >= 0 and not query.link[at]:
            shared = i64(before and at > query.first[column] and query.hash[at - 1] == row.hash[word - 1])
            shared += after and at + 1 < query.first[column + 1] and query.hash[at + 1] == row.hash[word + 1]
            if shared > most:
                best, most = at, shared
        at = i64(work.following[at]) if at >= 0 else at
    return best


@inner
def _pair_unfinished(query: Record, word: int, row: Record, column: int, work: Record) -> None:
    size = length(query, word)
    for other in range(row.first[column], row.first[column + 1]):
        at = 0 if not row.link[other] and length(row, other) > size else size + 1
        while at < size and query.chars[query.start[word] + at] == row.chars[row.start[other] + at]:
            at += 1
        if at == size:
            pair(
                query,
                word,
                word + 1,
                row,
                other,
                other + 1,
                COMPLETED,
                0.85 + 0.1 * size / length(row, other),
                column,
                work,
            )
            return


@inner
def _same_but_for_symbols(query: Record, row: Record, column: int) -> bool:
    """Whether two cells with the same characters part them alike, as A.B.C. and ABC do but 1.5 and 15 do not."""
    word, end, other, other_end = (
        i64(query.first[column]),
        query.first[column + 1],
        i64(row.first[column]),
        row.first[column + 1],
    )
    shift = query.start[word] - row.start[other]
    while word < end or other < other_end:
        lead = query.start[word] - row.start[other] - shift
        side, at = (query, word) if lead < 0 else (row, other)
        if lead and (side.gap[at] > AFTER_SYMBOL or side.traits[at] & side.traits[at - 1] & NUMERIC):
            return False
        word, other = word + (lead <= 0), other + (lead >= 0)
    return True


@inner
def _parted_otherwise(query: Record, row: Record, column: int, kind: int) -> int:
    """After how many words two cells of the same words differ in what a symbol means, as 1.2 and 1/2 do; or 0."""
    first, shift = i64(query.first[column]), row.first[column] - query.first[column]
    for word in range(first + 1, query.first[column + 1]):
        gap, other = query.gap[word], row.gap[word + shift]
        if gap != other and kind in (EMAIL, URL):
            return word - first
        if gap + other == AFTER_POINT + AFTER_SYMBOL and min(gap, other) == AFTER_POINT:
            alone = not (word > first + 1 and query.traits[word - 2] & NUMERIC and query.gap[word - 1] < AFTER_SPACE)
            if alone and not (word + 1 < query.first[column + 1] and query.traits[word + 1] & NUMERIC):
                return word - first
    return 0


@inner
def end_number(row: Record, column: int, trailing: bool) -> Hash:
    """A hash of the number that starts or ends a cell, as in 12b Main St, No. 12 or Flat 4b; 0 without one."""
    first, stop = i64(row.first[column]), i64(row.first[column + 1])
    if trailing:
        start = stop - 1
        while start > first and row.gap[start] < AFTER_SPACE:
            start -= 1
    else:
        start = first
        while start + 1 < stop and row.traits[start] & FILLER:
            start += 1
    number = ZERO
    for word in range(start, stop):
        if word > start and row.gap[word] >= AFTER_SPACE:
            break
        if row.traits[word] & NUMERIC:
            number = join(number, row.hash[word], length(row, word) + 1)
    return number


@inner
def _numerals_differ(query: Record, row: Record, column: int, numerals: int) -> bool:
    for end in (LEADING, TRAILING):
        if numerals in (end, BOTH):
            mine, theirs = end_number(query, column, end == TRAILING), end_number(row, column, end == TRAILING)
            if mine and theirs and mine != theirs:
                return True
    return False


@inner
def _align_words(query: Record, row: Record, column: int, kind: int, lexicon: Lexicon, work: Record) -> float:
    first, stop, start, end = query.first[column], query.first[column + 1], row.first[column], row.first[column + 1]
    same = 0
    while first + same < stop and start + same < end and query.hash[first + same] == row.hash[start + same]:
        same += 1
    if same == stop - first == end - start:
        parted = _parted_otherwise(query, row, column, kind) if kind in (EMAIL, URL) or same <= SHORT_CELL else 0
        if parted and kind not in (EMAIL, URL):
            word, other = first + parted, start + parted
            pair(query, word - 1, word + 1, row, other - 1, other + 1, OTHER_QUANTITY, 0.4, column, work)
        for at in range(same):
            if not row.link[start + at]:
                pair(query, first + at, first + at + 1, row, start + at, start + at + 1, SAME, 1.0, column, work)
        work.edits[column] = 0
        return float(min(work.agreed[column] / work.paired[column], _ALMOST)) if parted else 1.0
    if query.traits[first] & WHOLE:
        return -1.0
    # An equivalent phrase may share words with its partner, and would be torn if those were paired first.
    if work.has_phrases:
        _pair_runs(query, row, column, True, work)
    mine, theirs = traits_among(query, first, stop), traits_among(row, start, end)
    if mine & theirs & UNIT and mine & theirs & NUMERIC and kind not in (PERSON, ADDRESS, EMAIL, URL):
        pair_quantities(query, row, column, lexicon.facts, work)
    for word in range(start, end):
        at = -1 if row.link[word] else find_reading(query, work, row.hash[word], column, SAME, SAME)
        if at >= 0:
            at = _in_context(query, at, row, word, column, work) if work.following[at] >= 0 else at
            _pair_reading(query, at, row, word, word + 1, SAME, column, work)
    if work.prefix and not query.link[stop - 1]:
        _pair_unfinished(query, stop - 1, row, column, work)
    if unpaired(query, first, stop):
        _pair_runs(query, row, column, False, work)
    pair_alike(query, row, column, lexicon, work)
    total = 2 * work.paired[column]
    for word in range(first, stop):
        total += 0.0 if query.link[word] else query.weight[word]
    for word in range(start, end):
        total += 0.0 if row.link[word] else row.weight[word]
    similarity = 2 * work.agreed[column] / total
    longer = max(query.start[stop] - query.start[first], row.start[end] - row.start[start])
    if longer <= _LONGEST_EDITED:
        edits = distance(
            query.chars, query.start[first], query.start[stop], row.chars, row.start[start], row.start[end], work
        )
        work.edits[column] = edits
        if not edits and kind not in (EMAIL, URL) and _same_but_for_symbols(query, row, column):
            return 1.0
        # Slips that tear several words apart still leave the whole text alike.
        similarity = max(similarity, 0.8 * likeness(edits, longer))
    if (mine ^ theirs) & FOREIGN:
        texts = query.start[first], query.start[stop], row.start[start], row.start[end]
        spoken = sounds_alike(query.chars, texts[0], texts[1], row.chars, texts[2], texts[3], True, lexicon.facts, work)
        work.spoken[column], similarity = spoken, max(similarity, 0.9 * spoken**3)
    return float(min(similarity, _ALMOST))


@inner
def _align_cell(query: Record, row: Record, column: int, settings: Record, lexicon: Lexicon, work: Record) -> float:
    parsed, kind = query.state[column] & row.state[column] & PARSED, settings.kind
    if parsed and kind != EMAIL and kind != URL:
        return align_values(query, row, column, settings, lexicon.facts, work)
    similarity = _align_words(query, row, column, kind, lexicon, work)
    if parsed:
        relation, closeness = (
            (EQUAL, 1.0) if similarity == 1 else compare_addresses(query, row, column, kind == EMAIL, work)
        )
        work.relation[column], work.closeness[column] = relation, closeness
        return max(value_similarity(relation, closeness), min(similarity, 0.6))
    return similarity


@inner
def _is_begun_elsewhere(query: Record, at: int, row: Record, word: int) -> bool:
    """Whether a word is all that its cell has so far, and the row has it in a column that the input leaves blank.

    "Elm" as a name is then on its way to Elmer, and is no street in the wrong place.
    """
    own = other = 0
    while query.first[own + 1] <= at:
        own += 1
    while row.first[other + 1] <= word:
        other += 1
    return bool(query.first[own + 1] == query.first[own] + 1 and query.first[other] == query.first[other + 1])


@separate
def align_rows(query: Row, row: Row, settings: Columns, lexicon: Lexicon, work: Work, similarities: Doubles) -> bool:
    """Pair the rows' words and write each column's similarity, NaN where the input is blank or a placeholder.

    False means that an exact column or a number rules the row out. The input's readings must be listed in `work`.
    """
    columns = len(settings)
    work.comparison += 1
    for word in range(query.first[columns]):
        query.link[word] = 0
    for word in range(row.first[columns]):
        row.link[word] = 0
    moved = False
    for column in range(columns):
        work.agreed[column], work.paired[column], work.edits[column] = 0.0, 0.0, -1
        work.spoken[column], work.relation[column] = -1, 0
        if query.first[column] == query.first[column + 1] or query.state[column] & NO_VALUE:
            similarities[column] = np.nan
        elif row.first[column] == row.first[column + 1]:
            similarities[column] = -1.0 if settings[column].exact else 0.0
        elif settings[column].numerals != AUTO and _numerals_differ(query, row, column, settings[column].numerals):
            return False
        else:
            similarities[column] = _align_cell(query, row, column, settings[column], lexicon, work)
        if similarities[column] < 0:
            return False
        moved |= similarities[column] < 0.9
    for word in range(row.first[columns] if moved and columns > 1 else 0):
        at = -1 if row.link[word] else find_reading(query, work, row.hash[word], -1, SAME, SAME)
        if at >= 0 and not (work.prefix and _is_begun_elsewhere(query, at, row, word)):
            mark(query, at, at + 1, word, MOVED, 1.0)
            mark(row, word, word + 1, at, MOVED, 1.0)
    return True


@inner
def row_similarity(settings: Records, similarities: Doubles) -> float:
    """The weighted mean over the fuzzy columns that the input fills; 1 when only exact ones were compared."""
    total = weights = 0.0
    for column in range(len(settings)):
        if not settings[column].exact and not np.isnan(similarities[column]):
            total += settings[column].weight * similarities[column]
            weights += settings[column].weight
    return total / weights if weights else 1.0
