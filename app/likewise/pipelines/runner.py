"""Defining and running pipelines, as routes and commands both do."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import msgspec
import numpy as np

from likewise.catalog.pushed_rows import check_name
from likewise.errors import NotFound
from likewise.formats.files import check_keys_fit
from likewise.formats.media import JSON, XLSX
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.matching.operations import about
from likewise.pipelines.answers import check_fits_a_sheet, pipeline_answer, pipeline_header, shown_keys
from likewise.pipelines.execution import Execution, share
from likewise.pipelines.insert_step import Insertion
from likewise.pipelines.outputs import check_not_emptied, write_outputs
from likewise.pipelines.plan import Plan
from likewise.pipelines.planner import make_plan
from likewise.pipelines.run_state import Count, RunState, Written
from likewise.pipelines.steps import Insert, Pipeline, Run
from likewise.pipelines.storage import PipelineStore
from likewise.pipelines.table_input import TableInput
from likewise.pipelines.transaction import Transaction
from likewise.reviews.queue import Reviews, encoded
from likewise.sources.commits import was_committed
from likewise.sources.registry import Sources
from likewise.state.receipts import Attempt, Receipt
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Bytes, Records
from likewise_engine.runtime.parallel import Progress


@dataclass(frozen=True)
class Result:
    form: str
    answer: Iterable[bytes]
    stale: bool
    steps: list[Count]
    outcomes: Bytes
    """Those of the rows that this call has settled. A retry that only repeats an answer has none."""
    written: list[Written]
    receipt: Receipt | None = None
    """The one that a load has kept."""

    @classmethod
    def of(cls, state: RunState, options: Run, form: str) -> "Result":
        answer = pipeline_answer(state, options, form)
        return cls(form, answer, state.stale, state.counts(), state.outcomes, state.written)


class _KeptAnswer(msgspec.Struct):
    """In a load's receipt. Once it is committed, the steps would no longer give the same answer."""

    form: str
    steps: list[Count]
    pieces: list[bytes]


