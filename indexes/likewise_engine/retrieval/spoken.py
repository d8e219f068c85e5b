"""Searching by sound, above all for an input in another script than the reference's."""

import math

from likewise_engine.knowledge.traits import FOREIGN
from likewise_engine.retrieval.read_postings import add_key
from likewise_engine.retrieval.remembered import SOUNDING, question_about, recall, remember
from likewise_engine.retrieval.shortlist import (
    MOST_VOTED,
    add_term,
    choose,
    clear,
    mask_of,
    place,
    worth_of,
)
from likewise_engine.runtime.arrays import Hashes, Ids, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, extend, i64
from likewise_engine.runtime.jit import inner
from likewise_engine.segments.forms import Forms
from likewise_engine.segments.terms import ANY_FOREIGN, sound_key, spoken_key
from likewise_engine.tables.postings import find, item, prepare
from likewise_engine.text.sounds import CLASSES, MOST_SOUNDS, skeleton, sound_likeness, spell_sounds
from likewise_engine.text.tokenise import length

_MOST_HEARD, _MOST_HEARD_ALIKE = 1500, 40
"""So many words of another script, and of the input's own, are compared with one of its words."""
_LEAST_ACROSS, _LEAST_WITHIN = 0.66, 0.85
_LONGEST = 16
"""Of a cell, in words, that is searched for as one text."""


@inner
def holds_foreign(by_spelling: Ids) -> bool:
    start, stop = find(by_spelling, ANY_FOREIGN)
    return start < stop


@inner
def _near_skeletons(packed: int, count: int, foreign: bool, keys: Hashes) -> int:
    """The keys of a skeleton, and of those with one consonant less, more or changed."""
    keys[0], size = sound_key(packed, foreign), 1
    for change in range(3):
        for at in range(count + (change == 1) if count > (2, 0, 3)[change] else 0):
            low, high = packed & ((1 << 3 * at) - 1), packed >> 3 * (at + (change != 1))
            for consonant in range(1, CLASSES + 1 if change else 2):
                keys[size] = sound_key(((high << 3 | consonant) if change else high) << 3 * at | low, foreign)
                size += 1
    return size


@inner
def _choose_sounding(
    size: int, across: bool, foreign: bool, most: int, forms: Forms, facts: Hashes, work: Record, near: Record
) -> None:
    """Of the words that are `foreign` or are not, those most like the first text in `work.sounds`."""
    packed, count = skeleton(work.sounds[0], size)
    keys = _near_skeletons(packed, count * across, foreign, near.keys)
    budget = _MOST_HEARD if across else _MOST_HEARD_ALIKE
    prepare(forms.by_spelling, near.keys, keys)
    clear(near)
    for key in range(keys):
        start, end = find(forms.by_spelling, near.keys[key])
        for at in range(start, min(end, start + budget - near.voted)):
            place(near, item(forms.by_spelling, at), MOST_VOTED)
    for at in range(near.voted):
        known = forms.words[near.item[at]]
        other_size = spell_sounds(forms.chars, known.start, known.start + known.size, facts, work.sounds[1])
        if size <= 2 * other_size + 1 and other_size <= 2 * size + 1:
            spoken = sound_likeness(work, size, other_size, across)
            if spoken >= (_LEAST_ACROSS if across else _LEAST_WITHIN):
                choose(near, near.item[at], spoken + 0.01 * math.log(known.rows + 1), most)


@inner
def add_sounding(
    query: Record,
    first: int,
    stop: int,
    across: bool,
    most: int,
    forms: Forms,
    facts: Hashes,
    work: Record,
    shortlists: Records,
) -> None:
    """Add the words that sound most like a run of the input's, in the other script or in its own."""
    shortlist, near = shortlists[0], shortlists[1]
    foreign, mask = (query.traits[first] & FOREIGN != 0) != across, mask_of(query, shortlist, first, stop)
    if not mask or (foreign and not holds_foreign(forms.by_spelling)):
        return
    size = spell_sounds(query.chars, query.start[first], query.start[stop], facts, work.sounds[0])
    text = ZERO
    for at in range(size):
        text = extend(text, work.sounds[0, at])
    question = question_about(shortlist, text, SOUNDING, most, 2 * across + foreign)
    if not recall(shortlist, question, near):
        _choose_sounding(size, across, foreign, most, forms, facts, work, near)
        remember(shortlist, question, near)
    for at in range(near.chosen):
        known, trust = forms.words[near.choice[at]], min(near.rank[at], 0.95) ** 2
        add_term(shortlist, known.hash, mask, trust * min(known.weight / worth_of(shortlist, mask), 1.0))


@inner
def add_spoken_runs(
    query: Record, columns: int, most: int, forms: Forms, facts: Hashes, work: Record, shortlists: Records
) -> None:
    """A cell in another script may be one Latin word. A Chinese one may be two, parted anywhere."""
    for column in range(columns):
        first, stop = i64(query.first[column]), i64(query.first[column + 1])
        if 1 < stop - first <= 8 and query.traits[first] & FOREIGN:
            add_sounding(query, first, stop, True, most, forms, facts, work, shortlists)
            for cut in range(first + 1, stop if length(query, first) == 1 else 0):
                add_sounding(query, first, cut, True, most // 3, forms, facts, work, shortlists)
                add_sounding(query, cut, stop, True, most // 3, forms, facts, work, shortlists)


@inner
def spoken_keys(query: Record, columns: int, facts: Hashes, work: Record, shortlist: Record) -> int:
    """The keys of cells in another script that sound as the input's do, also with its last word first."""
    count = 0
    for column in range(columns):
        first, stop = i64(query.first[column]), i64(query.first[column + 1])
        if 0 < stop - first <= _LONGEST and not query.state[column]:
            mask, start, last, end = (
                mask_of(query, shortlist, first, stop),
                query.start[first],
                query.start[stop - 1],
                query.start[stop],
            )
            sounds = work.sounds[0]
            count = add_key(
                shortlist,
                count,
                spoken_key(sounds, spell_sounds(query.chars, start, end, facts, sounds), column),
                mask,
                0.9,
            )
            size, others = spell_sounds(query.chars, last, end, facts, sounds), work.sounds[1]
            for at in range(min(spell_sounds(query.chars, start, last, facts, others), MOST_SOUNDS - size)):
                sounds[size], size = others[at], size + 1
            count = add_key(shortlist, count, spoken_key(sounds, size, column), mask, 0.9)
    return count
