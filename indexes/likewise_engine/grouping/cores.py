"""Joining rows and small clusters to a large one by its *core*: the words that most of its rows have.

Two listings of one camera may share little but its model, and two rows cannot show which of their words that is.
Fifty can. The best sign is a word of both cores that few other rows have.
"""

from typing import NamedTuple

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph, Links, clusters
from likewise_engine.grouping.self_join import Batch
from likewise_engine.knowledge.traits import NUMERIC
from likewise_engine.runtime.arrays import Doubles, Ints, distinct, ranges
from likewise_engine.segments.forms import LOW_BITS, WORD_SHIFT
from likewise_engine.text.kinds import AMOUNT, PERSON
from likewise_engine.text.tokenise import AFTER_BREAK

_LARGE = 7
_BARS = (0.9, 0.7, DEFAULT_ACCEPT, DEFAULT_ACCEPT, DEFAULT_ACCEPT, DEFAULT_ACCEPT)
"""The surest join first, so that the cores are clearer when the doubtful are judged."""
_LEAST_CHANCE, _LEAST_SHARE = 0.003, 0.2
_MOST_LACKED, _SURE = 0.6, 0.85
"""Clusters stay apart if, in any column, each lacks so much of the other's core, unless their pairs are this sure.
Hundreds of misspelt copies of a row fall into clusters by which word is misspelt."""
_MOST_LACKED_OF_NAME, _UNVETOED = 0.15, 0.2
"""The same for a person's name, in which a common first name weighs little and still makes another person."""
_BASE, _SHARED, _OWNED, _LACKED_BY_SMALL, _LACKED_BY_LARGE, _LACKED_BY_BOTH = -3.5, 4.3, 10.0, 3.6, 8.0, 4.0
"""What these add to or take from the log odds of the clusters' pairs, as fitted on labelled sets."""
_LOW = (1 << 32) - 1


class _Terms(NamedTuple):
    """Each word and designation that a cluster has in a column, in the order of the keys."""

    keys: Ints
    """The cluster above the term."""
    column: Ints
    share: Doubles
    """Of the cluster's forms that fill the column."""
    weight: Doubles
    """By how rare the term is, and how surely the cluster has it."""
    steady: Doubles
    """The same, lowered for a term that comes and goes within clusters."""
    owned: Doubles
    """The cluster's share of all forms that have the term."""
    filled: Ints
    """For each cluster and column, how many forms fill it."""


def join_by_cores(batch: Batch, graph: Graph, links: Links) -> tuple[Graph, Links]:
    """More links, and the graph with the edges that they bridge as strong as they are."""
    size = batch.size
    labels, strengths, added = clusters(size, links, DEFAULT_ACCEPT), graph.strengths.copy(), [links]
    for bar in _BARS:
        sizes = np.bincount(labels, minlength=size)
        in_large = (sizes >= _LARGE)[labels]
        edges = np.flatnonzero(in_large[graph.sources] | in_large[graph.targets])
        one, other = labels[graph.sources[edges]], labels[graph.targets[edges]]
        upward = (sizes[one] < sizes[other]) | ((sizes[one] == sizes[other]) & (one < other))
        wanted = one != other
        keys, which = np.unique(np.where(upward, one << 32 | other, other << 32 | one)[wanted], return_inverse=True)
        bridging = edges[wanted]
        means = np.bincount(which, graph.strengths[bridging]) / np.bincount(which)
        tried = np.flatnonzero(means >= _LEAST_CHANCE)
        if not len(tried):
            break
        small, large = keys[tried] >> 32, keys[tried] & _LOW
        chances = _chances(batch, labels, small, large, means[tried])
        order = np.lexsort((-chances, small))
        best = order[np.unique(small[order], return_index=True)[1]]
        best = best[chances[best] >= bar]
        if not len(best) and bar == DEFAULT_ACCEPT:
            break
        joined = np.zeros(len(keys), np.float32)
        joined[tried[best]] = chances[best]
        strengths[bridging] = np.maximum(strengths[bridging], joined[which])
        added.append(Links(small[best].astype(np.int32), large[best].astype(np.int32), joined[tried[best]]))
        labels = clusters(size, added[-1], DEFAULT_ACCEPT)[labels]
    return graph._replace(strengths=strengths), Links(*map(np.concatenate, zip(*added, strict=True)))


def _chances(batch: Batch, labels: Ints, small: Ints, large: Ints, means: Doubles) -> Doubles:
    # Few of a batch's clusters are in question, and only these get a number.
    wanted, numbers = distinct(np.concatenate([small, large])), np.full(len(labels), -1)
    numbers[wanted] = np.arange(len(wanted))
    terms, small, large = _terms_of(batch, numbers[labels]), numbers[small], numbers[large]
    shared, owned, by_small, columns = _compare(terms, large, small)
    _, _, by_large, other_columns = _compare(terms, small, large)
    means, lacks = means.clip(0.002, 0.998), np.minimum(columns, other_columns)
    by_both = lacks.max(axis=1)
    odds = np.log(means / (1 - means)) + _BASE + _SHARED * shared / (shared + 1) + _OWNED * np.sqrt(owned)
    odds -= _LACKED_BY_SMALL * by_small + _LACKED_BY_LARGE * by_large + _LACKED_BY_BOTH * by_both
    relatives = lacks[:, batch.learnt.columns["kind"] == PERSON].max(axis=1, initial=0) >= _MOST_LACKED_OF_NAME
    apart = ((by_both >= _MOST_LACKED) & (means < _SURE)) | (relatives & (means < _UNVETOED))
    return np.where(~apart, 1 / (1 + np.exp(-odds)), 0)