class Pipelines:
    def __init__(self, sources: Sources, reviews: Reviews, group_weights: Records | None = None) -> None:
        self._reviews, self._group_weights = reviews, group_weights
        self._sources, self.store = sources, PipelineStore(sources.catalog.store)

    def define(self, name: str, pipeline: Pipeline, limits: Limits) -> None:
        """`pipeline` is linked to those that it attaches."""
        check_name(name, "A pipeline")
        plan = make_plan(pipeline, self._sources, limits, running=False, name=name)
        if pipeline.input:
            with about("`input`"):
                self._input(pipeline, limits).check(plan.needed)
        self.store.put(name, pipeline)

    def rows_for(self, pipeline: Pipeline, sent: Upload | None, limits: Limits) -> Upload:
        if sent and pipeline.input:
            raise InvalidInput("This pipeline reads its own `input`, so it takes no rows. Run it with the body {}.")
        return sent or self._input(pipeline, limits)

    def _input(self, pipeline: Pipeline, limits: Limits) -> TableInput:
        if not pipeline.input:
            raise InvalidInput(
                "This pipeline has no `input`, so it needs a file, or in the body the field 'rows', as in "
                '{"rows": […]}.'
            )
        return TableInput(self._sources.databases[pipeline.input.connection], pipeline.input, limits)

    def run(
        self,
        pipeline: Pipeline,
        upload: Upload,
        options: Run,
        form: str,
        progress: Progress | None = None,
        attempt: Attempt | None = None,
        name: str | None = None,
    ) -> Result:
        """The answer is in the format `form`. What would keep it from being written is refused before the commit."""
        if attempt and attempt.committed and attempt.committed.answer:
            kept = msgspec.msgpack.decode(attempt.committed.answer, type=_KeptAnswer)
            if attempt.committed.unqueued:
                self._reviews.add_late(attempt.committed.unqueued, name)
            _note_queued(attempt, attempt.committed)
            return Result(kept.form, map(zlib.decompress, kept.pieces), False, kept.steps, np.empty(0, np.uint8), [])
        plan = make_plan(pipeline, self._sources, upload.limits, running=True)
        transaction = Transaction(plan, self._sources, upload.limits, options.dry_run)
        way = self._load if pipeline.is_load else self._side_by_side
        state, result = way(plan, upload, options, form, progress, attempt, transaction)
        self._reviews.add([] if options.dry_run else state.doubtful, name)
        _note_queued(attempt, result.receipt if result else None)
        state.stale |= not transaction.catch_up()
        return result if result and result.stale == state.stale else Result.of(state, options, form)

    def was_committed(self, receipt: Receipt) -> bool:
        """Whether the write that a receipt was kept for has taken place. It cannot do so later."""
        if receipt.connection and receipt.mark:
            return was_committed(self._sources.databases[receipt.connection], receipt.mark)
        try:
            return receipt.holds_in(self._sources.settled(receipt.index))
        except NotFound:
            return False

    def _execution(self, options: Run, limits: Limits, transaction: Transaction | None = None) -> Execution:
        now = datetime.now(UTC)
        # SQL Server's `datetime` takes no more than milliseconds.
        as_of = options.moment or now.replace(microsecond=now.microsecond // 1000 * 1000)
        return Execution(self.store, options, as_of, limits, self._group_weights, transaction)

    def _side_by_side(
        self,
        plan: Plan,
        upload: Upload,
        options: Run,
        form: str,
        progress: Progress | None,
        attempt: Attempt | None,
        transaction: Transaction,
    ) -> tuple[RunState, Result | None]:
        """Runs look up side by side. One that has rows to insert then takes a lock, and only for that."""
        rows, execution = upload.read_frame(plan.read), self._execution(options, upload.limits)

        def read(plan: Plan) -> tuple[RunState, Insertion | None]:
            state, insertion = execution.read(
                plan, rows, upload.has_header, progress, partial(_check_header, options, form)
            )
            last = state.plan.steps[-1]
            if insertion and form == XLSX:
                with about(last.label):
                    check_fits_a_sheet(state, options)
            check_keys_fit(shown_keys(state, last), form, options.raw)
            return state, insertion

        if attempt and attempt.committed and (before := _without_written(plan, attempt.committed)):
            state, insertion = read(before)
            if insertion and insertion.repeat(attempt.committed):
                return state, None
        state, insertion = read(plan)
        self._reviews.check_room([] if options.dry_run else state.doubtful)
        if insertion and len(state.pending()):
            with about(plan.steps[-1].label), transaction.locked():
                if options.dry_run:
                    insertion.run(None)
                else:
                    transaction.run(partial(insertion.run, transaction, attempt))
        return state, None

    def _load(
        self,
        plan: Plan,
        upload: Upload,
        options: Run,
        form: str,
        progress: Progress | None,
        attempt: Attempt | None,
        transaction: Transaction,
    ) -> tuple[RunState, Result | None]:
        """Its steps rest on each other's writes, so all of them run within the transaction, and its answer is made."""
        pipeline, parts = plan.pipeline, 1 + bool(plan.outputs)
        keeps = attempt.keep if attempt and not options.dry_run and plan.needs_receipt else None

        def work() -> tuple[RunState, Result]:
            for name in pipeline.indexes if plan.is_fresh else ():
                transaction.entry(name)
            # Only now is it "now", or a run that has waited would end versions before they began.
            execution = self._execution(options, upload.limits, transaction)
            state, insertion = execution.read(
                plan, rows, upload.has_header, share(progress, 0, parts), partial(_check_header, options, form)
            )
            execution.write(state, insertion)
            if plan.outputs:
                write_outputs(state, transaction, share(progress, 1, parts))
            self._reviews.check_room([] if options.dry_run else state.doubtful)
            check_keys_fit(shown_keys(state, None), form, options.raw)
            result, pieces, size = Result.of(state, options, form), [], 0
            for piece in result.answer:
                pieces.append(piece)
                need("answer", size := size + len(piece))
            # The last chance to cancel.
            still_wanted()
            if keeps and (receipt := transaction.receipt()):
                kept = _KeptAnswer(form, result.steps, [zlib.compress(piece, 1) for piece in pieces])
                answer, unqueued = msgspec.msgpack.encode(kept), encoded(state.doubtful)
                keeps(receipt := msgspec.structs.replace(receipt, answer=answer, unqueued=unqueued))
                result = replace(result, receipt=receipt)
            return state, replace(result, answer=pieces)

        upload.optional = plan.optional
        sent = None if pipeline.input else upload.read_frame(plan.read)
        with transaction.locked():
            # Of two runs, the one that reads the later rows writes last.
            rows = upload.read_frame(plan.needed) if sent is None else sent
            check_not_emptied(plan, rows, options.force)
            return transaction.run(work, marked=keeps is not None)


def _note_queued(attempt: Attempt | None, receipt: Receipt | None) -> None:
    if attempt and receipt and receipt.unqueued:
        attempt.keep(msgspec.structs.replace(receipt, unqueued=None))


def _check_header(options: Run, form: str, state: RunState) -> None:
    if form != JSON:
        pipeline_header(state, options)


def _without_written(plan: Plan, receipt: Receipt) -> Plan | None:
    """The plan as it was for the attempt that has left this receipt; None if the pipeline or the key is another now."""
    last, keys = plan.steps[-1].action, receipt.written_keys()
    entry = plan.entries[last.index] if isinstance(last, Insert) and last.index == receipt.index else None
    if entry is None or entry.index.definition.key != keys.names:
        return None
    return replace(
        plan, entries={**plan.entries, receipt.index: replace(entry, index=entry.index.changed(deletes=keys))}
    )
