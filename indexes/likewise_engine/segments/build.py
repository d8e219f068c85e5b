"""Turning rows into forms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise_engine.errors import InvalidInput
from likewise_engine.knowledge.facts import facts
from likewise_engine.knowledge.traits import FOREIGN, NUMERIC, WHOLE, sense
from likewise_engine.runtime.arrays import Bytes, Floats, Hashes, Ids, Records, Smalls
from likewise_engine.runtime.intrinsics import ZERO, extend, prefetch
from likewise_engine.runtime.jit import kernel
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.segments.forms import Forms, Words, find_word, load_in_turn
from likewise_engine.segments.terms import (
    ANY_FOREIGN,
    KEY_WORDS,
    LONGEST_CORRECTED,
    LONGEST_PREFIX,
    MOST_GRAMS,
    cell_key,
    gram_keys,
    near_keys,
    pair_key,
    pick_words,
    prefix_key,
    salience,
    sense_key,
    sound_key,
    spoken_key,
    top_weight,
    word_weight,
    worth_pairing,
)
from likewise_engine.segments.vocabulary import LEAST_PART, MOST_PART, collect_words, read_tokens
from likewise_engine.tables.postings import TOO_MANY_WORDS, UNUSED, Builder, entry
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.sounds import MOST_SOUNDS, skeleton, spell_sounds
from likewise_engine.text.tokenise import Rows, initials, two_rows

_WORDS_AT_ONCE = 20_000
_ACRONYM_WORDS = 3, 8


class Collapsed(NamedTuple):
    forms: Forms
    members: Smalls
    """Row numbers, form after form."""
    bounds: Smalls
    """A form's members run from bounds[form] to bounds[form + 1]."""


def index_rows(
    plan: Plan, table: Table, order: Sequence[str], entities: Hashes | None, main: Forms | None
) -> Collapsed:
    """Rows that read the same and have one entity share a form, and stand in it sorted by the columns in `order`.

    With `main`, words take their rarity from there, so that scores do not drift between rebuilds.
    """
    reader = plan.reader(table)
    survey, read = read_tokens(plan, reader, len(table))
    members, bounds = collapse(survey.contents if entities is None else survey.contents ^ entities, table, order)
    firsts = members[bounds[:-1]]
    sizes = survey.sizes.take(firsts, axis=0)
    if sizes.sum(dtype=np.int64) >= 1 << 29:
        raise InvalidInput(TOO_MANY_WORDS)
    starts = np.zeros(sizes.size + 1, np.uint32)
    np.cumsum(sizes, out=starts[1:], dtype=np.uint32)
    tokens, words, chars = collect_words(plan, reader, survey, read, firsts, starts)
    del survey, read
    forms = Forms(
        starts,
        tokens,
        words,
        chars,
        by_key=np.empty(0, np.uint32),
        by_spelling=np.empty(0, np.uint32),
        masses=np.empty(len(firsts), np.float32),
        blocks=np.zeros((len(firsts), np.count_nonzero(plan.columns["exact"])), np.uint32),
        entities=np.empty(0, np.uint64) if entities is None else entities[firsts],
        alive=np.diff(bounds),
    )
    weigh_vocabulary(words, main or forms, main is not None)
    forms = forms._replace(by_spelling=_file_spellings(words, chars, main is not None))
    return Collapsed(forms._replace(by_key=_file_forms(forms, plan.columns, sizes)), members, bounds)


def collapse(contents: Hashes, table: Table, order: Sequence[str]) -> tuple[Smalls, Smalls]:
    """The rows sorted by their hashes and then by the columns in `order`, and the bounds of each hash's rows."""
    members = np.argsort(contents).astype(np.int32)
    contents = contents[members]
    new = np.ones(len(members) + 1, np.bool_)
    new[1:-1] = contents[1:] != contents[:-1]
    shared = np.flatnonzero(~(new[:-1] & new[1:]))
    if len(shared):
        rows = members[shared]
        # Shorter first, so that numbers sort as numbers.
        values = [by for column in table.take(rows, order).to_arrow() for by in (pc.binary_length(column), column)]
        sortable = pa.table({str(at): column for at, column in enumerate([contents[shared], *values, rows])})
        members[shared] = rows[pc.sort_indices(sortable, [(name, "ascending") for name in sortable.column_names])]
    return members, np.flatnonzero(new).astype(np.int32)


def _file_spellings(words: Records, chars: Smalls, only_new: bool) -> Ids:
    """With `only_new`, the words that the main segment has are not filed under their misspellings a second time."""
    places, sizes = np.zeros(len(words) + 1, np.int64), words["size"]
    np.cumsum(5 + LONGEST_PREFIX + np.minimum(sizes, LONGEST_CORRECTED) + np.minimum(sizes, MOST_GRAMS), out=places[1:])
    builder = Builder(int(places[-1]), len(words))

    def file(start: int, stop: int) -> None:
        keys, sounds = np.empty(MOST_GRAMS, np.uint64), np.zeros(MOST_SOUNDS + 8, np.uint8)
        entries = builder.entries[places[start] : places[stop]]
        _spelling_entries(words, chars, start, stop, only_new, facts(), keys, sounds, builder.head, entries)

    in_parts(file, len(words), _WORDS_AT_ONCE, _WORDS_AT_ONCE)
    return builder.finish()


