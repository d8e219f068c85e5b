"""What a table tells about itself without labels: what each column is like, and how crowded its rows are."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from likewise_engine.retrieval.budgets import PROFILING
from likewise_engine.retrieval.search import Request, search_own
from likewise_engine.runtime.arrays import Doubles, Floats, Smalls
from likewise_engine.runtime.jit import for_python
from likewise_engine.segments.forms import WORD_SHIFT, Forms
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.segments.terms import top_weight
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.qgrams import weigh_grams
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.tokenise import FILLER, GIVEN_NAME, NUMERIC

_top_weight = for_python(top_weight)
_SAMPLE = 1000
_PRIOR_ROWS = 10
"""A share is taken as if so many more rows had shown nothing, so that three rows prove little."""


class Trait(IntEnum):
    """Of a column."""

    FILLED = 0
    WORDS = auto()
    RAREST_WORD = auto()
    WEIGHT = auto()
    NUMBERS = auto()
    GIVEN_NAMES = auto()
    SIBLINGS = auto()
    """How often a row has a neighbour that differs mainly here, as relatives at one address do in their names."""
    NEAR_SIBLINGS = auto()
    """The same for a neighbour that differs a little here, as the next house does."""
    NEIGHBOURS_EQUAL = auto()
    NEIGHBOURS_DIFFER = auto()
    FILLERS = auto()
    SHARED = auto()
    """How often a row has a neighbour that is alike here."""
    VARIED = auto()
    """How often such a neighbour is spelt differently."""
    PREDICTS = auto()
    """How alike such a neighbour is elsewhere."""


class Profile(NamedTuple):
    traits: Floats
    """One row for each column."""
    crowding: Floats
    """The table's size, the mean similarity of a row's nearest neighbour, how often that passes 0.7 and 0.9, and how
    many neighbours pass 0.5 and 0.8."""
    gram_weights: Floats


CROWDING = 6


def measure(plan: Plan, forms: Forms) -> Profile:
    """Forms are in the order of a hash, so the first ones are a fair sample."""
    size = min(len(forms.alive), _SAMPLE)
    traits = np.zeros((len(plan.names), len(Trait)), np.float32)
    _measure_words(forms, size, traits)
    gram_weights = weigh_grams(forms, len(plan.names))
    inputs, similarities = _neighbours(plan, forms, gram_weights, size)
    compared = ~np.isnan(similarities)
    known, counts = np.nan_to_num(similarities), compared.sum(axis=1)
    overall = known.sum(axis=1) / np.maximum(counts, 1)
    others = (known.sum(axis=1, keepdims=True) - known) / np.maximum(counts - 1, 1)[:, None]
    alike = compared & (counts > 1)[:, None] & (others >= 0.85)
    shared, varied = known >= 0.85, (known >= 0.7) & (known < 1)
    traits[:, Trait.VARIED] = (shared & varied).sum(axis=0) / (shared.sum(axis=0) + _PRIOR_ROWS)
    traits[:, Trait.PREDICTS] = (shared * others).sum(axis=0) / (shared.sum(axis=0) + _PRIOR_ROWS)
    for trait, shown in (
        (Trait.SIBLINGS, alike & (known < 0.7)),
        (Trait.NEAR_SIBLINGS, alike & varied),
        (Trait.SHARED, shared),
    ):
        rows = np.zeros((size, len(plan.names)), np.bool_)
        np.logical_or.at(rows, inputs, shown)
        traits[:, trait] = np.sqrt(rows.sum(axis=0) / (size + _PRIOR_ROWS))
    nearest = np.zeros(size)
    np.maximum.at(nearest, inputs, overall)
    near = compared & ((overall == nearest[inputs]) & (overall >= 0.6))[:, None]
    for trait, shown in ((Trait.NEIGHBOURS_EQUAL, known == 1), (Trait.NEIGHBOURS_DIFFER, known < 0.7)):
        traits[:, trait] = (near & shown).sum(axis=0) / (near.sum(axis=0) + _PRIOR_ROWS)
    shares = np.array([nearest.sum(), (nearest >= 0.7).sum(), (nearest >= 0.9).sum()]) / (size + _PRIOR_ROWS)
    crowds = np.array([(overall >= 0.5).sum(), (overall >= 0.8).sum()]) / (size + _PRIOR_ROWS)
    crowding = np.array([_top_weight(len(forms.alive)) / 10, *shares, *(crowds / (crowds + 2))], np.float32)
    return Profile(traits, crowding, gram_weights)


def _measure_words(forms: Forms, size: int, traits: Floats) -> None:
    columns = len(traits)
    counts = np.diff(forms.starts[: size * columns + 1]).astype(np.int64)
    cells = np.repeat(np.arange(size * columns), counts)
    words = forms.words[forms.tokens[: len(cells)] >> WORD_SHIFT]
    weights = words["weight"] / _top_weight(len(forms.alive))
    filled = np.count_nonzero(counts.reshape(size, columns), axis=0)
    rarest = np.zeros(size * columns)
    np.maximum.at(rarest, cells, weights)

    def mean(values: Doubles) -> Doubles:
        return np.asarray(np.bincount(cells % columns, values, columns) / np.maximum(filled, 1))

    length = mean(np.ones(len(cells)))
    traits[:, Trait.FILLED] = filled / max(size, 1)
    traits[:, Trait.WORDS] = length / (length + 4)
    traits[:, Trait.RAREST_WORD] = rarest.reshape(size, columns).sum(axis=0) / np.maximum(filled, 1)
    traits[:, Trait.WEIGHT] = mean(weights) / (mean(weights) + 2)
    traits[:, Trait.NUMBERS] = mean(words["traits"] & NUMERIC != 0) / np.maximum(length, 1)
    for trait, flag in ((Trait.GIVEN_NAMES, GIVEN_NAME), (Trait.FILLERS, FILLER)):
        traits[:, trait] = mean(words["traits"] & flag != 0) / np.maximum(length, 1)


def _neighbours(plan: Plan, forms: Forms, gram_weights: Floats, size: int) -> tuple[Smalls, Doubles]:
    """Look each sampled row up with itself left out. Gives each pair's input and its columns' similarities."""
    request = Request(PROFILING, gram_weights)
    inputs, similarities = [np.empty(0, np.int32)], [np.empty((0, len(plan.names)))]
    for start, found in search_own(plan, forms, request, 0, size):
        asked = np.repeat(np.arange(start, start + len(found.scored), dtype=np.int32), found.scored)
        rivals = np.ones(len(asked), np.bool_)
        if len(forms.entities):
            mine = forms.entities[asked]
            rivals = (mine == 0) | (mine != forms.entities[found.items >> LEVEL_BITS])
        inputs.append(asked[rivals])
        similarities.append(np.where(found.evidence[:, :, Cell.COMPARED] > 0, found.similarities, np.nan)[rivals])
    return np.concatenate(inputs), np.concatenate(similarities)
