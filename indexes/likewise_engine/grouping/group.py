"""Grouping the rows of a batch that are one thing, and choosing a representative for each group."""

from dataclasses import dataclass

import numpy as np

from likewise_engine.definition import Comparison
from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, Links, clusters, link
from likewise_engine.grouping.constraints import Lists, check_constraints, constrained
from likewise_engine.grouping.cores import join_by_cores
from likewise_engine.grouping.find_pairs import find_pairs
from likewise_engine.grouping.membership import memberships
from likewise_engine.grouping.reasons import explain_groups
from likewise_engine.grouping.representatives import best_of_each, close_enough, lead
from likewise_engine.grouping.self_join import Batch
from likewise_engine.lookup.matches import Explanation
from likewise_engine.retrieval.search import MOST_SEEDS
from likewise_engine.runtime.arrays import Doubles, Flags, Ints, Records
from likewise_engine.runtime.parallel import Progress, part_of
from likewise_engine.tables.table import Table

_FOR_EQUAL_ROWS = 0.999
"""The confidence of rows that have every value, and are equal in all."""


@dataclass(frozen=True, eq=False)
class Groups:
    representative: Ints
    """For each row, the position of its group's representative."""
    score: Doubles
    """Each row's similarity to its representative."""
    confidence: Doubles
    """The probability that the row belongs with the others of its group; 1 for a row that is alone."""
    explanations: list[Explanation] | None = None


def group(
    rows: Table,
    comparison: Comparison,
    min_similarity: float | None = None,
    progress: Progress | None = None,
    weights: Records | None = None,
    *,
    accept: float | None = None,
    together: Lists = (),
    apart: Lists = (),
    explain: bool = False,
) -> Groups:
    """Rows join with a confidence of at least `accept`: by default a half or, with `min_similarity`, any.

    `together` and `apart` list rows by their positions, and raise `Contradiction` when both cannot hold.
    """
    check_constraints(together, apart)
    if not len(rows):
        return Groups(np.empty(0, np.int64), np.empty(0), np.empty(0), [] if explain else None)
    batch, least = Batch(rows, comparison, weights), float(min_similarity or 0)
    accept = (DEFAULT_ACCEPT if min_similarity is None else 0.0) if accept is None else accept
    # Explaining takes about as long as the search.
    searched = 0.5 if explain else 1.0
    pairs, agreement = find_pairs(batch, min_similarity, part_of(progress, 0, searched, batch.size))
    batch.learn(pairs, agreement)
    pairs = batch.judge_again(pairs, part_of(progress, searched, searched, batch.size))
    selves, telling = _copies(batch, min_similarity is not None)
    numerals = batch.outline.numerals
    pairs = pairs.only((numerals[pairs.left] == numerals[pairs.right]) & telling[pairs.left] & telling[pairs.right])
    graph = Graph.of(batch.size, pairs.left, pairs.right, pairs.chance * pairs.held)
    labels = None
    if min_similarity is None:
        graph, links = join_by_cores(batch, graph, link(graph, batch.outline.care, accept))
        labels = _likely(graph, links, accept)
    leaders, scores = lead(batch, pairs, labels, least)
    sure = memberships(graph, leaders)
    if min_similarity is not None:
        doubtful = np.flatnonzero((sure < accept) & (leaders != np.arange(batch.size)))
        leaders[doubtful], scores[doubtful] = doubtful, 1
    forms = np.empty(len(rows), np.int64)
    forms[batch.members] = np.repeat(np.arange(batch.size), batch.forms.alive)
    linked = (np.bincount(leaders)[leaders] > 1)[forms]
    joined = linked | ((selves >= min(accept, _FOR_EQUAL_ROWS)) & (telling | (min_similarity is None)))[forms]
    representative = np.where(joined, batch.firsts[leaders[forms]], np.arange(len(rows)))
    score, confidence = scores[forms], np.where(linked, sure[forms], selves[forms])
    if together or apart:
        representative, score = _constrain(batch, graph, forms, representative, score, together, apart)
        confidence[[row for listed in together if len(set(listed)) > 1 for row in listed]] = 1
    confidence = np.where(np.bincount(representative)[representative] > 1, np.floor(confidence * 10_000) / 10_000, 1)
    if not explain:
        return Groups(representative, score, confidence)
    progress = part_of(progress, searched, 1, batch.size)
    told = explain_groups(batch, graph, pairs.only(~pairs.held), forms, representative, together, apart, progress)
    return Groups(representative, score, confidence, told)


