"""What a batch's likely duplicates show, with no labels: which columns and words they keep, and how rare a word is
among things and not among rows. Rows that have no duplicate change little of it.
"""

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, clusters, link
from likewise_engine.model.table_profile import SAMPLE, Profile, Trait
from likewise_engine.model.vetoes import ALL_CONFLICTS, Rates, has_conflict
from likewise_engine.runtime.arrays import (
    Doubles2D,
    Floats,
    Floats3D,
    Hashes,
    Ints,
    Ints2D,
    Smalls2D,
    distinct,
)
from likewise_engine.runtime.intrinsics import slot_of
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.segments.build import weigh_vocabulary
from likewise_engine.segments.forms import WORD_SHIFT, Forms, ask_ahead, load_form
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.steadiness import designation, file_steadiness, has_designation
from likewise_engine.similarity.values import DIFFERENT
from likewise_engine.text.tokenise import Rows, two_rows

_STRICT = 0.8
"""Things are counted by the groups of this confidence."""
_PARTS = 100
"""Chances are summed in hundredths, so that the sum does not depend on how the work was shared out."""
_ALIKE = 0.6
_PRIOR_PAIRS, _PRIOR_ROWS = 10, 3
"""A share is taken as if so many more had shown nothing, so that a few prove little."""
_LEAST_ROWS = 3
_LIKELY = 0.2
_LEAST_PART = 60_000
_DESIGNATIONS, _MOST_DESIGNATED = 1 << 18, 60_000
_COMPARED, _EQUAL, _VARIED, _UNLIKE, _OTHERS_AGREE, _ALONE_UNLIKE, _TAKEN, _SURE, _CONFLICTS = range(9)
_SURE_CONFLICTS = _CONFLICTS + ALL_CONFLICTS
_SURE_CHANCE = 0.95
_LEAST_SAMPLE = 100
_DIFFERENT = Cell.RELATION.value + DIFFERENT - 1


def no_agreement(columns: int) -> Ints:
    return np.zeros((columns, _SURE_CONFLICTS + ALL_CONFLICTS), np.int64)


@inner
def _is_unlike(cell: Floats) -> bool:
    # Two words that are paired with nothing make values unlike, however much else they share.
    return bool(cell[Cell.SIMILARITY.value] < _ALIKE or cell[Cell.WORD_CONFLICT.value] > 0 or cell[_DIFFERENT] > 0)


@kernel
def count_agreement(evidence: Floats3D, chances: Floats, counts: Ints2D) -> None:
    """Add for each column, by the pairs' chances: how many were compared there, were equal, varied, and were unlike.

    Then, whatever their chances: how many agree in the other columns, and how many of those are unlike in this one.
    Last, how many likely pairs and how many sure ones were compared there, and how many of them have each conflict.
    """
    for at in range(len(chances)):
        share, compared, unlike = int(chances[at] * _PARTS), 0, 0
        for cell in evidence[at]:
            if cell[Cell.COMPARED.value]:
                compared, unlike = compared + 1, unlike + _is_unlike(cell)
        for column in range(len(counts) if share or unlike <= 1 else 0):
            cell = evidence[at, column]
            if cell[Cell.COMPARED.value]:
                own = _is_unlike(cell)
                counts[column, _COMPARED] += share
                counts[column, _EQUAL if cell[Cell.EQUAL.value] else _UNLIKE if own else _VARIED] += share
                sure = _PARTS * (chances[at] >= _SURE_CHANCE)
                counts[column, _SURE] += sure
                for conflict in range(ALL_CONFLICTS if chances[at] >= DEFAULT_ACCEPT else 0):
                    counts[column, _CONFLICTS + conflict] += share * has_conflict(cell, conflict)
                    counts[column, _SURE_CONFLICTS + conflict] += sure * has_conflict(cell, conflict)
                counts[column, _TAKEN] += share * (chances[at] >= DEFAULT_ACCEPT)
                if compared > 1 and unlike == own:
                    counts[column, _OTHERS_AGREE] += _PARTS
                    counts[column, _ALONE_UNLIKE] += _PARTS * own


