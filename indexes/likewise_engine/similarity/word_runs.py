"""The ways in which an input's words may stand in a reference row: as they are, joined, shortened or replaced."""

from likewise_engine.knowledge.traits import LINKED, MARKER, NUMERIC, WHOLE
from likewise_engine.runtime.arrays import Hash, Record
from likewise_engine.runtime.intrinsics import ZERO, extend, i64, join, slot_of
from likewise_engine.runtime.jit import inner
from likewise_engine.text.lexicon import ACRONYM, JOINED, MISREAD, SAME, Lexicon, find_entry
from likewise_engine.text.tokenise import AFTER_SPACE, GLUED, PARSED, ROOM, initials, length

LONGEST_RUN = 6
"""So many words can be read as one."""
SHORT_CELL = 16
"""In a cell of more words, as in a description, acronyms and most joins would be found by chance."""

_LOOKS_LIKE = tuple(b"olz34sb7bg")
_RN = 1 << (ord("r") & 31) | 1 << (ord("n") & 31)
_MOST = 2 * ROOM
READING_FIELDS = [
    ("readings", "i8"),
    ("slot_count", "i8"),
    ("longest_run", "i8"),
    ("has_phrases", "?"),
    ("text", "u8", _MOST),
    ("words", "i4", (_MOST, 4)),  # the input's first word and the one after its last, its column, and the link
    ("slots", "i4", 1 << 22),  # a hash table by text, counted from 1, of chains of equal readings
    ("following", "i4", _MOST),
    ("resume", "i4", _MOST),
    ("visited", "i4", _MOST),  # the comparison for which `resume` holds
    ("comparison", "i8"),
]
FIRST, STOP, COLUMN, LINK = range(4)


@inner
def may_join(row: Record, first: int, stop: int) -> bool:
    """Digits are grouped in many ways in a phone number or in 1,000, but 1.5 is not 15."""
    if row.start[stop] - row.start[first] >= 6:
        return True
    word = first + 1
    while word < stop and not (row.traits[word - 1] & row.traits[word] & NUMERIC and length(row, word) != 3):
        word += 1
    return word == stop


@inner
def _add(work: Record, text: Hash, first: int, stop: int, column: int, link: int) -> None:
    at = work.readings
    if at < _MOST:
        work.text[at], work.readings = text, at + 1
        work.words[at, FIRST], work.words[at, STOP], work.words[at, COLUMN], work.words[at, LINK] = (
            first,
            stop,
            column,
            link,
        )


@inner
def _add_runs(query: Record, column: int, first: int, lexicon: Lexicon, work: Record) -> None:
    """The readings of the runs of words that start at one word."""
    end = query.first[column + 1]
    short, text, spaces = end - query.first[column] <= SHORT_CELL, ZERO, 0
    for stop in range(first + 1, min(first + work.longest_run, end) + 1):
        text, size = join(text, query.hash[stop - 1], length(query, stop - 1)), stop - first
        spaces += size > 1 and query.gap[stop - 1] >= AFTER_SPACE
        if size > 1 and not may_join(query, first, stop):
            continue
        if size > 1 and (short or spaces < 2):
            _add(work, text, first, stop, column, JOINED)
        # Most runs start no phrase. One may still be a known word in pieces, as N.E. and North East are.
        pieces = size > 1 and (not spaces or (size == 2 and query.traits[first] & MARKER != 0))
        if (query.traits[first] & LINKED and size <= lexicon.longest) or pieces:
            entry = find_entry(lexicon.entries, text)
            for at in range(entry.first, entry.stop):
                equivalent = lexicon.equivalents[at]
                _add(work, equivalent.hash, first, stop, column, equivalent.link)
                work.has_phrases |= size > 1 and equivalent.size > 1
        if size > 1 and short:
            full, letters = initials(query, first, stop, True)
            if letters:
                _add(work, full, first, stop, column, ACRONYM)
                bare, kept = initials(query, first, stop, False)
                if 2 <= kept < letters:
                    _add(work, bare, first, stop, column, ACRONYM)


