"""From judged pairs to clusters. A cluster is named by one of its members."""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Doubles, Floats, Ints, Ints2D, Smalls, distinct, ranges
from likewise_engine.runtime.intrinsics import prefetch
from likewise_engine.runtime.jit import inlined, inner, kernel

_EXPECTED_LINKS = 1.35
"""A search keeps few neighbours, so in a large cluster most pairs are never seen. So many for each row should be."""
_CAUTION, _SMALL, _LARGE = 0.25, 3, 20
"""Between these sizes the odds of a join fall as this power: a search has picked the best of the clusters' pairs."""
_FEW_LINKS = 5
"""With more, a node is in a large cluster, where the search has seen pairs enough."""
_MOST_UNJOINED = 32
"""For one node. A well-written row may be the neighbour of thousands, and a search takes few partners at a time."""
DEFAULT_ACCEPT, _LEAST_LINKED = 0.5, 0.02
_AHEAD = 16


class Links(NamedTuple):
    """A forest. Each link has joined two clusters, with this confidence."""

    left: Smalls
    right: Smalls
    confidence: Floats


class Graph(NamedTuple):
    """Node `i`'s edges run from starts[i] to starts[i + 1]. Each edge is there in both directions."""

    starts: Ints
    sources: Smalls
    targets: Smalls
    strengths: Floats

    @classmethod
    def of(cls, size: int, left: Smalls, right: Smalls, strengths: Floats | Doubles) -> "Graph":
        """A pair that comes in both directions gets the mean of its strengths."""
        room = 2 * len(left)
        graph = cls(
            np.zeros(size + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
        )
        used = _fill(graph, left, right, strengths.astype(np.float32, copy=False), np.full(size, -1, np.int64))
        return cls(graph.starts, graph.sources[:used], graph.targets[:used], graph.strengths[:used])


def link(graph: Graph, care: Floats, least: float) -> Links:
    """Join clusters along their strongest edges first, if their other pairs support that.

    One good pair is not enough, so A, B and C do not chain when A is unlike C. A pair counts by its nodes' `care`,
    since two garbled copies of a row may be unlike each other. The doubtful links come after all others and change
    none of them, so a lower `least` only adds links.
    """
    size = len(graph.starts) - 1
    edges = np.flatnonzero((graph.sources < graph.targets) & (graph.strengths >= min(least, DEFAULT_ACCEPT)))
    # The bits of a positive number sort as it does.
    edges = np.sort(-graph.strengths[edges].view(np.int32).astype(np.int64) << 32 | edges) & 0xFFFFFFFF
    links = Links(graph.sources[edges], graph.targets[edges], graph.strengths[edges])
    confidence = np.zeros(len(edges), np.float32)
    labels, following, sizes = np.arange(size), np.arange(size), np.ones(size, np.int64)
    for bar in (DEFAULT_ACCEPT, _LEAST_LINKED)[: 1 + (least < DEFAULT_ACCEPT)]:
        _link(graph, care, links, bar, labels, following, sizes, np.full((size, 2), -1, np.int64), confidence)
    used = np.flatnonzero(confidence)
    return Links(links.left[used], links.right[used], confidence[used])


def clusters(size: int, links: Links, least: float) -> Ints:
    """Each node's label: the lowest node that links of at least this confidence lead to."""
    labels, kept = np.arange(size), links.confidence >= least
    _connect(links.left[kept], links.right[kept], labels)
    return labels


def unjoined_neighbours(graph: Graph) -> tuple[Ints, Ints]:
    """The pairs with no edge that are both likely one with a third node: the lower nodes, and the higher ones."""
    likely = graph.strengths >= DEFAULT_ACCEPT
    sources, targets = graph.sources[likely], graph.targets[likely].astype(np.int64)
    counts = np.bincount(sources, minlength=len(graph.starts))
    sizes = np.where(counts <= _FEW_LINKS, counts, 0)[sources]
    left, right = np.repeat(targets, sizes), targets[ranges((np.cumsum(counts) - counts)[sources], sizes)]
    left, right = np.divmod(distinct((left << 32 | right)[left < right]), 1 << 32)
    sizes = np.diff(graph.starts)[left]
    owners = np.repeat(np.arange(len(left)), sizes)
    joined = owners[graph.targets[ranges(graph.starts[left], sizes)] == right[owners]]
    left, right = np.delete(left, joined), np.delete(right, joined)
    few = np.arange(len(left)) - np.searchsorted(left, left) < _MOST_UNJOINED
    return left[few], right[few]


def stars(graph: Graph, order: Ints) -> Ints:
    """In this order, each node joins the most similar centre among its neighbours, or becomes a centre."""
    labels = np.full(len(order), -1, np.int64)
    _stars(graph, order, labels)
    return labels


@kernel
def _fill(graph: Graph, left: Smalls, right: Smalls, strengths: Floats, places: Ints) -> int:
    """Gives the number of edges. `places` has room for each node, and holds -1."""
    starts, sources, targets = graph.starts, graph.sources, graph.targets
    last = len(left) - 1
    for pair in range(len(left)):
        prefetch(starts, right[min(pair + _AHEAD, last)])
        starts[left[pair]] += 1
        starts[right[pair]] += 1
    for node in range(len(places)):
        starts[node + 1] += starts[node]
    for pair in range(len(left)):
        prefetch(starts, right[min(pair + 2 * _AHEAD, last)])
        prefetch(targets, starts[right[min(pair + _AHEAD, last)]] - 1)
        prefetch(graph.strengths, starts[right[min(pair + _AHEAD, last)]] - 1)
        for source, target in ((left[pair], right[pair]), (right[pair], left[pair])):
            starts[source] -= 1
            targets[starts[source]], graph.strengths[starts[source]] = target, strengths[pair]
    used = 0
    for node in range(len(places)):
        first, starts[node] = starts[node], used
        for edge in range(first, starts[node + 1]):
            prefetch(places, targets[min(edge + _AHEAD, len(targets) - 1)])
            target, strength = targets[edge], graph.strengths[edge]
            if places[target] >= starts[node]:
                graph.strengths[places[target]] = (graph.strengths[places[target]] + strength) / 2
            else:
                sources[used], targets[used], graph.strengths[used], places[target] = node, target, strength, used
                used += 1
    starts[len(places)] = used
    return used


@inner
def _support(graph: Graph, care: Floats, small: int, large: int, labels: Ints, following: Ints, sizes: Ints) -> float:
    total, weights, known, node = 0.0, 0.0, 0, small
    for _ in range(sizes[small]):
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            if labels[graph.targets[edge]] == large:
                weight = care[node] * care[graph.targets[edge]]
                total, weights, known = total + weight * math.sqrt(graph.strengths[edge]), weights + weight, known + 1
        node = following[node]
    mean = float(total / weights * min(known / sizes[small] / min(sizes[large], _EXPECTED_LINKS), 1.0)) ** 2
    fewer, more = (min(max(sizes[small], _SMALL), _LARGE) / _SMALL, min(max(sizes[large], _SMALL), _LARGE) / _SMALL)
    caution = (fewer * fewer * more) ** _CAUTION
    return float(mean / (mean + (1 - mean) * caution))


@inlined
def _ask_ahead(
    graph: Graph, care: Floats, nodes: Smalls, at: int, labels: Ints, following: Ints, sizes: Ints, refused: Ints2D
) -> None:
    later, sooner = nodes[min(at + 8, len(nodes) - 1)], nodes[min(at + 4, len(nodes) - 1)]
    for each in (graph.starts, labels, following, sizes):
        prefetch(each, later)
    prefetch(care, later)
    prefetch(refused, 2 * labels[sooner])
    prefetch(graph.targets, graph.starts[sooner])
    prefetch(graph.strengths, graph.starts[sooner])


@kernel
def _link(
    graph: Graph,
    care: Floats,
    edges: Links,
    least: float,
    labels: Ints,
    following: Ints,
    sizes: Ints,
    refused: Ints2D,
    confidence: Floats,
) -> None:
    """`following` holds each cluster as a ring; `refused` the last cluster that one failed to join, and their size."""
    for at in range(len(confidence)):
        for nodes in (edges.left, edges.right):
            _ask_ahead(graph, care, nodes, at, labels, following, sizes, refused)
        small, large, strength = labels[edges.left[at]], labels[edges.right[at]], edges.confidence[at]
        if sizes[small] > sizes[large] or (sizes[small] == sizes[large] and small > large):
            small, large = large, small
        together = sizes[small] + sizes[large]
        if small == large or strength < least or (refused[small, 0] == large and refused[small, 1] == together):
            continue
        support = min(_support(graph, care, small, large, labels, following, sizes), strength)
        if support < least:
            refused[small, 0], refused[small, 1] = large, together
            continue
        confidence[at], node = support if least >= DEFAULT_ACCEPT else min(support, DEFAULT_ACCEPT - 1e-3), small
        for _ in range(sizes[small]):
            labels[node], node = large, following[node]
        following[small], following[large], sizes[large] = following[large], following[small], together


@inner
def _root(labels: Ints, node: int) -> int:
    while labels[node] != node:
        labels[node] = labels[labels[node]]
        node = labels[node]
    return node


@kernel
def _connect(left: Smalls, right: Smalls, labels: Ints) -> None:
    for at in range(len(left)):
        one, other = _root(labels, left[at]), _root(labels, right[at])
        labels[max(one, other)] = min(one, other)
    for node in range(len(labels)):
        labels[node] = labels[labels[node]]


@kernel
def _stars(graph: Graph, order: Ints, labels: Ints) -> None:
    for node in order:
        centre, best = node, -1.0
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            target = graph.targets[edge]
            if labels[target] == target and graph.strengths[edge] > best:
                centre, best = target, graph.strengths[edge]
        labels[node] = centre
