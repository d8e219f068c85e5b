"""What a table tells about itself without labels: what each column is like, and how crowded its rows are."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from likewise_engine.knowledge.traits import FILLER, GENERIC, GIVEN_NAME, KNOWN, NUMERIC, SURNAME
from likewise_engine.retrieval.budgets import PROFILING
from likewise_engine.retrieval.search import NO_POINTS, Request, search_own
from likewise_engine.runtime.arrays import Doubles, Doubles2D, Flags, Floats, Ids, Ints, Records, Smalls
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.segments.forms import Forms, load_joined
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.segments.terms import cell_key, top_weight
from likewise_engine.similarity.pair_features import Cell, Learnt
from likewise_engine.similarity.qgrams import weigh_grams
from likewise_engine.similarity.steadiness import NO_STEADINESS
from likewise_engine.tables.postings import find, item
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.tokenise import AFTER_BREAK, NO_VALUE, Rows, two_rows

_top_weight = kernel(top_weight)
SAMPLE = 1000
_MOST_READ = 64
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
    REPEATED = auto()
    """How often another row has an equal value. Once a batch's things are known, the share of those rows that are of
    other things."""
    SURNAMES = auto()
    GENERIC_WORDS = auto()
    FAMILIAR = auto()
    """The share of words that are known from outside the table. Where it is high, an unknown word is misspelt."""
    CLAUSES = auto()
    LEARNT = auto()
    """This and the later ones are of a batch's likely duplicates: how many have been seen, and how often they are
    equal here, a little different, and unlike."""
    DUPLICATES_EQUAL = auto()
    DUPLICATES_VARY = auto()
    DUPLICATES_DIFFER = auto()
    LEAST_DIFFERING = auto()
    """The lowest SIBLINGS among the columns that tell rows apart: how often any value is simply wrong."""


class Profile(NamedTuple):
    traits: Floats
    """One row for each column."""
    crowding: Floats
    """The table's size, the mean similarity of a row's nearest neighbour, how often that passes 0.7 and 0.9, and how
    many neighbours pass 0.5 and 0.8."""
    gram_weights: Floats
    steadiness: Ids

    @property
    def learnt(self) -> Learnt:
        return Learnt(self.gram_weights, self.steadiness)


CROWDING = 6
_COUNTED = (
    (NUMERIC, Trait.NUMBERS.value),
    (GIVEN_NAME, Trait.GIVEN_NAMES.value),
    (SURNAME, Trait.SURNAMES.value),
    (FILLER, Trait.FILLERS.value),
    (GENERIC, Trait.GENERIC_WORDS.value),
    (KNOWN, Trait.FAMILIAR.value),
)


def measure_words(forms: Forms, columns: Records) -> Profile:
    """What the words alone show. It says nothing of neighbours, so it changes little with the share of duplicates."""
    traits = word_traits(forms, np.arange(min(len(forms.alive), SAMPLE)), np.empty(0, np.int64), columns)
    return Profile(traits, np.zeros(CROWDING, np.float32), weigh_grams(forms, len(columns)), NO_STEADINESS)


def measure(
    plan: Plan, forms: Forms, columns: Records | None = None, passing: Flags | None = None, points: Smalls = NO_POINTS
) -> Profile:
    """Forms are in the order of a hash, so the first ones are a fair sample. `columns` may join some of the plan's.

    Under a filter, only the `passing` ones of the sample count, and their neighbours at their `points`.
    """
    columns = plan.columns if columns is None else columns
    size = min(len(forms.alive), SAMPLE)
    traits, _, gram_weights, _ = measure_words(forms, columns)
    inputs, similarities = _neighbours(plan, forms, columns, gram_weights, size, points)
    prior = (size if passing is None else int(passing.sum())) + _PRIOR_ROWS
    if passing is not None:
        inputs, similarities = inputs[passing[inputs]], similarities[passing[inputs]]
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
        traits[:, trait] = np.sqrt(rows.sum(axis=0) / prior)
    nearest = np.zeros(size)
    np.maximum.at(nearest, inputs, overall)
    near = compared & ((overall == nearest[inputs]) & (overall >= 0.6))[:, None]
    for trait, shown in ((Trait.NEIGHBOURS_EQUAL, known == 1), (Trait.NEIGHBOURS_DIFFER, known < 0.7)):
        traits[:, trait] = (near & shown).sum(axis=0) / (near.sum(axis=0) + _PRIOR_ROWS)
    shares = np.array([nearest.sum(), (nearest >= 0.7).sum(), (nearest >= 0.9).sum()]) / prior
    crowds = np.array([(overall >= 0.5).sum(), (overall >= 0.8).sum()]) / prior
    crowding = np.array([_top_weight(len(forms.alive)) / 10, *shares, *(crowds / (crowds + 2))], np.float32)
    return Profile(traits, crowding, gram_weights, NO_STEADINESS)


def word_traits(forms: Forms, sample: Ints, things: Ints, columns: Records) -> Floats:
    """`things` has a label for each form, or is empty."""
    sums, traits = np.zeros((len(columns), len(Trait))), np.zeros((len(columns), len(Trait)), np.float32)
    _sum_words(forms, sample, things, columns, two_rows(), sums)
    filled, words = np.maximum(sums[:, Trait.FILLED], 1), np.maximum(sums[:, Trait.WORDS], 1)
    traits[:, Trait.FILLED] = sums[:, Trait.FILLED] / max(len(sample), 1)
    traits[:, Trait.RAREST_WORD] = sums[:, Trait.RAREST_WORD] / filled
    traits[:, Trait.REPEATED] = sums[:, Trait.REPEATED] / (filled + 1)
    for trait, half in ((Trait.WORDS, 4), (Trait.WEIGHT, 2), (Trait.CLAUSES, 2)):
        traits[:, trait] = sums[:, trait] / (sums[:, trait] + half * filled)
    for _, counted in _COUNTED:
        traits[:, counted] = sums[:, counted] / words
    return traits


@inner
def _share_of_others(by_key: Ids, start: int, end: int, things: Ints, form: int) -> float:
    """Of the other forms in a list, the share that are of other things."""
    end, listed, others = min(end, start + _MOST_READ), 0, 0
    for at in range(start, end):
        listed, others = listed + (item(by_key, at) != form), others + (things[item(by_key, at)] != things[form])
    return others / max(listed, 1)


@kernel
def _sum_words(forms: Forms, sample: Ints, things: Ints, settings: Columns, rows: Rows, sums: Doubles2D) -> None:
    row, scale = rows[0], 1 / top_weight(len(forms.alive))
    for form in sample:
        load_joined(forms.starts, forms.tokens, forms.words, forms.chars, form, settings, row)
        for column in range(len(settings)):
            first, stop, out, rarest, fewest = row.first[column], row.first[column + 1], sums[column], 0.0, 2
            if first == stop or row.state[column] & NO_VALUE:
                continue
            for word in range(first, stop):
                rarest, fewest = max(rarest, row.weight[word] * scale), min(fewest, row.rows[word])
                out[Trait.WEIGHT.value] += row.weight[word] * scale
                out[Trait.CLAUSES.value] += row.gap[word] == AFTER_BREAK
                for flags, trait in _COUNTED:
                    out[trait] += row.traits[word] & flags != 0
            start, end = find(forms.by_key, cell_key(row, column))
            if len(things):
                out[Trait.REPEATED.value] += _share_of_others(forms.by_key, start, end, things, form)
            else:
                out[Trait.REPEATED.value] += end - start > 1 and fewest > 1
            out[Trait.FILLED.value] += 1
            out[Trait.WORDS.value] += stop - first
            out[Trait.RAREST_WORD.value] += rarest


def _neighbours(
    plan: Plan, forms: Forms, columns: Records, gram_weights: Floats, size: int, points: Smalls
) -> tuple[Smalls, Doubles]:
    """Look each sampled row up with itself left out. Gives each pair's input and its columns' similarities."""
    request = Request(PROFILING, Learnt(gram_weights, NO_STEADINESS), points=points)
    inputs, similarities = [np.empty(0, np.int32)], [np.empty((0, len(plan.names)))]
    for own, found in search_own(plan, forms, request, np.arange(size), columns):
        asked = np.repeat(own.astype(np.int32), found.scored)
        rivals = np.ones(len(asked), np.bool_)
        if len(forms.entities):
            mine = forms.entities[asked]
            rivals = (mine == 0) | (mine != forms.entities[found.items >> LEVEL_BITS])
        inputs.append(asked[rivals])
        similarities.append(np.where(found.evidence[:, :, Cell.COMPARED] > 0, found.similarities, np.nan)[rivals])
    return np.concatenate(inputs), np.concatenate(similarities)
