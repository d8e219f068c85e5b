"""The step `attach`: another pipeline's keys as a column."""

from datetime import datetime

import numpy as np

from likewise.limits.caps import Limits
from likewise.pipelines.answers import of_keyed_rows, row_keys
from likewise.pipelines.derive_step import calculate
from likewise.pipelines.load_steps import Attach
from likewise.pipelines.plan import Planned
from likewise.pipelines.run_state import CHANGED, INSERTED, INVALID, NOWHERE, REVIEW, Reason, RunState
from likewise.tables.column_names import find_name, fold
from likewise.tables.frame import Frame
from likewise_engine.tables.table import NULL


def attached_input(state: RunState, step: Planned) -> Frame:
    """It has the settled rows too, which the other pipeline skips, so that rows have the same numbers in both."""
    mapped = state.read(step.reads, np.arange(len(state.rows)))
    taken = set(map(fold, mapped.names))
    others = {name: column for name, column in state.current().items() if fold(name) not in taken}
    return Frame.of(others | mapped.by_name(), len(mapped))


def hand_over(state: RunState, step: Planned, other: RunState) -> None:
    """What is known of the columns, under the names that the other pipeline reads."""
    mapped = {fold(name): state.parsed.issuperset(map(fold, own)) for name, own in step.reads.items()}
    other.parsed = {name for name in {*state.parsed, *mapped} if mapped.get(name, True)}
    for name, own in step.reads.items():
        other.set_unknown(name, state.unknown(own))


def attach(state: RunState, step: Planned, action: Attach, other: RunState, as_of: datetime, limits: Limits) -> None:
    """`other` is what the other pipeline has made of the rows."""
    rows, unknown = state.pending(), state.steps != NOWHERE
    roots = other.roots()[rows]
    keys, outcomes = row_keys(other, roots), other.outcomes[roots]
    # A dry run generates no keys.
    keyless = np.flatnonzero((keys.kinds == NULL) & ~np.isin(outcomes, (INSERTED, CHANGED)))
    state.doubtful += other.doubtful
    state.reasons += [each for each in other.reasons if each[0].severity == "warn" or not action.otherwise]
    if action.otherwise:
        values, unfit = calculate(state, action.otherwise, rows[keyless], as_of, limits)
        keys = keys.with_rows(keyless, values)
        state.refuse(rows[keyless[unfit]], Reason(", ".join(action.otherwise.reads), "type", "error"), step)
    else:
        settled, doubtful = rows[keyless], outcomes[keyless] == REVIEW
        state.settle(settled, INVALID, step)
        state.settle(settled[doubtful], REVIEW, step)
        unknown[settled[doubtful]] = True
        for at, consulted in enumerate(other.consulted):
            own = settled[doubtful][other.answered_by[settled[doubtful]] == at]
            state.give_candidates(consulted, np.searchsorted(consulted.rows, own))
        unexplained = settled[~doubtful & (other.outcomes[settled] != INVALID)]
        state.refuse(unexplained, Reason(action.column, "attach", "error", f"No key from {action.pipeline}"), step)
    state.add_column(action.column, state.spread(keys, rows), passed := state.pending())
    for stored, name in action.bring.items():
        values = of_keyed_rows(other, roots, find_name(stored, other.plan.stored) or stored)
        state.add_column(name, state.spread(values, rows), passed)
    for name in step.makes:
        state.set_unknown(name, unknown)
