"""How sure it is that a node belongs with the others of its cluster."""

import numpy as np

from likewise_engine.grouping.cluster import Graph
from likewise_engine.runtime.arrays import Doubles, Ints
from likewise_engine.runtime.jit import inner, kernel


def memberships(graph: Graph, labels: Ints) -> Doubles:
    """1 for a node that is alone."""
    out = np.ones(len(labels))
    _memberships(graph, labels, np.bincount(labels), out)
    return out


@inner
def _odds(chance: float) -> float:
    return min(chance, 0.9999) / (1 - min(chance, 0.9999))


@kernel
def _memberships(graph: Graph, labels: Ints, sizes: Ints, out: Doubles) -> None:
    """A row that fits two clusters belongs to one of them at most, so the best other one takes its share."""
    for node in range(len(labels)):
        best = total = rival = 0.0
        count = 0
        for edge in range(graph.starts[node], graph.starts[node + 1] if sizes[labels[node]] > 1 else 0):
            strength = graph.strengths[edge]
            if labels[graph.targets[edge]] == labels[node]:
                best, total, count = max(best, strength), total + strength, count + 1
            else:
                rival = max(rival, strength)
        if sizes[labels[node]] > 1:
            own = (best + total / max(count, 1)) / 2
            out[node] = own * (1 - rival * _odds(rival) / (_odds(rival) + _odds(best) + 1e-9))
