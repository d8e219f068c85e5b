"""Choosing each cluster's representative, and holding its members to the thresholds on their similarity to it."""

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, Links, clusters, stars
from likewise_engine.grouping.self_join import Batch, Pairs
from likewise_engine.runtime.arrays import Doubles, Flags, Ints, Records

_ROUNDS = 3
"""Members that are too unlike their representative are grouped among themselves, so many times in all."""


def merits(batch: Batch, pairs: Pairs) -> list[Records]:
    """Of a representative, the weightiest first: how complete, central in its cluster, well spelt and long it is.

    `pairs` are those inside clusters.
    """
    graph, copies, outline = (
        Graph.of(batch.size, pairs.left, pairs.right, pairs.similarity),
        batch.forms.alive,
        batch.outline,
    )
    pull = np.bincount(graph.sources, graph.strengths * copies[graph.targets], len(copies)) + copies
    return [outline.filled, np.round(pull, 2), outline.familiar, outline.characters]


def best_of_each(labels: Ints, merits: list[Records]) -> Ints:
    """For each item, the best one with its label."""
    best = np.arange(len(labels))
    running = np.flatnonzero(np.bincount(labels)[labels] > 1)
    for merit in (*merits, -best):
        most = np.full(len(labels), merit.min(), merit.dtype)
        np.maximum.at(most, labels[running], merit[running])
        running = running[merit[running] == most[labels[running]]]
    best[labels[running]] = running
    return best[labels]


def close_enough(pairs: Pairs) -> Flags:
    """Blanks do not lower a similarity, so a row that is mostly blank needs more than that."""
    return pairs.held & ((pairs.compared > 0.5) | (pairs.chance >= DEFAULT_ACCEPT))


def _with_partners(batch: Batch, pairs: Pairs, least: float, partners: Ints) -> Pairs:
    """Each form's pair with its partner, where that is not -1. The search has compared most of them."""
    known = np.flatnonzero(partners[pairs.left] == pairs.right)
    partners[pairs.left[known]] = -1
    rest = np.flatnonzero(partners >= 0)
    return Pairs.concat([pairs.only(known), batch.compare(least, (rest, partners[rest]))])


def lead(batch: Batch, pairs: Pairs, labels: Ints | None, least: float) -> tuple[Ints, Doubles]:
    """Each form's representative, and its similarity to that. Without `labels`, similarity alone makes the clusters."""
    leaders, scores, free = np.arange(batch.size), np.ones(batch.size), np.ones(batch.size, np.bool_)
    for attempt in range(_ROUNDS):
        kept, own = pairs.only(free[pairs.left] & free[pairs.right]), np.arange(batch.size)
        if labels is None:
            kept = kept.only(close_enough(kept))
        if labels is None and attempt == _ROUNDS - 1:
            order = np.lexsort([-merit for merit in reversed(merits(batch, kept))])
            chosen = stars(Graph.of(batch.size, kept.left, kept.right, kept.similarity), order)
        else:
            if labels is not None:
                kept = kept.only(labels[kept.left] == labels[kept.right])
            joined = (
                labels
                if labels is not None and not attempt
                else clusters(
                    batch.size, Links(kept.left, kept.right, kept.chance), 0 if labels is None else DEFAULT_ACCEPT
                )
            )
            chosen = best_of_each(joined, merits(batch, kept))
        free = chosen != own
        checked = _with_partners(batch, pairs, least, np.where(free, chosen, -1))
        held = close_enough(checked) if labels is None else checked.held
        members = checked.left[held]
        leaders[members], scores[members], free[members] = chosen[members], checked.similarity[held], False
        if not free.any():
            break
    return leaders, scores
