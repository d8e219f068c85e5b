"""Which pairs of a batch are compared.

In a small batch each form is searched for. In a large one the sketches give most pairs at a small part of that cost,
and the search goes on only for as long as it adds to them.
"""

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, Links, clusters, unjoined_neighbours
from likewise_engine.grouping.self_join import Batch, Pairs, Partners
from likewise_engine.grouping.sketches import alike_pairs, sketch
from likewise_engine.runtime.arrays import Ints
from likewise_engine.runtime.parallel import Progress

LEAST_SKETCHED, _LEAST_COLUMNS = 160_000, 3
_ROUNDS = 100
_TOLERATED = 0.01
"""The search ends when, at the rate of its last round, all later ones would add less than this share to the links."""


def between(progress: Progress | None, start: float, stop: float, forms: int) -> Progress | None:
    """For a step that takes the whole from one share to another. The caller is always told of forms."""
    return progress and (
        lambda done, total: progress(round((start + (stop - start) * done / max(total, 1)) * forms), forms)
    )


def find_pairs(batch: Batch, least: float, progress: Progress | None = None) -> tuple[Pairs, Ints]:
    """The judged pairs, and what `count_agreement` says of them."""
    if batch.size >= LEAST_SKETCHED and np.count_nonzero(~batch.plan.columns["exact"]) >= _LEAST_COLUMNS:
        alike = alike_pairs(batch.forms, sketch(batch.forms, len(batch.plan.names)), batch.outline.familiar)
        pairs, agreement = batch.judge(least, alike, between(progress, 0, 0.5, batch.size), counted=True)
        pairs, more = _search_on(batch, pairs, least, between(progress, 0.5, 1, batch.size))
        agreement = agreement + more
    else:
        everyone = np.arange(batch.size), np.full(batch.size, -1)
        pairs, agreement = batch.judge(least, everyone, progress, searched=True, counted=True)
    # Two dirty copies of a row may not find each other, and clustering would hold that against them.
    missed = unjoined_neighbours(Graph.of(batch.size, pairs.left, pairs.right, pairs.chance))
    completed = batch.compare(least, _with_known(pairs, *missed))
    return _replaced(pairs, completed), agreement


def _search_on(batch: Batch, pairs: Pairs, least: float, progress: Progress | None) -> tuple[Pairs, Ints]:
    """Search for the garbled forms first, since they share few lists with their duplicates."""
    size, step = batch.size, -(-batch.size // _ROUNDS)
    labels = clusters(size, Links(pairs.left, pairs.right, pairs.chance), DEFAULT_ACCEPT)
    alone = np.bincount(labels)[labels] == 1
    order = np.argsort((batch.outline.care * 65_535).astype(np.uint16), kind="stable")
    links, rounds = np.count_nonzero(labels != np.arange(size)), list[tuple[Pairs, Ints]]()
    for queue in (order[alone[order]], order[~alone[order]]):
        for start in range(0, len(queue), step):
            forms = queue[start : start + step]
            partners = _with_known(pairs, forms, np.full(len(forms), -1))
            told = between(progress, len(rounds) / (_ROUNDS + 2), (len(rounds) + 1) / (_ROUNDS + 2), size)
            rounds.append(batch.judge(least, partners, told, searched=True, counted=True))
            found = rounds[-1][0]
            joins = Links(labels[found.left].astype(np.int32), labels[found.right].astype(np.int32), found.chance)
            joined = clusters(size, joins, DEFAULT_ACCEPT)
            labels, added = joined[labels], np.count_nonzero(joined != np.arange(size))
            links += added
            if added * (len(queue) - start) / step < _TOLERATED * links:
                break
    searched, agreements = zip(*rounds, strict=True)
    return _replaced(pairs, Pairs.concat(searched)), np.sum(agreements, axis=0)


def _with_known(pairs: Pairs, left: Ints, right: Ints) -> Partners:
    """A form's pairs are judged together, since each stands against the others."""
    known = np.flatnonzero(np.isin(pairs.left, left, kind="table"))
    left, right = np.concatenate([left, pairs.left[known]]), np.concatenate([right, pairs.right[known]])
    order = np.lexsort((right.view(np.uint64), left))
    return left[order], right[order]


def _replaced(pairs: Pairs, newer: Pairs) -> Pairs:
    return Pairs.concat([pairs.only(np.isin(pairs.left, newer.left, invert=True, kind="table")), newer])
