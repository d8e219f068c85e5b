"""Synonyms, nicknames and the traits of known words, as tables that kernels read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from typing import Annotated, NamedTuple

import nicknames
import numpy as np

from likewise_engine.knowledge.facts import TRAITS, fact, facts, phrases
from likewise_engine.knowledge.traits import (
    FILLER,
    GIVEN_NAME,
    LEGAL,
    LINKED,
    MARKER,
    MOST_NUMBER,
    NUMERIC,
    PLACEHOLDER,
    SENSE_SHIFT,
    STREET,
    TITLE,
    WHOLE,
)
from likewise_engine.knowledge.wordlists import (
    ABBREVIATIONS,
    ADDRESS_WORDS,
    LEGAL_FORMS,
    MARKERS,
    NOT_NICKNAMES,
    PLACEHOLDERS,
    SMALL_WORDS,
    STREET_TYPES,
    TITLES,
    parse,
)
from likewise_engine.runtime.arrays import Hash, Hashes, Record, Records
from likewise_engine.runtime.intrinsics import i64, slot_of, u64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.text.tokenise import NO_VALUE, integer, is_digits, joined, length

SAME, JOINED, SYNONYM, NICKNAME, MISREAD, ACRONYM, RELATED, SOUND, TYPO, ABBREVIATION, INITIAL = range(1, 12)
OTHER_NUMBER, OTHER_QUANTITY, QUANTITY, VALUE, ROMANISED, RESPELT, COMPLETED, MOVED = range(12, 20)
"""The ways in which words are paired. Up to ACRONYM they are found by a hash, and the closer ones come first."""

SCORES = (0.0, 1.0, 0.98, 0.95, 0.85, 0.9, 0.7)
"""What each of those is worth."""

PHRASE_WORDS = 3
"""So many words of an equivalent phrase are kept to search by."""

_ENTRY = np.dtype([("hash", "u8"), ("first", "i4"), ("stop", "i4"), ("traits", "u4")], align=True)
_first_slot = kernel(slot_of)
_LETTERS = 14
_FIRST_SYLLABLE = "\u3000"
_DIGIT_BITS = 0x3FF << (ord("0") & 31)
_EQUIVALENT = np.dtype(
    [
        ("hash", "u8"),
        ("words", "u8", PHRASE_WORDS),
        ("size", "i2"),
        ("link", "i2"),
        ("length", "i4"),  # 0 for a phrase or a long word, whose letters are not kept
        ("letters", "i4", _LETTERS),
    ],
    align=True,
)


class Phrase(NamedTuple):
    hash: int
    words: list[int]
    text: str


class Lexicon(NamedTuple):
    entries: Annotated[Records, _ENTRY]
    """A hash table by the hash of a phrase written as one word. An entry's equivalents run from first to stop."""
    equivalents: Annotated[Records, _EQUIVALENT]
    longest: int
    """The most words in a phrase."""
    facts: Hashes


@cache
def _built_in() -> list[tuple[list[str], int, int]]:
    """Groups of texts, with their traits and how they are linked."""
    lists = [
        (LEGAL_FORMS, FILLER | LEGAL),
        (STREET_TYPES, FILLER | STREET),
        (ADDRESS_WORDS, FILLER),
        (TITLES, FILLER | TITLE),
        (SMALL_WORDS, FILLER),
        (ABBREVIATIONS, 0),
        (MARKERS, MARKER),
        (PLACEHOLDERS, PLACEHOLDER),
    ]
    groups = [(group, traits, SYNONYM) for text, traits in lists for group in parse(text)]
    groups += [(group, 0, SYNONYM) for group in phrases()]
    names = [triplet for triplet in nicknames.name_triplets() if triplet.relationship == "has_nickname"]
    apart = {frozenset((name, other)) for name, *others in parse(NOT_NICKNAMES) for other in others}
    pairs = [[triplet.name1, triplet.name2] for triplet in names]
    return groups + [(pair, GIVEN_NAME, NICKNAME) for pair in pairs if frozenset(pair) not in apart]


