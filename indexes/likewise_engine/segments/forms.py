"""The searchable part of a segment: its distinct rows as words, and the postings that lead to them.

A *form* stands for all rows that read the same. Forms are ordered by a hash of their content, so nothing that is
computed from them depends on the order of the rows.
"""

from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Hash, Hashes, Ids, Record, Records, Smalls
from likewise_engine.runtime.intrinsics import LANES, ZERO, copy_lanes, i64, prefetch
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.tables.postings import find, item

WORD = np.dtype(
    [
        ("hash", "u8"),
        ("start", "u4"),
        ("size", "i4"),
        ("rows", "i4"),
        ("weight", "f4"),
        ("letters", "u4"),
        ("traits", "u1"),
    ],
    align=True,
)
PLACEHOLDER_BIT, WORD_SHIFT = 4, 3
"""A token is a word's number above a bit for a cell that is a placeholder, and two for the gap before the word."""


class Forms(NamedTuple):
    starts: Ids
    """A cell's tokens run from starts[form * columns + column] to the next start."""
    tokens: Ids
    words: Records
    """The vocabulary, commonest first. Counts and weights are those of the index's main segment."""
    chars: Smalls
    """The words' characters, and LANES more."""
    by_key: Ids
    """Postings from words, pairs of words, cells and acronyms to forms."""
    by_spelling: Ids
    """Postings from words, their prefixes, deletions and q-grams to words."""
    masses: Records
    """The sum of each form's saliences."""
    blocks: Ids
    """For each form and exact column, the low bits of the value's hash."""
    entities: Hashes
    """A hash of each form's entity, 0 where it is blank; empty when the index has none."""
    alive: Smalls
    """How many of a form's rows have not been replaced or deleted."""


@inlined
def find_word(by_spelling: Ids, words: Records, text: Hash) -> int:
    start, stop = find(by_spelling, text)
    for at in range(start, stop):
        if words[item(by_spelling, at)].hash == text:
            return item(by_spelling, at)
    return -1


@inner
def entity_of(entities: Hashes, form: int) -> Hash:
    return entities[form] if len(entities) else ZERO


@inlined
def load_in_turn(forms: Forms, form: int, columns: int, row: Record) -> None:
    """`load_form` for one form after another: the words of the next ones are asked for ahead."""
    starts, tokens, words = forms.starts, forms.tokens, forms.words
    if form + 2 < len(forms.alive):
        for token in tokens[starts[(form + 2) * columns] : starts[(form + 3) * columns]]:
            prefetch(words, token >> WORD_SHIFT)
        for token in tokens[starts[(form + 1) * columns] : starts[(form + 2) * columns]]:
            prefetch(forms.chars, words[token >> WORD_SHIFT].start)
    load_form(starts, tokens, words, forms.chars, form, columns, row)


@inner
def load_form(starts: Ids, tokens: Ids, words: Records, chars: Smalls, form: int, columns: int, row: Record) -> None:
    base, size = i64(starts[form * columns]), 0
    for column in range(columns):
        first, stop = i64(starts[form * columns + column]), i64(starts[form * columns + column + 1])
        row.first[column] = first - base
        row.placeholder[column] = tokens[first] & PLACEHOLDER_BIT if first < stop else 0
    row.first[columns] = count = i64(starts[(form + 1) * columns]) - base
    for at in range(count):
        prefetch(chars, words[tokens[base + at] >> WORD_SHIFT].start)
    for at in range(count):
        token = i64(tokens[base + at])
        word = words[token >> WORD_SHIFT]
        row.start[at], row.hash[at], row.gap[at], row.traits[at] = size, word.hash, token & 3, word.traits
        row.rows[at], row.weight[at], row.letters[at] = word.rows, word.weight, word.letters
        copy_lanes(chars, word.start, row.chars, size)
        for done in range(LANES, word.size, LANES):
            copy_lanes(chars, word.start + done, row.chars, size + done)
        size += word.size
    row.start[count] = size