def _likely(graph: Graph, links: Links, accept: float) -> Ints:
    """Each form's cluster. Whatever `accept` is, the links and the doubts are the same, so raising it only splits."""
    size = len(graph.starts) - 1
    labels, doubtful = clusters(size, links, accept), memberships(graph, clusters(size, links, DEFAULT_ACCEPT)) < accept
    # A doubtful form may have named its cluster.
    names = np.full(size, size)
    np.minimum.at(names, labels[~doubtful], np.flatnonzero(~doubtful))
    return np.where(doubtful, np.arange(size), names[labels])


def _copies(batch: Batch, by_threshold: bool) -> tuple[Doubles, Flags]:
    """For each form, the chance that its rows are one thing, and whether it says enough to be grouped at all."""
    chances, telling = np.ones(batch.size), np.ones(batch.size, np.bool_)
    repeated = batch.forms.alive > 1
    sparse = np.flatnonzero(repeated & (batch.outline.filled < len(batch.plan.names)))
    same = batch.judge_again(batch.compare(0.0, (sparse, sparse)))
    chances[repeated], chances[sparse], telling[sparse] = _FOR_EQUAL_ROWS, -1, False
    chances[same.left], telling[same.left] = (
        same.chance,
        close_enough(same) if by_threshold else same.chance >= DEFAULT_ACCEPT,
    )
    return chances, telling


def _constrain(
    batch: Batch, graph: Graph, forms: Ints, representative: Ints, score: Doubles, together: Lists, apart: Lists
) -> tuple[Ints, Doubles]:
    """The representatives and scores once a person's word holds."""
    rows, firsts = np.arange(len(forms)), batch.firsts
    inside = representative[firsts[graph.sources]] == representative[firsts[graph.targets]]
    copied = representative[firsts[forms]] == representative
    # Copies hold together best, then pairs by their chance; and every row hangs on its representative.
    links = Links(
        np.concatenate([rows[copied], firsts[graph.sources[inside]], rows]),
        np.concatenate([firsts[forms[copied]], firsts[graph.targets[inside]], representative]),
        np.concatenate([np.full(np.count_nonzero(copied), 2), graph.strengths[inside], np.full(len(rows), -1)]),
    )
    order = np.empty(len(rows), np.int64)
    order[batch.members] = -rows
    led = np.bincount(representative, minlength=len(rows))
    chosen = best_of_each(
        constrained(representative, links, together, apart), [led > 1, batch.outline.filled[forms], led, order]
    )
    moved = np.flatnonzero(chosen != representative)
    wanted, which = np.unique(forms[moved] << 32 | forms[chosen[moved]], return_inverse=True)
    similarity, left = np.zeros(len(wanted)), wanted >> 32
    # Copies of one row may have gone to many groups, and a search takes few partners at a time.
    turns = (np.arange(len(left)) - np.searchsorted(left, left)) // MOST_SEEDS
    for turn in range(turns.max(initial=-1) + 1):
        found = batch.compare(0.0, (left[turns == turn], wanted[turns == turn] & 0xFFFFFFFF))
        similarity[np.searchsorted(wanted, found.left.astype(np.int64) << 32 | found.right)] = found.similarity
    score = score.copy()
    score[moved] = similarity[which]
    return chosen, np.where(chosen == rows, 1, score)