def _equivalent(phrase: Phrase, link: int) -> tuple[object, ...]:
    letters = list(map(ord, phrase.text)) if len(phrase.words) == 1 and len(phrase.text) <= _LETTERS else []
    words = (phrase.words + [0] * PHRASE_WORDS)[:PHRASE_WORDS]
    return phrase.hash, words, len(phrase.words), link, len(letters), letters + [0] * (_LETTERS - len(letters))


def build_lexicon(synonyms: Sequence[Sequence[str]], readers: Sequence[Callable[[list[str]], list[Phrase]]]) -> Lexicon:
    """Each reader splits texts as one of the columns does."""
    groups = _built_in() + [(list(group), 0, SYNONYM) for group in synonyms]
    texts = list(dict.fromkeys(text for group, _, _ in groups for text in group))
    traits: dict[int, int] = defaultdict(int)
    links: dict[int, dict[int, tuple[Phrase, int]]] = defaultdict(dict)
    longest = 1
    for read in readers:
        read_as = dict(zip(texts, read(texts), strict=True))
        for group, shared, link in groups:
            members = [read_as[text] for text in group if read_as[text].words]
            for phrase in members:
                # One letter stands for too many things to be a filler.
                letter = len(phrase.text) == 1 and phrase.text < _FIRST_SYLLABLE
                traits[phrase.hash] |= shared & ~(FILLER | STREET) if letter else shared
                longest = max(longest, len(phrase.words))
                traits[phrase.words[0]] |= LINKED if len(phrase.words) > 1 else 0
            for phrase, other in permutations(members, 2):
                if other.hash != phrase.hash:
                    links[phrase.hash][other.hash] = other, link
    entries = np.zeros(1 << (2 * len(traits)).bit_length(), _ENTRY)
    slots: dict[int, tuple[int, int, int, int]] = {}
    equivalents: list[tuple[object, ...]] = []
    for text, own in traits.items():
        first = len(equivalents)
        equivalents += [_equivalent(other, link) for other, link in links[text].values()]
        slot = _first_slot(u64(text), len(entries))
        while slot in slots:
            slot = (slot + 1) % len(entries)
        slots[slot] = text, first, len(equivalents), own | (LINKED if links[text] else 0)
    entries[list(slots)] = np.array(list(slots.values()), _ENTRY)
    return Lexicon(entries, np.array(equivalents, _EQUIVALENT), longest, facts())


@inner
def find_entry(entries: Records, text: Hash) -> Record:
    """The phrase's entry, or an empty one."""
    slot = slot_of(text, len(entries))
    while entries[slot].hash and entries[slot].hash != text:
        slot = (slot + 1) & (len(entries) - 1)
    return entries[slot]


@inner
def _is_placeholder(entries: Records, row: Record, first: int, stop: int) -> bool:
    if stop == first or row.traits[first] & WHOLE:
        return False
    at, end = row.start[first], row.start[stop]
    if end - at >= 7:
        while at < end and row.chars[at] == row.chars[end - 1]:
            at += 1
        if at == end:
            return True
    # N/A is a placeholder, but NA is Namibia and Nan is a name.
    if stop - first > 2 or (stop - first == 1 and length(row, first) < 3):
        return False
    known = find_entry(entries, joined(row, first, stop)).traits
    return bool(known & PLACEHOLDER and not (stop - first == 1 and known & GIVEN_NAME))


@inner
def add_traits(lexicon: Lexicon, row: Record, word: int) -> None:
    if row.traits[word] & WHOLE:
        return
    known = i64(find_entry(lexicon.entries, row.hash[word]).traits)
    if not row.traits[word] & NUMERIC:
        row.traits[word] |= known | fact(lexicon.facts, row.hash[word], TRAITS)
    elif length(row, word) <= 3 and not row.letters[word] & ~_DIGIT_BITS and is_digits(row, word):
        value = integer(row, row.start[word], row.start[word + 1])
        row.traits[word] |= known & LINKED | (value + 1 << SENSE_SHIFT if 0 < value <= MOST_NUMBER else 0)


@inner
def mark_placeholders(entries: Records, row: Record, columns: int) -> None:
    for column in range(columns):
        if not row.state[column] and _is_placeholder(entries, row, row.first[column], row.first[column + 1]):
            row.state[column] = NO_VALUE
