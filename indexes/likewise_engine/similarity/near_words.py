"""Pairing words that are not equal: misspelt, shortened, translated, romanised or alike in sound."""

from likewise_engine.knowledge.facts import NAME_PAIR, fact, name_pair
from likewise_engine.knowledge.traits import (
    FILLER,
    FOREIGN,
    GIVEN_NAME,
    LEGAL,
    LINKED,
    MARKER,
    MOST_NUMBER,
    NUMERIC,
    SIGN,
    STREET,
    sense,
)
from likewise_engine.runtime.arrays import Hashes, Record, Smalls
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.first_names import outnumbers
from likewise_engine.similarity.word_runs import LONGEST_RUN
from likewise_engine.similarity.workspace import MOST_OFFERS, pair, unpaired
from likewise_engine.text.edit_distance import abbreviates, distance, least_edits, likeness
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    INITIAL,
    NICKNAME,
    OTHER_NUMBER,
    RELATED,
    RESPELT,
    ROMANISED,
    SCORES,
    SOUND,
    SYNONYM,
    TYPO,
    Lexicon,
    find_entry,
)
from likewise_engine.text.sounds import may_sound_alike, sound_likeness, sounds_alike, spell_sounds
from likewise_engine.text.tokenise import AFTER_POINT, GLUED, integer, is_digits, length

_MOST_TRIED = 20_000
"""So many pairs of unpaired words are tried in a cell; it keeps two long, unlike texts from taking seconds."""
_RELATED_SCORE, _RESPELT_SCORE = 0.8, 0.98
_SAME_SOUND, _NEAR_SOUND, _NEAR_ACROSS_SCRIPTS = 0.95, 0.8, 0.62
"""Of `sound_likeness`. Few unrelated names reach the last two."""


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
                # Jade is no slip for Jane, and so no form of Jeanne. Vicki is Vicky, and so Victoria.
                if (
                    equivalent.link == NICKNAME
                    and row.traits[other] & GIVEN_NAME
                    and not outnumbers(known, word, row, other)
                ):
                    end, facts = start + size, lexicon.facts
                    if sounds_alike(letters, 0, equivalent.length, row.chars, start, end, False, facts, work) < 1:
                        continue
                return i64(equivalent.link)
    return 0


@inner
def _numbers_alike(query: Record, word: int, row: Record, other: int, work: Record) -> tuple[int, float]:
    start, end, other_start, other_end = (
        query.start[word],
        query.start[word + 1],
        row.start[other],
        row.start[other + 1],
    )
    longer, zeros = max(end - start, other_end - other_start), abs(end - start - other_end + other_start)
    edits = max(distance(query.chars, start, end, row.chars, other_start, other_end, work), 1)
    # 007 is 7, but 0.05 is not 0.5.
    padded = edits == zeros and longer <= 18 and query.gap[word] != AFTER_POINT and row.gap[other] != AFTER_POINT
    if padded and is_digits(row, other) and integer(query, start, end) == integer(row, other_start, other_end):
        return SYNONYM, SCORES[SYNONYM]
    return OTHER_NUMBER, likeness(edits, longer) if edits <= longer // 3 or edits == longer - 1 == 1 else 0.0


@inner
def _has_umlauts(left: Smalls, start: int, end: int, right: Smalls, other: int, other_end: int) -> bool:
    """Whether two words differ only by the e of ae, oe or ue or the a of aa, which stand for an accent."""
    if left[start] != right[other]:
        return False
    while start < end and other < other_end:
        if left[start] == right[other]:
            start, other = start + 1, other + 1
        elif left[start - 1] in (ord("a"), ord("o"), ord("u")) and ord("e") in (left[start], right[other]):
            start, other = (start + 1, other) if left[start] == ord("e") else (start, other + 1)
        elif left[start - 1] == ord("a") and ord("a") in (left[start], right[other]):
            start, other = (start + 1, other) if left[start] == ord("a") else (start, other + 1)
        else:
            return False
    return start == end and other == other_end


