"""The searchable part of a segment: its distinct rows as words, and the postings that lead to them.

A *form* stands for all rows that read the same. Forms are ordered by a hash of their content, so nothing that is
computed from them depends on the order of the rows.
"""

from typing import Annotated, NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Floats, Hash, Hashes, Ids, Ids2D, Record, Records, Smalls
from likewise_engine.runtime.intrinsics import LANES, ZERO, copy_lanes, i64, prefetch
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.tables.postings import find, item
from likewise_engine.text.kinds import PERSON
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_SPACE, NO_VALUE

WORD = np.dtype(
    [
        ("hash", "u8"),
        ("start", "u4"),
        ("size", "i4"),
        ("rows", "i4"),
        ("weight", "f4"),
        ("letters", "u4"),
        ("traits", "u4"),
    ],
    align=True,
)
Words = Annotated[Records, WORD]
WORD_SHIFT = 4
"""A token is a word's number above the gap before it or, for a cell's first word, above the cell's state."""
LOW_BITS = (1 << WORD_SHIFT) - 1


class Forms(NamedTuple):
    starts: Ids
    """A cell's tokens run from starts[form * columns + column] to the next start."""
    tokens: Ids
    words: Words
    """The vocabulary, commonest first. Counts and weights are those of the index's main segment."""
    chars: Smalls
    """The words' characters, and LANES more."""
    by_key: Ids
    """Postings from words, pairs of words, cells and acronyms to forms."""
    by_spelling: Ids
    """Postings from words, their prefixes, deletions and q-grams to words."""
    masses: Floats
    """The sum of each form's saliences."""
    blocks: Ids2D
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
def ask_ahead(forms: Forms, form: int, columns: int, turns: int) -> None:
    """Start loading a form that is needed in one to four turns. Each turn's address comes from the one before."""
    if turns == 4:
        prefetch(forms.starts, form * columns)
        prefetch(forms.starts, (form + 1) * columns)
        return
    start, stop = i64(forms.starts[form * columns]), i64(forms.starts[(form + 1) * columns])
    if turns == 3:
        prefetch(forms.tokens, start)
        prefetch(forms.tokens, stop)
        return
    for at in range(start, stop):
        if turns == 2:
            prefetch(forms.words, forms.tokens[at] >> WORD_SHIFT)
        else:
            prefetch(forms.chars, forms.words[forms.tokens[at] >> WORD_SHIFT].start)


@inlined
def load_in_turn(forms: Forms, form: int, columns: int, row: Record) -> None:
    """`load_form` for one form after another: the words of the next ones are asked for ahead."""
    if form + 2 < len(forms.alive):
        ask_ahead(forms, form + 2, columns, 2)
        ask_ahead(forms, form + 1, columns, 1)
    load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, columns, row)


@inlined
def _load_words(tokens: Ids, base: int, count: int, words: Records, chars: Smalls, row: Record, first: int) -> None:
    """Put so many words into a row, from its word `first` on."""
    size = i64(row.start[first])
    for at in range(count):
        prefetch(chars, words[tokens[base + at] >> WORD_SHIFT].start)
    for at in range(first, first + count):
        token = i64(tokens[base + at - first])
        word = words[token >> WORD_SHIFT]
        row.start[at], row.hash[at], row.gap[at], row.traits[at] = size, word.hash, token & LOW_BITS, word.traits
        row.rows[at], row.weight[at], row.letters[at] = word.rows, word.weight, word.letters
        copy_lanes(chars, word.start, row.chars, size)
        for done in range(LANES, word.size, LANES):
            copy_lanes(chars, word.start + done, row.chars, size + done)
        size += word.size
    row.start[first + count] = size


@inner
def load_form(starts: Ids, tokens: Ids, words: Records, chars: Smalls, form: int, columns: int, row: Record) -> None:
    base, row.start[0] = i64(starts[form * columns]), 0
    row.first[columns] = count = i64(starts[(form + 1) * columns]) - base
    _load_words(tokens, base, count, words, chars, row, 0)
    for column in range(columns):
        row.first[column] = first = i64(starts[form * columns + column]) - base
        row.state[column] = 0
        if first + base < starts[form * columns + column + 1]:
            row.state[column], row.gap[first] = row.gap[first], AFTER_SPACE


@inner
def load_joined(
    starts: Ids, tokens: Ids, words: Records, chars: Smalls, form: int, settings: Records, row: Record
) -> None:
    """`load_form` with some cells put behind others, for an input that has one value for them."""
    row.start[0] = count = 0
    for column in range(len(settings)):
        row.first[column], row.state[column], part = count, 0, -1 if settings[column].joined else column
        while part >= 0:
            base = i64(starts[form * len(settings) + part])
            size, alone = i64(starts[form * len(settings) + part + 1]) - base, settings[column].then < 0
            if size and (alone or not tokens[base] & NO_VALUE):
                _load_words(tokens, base, size, words, chars, row, count)
                row.state[column] = row.gap[count] if alone else 0
                first = count == row.first[column]
                row.gap[count] = AFTER_SPACE if first or settings[column].kind == PERSON else AFTER_BREAK
                count += size
            part = i64(settings[part].then)
    row.first[len(settings)] = count


@inlined
def load_compared(forms: Forms, form: int, settings: Records, joining: bool, row: Record) -> None:
    if joining:
        load_joined(forms.starts, forms.tokens, forms.words, forms.chars, form, settings, row)
    else:
        load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, len(settings), row)
