"""Grouping the rows of a batch that are one thing, and choosing a representative for each group."""

from dataclasses import dataclass

import numpy as np

from likewise_engine.definition import Comparison
from likewise_engine.grouping.cluster import Graph, average_linkage, stars
from likewise_engine.grouping.form_summary import Outline
from likewise_engine.grouping.self_join import Batch, Pairs
from likewise_engine.runtime.arrays import Doubles, Flags, Ints, Records, Smalls
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.table import Table

_LIKELY = 0.5
_ROUNDS = 3
"""Members that are too unlike their representative are grouped among themselves, so many times in all."""


@dataclass(frozen=True, eq=False)
class Groups:
    representative: Ints
    """For each row, the position of its group's representative."""
    score: Doubles
    """Each row's similarity to its representative."""


def group(
    rows: Table,
    comparison: Comparison,
    min_similarity: float | None = None,
    progress: Progress | None = None,
    weights: Records | None = None,
) -> Groups:
    """Without `min_similarity`, rows join when they are more likely one thing than two."""
    if not len(rows):
        return Groups(np.empty(0, np.int64), np.empty(0))
    batch, least = Batch(rows, comparison, weights), float(min_similarity or 0)
    outline, copies = batch.outline, batch.forms.alive
    free = _telling(batch, min_similarity is not None)
    leaders, scores = np.arange(batch.size), np.ones(batch.size)
    joinable, pairs = free.copy(), batch.pairs(least, progress=progress)
    usable = outline.numerals[pairs.left] == outline.numerals[pairs.right]
    if min_similarity is None:
        strengths = pairs.chance * pairs.held
    else:
        strengths, usable = pairs.similarity.astype(np.float32), usable & _close_enough(pairs)
    for attempt in range(_ROUNDS):
        kept = usable & free[pairs.left] & free[pairs.right]
        graph = Graph.of(batch.size, pairs.left[kept], pairs.right[kept], strengths[kept])
        if min_similarity is None:
            labels = average_linkage(graph, _LIKELY)
        elif attempt < _ROUNDS - 1:
            labels = average_linkage(graph, 0.0)
        else:
            labels = np.zeros(batch.size, np.int64)
        merits = _merits(pairs, kept & (labels[pairs.left] == labels[pairs.right]), outline, copies)
        if min_similarity is not None and attempt == _ROUNDS - 1:
            chosen = stars(graph, np.lexsort([-merit for merit in reversed(merits)]))
        else:
            chosen = _best_of_each(labels, merits)
        free = chosen != np.arange(batch.size)
        checked = _with_partners(batch, pairs, least, np.where(free, chosen, -1))
        held = checked.held if min_similarity is None else _close_enough(checked)
        members = checked.left[held]
        leaders[members], scores[members], free[members] = chosen[members], checked.similarity[held], False
        if not free.any():
            break
    representative, score = np.empty(len(rows), np.int64), np.empty(len(rows))
    representative[batch.members] = np.where(
        np.repeat(joinable, copies), np.repeat(batch.firsts[leaders], copies), batch.members
    )
    score[batch.members] = np.repeat(scores, copies)
    return Groups(representative, score)


def _with_partners(batch: Batch, pairs: Pairs, least: float, partners: Ints) -> Pairs:
    """Each form's pair with its partner. The search has compared most of them."""
    known = np.flatnonzero(partners[pairs.left] == pairs.right)
    partners[pairs.left[known]] = -1
    rest = batch.pairs(least, partners)
    return Pairs.concat([Pairs._make(np.asarray(array)[known] for array in pairs), rest])


def _close_enough(pairs: Pairs) -> Flags:
    """Blanks do not lower a similarity, so a row that is mostly blank needs more than that."""
    return pairs.held & ((pairs.compared > 0.5) | (pairs.chance >= _LIKELY))


def _telling(batch: Batch, by_threshold: bool) -> Flags:
    """The forms that can be grouped. Copies of a row that is mostly blank need not be one thing."""
    complete, repeated = batch.outline.filled == len(batch.plan.names), batch.forms.alive > 1
    same = batch.pairs(0.0, np.where(repeated & ~complete, np.arange(batch.size), -1))
    telling: Flags = complete | ~repeated
    telling[same.left] = _close_enough(same) if by_threshold else same.chance >= _LIKELY
    return telling


def _merits(pairs: Pairs, inside: Flags, outline: Outline, copies: Smalls) -> list[Records]:
    """Of a representative, the weightiest first: how complete, central in its cluster, well spelt and long it is."""
    graph = Graph.of(len(copies), pairs.left[inside], pairs.right[inside], pairs.similarity[inside])
    pull = np.bincount(graph.sources, graph.strengths * copies[graph.targets], len(copies)) + copies
    return [outline.filled, np.round(pull, 2), outline.familiar, outline.characters]


def _best_of_each(labels: Ints, merits: list[Records]) -> Ints:
    """For each form, the best one with its label."""
    best = np.arange(len(labels))
    running = np.flatnonzero(np.bincount(labels)[labels] > 1)
    for merit in (*merits, -best):
        most = np.full(len(labels), merit.min(), merit.dtype)
        np.maximum.at(most, labels[running], merit[running])
        running = running[merit[running] == most[labels[running]]]
    best[labels[running]] = running
    return best[labels]