@inner
def _are_one_name(query: Record, word: int, row: Record, other: int, lexicon: Lexicon) -> bool:
    both = query.traits[word] & row.traits[other] & GIVEN_NAME
    return bool(both and fact(lexicon.facts, name_pair(query.hash[word], row.hash[other]), NAME_PAIR))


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
    if (mine | theirs) & SIGN:
        return 0, 0.0
    if mine & theirs & NUMERIC:
        return _numbers_alike(query, word, row, other, work)
    related = sense(mine) != 0 and sense(mine) == sense(theirs)
    if related and sense(mine) <= MOST_NUMBER + 1:
        return SYNONYM, SCORES[SYNONYM]
    if (mine | theirs) & NUMERIC:
        return 0, 0.0
    shorter, longer = min(end - start, other_end - other_start), max(end - start, other_end - other_start)
    if (mine ^ theirs) & FOREIGN:
        spoken = sounds_alike(query.chars, start, end, row.chars, other_start, other_end, True, lexicon.facts, work)
        if shorter == 1 and (other_end - other_start if mine & FOREIGN else end - start) == 1:
            return INITIAL, 0.6 if work.sounds[0, 0] == work.sounds[1, 0] else 0.0
        if related or _are_one_name(query, word, row, other, lexicon):
            spoken = max(spoken, 0.9)
        return ROMANISED, 0.95 * spoken if spoken >= _NEAR_ACROSS_SCRIPTS else 0.0
    if mine & theirs & MARKER or (mine & theirs & FILLER and not mine & theirs & (STREET | LEGAL)):
        return 0, 0.0
    if shorter == 1:
        return INITIAL, 0.6 if query.chars[start] == row.chars[other_start] else 0.0
    if longer > shorter and _has_umlauts(query.chars, start, end, row.chars, other_start, other_end):
        return RESPELT, _RESPELT_SCORE
    link, score = TYPO, 0.0
    # Two slips can change half of a short word. In a longer one, so much change is another word.
    allowed = max(min(2, longer // 2), 2 * longer // 5)
    if (
        not mine & theirs & FILLER
        and max(longer - shorter, least_edits(query.letters[word], row.letters[other])) <= allowed
    ):
        edits = distance(query.chars, start, end, row.chars, other_start, other_end, work)
        score = likeness(edits, longer) if edits <= allowed else 0.0
    if longer - shorter >= 2 and score < 0.6 + 0.3 * shorter / longer:
        if end - start == shorter:
            shortened = abbreviates(query.chars, start, end, row.chars, other_start, other_end)
        else:
            shortened = abbreviates(row.chars, other_start, other_end, query.chars, start, end)
        if shortened:
            link, score = ABBREVIATION, 0.6 + 0.3 * shorter / longer
    # Forms of one name nearly always share most of their letters, and looking a pair up is slow.
    if least_edits(query.letters[word], row.letters[other]) <= 3 and _are_one_name(query, word, row, other, lexicon):
        return NICKNAME, max(score, SCORES[NICKNAME])
    if related:
        return RELATED, max(score, _RELATED_SCORE)
    if score < 0.7 and shorter >= 3 and not mine & FOREIGN and may_sound_alike(query.letters[word], row.letters[other]):
        spoken = sounds_alike(query.chars, start, end, row.chars, other_start, other_end, False, lexicon.facts, work)
        if spoken >= _NEAR_SOUND:
            return TYPO, max(score, 0.85 * spoken)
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
    if score >= 0.5 and at < MOST_OFFERS:
        work.offer_score[at], work.offers = score, at + 1
        work.offer[at, 0], work.offer[at, 1], work.offer[at, 2], work.offer[at, 3] = first, stop, start, end
        work.offer[at, 4] = link


@inner
def _with_ending(row: Record, word: int, end: int, last: int) -> int:
    """Where a word stops. A number takes along an ending with this last letter, as 2e does for tweede."""
    ending = word + 1 < end and row.gap[word + 1] == GLUED and length(row, word + 1) <= 3 and not row.link[word + 1]
    return word + 1 + bool(ending and row.traits[word] & NUMERIC and row.chars[row.start[word + 2] - 1] == last)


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
def _romanised_run(
    one: Record, word: int, many: Record, first: int, end: int, facts: Hashes, work: Record
) -> tuple[int, float]:
    """Where the run of two or more words stops that sounds most like one word in another script, and its score."""
    size = spell_sounds(one.chars, one.start[word], one.start[word + 1], facts, work.sounds[0])
    best, best_stop = 0.0, first
    for stop in range(first + 2, min(end, first + LONGEST_RUN + 2) + 1):
        if many.link[stop - 1] or many.traits[stop - 1] & (NUMERIC | SIGN):
            break
        other_size = spell_sounds(many.chars, many.start[first], many.start[stop], facts, work.sounds[1])
        spoken = sound_likeness(work, size, other_size, True)
        if spoken > best:
            best, best_stop = spoken, stop
        if other_size > size + 2:
            break
    return best_stop, 0.95 * best if best >= _NEAR_SOUND else 0.0


@inner
def _hear(query: Record, word: int, row: Record, other: int, facts: Hashes, work: Record) -> float:
    """Note how alike a word and its misspelling sound."""
    spoken = 0.0
    if (query.traits[word] | row.traits[other]) & FOREIGN or may_sound_alike(query.letters[word], row.letters[other]):
        start, end, other_start = query.start[word], query.start[word + 1], row.start[other]
        spoken = sounds_alike(query.chars, start, end, row.chars, other_start, row.start[other + 1], False, facts, work)
    row.sound[other] = spoken
    return spoken


@inner
def pair_alike(query: Record, row: Record, column: int, lexicon: Lexicon, work: Record) -> None:
    """Pair the remaining words by their spelling, the most alike first."""
    end, other_end = query.first[column + 1], row.first[column + 1]
    left, other_left = unpaired(query, query.first[column], end), unpaired(row, row.first[column], other_end)
    crowded = left * other_left > (64 if min(left, other_left) > 6 else 200)
    work.offers = tried = 0
    for word in range(query.first[column], end if other_left else 0):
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
            if score >= (0.8 if crowded else 0.65 if left * other_left > 36 else 0.5):
                spelt = link == SYNONYM and (query.traits[word] ^ row.traits[other]) & NUMERIC != 0
                stop = _with_ending(query, word, end, row.chars[row.start[other + 1] - 1] * spelt)
                other_stop = _with_ending(row, other, other_end, query.chars[query.start[word + 1] - 1] * spelt)
                _offer(work, word, stop, other, other_stop, link, score)
            traits, other_traits = query.traits[word], row.traits[other]
            if (traits ^ other_traits) & FOREIGN and not (traits | other_traits) & (NUMERIC | SIGN) and not crowded:
                stop, score = _romanised_run(query, word, row, other, other_end, lexicon.facts, work)
                _offer(work, word, word + 1, other, stop, ROMANISED, score)
                stop, score = _romanised_run(row, other, query, word, end, lexicon.facts, work)
                _offer(work, word, stop, other, other + 1, ROMANISED, score)
            elif size > other_size and not crowded:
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
        if unpaired(query, first, stop) + unpaired(row, start, last) == stop - first + last - start:
            link, score, row.sound[start] = i64(work.offer[best, 4]), work.offer_score[best], 0
            misspelt = (
                link == TYPO and stop - first == last - start and min(length(query, first), length(row, start)) > 3
            )
            if misspelt and _hear(query, first, row, start, lexicon.facts, work) >= _SAME_SOUND:
                link, score = SOUND, max(score, 0.93)
            pair(query, first, stop, row, start, last, link, score, column, work)
        work.offer_score[best] = 0
