"""Taking rows through a plan's steps."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from likewise.limits.caps import Limits
from likewise.matching.operations import about
from likewise.pipelines import read_steps
from likewise.pipelines.attach_step import attach, attached_input, hand_over
from likewise.pipelines.derive_step import derive
from likewise.pipelines.insert_step import Insertion
from likewise.pipelines.load_steps import Attach, Derive, Merge
from likewise.pipelines.merge_step import Merging
from likewise.pipelines.plan import Plan, Planned
from likewise.pipelines.run_state import Consulted, Reason, RunState
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Insert, OnIndex, Reject, Run, Validate
from likewise.pipelines.storage import PipelineStore
from likewise.pipelines.transaction import Transaction
from likewise.tables.frame import Frame
from likewise_engine.runtime.arrays import Ints, Records
from likewise_engine.runtime.parallel import Progress

_SHARES = 1000


@dataclass(frozen=True)
class Execution:
    store: PipelineStore
    options: Run
    as_of: datetime
    limits: Limits
    group_weights: Records | None
    transaction: Transaction | None = None
    """That of a load, within which all its steps run."""

    def read(
        self,
        plan: Plan,
        rows: Frame,
        has_header: bool,
        progress: Progress | None,
        prepare: Callable[[RunState], None],
        only: Ints | None = None,
    ) -> tuple[RunState, Insertion | None]:
        """All steps but a last one that writes, on all rows or `only` some. `prepare` gets the state first.

        Duplicates that a decision contradicts are set apart from their originals, and the steps run again.
        """
        plan, sides = plan.for_input(rows.names), np.zeros(len(rows), np.int64)
        while True:
            state, consulted, insertion = RunState(plan, rows, has_header, sides, only), dict[int, Consulted](), None
            prepare(state)
            for step in plan.steps:
                own = share(progress, step.at, len(plan.steps))
                with about(step.label):
                    self._take(state, step, consulted, own)
                if isinstance(step.action, Insert):
                    insertion = Insertion(state, step, consulted, self.store, self.limits, own)
                    insertion.recall()
            if not (wrong := read_steps.contradicted(state)).any():
                return state, insertion
            sides = sides + wrong

    def write(self, state: RunState, insertion: Insertion | None) -> None:
        """The last step of a load's pipeline, or of one that it attaches."""
        last = state.plan.steps[-1]
        with about(last.label):
            if insertion:
                insertion.run(None if self.options.dry_run else self.transaction)
            elif isinstance(last.action, Merge):
                assert self.transaction
                Merging(state, last, self.transaction, self.as_of, self.limits).run(self.options.force)

    def _take(self, state: RunState, step: Planned, consulted: dict[int, Consulted], progress: Progress | None) -> None:
        """Notes a lookup's answer in `consulted`."""
        action, limits = step.action, self.limits
        if progress:
            progress(0, 1)
        if self.transaction and state.plan.is_fresh and isinstance(action, OnIndex) and not isinstance(action, Insert):
            state.plan = state.plan.with_entry(self.transaction.entry(action.index))
        if isinstance(action, Validate):
            read_steps.validate(state, step, action, progress)
        elif isinstance(action, ExactStep | FuzzyStep):
            index = state.plan.entries[action.index].index
            consulted[step.at] = read_steps.look_up(state, step, action, index, limits, progress)
        elif isinstance(action, Dedupe):
            read_steps.dedupe(state, step, action)
        elif isinstance(action, Group):
            read_steps.group_rows(state, step, action, limits, progress, self.group_weights)
        elif isinstance(action, Reject):
            state.refuse(state.pending(), Reason(None, "reject", "error", action.reason), step)
        elif isinstance(action, Derive):
            derive(state, step, action, self.as_of, limits)
        elif isinstance(action, Attach) and step.attached:
            with about(f"In {action.pipeline!r}"):
                rows, prepare = attached_input(state, step), partial(hand_over, state, step)
                other, insertion = self.read(step.attached, rows, True, progress, prepare, state.pending())
                self.write(other, insertion)
            attach(state, step, action, other, self.as_of, limits)


def share(progress: Progress | None, step: int, steps: int) -> Progress | None:
    """Each step counts for as much of the whole."""
    if progress is None:
        return None
    return lambda done, total: progress(step * _SHARES + _SHARES * done // max(total, 1), steps * _SHARES)
