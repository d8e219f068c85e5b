"""From judged pairs to clusters. A cluster is named by one of its members."""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Doubles, Floats, Ints, Smalls
from likewise_engine.runtime.jit import inner, kernel

_EXPECTED_LINKS = 1.35
"""A search keeps few neighbours, so in a large cluster most pairs are never seen. So many for each row should be."""


_LEAST_SUPPORT = 0.63
"""For the mean root of the pairs' strengths. Two misspellings of one name may be doubtful with each other, and a root
forgives that; one sure pair beside an impossible one still falls short."""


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


def average_linkage(graph: Graph, least: float) -> Ints:
    """Join clusters along edges of at least `least`, the strongest first, if their other pairs support that.

    One good pair is not enough, so A, B and C do not chain when A is unlike C. With `least` 0, any edge joins.
    """
    size = len(graph.starts) - 1
    edges = np.flatnonzero((graph.sources < graph.targets) & (graph.strengths >= least))
    edges = edges[np.argsort(-graph.strengths[edges], kind="stable")]
    labels = np.arange(size)
    _link(graph, edges, least, labels, np.arange(size), np.ones(size, np.int64), np.full((size, 2), -1, np.int64))
    return labels


def stars(graph: Graph, order: Ints) -> Ints:
    """In this order, each node joins the most similar centre among its neighbours, or becomes a centre."""
    labels = np.full(len(order), -1, np.int64)
    _stars(graph, order, labels)
    return labels


@kernel
def _fill(graph: Graph, left: Smalls, right: Smalls, strengths: Floats, places: Ints) -> int:
    """Gives the number of edges. `places` has room for each node, and holds -1."""
    starts, sources, targets = graph.starts, graph.sources, graph.targets
    for pair in range(len(left)):
        starts[left[pair]] += 1
        starts[right[pair]] += 1
    for node in range(len(places)):
        starts[node + 1] += starts[node]
    for pair in range(len(left)):
        for source, target in ((left[pair], right[pair]), (right[pair], left[pair])):
            starts[source] -= 1
            targets[starts[source]], graph.strengths[starts[source]] = target, strengths[pair]
    used = 0
    for node in range(len(places)):
        first, starts[node] = starts[node], used
        for edge in range(first, starts[node + 1]):
            target, strength = targets[edge], graph.strengths[edge]
            if places[target] >= starts[node]:
                graph.strengths[places[target]] = (graph.strengths[places[target]] + strength) / 2
            else:
                sources[used], targets[used], graph.strengths[used], places[target] = node, target, strength, used
                used += 1
    starts[len(places)] = used
    return used


@inner
def _support(graph: Graph, small: int, large: int, labels: Ints, following: Ints, sizes: Ints) -> float:
    total, known, node = 0.0, 0, small
    for _ in range(sizes[small]):
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            if labels[graph.targets[edge]] == large:
                total, known = total + math.sqrt(graph.strengths[edge]), known + 1
        node = following[node]
    return float(total / max(known, sizes[small] * min(sizes[large], _EXPECTED_LINKS)))


@kernel
def _link(graph: Graph, edges: Ints, least: float, labels: Ints, following: Ints, sizes: Ints, refused: Ints) -> None:
    """`following` holds each cluster as a ring; `refused` the last cluster that one failed to join, and their size."""
    for edge in edges:
        small, large = labels[graph.sources[edge]], labels[graph.targets[edge]]
        if sizes[small] > sizes[large] or (sizes[small] == sizes[large] and small > large):
            small, large = large, small
        together = sizes[small] + sizes[large]
        if small == large or (refused[small, 0] == large and refused[small, 1] == together):
            continue
        if least > 0 and _support(graph, small, large, labels, following, sizes) < _LEAST_SUPPORT:
            refused[small, 0], refused[small, 1] = large, together
            continue
        node = small
        for _ in range(sizes[small]):
            labels[node], node = large, following[node]
        following[small], following[large], sizes[large] = following[large], following[small], together


@kernel
def _stars(graph: Graph, order: Ints, labels: Ints) -> None:
    for node in order:
        centre, best = node, -1.0
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            target = graph.targets[edge]
            if labels[target] == target and graph.strengths[edge] > best:
                centre, best = target, graph.strengths[edge]
        labels[node] = centre
