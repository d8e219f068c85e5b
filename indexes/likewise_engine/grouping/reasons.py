"""Why each row is in its group, in words."""

import numpy as np

from likewise_engine.grouping.cluster import Graph
from likewise_engine.grouping.constraints import Lists
from likewise_engine.grouping.self_join import Batch
from likewise_engine.lookup.explain import Scene, explain_pair
from likewise_engine.lookup.matches import Explanation
from likewise_engine.runtime.arrays import Ints

_NEAR_MISS = 0.05


def explain_groups(
    batch: Batch, graph: Graph, forms: Ints, representative: Ints, together: Lists, apart: Lists
) -> list[Explanation]:
    """A row is compared with the likeliest other row of its group or, if it is alone, with the one that came nearest.

    Rows are named by their number from 1.
    """
    sizes, told = np.bincount(representative), []
    members = {
        (form, group): row
        for row, (form, group) in enumerate(zip(forms.tolist(), representative.tolist(), strict=True))
    }
    joined = {
        row: other for rows in together for row, other in zip(rows, (*rows[1:], *rows[:1]), strict=True) if row != other
    }
    parted = {row for rows in apart if len(set(rows)) > 1 for row in rows}
    for row, (form, group) in enumerate(zip(forms.tolist(), representative.tolist(), strict=True)):
        edges = slice(graph.starts[form], graph.starts[form + 1])
        near = sorted(zip((-graph.strengths[edges]).tolist(), graph.targets[edges].tolist(), strict=True))
        mate = next((members[other, group] for _, other in near if (other, group) in members), -1)
        if row in joined:
            out = Explanation([], [f"`together` names it with row {joined[row] + 1}."], [])
        elif sizes[group] > 1:
            if mate < 0:
                mate = group if group != row else members[form, group]
            out = _compared(batch, form, int(forms[mate]), row, mate)
            out.in_favour.insert(0, f"It is most like row {mate + 1}." if mate != row else "It represents its group.")
        elif near and -near[0][0] >= _NEAR_MISS:
            mate = int(batch.firsts[near[0][1]])
            out = _compared(batch, form, near[0][1], row, mate)
            out.against.insert(0, f"It is alone. Row {mate + 1} came nearest, with a chance of {-near[0][0]:.0%}.")
        else:
            copies = batch.forms.alive[form] > 1 and row not in parted
            out = Explanation(
                [], [], ["It is alone: " + ("it has too little to go by." if copies else "no row is like it.")]
            )
        if row in parted:
            out.against.append("`apart` keeps it from some rows.")
        told.append(out)
    return told


def _compared(batch: Batch, form: int, other: int, row: int, mate: int) -> Explanation:
    _, found = next(batch.rivals(form, form + 1, (np.array([form]), np.array([other]))))
    if not len(found.items):
        return Explanation([], [], [])
    values = batch.rows.slice(row, row + 1), batch.rows.slice(mate, mate + 1)
    scene = Scene(batch.plan, batch.plain.profile, batch.learnt.judge.vetoes, batch.size, "this row", "the other row")
    return explain_pair(scene, range(len(batch.plan.names)), values, found.evidence[0], found.similarities[0].round(4))