@inner
def _add_misread(query: Record, column: int, first: int, work: Record) -> None:
    """What a scanner may have misread as the text from this word to the next gap: 0 for o, 1 for l or i, rn for m."""
    stop, digits = first + 1, length(query, first) if query.traits[first] & NUMERIC else 0
    while stop < query.first[column + 1] and query.gap[stop] == GLUED:
        digits, stop = digits + (length(query, stop) if query.traits[stop] & NUMERIC else 0), stop + 1
    start, end = i64(query.start[first]), i64(query.start[stop])
    if 2 * digits > end - start or not (digits or query.letters[first] & _RN == _RN) or end - start > 24:
        return
    for one in (ord("l"), ord("i")):
        text, at, changed, ones = ZERO, start, False, False
        while at < end:
            letter = meant = i64(query.chars[at])
            if letter == ord("r") and at + 1 < end and query.chars[at + 1] == ord("n"):
                meant, at = ord("m"), at + 1
            elif ord("0") <= letter <= ord("9"):
                meant, ones = one if letter == ord("1") else _LOOKS_LIKE[letter - ord("0")], ones or letter == ord("1")
            text, at, changed = extend(text, meant), at + 1, changed or meant != letter
        if changed:
            _add(work, text, first, stop, column, MISREAD)
        if not ones:
            return


@inner
def list_readings(query: Record, columns: int, lexicon: Lexicon, work: Record) -> None:
    """Reading `i` is word `i` as it stands; the others follow."""
    work.readings, work.has_phrases, work.longest_run = 0, False, max(LONGEST_RUN, lexicon.longest)
    for column in range(columns):
        for word in range(query.first[column], query.first[column + 1]):
            _add(work, query.hash[word], word, word + 1, column, SAME)
    for column in range(columns):
        for word in range(query.first[column], query.first[column + 1]):
            if not query.traits[word] & WHOLE and not query.state[column] & PARSED:
                _add_runs(query, column, word, lexicon, work)
                if query.gap[word] != GLUED:
                    _add_misread(query, column, word, work)
    size = 64
    while size < 2 * work.readings + 32:
        size *= 2
    work.slot_count = size
    for slot in range(size):
        work.slots[slot] = 0
    # Backwards, so that each chain starts with its first reading.
    for reading in range(work.readings - 1, -1, -1):
        text, column, link = work.text[reading], work.words[reading, COLUMN], work.words[reading, LINK]
        slot = slot_of(text, size)
        while work.slots[slot]:
            head = work.slots[slot] - 1
            if work.text[head] == text and work.words[head, COLUMN] == column and work.words[head, LINK] == link:
                break
            slot = (slot + 1) & (size - 1)
        work.following[reading], work.slots[slot] = work.slots[slot] - 1, reading + 1
        work.visited[reading] = 0
    work.comparison = 0


@inner
def _first_unpaired(query: Record, work: Record, head: int) -> int:
    """Words are never unpaired within one comparison, so a chain is read on from where it was left."""
    at = i64(work.resume[head]) if work.visited[head] == work.comparison else head
    while at >= 0:
        word, stop = work.words[at, FIRST], work.words[at, STOP]
        while word < stop and not query.link[word]:
            word += 1
        if word == stop:
            break
        at = i64(work.following[at])
    work.resume[head], work.visited[head] = at, work.comparison
    return at


@inner
def find_reading(query: Record, work: Record, text: Hash, column: int, least: int, most: int) -> int:
    """A reading with this text whose words are unpaired, of the closest link in this range; or -1.

    A negative column means any.
    """
    slot, best = slot_of(text, work.slot_count), -1
    while work.slots[slot]:
        head = i64(work.slots[slot] - 1)
        link = work.words[head, LINK]
        if work.text[head] == text and (column < 0 or work.words[head, COLUMN] == column) and least <= link <= most:
            at = _first_unpaired(query, work, head)
            if at >= 0:
                best, most = at, link - 1
        slot = (slot + 1) & (work.slot_count - 1)
    return best
