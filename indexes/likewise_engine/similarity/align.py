"""Pairing the words of two rows, and the similarity that follows from it."""

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS
from likewise_engine.runtime.arrays import Doubles, Hash, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, i64, join
from likewise_engine.runtime.jit import inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.similarity.word_runs import FIRST, LINK, READING_FIELDS, SHORT_CELL, STOP, find_reading, may_join
from likewise_engine.text.column_plan import AUTO, BOTH, LEADING, TRAILING
from likewise_engine.text.edit_distance import EDIT_FIELDS, abbreviates, distance, least_edits, likeness
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    ACRONYM,
    COMPLETED,
    INITIAL,
    JOINED,
    MOVED,
    OTHER_NUMBER,
    SAME,
    SYNONYM,
    TYPO,
    Lexicon,
    find_entry,
)
from likewise_engine.text.tokenise import (
    AFTER_SPACE,
    AFTER_SYMBOL,
    FILLER,
    LINKED,
    MARKER,
    NUMERIC,
    WHOLE,
    initials,
    length,
)

GRAM_SLOTS = 1 << 14
_MOST_OFFERS = 256
_MOST_TRIED = 20_000
"""So many pairs of unpaired words are tried in a cell; it keeps two long, unlike texts from taking seconds."""
_LONGEST_EDITED = 256
_ALMOST = 0.99
"""The most for texts that are not equal."""
_SCORES = (0.0, 1.0, 0.98, 0.95, 0.85, 0.7)
"""By link, up to ACRONYM."""
_ZERO_DIGIT = ord("0")

_WORK = np.dtype(
    [
        ("agreed", "f8", MOST_COMPARED_COLUMNS),  # the paired words' weight, each times its score
        ("paired", "f8", MOST_COMPARED_COLUMNS),
        ("edits", "i4", MOST_COMPARED_COLUMNS),  # between the whole cells, or -1 where they are long
        ("prefix", "?"),  # the last word of each of the input's cells may be unfinished
        ("offers", "i8"),
        ("offer_score", "f8", _MOST_OFFERS),
        ("offer", "i4", (_MOST_OFFERS, 5)),
        ("grams", "u8", (2, GRAM_SLOTS)),  # for each of the two rows and each q-gram, the columns that have it
        *READING_FIELDS,
        *EDIT_FIELDS,
    ],
    align=True,
)


def workspace() -> Records:
    return scratch("alignment", _WORK)


@inner
def _mark(row: Record, first: int, stop: int, partner: int, link: int, score: float) -> float:
    weight = 0.0
    for word in range(first, stop):
        row.link[word], row.score[word], row.partner[word] = link, score, partner
        weight += row.weight[word]
    return weight


@inner
def _pair(
    query: Record,
    first: int,
    stop: int,
    row: Record,
    start: int,
    end: int,
    link: int,
    score: float,
    column: int,
    work: Record,
) -> None:
    mine, theirs = _mark(query, first, stop, start, link, score), _mark(row, start, end, first, link, score)
    # A misspelling is always rare, so a pair agrees by its commoner side. The rest counts only as far as it differs.
    work.agreed[column] += min(mine, theirs) * score
    work.paired[column] += min(mine, theirs) + abs(mine - theirs) * (1 - score) * (
        0.0 if link <= SYNONYM else 0.25 if link == TYPO else 0.75
    )


