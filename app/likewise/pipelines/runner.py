"""Defining and running pipelines, as routes and commands both do."""

from dataclasses import replace

import numpy as np

from likewise.catalog.pushed_rows import check_name
from likewise.formats.files import check_keys_fit
from likewise.formats.media import JSON, XLSX
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.matching.operations import about
from likewise.pipelines import read_steps
from likewise.pipelines.answers import check_fits_a_sheet, pipeline_header, shown_keys
from likewise.pipelines.insert_step import Insertion
from likewise.pipelines.plan import Plan, make_plan
from likewise.pipelines.run_state import Consulted, Reason, Resolved
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Insert, Pipeline, Reject, Run, Validate
from likewise.pipelines.storage import PipelineStore
from likewise.reviews.queue import Reviews
from likewise.sources.registry import Sources
from likewise.state.receipts import Attempt, Receipt
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.parallel import Progress

_SHARES = 1000


class Pipelines:
    def __init__(self, sources: Sources, reviews: Reviews, group_weights: Records | None = None) -> None:
        self._reviews, self._group_weights = reviews, group_weights
        self._sources, self.store = sources, PipelineStore(sources.catalog.store)

    def define(self, name: str, pipeline: Pipeline, limits: Limits) -> None:
        check_name(name, "A pipeline")
        make_plan(pipeline, self._sources, limits, running=False)
        self.store.put(name, pipeline)

    def run(
        self,
        pipeline: Pipeline,
        upload: Upload,
        options: Run,
        form: str,
        progress: Progress | None = None,
        attempt: Attempt | None = None,
        name: str | None = None,
    ) -> Resolved:
        """A run is planned, and then committed. The caller renders its answer, in the format `form`.

        What would keep that answer from being written is refused before any insert.
        """
        limits, receipt = upload.limits, attempt and attempt.committed
        plan = make_plan(pipeline, self._sources, limits, running=True)
        rows, last = upload.read_frame(plan.read), plan.steps[-1]
        plan = plan.for_input(rows.names)

        def planned(plan: Plan) -> tuple[Resolved, Insertion | None]:
            """Duplicates that a decision contradicts are set apart from their originals, and the steps run again."""
            sides = np.zeros(len(rows), np.int64)
            while True:
                state, insertion = Resolved(plan, rows, upload.has_header, sides), None
                if form != JSON:
                    pipeline_header(state, options)
                consulted = self._read_steps(state, limits, progress)
                if isinstance(last.action, Insert):
                    if form == XLSX:
                        with about(last.label):
                            check_fits_a_sheet(state, options)
                    own = _share(progress, last.at, len(plan.steps))
                    insertion = Insertion(state, last, consulted, self._sources, self.store, limits, own, attempt)
                    insertion.recall()
                if not (wrong := read_steps.contradicted(state)).any():
                    check_keys_fit(shown_keys(state, last), form, options.raw)
                    return state, insertion
                sides = sides + wrong

        if receipt and (before := _without_written(plan, receipt)):
            state, insertion = planned(before)
            if insertion and insertion.repeat(receipt):
                self._reviews.add(state.doubtful, name)
                return state
        state, insertion = planned(plan)
        doubtful = [] if options.dry_run else state.doubtful
        self._reviews.check_room(doubtful)
        if insertion:
            with about(last.label):
                insertion.run(options.dry_run)
        self._reviews.add(doubtful, name)
        return state

    def _read_steps(self, state: Resolved, limits: Limits, progress: Progress | None) -> dict[int, Consulted]:
        """Gives each lookup's answer, by its step."""
        plan, consulted = state.plan, {}
        for step in plan.steps:
            action, own = step.action, _share(progress, step.at, len(plan.steps))
            with about(step.label):
                if own:
                    own(0, 1)
                if isinstance(action, Validate):
                    read_steps.validate(state, step, action, own)
                elif isinstance(action, ExactStep | FuzzyStep):
                    index = plan.entries[action.index].index
                    consulted[step.at] = read_steps.look_up(state, step, action, index, limits, own)
                elif isinstance(action, Dedupe):
                    read_steps.dedupe(state, step, action)
                elif isinstance(action, Group):
                    read_steps.group_rows(state, step, action, limits, own, self._group_weights)
                elif isinstance(action, Reject):
                    state.refuse(state.pending(), Reason(None, "reject", "error", action.reason), step)
        return consulted


def _without_written(plan: Plan, receipt: Receipt) -> Plan | None:
    """The plan as it was for the attempt that has left this receipt; None if the pipeline or the key is another now."""
    last, keys = plan.steps[-1].action, receipt.written_keys()
    entry = plan.entries[last.index] if isinstance(last, Insert) and last.index == receipt.index else None
    if entry is None or entry.index.definition.key != keys.names:
        return None
    return replace(
        plan, entries={**plan.entries, receipt.index: replace(entry, index=entry.index.changed(deletes=keys))}
    )


def _share(progress: Progress | None, step: int, steps: int) -> Progress | None:
    """Each step counts for as much of the whole."""
    if progress is None:
        return None
    return lambda done, total: progress(step * _SHARES + _SHARES * done // max(total, 1), steps * _SHARES)