def _file_forms(forms: Forms, columns: Records, sizes: Smalls) -> Ids:
    words = sizes.sum(axis=1, dtype=np.int64)
    paired = np.minimum(words, KEY_WORDS)
    acronyms = np.count_nonzero((sizes >= _ACRONYM_WORDS[0]) & (sizes <= _ACRONYM_WORDS[1]), axis=1)
    places = np.zeros(len(sizes) + 1, np.int64)
    cells = len(columns) * (2 if (forms.words["traits"] & FOREIGN).any() else 1)
    np.cumsum(words + paired * (paired - 1) // 2 + cells + 2 * acronyms, out=places[1:])
    builder = Builder(int(places[-1]), len(sizes))

    def file(start: int, stop: int) -> None:
        picked, worths = np.empty(KEY_WORDS, np.int32), np.empty(KEY_WORDS, np.float32)
        entries = builder.entries[places[start] : places[stop]]
        sounds = np.zeros(MOST_SOUNDS + 8, np.uint8)
        _form_entries(forms, columns, facts(), start, stop, two_rows(), picked, worths, sounds, builder.head, entries)

    in_parts(file, len(sizes), LEAST_PART, MOST_PART)
    return builder.finish()


@kernel
def weigh_vocabulary(words: Words, main: Forms, borrowed: bool) -> None:
    top = top_weight(len(main.alive))
    for at in range(len(words)):
        word = words[at]
        if borrowed:
            known = find_word(main.by_spelling, main.words, word.hash)
            word.rows = main.words[known].rows if known >= 0 else 0
        word.weight = word_weight(top, word.rows, word.traits, word.size)


@kernel
def _spelling_entries(
    words: Words,
    chars: Smalls,
    start: int,
    stop: int,
    only_new: bool,
    facts: Hashes,
    keys: Hashes,
    sounds: Bytes,
    head: Ids,
    entries: Hashes,
) -> None:
    size, any_foreign = 0, False
    for number in range(start, stop):
        prefetch(chars, words[min(number + 8, stop - 1)].start)
        word = words[number]
        entries[size] = entry(head, word.hash, number)
        size += 1
        if word.traits & WHOLE:
            continue
        prefix = ZERO
        for at in range(word.start, word.start + min(word.size, LONGEST_PREFIX)):
            prefix = extend(prefix, chars[at])
            entries[size] = entry(head, prefix_key(prefix), number)
            size += 1
        foreign = word.traits & FOREIGN != 0
        if foreign and not any_foreign:
            entries[size], size, any_foreign = entry(head, ANY_FOREIGN, number), size + 1, True
        if only_new and word.rows:
            continue
        for at in range(near_keys(chars, word.start, word.start + word.size, word.hash, keys)):
            entries[size] = entry(head, keys[at], number)
            size += 1
        if sense(word.traits):
            entries[size], size = entry(head, sense_key(sense(word.traits)), number), size + 1
        if not word.traits & NUMERIC:
            packed, _ = skeleton(sounds, spell_sounds(chars, word.start, word.start + word.size, facts, sounds))
            if word.size > 1:
                entries[size], size = entry(head, sound_key(packed, foreign), number), size + 1
            for at in range(gram_keys(chars, word.start, word.start + word.size, keys)):
                entries[size] = entry(head, keys[at], number)
                size += 1
    entries[size:] = UNUSED


@kernel
def _form_entries(
    forms: Forms,
    settings: Columns,
    facts: Hashes,
    start: int,
    stop: int,
    rows: Rows,
    picked: Smalls,
    worths: Floats,
    sounds: Bytes,
    head: Ids,
    entries: Hashes,
) -> None:
    """Write the forms' postings, masses and blocks."""
    row, columns, size = rows[0], len(settings), 0
    for form in range(start, stop):
        load_in_turn(forms, form, columns, row)
        mass, block = 0.0, 0
        for column in range(columns):
            first, last = row.first[column], row.first[column + 1]
            for word in range(first, last):
                entries[size] = entry(head, row.hash[word], form)
                size += 1
                mass += salience(row, column, word)
            if first < last:
                entries[size] = entry(head, cell_key(row, column), form)
                size += 1
            if last - first > 1 and row.traits[first] & FOREIGN:
                spoken = spell_sounds(row.chars, row.start[first], row.start[last], facts, sounds)
                entries[size], size = entry(head, spoken_key(sounds, spoken, column), form), size + 1
            if settings[column].exact:
                forms.blocks[form, block] = row.hash[first] if first < last else ZERO
                block += 1
            if _ACRONYM_WORDS[0] <= last - first <= _ACRONYM_WORDS[1]:
                for with_fillers in (False, True):
                    acronym, letters = initials(row, first, last, with_fillers)
                    if letters >= _ACRONYM_WORDS[0]:
                        entries[size] = entry(head, acronym, form)
                        size += 1
        forms.masses[form] = mass
        for left in range(worth_pairing(row, picked, pick_words(row, columns, KEY_WORDS, picked, worths))):
            for right in range(left):
                entries[size] = entry(head, pair_key(row.hash[picked[left]], row.hash[picked[right]]), form)
                size += 1
    entries[size:] = UNUSED