def _terms_of(batch: Batch, labels: Ints) -> _Terms:
    """Of the clusters whose labels are not -1."""
    chosen = np.flatnonzero(labels >= 0)
    forms, columns, top = batch.learnt.forms, len(batch.plan.names), np.log(len(labels) + 8)
    # Two prices or coordinates may be close and share no word.
    cells = (chosen[:, None] * columns + np.flatnonzero(batch.plan.columns["kind"] != AMOUNT)).ravel()
    starts = forms.starts[cells].astype(np.int64)
    counts = forms.starts[cells + 1] - starts
    filled = np.bincount(
        (labels[cells // columns] * columns + cells % columns)[counts > 0], None, (labels.max() + 1) * columns
    )
    tokens, cells = forms.tokens[ranges(starts, counts)].astype(np.int64), np.repeat(cells, counts)
    words = tokens >> WORD_SHIFT
    numeric, rarity = forms.words["traits"][words] & NUMERIC > 0, forms.words["weight"][words] / top
    ends = np.flatnonzero(
        (cells[1:] == cells[:-1]) & (tokens[1:] & LOW_BITS < AFTER_BREAK) & (numeric[1:] | numeric[:-1])
    )
    cells = np.concatenate([cells, cells[ends]])
    texts = np.concatenate([words, (words[ends] + 1) * len(forms.words) + words[ends + 1]])
    _, firsts, terms = np.unique(texts * columns + cells % columns, return_index=True, return_inverse=True)
    held = distinct(cells // columns << 32 | terms)
    keys, having = np.unique(labels[held >> 32] << 32 | held & _LOW, return_counts=True)
    term = keys & _LOW
    column = cells[firsts][term] % columns
    filling = filled[(keys >> 32) * columns + column]
    share, shown = having / filling, having * (filling > 2)
    # A designation has no weight of its own: it is as rare as the clusters that have it are few.
    among_things = 1 - np.log(np.maximum(np.bincount(term, share), 1)) / top
    rarity = np.concatenate([rarity, rarity[ends] + rarity[ends + 1]])[firsts]
    rarity = np.where(firsts < len(words), rarity, np.minimum(rarity, among_things))
    kept = (np.bincount(term, shown * (having - 1) / np.maximum(filling - 1, 1)) + 0.5) / (
        np.bincount(term, shown) + 1.5
    )
    weight = (having / (filling + 1.5)) ** 2 * rarity[term]
    # Only words have been counted in the whole batch.
    everywhere = np.concatenate([batch.forms.words["rows"][words], np.zeros(len(ends))])[firsts]
    owned = having / np.maximum(np.bincount(term, having), everywhere)[term]
    return _Terms(keys, column, share, weight, weight * kept[term] ** 2, owned, filled.reshape(-1, columns))


def _compare(terms: _Terms, owners: Ints, others: Ints) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """Of each owner's core: how much the other has, how far the two have a term to themselves, the weightiest term
    that the other lacks, and each column's lack.
    """
    core, pairs, columns = np.flatnonzero(terms.share >= _LEAST_SHARE), len(owners), terms.filled.shape[1]
    starts, stops = (np.searchsorted(terms.keys[core], ends << 32) for ends in (owners, owners + 1))
    mine, pair = core[ranges(starts, stops - starts)], np.repeat(np.arange(pairs), stops - starts)
    # A blank lacks nothing.
    compared = terms.filled[others[pair], terms.column[mine]] > 0
    mine, pair = mine[compared], pair[compared]
    wanted = others[pair] << 32 | terms.keys[mine] & _LOW
    theirs = np.minimum(np.searchsorted(terms.keys, wanted), len(terms.keys) - 1)
    both = np.minimum(terms.share[theirs] * (terms.keys[theirs] == wanted), terms.share[mine])
    lacked, cells = 1 - both / terms.share[mine], pair * columns + terms.column[mine]
    owned, weightiest = np.zeros((2, pairs))
    np.maximum.at(owned, pair, both * (terms.owned[mine] + terms.owned[theirs]))
    np.maximum.at(weightiest, pair, terms.steady[mine] * lacked)
    lost, whole = (np.bincount(cells, terms.weight[mine] * part, pairs * columns) for part in (lacked, 1))
    shared = np.bincount(pair, terms.steady[mine] * (1 - lacked), pairs)
    return shared.astype(np.float64), owned, weightiest, (lost / (whole + 0.1)).reshape(pairs, columns)