@inner
def _pair_reading(
    query: Record, at: int, row: Record, start: int, end: int, link: int, column: int, work: Record
) -> None:
    _pair(query, work.words[at, FIRST], work.words[at, STOP], row, start, end, link, _SCORES[link], column, work)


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
def _pair_unfinished(query: Record, word: int, row: Record, column: int, work: Record) -> None:
    size = length(query, word)
    for other in range(row.first[column], row.first[column + 1]):
        at = 0 if not row.link[other] and length(row, other) > size else size + 1
        while at < size and query.chars[query.start[word] + at] == row.chars[row.start[other] + at]:
            at += 1
        if at == size:
            _pair(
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
def _near_equivalent(known: Record, word: int, row: Record, other: int, lexicon: Lexicon, work: Record) -> int:
    """The link to an equivalent of a known word that the other word misspells, or 0."""
    entry, size = find_entry(lexicon.entries, known.hash[word]), length(row, other)
    for at in range(entry.first, entry.stop):
        equivalent = lexicon.equivalents[at]
        if abs(equivalent.length - size) <= 1 and max(equivalent.length, size) >= 3 and equivalent.length:
            letters, start = equivalent.letters, row.start[other]
            # One slip leaves one end of three letters alone.
            near = letters[0] == row.chars[start] or letters[equivalent.length - 1] == row.chars[start + size - 1]
            if near and distance(letters, 0, equivalent.length, row.chars, start, start + size, work) == 1:
                return i64(equivalent.link)
    return 0


@inner
def _numbers_alike(
    query: Record, start: int, end: int, row: Record, other: int, other_end: int, work: Record
) -> tuple[int, float]:
    longer = max(end - start, other_end - other)
    edits = max(distance(query.chars, start, end, row.chars, other, other_end, work), 1)
    if longer == 2 and edits == 1 and end - start != other_end - other:
        padded = query.chars[start] if end - start == 2 else row.chars[other]
        if padded == _ZERO_DIGIT and query.chars[end - 1] == row.chars[other_end - 1]:
            return SYNONYM, _SCORES[SYNONYM]
    return OTHER_NUMBER, likeness(edits, longer) if edits <= longer // 3 or edits == longer - 1 == 1 else 0.0


@inner
def words_alike(query: Record, word: int, row: Record, other: int, lexicon: Lexicon, work: Record) -> tuple[int, float]:
    """How two different words could be one, and how alike that makes them."""
    start, end, other_start, other_end = (
        query.start[word],
        query.start[word + 1],
        row.start[other],
        row.start[other + 1],
    )
    mine, theirs = query.traits[word], row.traits[other]
    if (mine | theirs) & NUMERIC:
        if not mine & theirs & NUMERIC:
            return 0, 0.0
        return _numbers_alike(query, start, end, row, other_start, other_end, work)
    shorter, longer = min(end - start, other_end - other_start), max(end - start, other_end - other_start)
    if mine & theirs & (MARKER | FILLER):
        return 0, 0.0
    if shorter == 1:
        return INITIAL, 0.6 if query.chars[start] == row.chars[other_start] else 0.0
    link, score = TYPO, 0.0
    # Two slips can change half of a short word. In a longer one, so much change is another word.
    allowed = max(min(2, longer // 2), 2 * longer // 5)
    if max(longer - shorter, least_edits(query.letters[word], row.letters[other])) <= allowed:
        edits = distance(query.chars, start, end, row.chars, other_start, other_end, work)
        score = likeness(edits, longer) if edits <= allowed else 0.0
    if longer - shorter >= 2 and score < 0.6 + 0.3 * shorter / longer:
        if end - start == shorter:
            shortened = abbreviates(query.chars, start, end, row.chars, other_start, other_end)
        else:
            shortened = abbreviates(row.chars, other_start, other_end, query.chars, start, end)
        if shortened:
            link, score = ABBREVIATION, 0.6 + 0.3 * shorter / longer
    if score < 0.65 and (mine ^ theirs) & LINKED:
        if mine & LINKED:
            found = _near_equivalent(query, word, row, other, lexicon, work)
        else:
            found = _near_equivalent(row, other, query, word, lexicon, work)
        if found:
            link, score = found, 0.65
    return link, score


@inner
def _offer(work: Record, first: int, stop: int, start: int, end: int, link: int, score: float) -> None:
    at = work.offers
    if score >= 0.5 and at < _MOST_OFFERS:
        work.offer_score[at], work.offers = score, at + 1
        work.offer[at, 0], work.offer[at, 1], work.offer[at, 2], work.offer[at, 3] = first, stop, start, end
        work.offer[at, 4] = link


@inner
def _misspelt_run(one: Record, word: int, many: Record, first: int, end: int, work: Record) -> tuple[int, int, float]:
    """Where a run of words stops that is one word with a slip or two; the link; and how alike they are."""
    size, shortest, traits = length(one, word), length(many, first), many.traits[first] | one.traits[word]
    stop, letters = first + 1, i64(many.letters[first])
    while stop < min(end, first + 4) and not many.link[stop] and many.start[stop] - many.start[first] < size:
        letters |= many.letters[stop]
        shortest, traits, stop = min(shortest, length(many, stop)), traits | many.traits[stop], stop + 1
        whole = i64(many.start[stop] - many.start[first])
        allowed = min(2 if size >= 9 else 1, max(shortest - 1, 1))
        if max(abs(whole - size), least_edits(one.letters[word], letters)) <= allowed and size >= 3:
            start = one.start[word]
            edits = distance(one.chars, start, start + size, many.chars, many.start[first], many.start[stop], work)
            if edits <= allowed:
                return stop, OTHER_NUMBER if traits & NUMERIC else TYPO, likeness(max(edits, 1), max(size, whole))
    return stop, 0, 0.0


@inner
def _unpaired(row: Record, first: int, stop: int) -> int:
    count = 0
    for word in range(first, stop):
        count += not row.link[word]
    return count


@inner
def _pair_alike(query: Record, row: Record, column: int, crowded: bool, lexicon: Lexicon, work: Record) -> None:
    """Pair the remaining words by their spelling, the most alike first."""
    end, other_end = query.first[column + 1], row.first[column + 1]
    work.offers = tried = 0
    for word in range(query.first[column], end):
        if query.link[word] or tried > _MOST_TRIED:
            continue
        for other in range(row.first[column], other_end):
            if row.link[other]:
                continue
            tried += 1
            size, other_size = length(query, word), length(row, other)
            # Among many words, only a close likeness is more than chance.
            if crowded and (
                size < 5 or abs(size - other_size) > 2 or query.chars[query.start[word]] != row.chars[row.start[other]]
            ):
                continue
            link, score = words_alike(query, word, row, other, lexicon, work)
            if score >= (0.8 if crowded else 0.5):
                _offer(work, word, word + 1, other, other + 1, link, score)
            if size > other_size and not crowded:
                stop, link, score = _misspelt_run(query, word, row, other, other_end, work)
                _offer(work, word, word + 1, other, stop, link, score)
            elif size < other_size and not crowded:
                stop, link, score = _misspelt_run(row, other, query, word, end, work)
                _offer(work, word, stop, other, other + 1, link, score)
    for _ in range(work.offers):
        best = 0
        for at in range(work.offers):
            if work.offer_score[at] > work.offer_score[best]:
                best = at
        first, stop, start, last = work.offer[best, 0], work.offer[best, 1], work.offer[best, 2], work.offer[best, 3]
        if _unpaired(query, first, stop) + _unpaired(row, start, last) == stop - first + last - start:
            _pair(query, first, stop, row, start, last, work.offer[best, 4], work.offer_score[best], column, work)
        work.offer_score[best] = 0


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
def _align_cell(query: Record, row: Record, column: int, lexicon: Lexicon, work: Record) -> float:
    first, stop, start, end = query.first[column], query.first[column + 1], row.first[column], row.first[column + 1]
    same = 0
    while first + same < stop and start + same < end and query.hash[first + same] == row.hash[start + same]:
        same += 1
    if same == stop - first == end - start:
        for at in range(same):
            _pair(query, first + at, first + at + 1, row, start + at, start + at + 1, SAME, 1.0, column, work)
        work.edits[column] = 0
        return 1.0
    if query.traits[first] & WHOLE:
        return -1.0
    # An equivalent phrase may share words with its partner, and would be torn if those were paired first.
    if work.has_phrases:
        _pair_runs(query, row, column, True, work)
    for word in range(start, end):
        at = -1 if row.link[word] else find_reading(query, work, row.hash[word], column, SAME, SAME)
        if at >= 0:
            _pair_reading(query, at, row, word, word + 1, SAME, column, work)
    if work.prefix and not query.link[stop - 1]:
        _pair_unfinished(query, stop - 1, row, column, work)
    if _unpaired(query, first, stop):
        _pair_runs(query, row, column, False, work)
    tries = _unpaired(query, first, stop) * _unpaired(row, start, end)
    if tries:
        _pair_alike(query, row, column, tries > 64, lexicon, work)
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
        if not edits and _same_but_for_symbols(query, row, column):
            return 1.0
        # Slips that tear several words apart still leave the whole text alike.
        similarity = max(similarity, 0.8 * likeness(edits, longer))
    return float(min(similarity, _ALMOST))


@inner
def align_rows(
    query: Record, row: Record, settings: Records, lexicon: Lexicon, work: Record, similarities: Doubles
) -> bool:
    """Pair the rows' words and write each column's similarity, NaN where the input is blank.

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
        if query.first[column] == query.first[column + 1]:
            similarities[column] = np.nan
        elif row.first[column] == row.first[column + 1]:
            similarities[column] = -1.0 if settings[column].exact else 0.0
        elif settings[column].numerals != AUTO and _numerals_differ(query, row, column, settings[column].numerals):
            return False
        else:
            similarities[column] = _align_cell(query, row, column, lexicon, work)
        if similarities[column] < 0:
            return False
        moved |= similarities[column] < 0.9
    for word in range(row.first[columns] if moved and columns > 1 else 0):
        at = -1 if row.link[word] else find_reading(query, work, row.hash[word], -1, SAME, SAME)
        if at >= 0:
            _mark(query, at, at + 1, word, MOVED, 1.0)
            _mark(row, word, word + 1, at, MOVED, 1.0)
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
