"""Which pairs of a batch are compared.

In a small batch each form is searched for. In a large one the sketches give most pairs at a small part of that cost,
and the search goes on only for as long as it adds to them.
"""

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, Links, clusters, unjoined_neighbours
from likewise_engine.grouping.self_join import Batch, Pairs, Partners
from likewise_engine.grouping.sketches import alike_pairs
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.runtime.parallel import Progress, part_of

LEAST_SKETCHED = 80_000
_LEAST_THRESHOLD = 0.8
"""Rows that are less similar than this often have sketches that do not overlap."""
_ROUNDS = 100
_TOLERATED = 0.01
"""A queue is left when, at the rate of its last round, all later ones would add at most this share to the links."""


def find_pairs(batch: Batch, min_similarity: float | None, progress: Progress | None = None) -> tuple[Pairs, Ints]:
    """The judged pairs, and what `count_agreement` says of them."""
    least = float(min_similarity or 0)
    lenient = min_similarity is not None and (least < _LEAST_THRESHOLD or batch.plan.textbook)
    if batch.size >= LEAST_SKETCHED and batch.is_wide and not lenient:
        alike, crowded = alike_pairs(batch.forms, len(batch.plan.names), batch.outline.familiar)
        pairs, agreement = batch.judge(least, alike, part_of(progress, 0, 0.5, batch.size), counted=True)
        pairs, more = _search_on(batch, pairs, crowded, least, part_of(progress, 0.5, 1, batch.size))
        agreement = agreement + more
    else:
        everyone = np.arange(batch.size), np.full(batch.size, -1)
        pairs, agreement = batch.judge(least, everyone, progress, searched=True, counted=True)
    # Two dirty copies of a row may not find each other, and clustering would hold that against them.
    missed = unjoined_neighbours(Graph.of(batch.size, pairs.left, pairs.right, pairs.chance))
    completed = batch.compare(least, _with_known(pairs, *missed))
    return _replaced(pairs, completed), agreement


def _search_on(
    batch: Batch, pairs: Pairs, crowded: Flags, least: float, progress: Progress | None
) -> tuple[Pairs, Ints]:
    """Search for all `crowded` forms, and then for others in rounds, for as long as that joins enough clusters."""
    size, step = batch.size, -(-batch.size // _ROUNDS)
    labels = clusters(size, Links(pairs.left, pairs.right, pairs.chance), DEFAULT_ACCEPT)
    alone, waiting = np.bincount(labels)[labels] == 1, np.ones(size, np.bool_)
    links, rounds = np.count_nonzero(labels != np.arange(size)), list[tuple[Pairs, Ints]]()
    # Garbled forms share few lists with their duplicates. The last queue is a fair sample, in case others do too.
    garbled = np.argsort((batch.outline.care * 65_535).astype(np.uint16), kind="stable")
    queues = np.flatnonzero(crowded), garbled[alone[garbled]], garbled[~alone[garbled]], np.arange(size)
    for turn, queue in enumerate(queues):
        queue = queue[waiting[queue]]
        for start in range(0, len(queue), step):
            forms, done = queue[start : start + step], 1 - np.count_nonzero(waiting) / size
            partners, waiting[forms] = _with_known(pairs, forms, np.full(len(forms), -1)), False
            told = part_of(progress, done, done + len(forms) / size, size)
            rounds.append(batch.judge(least, partners, told, searched=True, counted=True))
            found = rounds[-1][0]
            joins = Links(labels[found.left].astype(np.int32), labels[found.right].astype(np.int32), found.chance)
            joined = clusters(size, joins, DEFAULT_ACCEPT)
            labels, added = joined[labels], np.count_nonzero(joined != np.arange(size))
            links += added
            if turn and added * (len(queue) - start) / step <= _TOLERATED * links:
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
