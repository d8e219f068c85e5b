"""Why each row is in its group, in words."""

import numpy as np

from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph
from likewise_engine.grouping.constraints import Lists
from likewise_engine.grouping.self_join import Batch, Pairs
from likewise_engine.lookup.explain import Scene, explain_pair
from likewise_engine.lookup.matches import Explanation
from likewise_engine.runtime.arrays import Ints
from likewise_engine.runtime.parallel import Progress
from likewise_engine.similarity.rapidfuzz_scorers import rescore

_NEAR_MISS = 0.05
_ROWS_AT_ONCE = 200


def explain_groups(
    batch: Batch,
    graph: Graph,
    dissimilar: Pairs,
    forms: Ints,
    representative: Ints,
    together: Lists,
    apart: Lists,
    progress: Progress | None,
) -> list[Explanation]:
    """A row is compared with the likeliest other row of its group or, if it is alone, with the one that came nearest.

    Rows are named by their number from 1. `dissimilar` are the pairs that fail a threshold.
    """
    sizes, told = np.bincount(representative), []
    refused = Graph.of(batch.size, dissimilar.left, dissimilar.right, dissimilar.chance)
    places = list(zip(forms.tolist(), representative.tolist(), strict=True))
    members = {place: row for row, place in enumerate(places)}
    firsts = {place: row for row, place in reversed(list(enumerate(places)))}
    joined = {
        row: other for rows in together for row, other in zip(rows, (*rows[1:], *rows[:1]), strict=True) if row != other
    }
    parted = {row for rows in apart if len(set(rows)) > 1 for row in rows}
    for row, (form, group) in enumerate(places):
        near, copies = _neighbours(graph, form), batch.members[batch.bounds[form] : batch.bounds[form + 1]]
        if row in joined:
            out = Explanation([], [f"`together` names it with row {joined[row] + 1}."], [])
        elif sizes[group] > 1:
            mates = [(chance, members[other, group]) for chance, other in near if (other, group) in members]
            # A likely row shows more than a copy does, and an unlikely one less.
            mates += [(DEFAULT_ACCEPT, copy) for copy in (firsts[form, group], members[form, group]) if copy != row]
            _, mate = max(mates, key=lambda each: each[0], default=(0, group))
            out = _compared(batch, form, int(forms[mate]), row, mate)
            out.in_favour.insert(0, f"It is most like row {mate + 1}." if mate != row else "It represents its group.")
        elif row in parted and len(copies) > 1:
            mate = int(copies[1] if copies[0] == row else copies[0])
            out = _compared(batch, form, form, row, mate)
            out.against.insert(0, f"It is alone, though row {mate + 1} has the same values.")
        elif near and near[0][0] >= _NEAR_MISS:
            mate = int(batch.firsts[near[0][1]])
            out = _compared(batch, form, near[0][1], row, mate)
            out.against.insert(0, f"It is alone. Row {mate + 1} came nearest, with a chance of {near[0][0]:.0%}.")
        elif (near := _neighbours(refused, form)) and near[0][0] >= _NEAR_MISS:
            mate = int(batch.firsts[near[0][1]])
            out = _compared(batch, form, near[0][1], row, mate)
            out.against.insert(0, f"It is alone. Row {mate + 1} came nearest, but is below `min_similarity`.")
        else:
            reason = "it has too little to go by" if len(copies) > 1 else "no row is like it"
            out = Explanation([], [], [f"It is alone: {reason}."])
        if row in parted:
            out.against.append("`apart` keeps it from some rows.")
        told.append(out)
        if progress and (len(told) % _ROWS_AT_ONCE == 0 or len(told) == len(places)):
            progress(len(told), len(places))
    return told


def _neighbours(graph: Graph, form: int) -> list[tuple[float, int]]:
    """Each after its chance, the likeliest first."""
    edges = slice(graph.starts[form], graph.starts[form + 1])
    near = zip(graph.strengths[edges].tolist(), graph.targets[edges].tolist(), strict=True)
    return sorted(near, key=lambda each: (-each[0], each[1]))


def _compared(batch: Batch, form: int, other: int, row: int, mate: int) -> Explanation:
    _, found = next(batch.rivals((np.array([form]), np.array([other]))))
    if not len(found.items):
        return Explanation([], [], [])
    values = batch.rows.slice(row, row + 1), batch.rows.slice(mate, mate + 1)
    if batch.plan.textbook:
        mine, theirs = (side.select(batch.plan.names) for side in values)
        rescore(batch.plan, mine, np.zeros(1, np.int64), theirs, found.similarities)
    scene = Scene(batch.plan, batch.plain.profile, batch.learnt.judge.vetoes, batch.size, "this row", "the other row")
    return explain_pair(scene, range(len(batch.plan.names)), values, found.evidence[0], found.similarities[0].round(4))
