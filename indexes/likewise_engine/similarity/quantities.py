"""Pairing quantities: 1 L is 1000 ml, and 50 mg is not 50 mcg."""

import numpy as np

from likewise_engine.knowledge.facts import MEASURE, UNITS, fact
from likewise_engine.knowledge.traits import UNIT
from likewise_engine.runtime.arrays import Hashes, Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.workspace import pair
from likewise_engine.text.lexicon import OTHER_QUANTITY, QUANTITY, SAME
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_POINT, AFTER_SYMBOL, integer, is_digits, joined, length

_DIMENSIONS = np.array([0, *(at for at, sizes in enumerate(UNITS.values(), 1) for _ in sizes)])
_SIZES = np.array([0, *(size for sizes in UNITS.values() for size in sizes.values())])
_ROUNDING = 0.004
"""A label that gives pounds as grams rounds by this much."""
_MOST_WORDS, _MOST_FOR_CONFLICTS = 128, 32
"""A long description has many quantities, and two that differ are mostly of different things."""


@inner
def _quantity(row: Record, first: int, word: int, facts: Hashes) -> tuple[int, int, float, float]:
    """Of an unpaired quantity that ends with this word: its start, its unit or 0, and its number read two ways."""
    last = word - 1
    if (
        not row.traits[word] & UNIT
        or row.link[word]
        or row.link[last]
        or row.gap[word] == AFTER_BREAK
        or not is_digits(row, last)
    ):
        return 0, 0, 0.0, 0.0
    if (
        last > first
        and row.gap[last] == AFTER_SYMBOL
        and length(row, last) + length(row, last - 1) <= 3
        and is_digits(row, last - 1)
    ):
        # It is a fraction.
        return 0, 0, 0.0, 0.0
    start = last - (last > first and row.gap[last] == AFTER_POINT and not row.link[last - 1])
    whole = float(integer(row, row.start[start], row.start[word]))
    value = whole / 10.0 ** length(row, last) if start < last else whole
    # 1.500 kg may be one and a half or fifteen hundred.
    grouped = start < last and length(row, last) == 3 and whole >= 1000
    return start, fact(facts, row.hash[word], MEASURE), value, whole if grouped else value


@inner
def _is_equal(value: float, unit: int, other: float, other_unit: int) -> bool:
    size, other_size = value * _SIZES[unit], other * _SIZES[other_unit]
    return bool(abs(size - other_size) <= size * (1e-9 if unit == other_unit else _ROUNDING))


@inner
def _pair_some(query: Record, row: Record, column: int, equal: bool, facts: Hashes, work: Record) -> None:
    """Pair the quantities that are equal, or else those that share only their dimension or their number."""
    first, other_first = i64(query.first[column]), i64(row.first[column])
    for word in range(first + 1, min(query.first[column + 1], first + _MOST_WORDS)):
        start, unit, value, grouped = _quantity(query, first, word, facts)
        for other in range(other_first + 1, min(row.first[column + 1], other_first + _MOST_WORDS) if unit else 0):
            other_start, other_unit, other_value, other_grouped = _quantity(row, other_first, other, facts)
            comparable = _DIMENSIONS[unit] == _DIMENSIONS[other_unit]
            if not equal and other_unit and (comparable or value == other_value):
                pair(query, start, word + 1, row, other_start, other + 1, OTHER_QUANTITY, 0.4, column, work)
                break
            if comparable and (
                _is_equal(value, unit, other_value, other_unit)
                or _is_equal(grouped, unit, other_value, other_unit)
                or _is_equal(value, unit, other_grouped, other_unit)
            ):
                if word - start == other - other_start and joined(query, start, word + 1) == joined(
                    row, other_start, other + 1
                ):
                    for at in range(word + 1 - start):
                        mine, theirs = start + at, other_start + at
                        pair(query, mine, mine + 1, row, theirs, theirs + 1, SAME, 1.0, column, work)
                else:
                    pair(query, start, word + 1, row, other_start, other + 1, QUANTITY, 0.98, column, work)
                break


@inner
def pair_quantities(query: Record, row: Record, column: int, facts: Hashes, work: Record) -> None:
    _pair_some(query, row, column, True, facts, work)
    if (
        max(query.first[column + 1] - query.first[column], row.first[column + 1] - row.first[column])
        <= _MOST_FOR_CONFLICTS
    ):
        _pair_some(query, row, column, False, facts, work)
