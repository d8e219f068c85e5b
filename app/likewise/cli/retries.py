"""`likewise run --idempotency-key`. Such a run is recorded as a job, whose receipt a retry finds."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from likewise.errors import Conflict
from likewise.jobs.records import Job, Records
from likewise.pipelines.steps import Pipeline, Run
from likewise.state.receipts import Attempt, Receipt
from likewise.state.store import new_id
from likewise_engine.errors import InvalidInput

_GOING_ON = "Another run with this --idempotency-key has not ended. Try again when it has."


@dataclass(frozen=True)
class Retry:
    """The fields are those of its job."""

    call: str
    key: str
    request: str

    @classmethod
    def of(cls, name: str, key: str, pipeline: Pipeline, options: Run, form: str, rows: bytes | bytearray) -> Self:
        request = hashlib.sha256(ascii((pipeline.as_given(), options.model_dump(exclude_unset=True), form)).encode())
        request.update(rows)
        return cls(f"likewise run {name}", hashlib.sha256(ascii((name, key)).encode()).hexdigest(), request.hexdigest())

    @contextmanager
    def attempt(
        self, records: Records, was_committed: Callable[[Receipt], bool], indexes: Collection[str]
    ) -> Iterator[Attempt]:
        # There may never be a server that removes the expired ones.
        records.sweep()
        if (first := records.retried(self.key)) and not first.finished:
            raise Conflict(_GOING_ON)
        receipt = records.committed(first, was_committed) if first else None
        if first and receipt and first.request != self.request:
            raise InvalidInput("This --idempotency-key was used for another pipeline, input or options. Use a new key.")
        job = Job(new_id(), self.call, "running", time.time(), retry_key=self.key, request=self.request)
        if records.add(job, dict.fromkeys(indexes, "read"), False, first, receipt)[0].id != job.id:
            raise Conflict(_GOING_ON)
        ended = replace(job, state="failed", status=503, error="The command has failed, and has printed why.")
        try:
            yield Attempt(receipt, partial(records.keep_receipt, job.id))
            ended = replace(job, state="done", status=200)
        finally:
            records.end(replace(ended, finished=time.time()))
