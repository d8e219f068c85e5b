"""Defining and running pipelines, as routes and commands both do."""

from likewise.catalog.pushed_rows import check_name
from likewise.formats.files import check_keys_fit
from likewise.formats.media import JSON, XLSX
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.matching.operations import about
from likewise.pipelines import read_steps
from likewise.pipelines.answers import check_fits_a_sheet, pipeline_header, shown_keys
from likewise.pipelines.insert_step import BeforeCommit, Insertion
from likewise.pipelines.plan import make_plan
from likewise.pipelines.run_state import Consulted, Reason, Resolved
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Insert, Pipeline, Reject, Run, Validate
from likewise.pipelines.storage import PipelineStore
from likewise.sources.registry import Sources
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.parallel import Progress

_SHARES = 1000


class Pipelines:
    def __init__(self, sources: Sources, group_weights: Records | None = None) -> None:
        self._group_weights = group_weights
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
        before_commit: BeforeCommit | None = None,
    ) -> Resolved:
        """`form` is the answer's format. What would keep it from being written is refused before any insert."""
        limits = upload.limits
        plan = make_plan(pipeline, self._sources, limits, running=True)
        state = Resolved(plan, upload.read_frame(plan.read), upload.has_header)
        if form != JSON:
            pipeline_header(state, options)
        consulted: dict[int, Consulted] = {}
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
                else:
                    if form == XLSX:
                        check_fits_a_sheet(state, options)
                    check_keys_fit(shown_keys(state, step), form, options.raw)
                    insertion = Insertion(state, step, consulted, self._sources, self.store, limits, own, before_commit)
                    insertion.run(options.dry_run)
        if not isinstance(plan.steps[-1].action, Insert):
            check_keys_fit(shown_keys(state), form, options.raw)
        return state


def _share(progress: Progress | None, step: int, steps: int) -> Progress | None:
    """Each step counts for as much of the whole."""
    if progress is None:
        return None
    return lambda done, total: progress(step * _SHARES + _SHARES * done // max(total, 1), steps * _SHARES)
