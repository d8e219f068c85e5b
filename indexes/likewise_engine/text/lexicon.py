"""Synonyms, nicknames and the traits of known words, as tables that kernels read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

import nicknames
import numpy as np

from likewise_engine.runtime.arrays import Hash, Record, Records
from likewise_engine.runtime.intrinsics import slot_of, u64
from likewise_engine.runtime.jit import for_python, inner
from likewise_engine.text.tokenise import (
    FILLER,
    GIVEN_NAME,
    LINKED,
    MARKER,
    NUMERIC,
    PLACEHOLDER,
    WHOLE,
    joined,
    length,
)
from likewise_engine.text.wordlists import (
    ABBREVIATIONS,
    LEGAL_FORMS,
    MARKERS,
    PLACEHOLDERS,
    SMALL_WORDS,
    STREET_TYPES,
    parse,
)

SAME, JOINED, SYNONYM, NICKNAME, ACRONYM, TYPO, ABBREVIATION, INITIAL, OTHER_NUMBER, MOVED, COMPLETED = range(1, 12)
"""The ways in which words are paired."""

PHRASE_WORDS = 3
"""So many words of an equivalent phrase are kept to search by."""

_ENTRY = np.dtype([("hash", "u8"), ("first", "i4"), ("stop", "i4"), ("traits", "u1")], align=True)
_first_slot = for_python(slot_of)
_LETTERS = 14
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
    entries: Records
    """A hash table by the hash of a phrase written as one word. An entry's equivalents run from first to stop."""
    equivalents: Records
    longest: int
    """The most words in a phrase."""


@cache
def _built_in() -> list[tuple[list[str], int, int]]:
    """Groups of texts, with their traits and how they are linked."""
    lists = [
        (LEGAL_FORMS, FILLER),
        (STREET_TYPES, FILLER),
        (SMALL_WORDS, FILLER),
        (ABBREVIATIONS, 0),
        (MARKERS, MARKER),
        (PLACEHOLDERS, PLACEHOLDER),
    ]
    groups = [(group, traits, SYNONYM) for text, traits in lists for group in parse(text)]
    names = [triplet for triplet in nicknames.name_triplets() if triplet.relationship == "has_nickname"]
    return groups + [([triplet.name1, triplet.name2], GIVEN_NAME, NICKNAME) for triplet in names]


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
        phrases = dict(zip(texts, read(texts), strict=True))
        for group, shared, link in groups:
            members = [phrases[text] for text in group if phrases[text].words]
            for phrase in members:
                traits[phrase.hash] |= shared
                longest = max(longest, len(phrase.words))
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
    return Lexicon(entries, np.array(equivalents, _EQUIVALENT), longest)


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
    if stop - first > 2 or (stop - first == 1 and (length(row, first) < 3 or row.traits[first] & GIVEN_NAME)):
        return False
    return bool(find_entry(entries, joined(row, first, stop)).traits & PLACEHOLDER)


@inner
def add_traits(entries: Records, row: Record, columns: int) -> None:
    for word in range(row.first[columns]):
        known = find_entry(entries, row.hash[word]).traits
        row.traits[word] |= known & LINKED if row.traits[word] & NUMERIC else known
    for column in range(columns):
        row.placeholder[column] = _is_placeholder(entries, row, row.first[column], row.first[column + 1])
