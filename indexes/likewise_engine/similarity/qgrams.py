"""Comparing two rows by their q-grams and codes, whatever words were paired and whatever column they are in."""

import math

import numpy as np

from likewise_engine.knowledge.traits import NUMERIC
from likewise_engine.runtime.arrays import Floats, Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.segments.forms import Forms, load_in_turn
from likewise_engine.similarity.workspace import GRAM_SLOTS, Works, workspace
from likewise_engine.text.tokenise import AFTER_SPACE, GLUED, Rows, two_rows

_SAMPLE = 20_000
_FULL_CODE = 6.0
"""So many rare q-grams make a code as telling as it gets."""


def weigh_grams(forms: Forms, columns: int) -> Floats:
    """Each q-gram's rarity in a sample of the forms, from 0 to 1."""
    size, counts = min(len(forms.alive), _SAMPLE), np.zeros(GRAM_SLOTS, np.float32)
    _count_grams(forms, size, columns, two_rows(), workspace(), counts)
    weights: Floats = (np.log((size + 2) / np.maximum(counts, 1)) + 1) / (math.log(size + 2) + 1)
    return weights


@inner
def mark_grams(row: Record, columns: int, side: int, work: Record) -> None:
    """Note which columns have each q-gram. Grams run through symbols, so that a code is found however it is parted."""
    words, before = row.first[columns], 0
    for word in range(words):
        row.parted[row.start[word]] = row.gap[word] >= AFTER_SPACE
    row.parted[row.start[words]] = True
    for column in range(columns):
        for at in range(row.start[row.first[column]], row.start[row.first[column + 1]]):
            here, goes_on = i64(row.chars[at]), i64(row.parted[at + 1]) - 1
            after = row.chars[at + 1] & goes_on
            gram = (before * 40_503_011 + here * 2_654_435_761 + after * 97_531_423) >> 12 & (GRAM_SLOTS - 1)
            row.gram[at], row.parted[at + 1], before = gram, False, here & goes_on
            work.grams[side, gram] |= 1 << (column & 15)


@inner
def clear_grams(row: Record, columns: int, side: int, work: Record) -> None:
    for at in range(row.start[row.first[columns]]):
        work.grams[side, row.gram[at]] = 0


@kernel
def _count_grams(forms: Forms, size: int, columns: int, rows: Rows, works: Works, counts: Floats) -> None:
    row, work = rows[0], works[0]
    for form in range(size):
        load_in_turn(forms, form, columns, row)
        mark_grams(row, columns, 0, work)
        for at in range(row.start[row.first[columns]]):
            counts[row.gram[at]] += work.grams[0, row.gram[at]] != 0
            work.grams[0, row.gram[at]] = 0


@inner
def gram_shares(row: Record, column: int, other_side: int, weights: Floats, work: Record) -> tuple[float, float, float]:
    """The share of a cell's q-grams that the other row has in this column and in any; and their whole weight."""
    total = here = anywhere = 0.0
    for at in range(row.start[row.first[column]], row.start[row.first[column + 1]]):
        gram = row.gram[at]
        columns, weight = work.grams[other_side, gram], weights[gram] * weights[gram]
        total += weight
        here += weight * (columns >> (column & 15) & 1)
        anywhere += weight * (columns != 0)
    return (here / total, anywhere / total, total) if total else (1.0, 1.0, 1.0)


@inner
def _find_code(row: Record, start: int, end: int, other: Record, words: int) -> int:
    """2 if the other row has these characters by themselves, 1 if only as a part of a longer code, else 0."""
    found, size = 0, end - start
    for word in range(words):
        first, at = i64(other.start[word]), 0
        while at < size and first + at < other.start[words] and other.chars[first + at] == row.chars[start + at]:
            at += 1
        if at == size:
            following = word
            while other.start[following] < first + size:
                following += 1
            ends = other.start[following] == first + size
            if ends and other.gap[word] != GLUED and (following == words or other.gap[following] != GLUED):
                return 2
            if ends or not other.traits[following - 1] & NUMERIC:
                found = 1
    return found


@inner
def code_evidence(
    row: Record, column: int, other: Record, other_side: int, columns: int, weights: Floats, work: Record
) -> tuple[float, float, float, float]:
    """The worth of a cell's most telling code that the other row has whole, in part, nearly, and not at all.

    A code is a stretch without spaces that has a digit. A bare number counts for less than a mix with letters.
    """
    whole = part = near = missing = 0.0
    first, stop, kinds = row.first[column], row.first[column + 1], 0
    for word in range(row.first[column], stop):
        kinds |= 1 if row.traits[word] & NUMERIC else 2
        if word + 1 < stop and row.gap[word + 1] < AFTER_SPACE:
            continue
        start, end = i64(row.start[first]), i64(row.start[word + 1])
        if kinds & 1 and (2 if kinds == 3 else 4) <= end - start <= 40:
            worth, shared = 0.0, 0
            for at in range(start, end):
                worth += weights[row.gram[at]]
                shared += work.grams[other_side, row.gram[at]] != 0
            worth = min(worth / _FULL_CODE, 1.0) * (1.0 if kinds == 3 else 0.6)
            share = shared / (end - start)
            found = _find_code(row, start, end, other, other.first[columns]) if share >= 0.25 else 0
            if found == 2:
                whole = max(whole, worth)
            elif found == 1:
                part = max(part, worth)
            else:
                near, missing = max(near, worth * share), max(missing, worth * (1 - share))
        first, kinds = word + 1, 0
    return whole, part, near, missing