def conflict_rates(agreement: Ints) -> Rates:
    """A few pairs cannot show that a conflict is rare, nor that it is common."""
    pairs = agreement / _PARTS
    return Rates(
        (pairs[:, _SURE_CONFLICTS:] + 1) / (pairs[:, _SURE, None] + _PRIOR_PAIRS),
        pairs[:, _CONFLICTS:_SURE_CONFLICTS] / (pairs[:, _TAKEN, None] + _PRIOR_PAIRS),
    )


def find_things(forms: Forms, graph: Graph, care: Floats) -> tuple[Ints, Ints]:
    """A label for each form, and a sample of the forms that have duplicates. Others fill it up where those are few."""
    labels = clusters(len(forms.alive), link(graph, care, _STRICT), _STRICT)
    alone = np.bincount(labels, forms.alive)[labels] == 1
    return labels, np.argsort(alone, kind="stable")[: np.clip(np.count_nonzero(~alone), _LEAST_SAMPLE, SAMPLE)]


def learn_from_duplicates(
    forms: Forms, profile: Profile, graph: Graph, labels: Ints, agreement: Ints
) -> tuple[Forms, Profile]:
    pairs, traits = agreement / _PARTS, profile.traits.copy()
    shares = pairs / (pairs[:, _COMPARED, None] + _PRIOR_PAIRS)
    traits[:, Trait.LEARNT], traits[:, Trait.DUPLICATES_EQUAL] = shares[:, _COMPARED], shares[:, _EQUAL]
    # The root, since one in a hundred and one in ten are worlds apart.
    traits[:, Trait.DUPLICATES_VARY], traits[:, Trait.DUPLICATES_DIFFER] = np.sqrt(shares[:, [_VARIED, _UNLIKE]].T)
    # Relatives differ in their first name alone, and far more often than a careless clerk gets any one value wrong.
    traits[:, Trait.SIBLINGS] = np.sqrt(pairs[:, _ALONE_UNLIKE] / (pairs[:, _OTHERS_AGREE] + _PRIOR_PAIRS))
    telling = (traits[:, Trait.REPEATED] < 0.97) | (traits[:, Trait.RAREST_WORD] > 0.4)
    traits[:, Trait.LEAST_DIFFERING] = traits[telling, Trait.SIBLINGS].min() if telling.any() else 0
    # The vocabulary has the commonest words first, and one that a single row has can show nothing.
    repeated, sizes = np.count_nonzero(forms.words["rows"] > 1), np.bincount(labels)

    def count(start: int, stop: int) -> Doubles2D:
        counts = np.zeros((repeated, 3))
        _count_words(forms, graph, labels, sizes, start, stop, np.full((repeated, 2), -1, np.int32), counts)
        return counts

    # The parts must not depend on the number of cores, or the sums would.
    step = max(-(-len(labels) // 4), _LEAST_PART)
    counts = np.sum(in_parts(count, len(labels), step, step), axis=0)
    repeats, offered, kept = counts.T
    words = forms.words.copy()
    words["rows"][: len(counts)] = np.maximum(np.round(words["rows"][: len(counts)] - repeats), 1)
    forms = forms._replace(words=words)
    weigh_vocabulary(words, forms, False)
    keys, more = np.zeros(_DESIGNATIONS, np.uint64), np.zeros((_DESIGNATIONS, 3))
    _count_designations(forms, graph, labels, sizes, two_rows(), keys, more)
    # A designation has no weight of its own, so its rarity goes into its steadiness.
    rarity = 1 - np.log(np.maximum(more[:, 0], 1)) / np.log(len(distinct(labels[:_MOST_DESIGNATED])) + 8)
    keys, offered = np.concatenate([words["hash"][: len(counts)], keys]), np.concatenate([offered, more[:, 1]])
    values = (2 * np.concatenate([kept, more[:, 2]]) - offered) / (offered + _PRIOR_ROWS)
    values[len(counts) :] *= rarity.clip(0, 1)
    shown = np.flatnonzero(offered >= _LEAST_ROWS / 2)
    shown = shown[np.argsort(-offered[shown], kind="stable")]
    steadiness = file_steadiness(keys[shown], values[shown])
    return forms, Profile(traits, _certainty(forms, graph, labels), profile.gram_weights, steadiness)


def _certainty(forms: Forms, graph: Graph, labels: Ints) -> Floats:
    """Of the rows that may have a duplicate, how many surely do. Where few do, a doubtful pair is two things."""
    best, sizes = np.where(forms.alive > 1, 1, 0).astype(np.float32), np.bincount(labels)
    np.maximum.at(best, graph.sources, graph.strengths)
    possible = np.count_nonzero(best > 0.15)
    shares = [np.count_nonzero(best > least) / (possible + _PRIOR_ROWS) for least in (0.5, 0.9, 0.99)]
    large = [(sizes[labels] > size).sum() / (possible + _PRIOR_ROWS) for size in (2, 10)]
    return np.array([possible / (possible + _PRIOR_PAIRS), *shares, *large], np.float32)


@kernel
def _count_designations(
    forms: Forms, graph: Graph, labels: Ints, sizes: Ints, rows: Rows, keys: Hashes, counts: Doubles2D
) -> None:
    """As `_count_words`, but first the things, and in a hash table. Only large groups show anything: a sample does."""
    row, other, columns = rows[0], rows[1], (len(forms.starts) - 1) // len(labels)
    for form in range(min(len(labels), _MOST_DESIGNATED)):
        load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, columns, row)
        total = _likely_strength(graph, form)
        # The form itself comes first, to count it as a thing.
        for edge in range(graph.starts[form] - 1, graph.starts[form + 1] if row.first[columns] <= 200 else 0):
            own = edge < graph.starts[form]
            if not own and graph.strengths[edge] < _LIKELY:
                continue
            if not own:
                load_form(forms.starts, forms.tokens, forms.words, forms.chars, graph.targets[edge], columns, other)
            for column in range(columns):
                for word in range(row.first[column] + 1, row.first[column + 1]):
                    text = designation(row, word)
                    slot = slot_of(text, len(keys))
                    slot ^= keys[slot] != text and keys[slot] != 0
                    if not text or (keys[slot] and keys[slot] != text):
                        continue
                    if own:
                        keys[slot], counts[slot, 0] = text, counts[slot, 0] + 1 / sizes[labels[form]]
                    elif other.first[column] < other.first[column + 1]:
                        share = graph.strengths[edge] / max(total, 1.0)
                        counts[slot, 1] += share
                        counts[slot, 2] += share * has_designation(other, column, row, word)


@inner
def _likely_strength(graph: Graph, form: int) -> float:
    total = 0.0
    for edge in range(graph.starts[form], graph.starts[form + 1]):
        total += graph.strengths[edge] * (graph.strengths[edge] >= _LIKELY)
    return total


@kernel
def _count_words(
    forms: Forms, graph: Graph, labels: Ints, sizes: Ints, start: int, stop: int, seen: Smalls2D, counts: Doubles2D
) -> None:
    """For each word: how many more rows than things have it, how many offer it to a duplicate, and how many keep it."""
    columns, tokens, starts = (len(forms.starts) - 1) // len(labels), forms.tokens, forms.starts
    for form in range(start, stop):
        for turns in (3, 4):
            later = min(form + 4 * (turns - 2), stop - 1)
            for edge in range(graph.starts[later], graph.starts[later + 1]):
                ask_ahead(forms, graph.targets[edge], columns, turns)
        total = _likely_strength(graph, form)
        if not total:
            continue
        for token in tokens[starts[form * columns] : starts[(form + 1) * columns]]:
            word = token >> WORD_SHIFT
            if word < len(counts) and seen[word, 0] != form:
                seen[word, 0], seen[word, 1] = form, -1
                counts[word, 0] += 1 - 1 / sizes[labels[form]]
        for edge in range(graph.starts[form], graph.starts[form + 1]):
            other, share = graph.targets[edge], graph.strengths[edge] / max(total, 1.0)
            if graph.strengths[edge] < _LIKELY:
                continue
            for token in tokens[starts[other * columns] : starts[(other + 1) * columns]]:
                word = token >> WORD_SHIFT
                if word < len(counts) and seen[word, 0] == form:
                    seen[word, 1] = other
            for column in range(columns):
                # A blank keeps no word, and that says nothing of the word.
                cell, filled = (
                    form * columns + column,
                    starts[other * columns + column + 1] > starts[other * columns + column],
                )
                for token in tokens[starts[cell] : starts[cell + filled]]:
                    word = token >> WORD_SHIFT
                    if word < len(counts):
                        counts[word, 1] += share
                        counts[word, 2] += share * (seen[word, 1] == other)
