"""Running jobs: their order, their progress and their end. All but `open` and `Running` run on the event loop."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from likewise.config.logs import log, told_of
from likewise.errors import Conflict, Overloaded, Unavailable, trace
from likewise.jobs.answer_store import Answer
from likewise.jobs.records import INTERRUPTED, Effect, Job, Records
from likewise.limits.budget import Budget
from likewise.limits.caps import Limits
from likewise.limits.claims import Claim
from likewise.limits.system_memory import release_memory
from likewise.state.receipts import Attempt, Receipt
from likewise_engine.errors import LikewiseError

_AT_ONCE = 2
"""Each job uses every core. The second slot keeps one long job from holding up all others."""
_POLL_SECONDS, _WATCH_SECONDS = 0.05, 0.25
"""How often a process asks for what others do: while a call waits for it, and to report and cancel its own jobs."""
_SWEEP_SECONDS, _TIDY_SECONDS = 15, 3600


@dataclass
class Running:
    job: Job
    operation: "Operation"
    upload: Path
    in_background: bool
    """Otherwise its client waits, and it is a job only so that it can be retried."""
    attempt: Attempt | None = None
    progress: float = 0.0
    cancelled: bool = False
    task: "asyncio.Task[None]" = field(init=False)

    def report(self, done: int, total: int) -> None:
        """The work calls this, and so learns that it is to stop."""
        if self.cancelled:
            raise Conflict("The job was cancelled.")
        # The answer is still to be written.
        self.progress = max(self.progress, min(round(done / max(total, 1), 3), 0.99))


Operation = Callable[[Running, Claim], Awaitable[Answer]]


class Jobs:
    def __init__(
        self, records: Records, limits: Limits, budget: Budget, was_committed: Callable[[Receipt], bool]
    ) -> None:
        self.records, self._limits, self._budget, self._was_committed = records, limits, budget, was_committed
        self._running: dict[str, Running] = {}
        self._slots, self._admission = asyncio.Semaphore(_AT_ONCE), asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._stopping = threading.Event()

    def open(self) -> None:
        # A full disk must not keep the lookups from starting.
        with suppress(LikewiseError):
            self.records.tidy()
        threading.Thread(target=self._sweep, name="sweep-jobs", daemon=True).start()

    def _sweep(self) -> None:
        tidied = time.monotonic()
        while not self._stopping.is_set():
            with suppress(LikewiseError, OSError):
                self.records.sweep()
                if time.monotonic() > tidied + _TIDY_SECONDS:
                    self.records.tidy()
                    tidied = time.monotonic()
            self._stopping.wait(min(_SWEEP_SECONDS, max(self._limits.job_days * 86_400, 1)))

    async def start(self, new: Running, effects: Mapping[str, Effect]) -> Job:
        """The job's upload must be on disk. For a retry, gives the first job instead, if that has or gets an answer."""
        first, receipt = await asyncio.to_thread(self._unanswered, new.job) if new.job.retry_key else (None, None)
        # A job that is recorded must run, also if its client has gone.
        return await asyncio.shield(self._admit(new, effects, first, receipt))

    def _unanswered(self, retry: Job) -> tuple[Job | None, Receipt | None]:
        """The job that this one is to take over from, and what that has written."""
        first = self.records.retried(retry.retry_key or "")
        if first is None or not first.finished or (first.state == "done" and self.records.has_answer(first.id)):
            return None, None
        receipt = self.records.committed(first, self._was_committed)
        return (None, None) if receipt and first.request != retry.request else (first, receipt)

    async def _admit(
        self, new: Running, effects: Mapping[str, Effect], first: Job | None, receipt: Receipt | None
    ) -> Job:
        async with self._admission:
            if self._stopping.is_set():
                raise Unavailable("The service is stopping. Try again when it has restarted.")
            job = replace(new.job, state="queued" if new.in_background and self._slots.locked() else "running")
            new.job, earlier = await asyncio.to_thread(
                self.records.add, job, effects, new.in_background, first, receipt
            )
            if new.job.id == job.id:
                new.attempt = Attempt(receipt, partial(self.records.keep_receipt, job.id)) if job.retry_key else None
                self._running[job.id], new.task = new, asyncio.create_task(self._run(new, earlier))
                self._watching = self._watching or asyncio.create_task(self._watch())
                # Once it has begun, cancelling it runs its `finally`.
                await asyncio.sleep(0)
        return new.job

    @property
    def may_be_busy(self) -> bool:
        return self.records.shared or bool(self._running)

    async def wait_for(self, jobs: Collection[str]) -> None:
        """Until their work has stopped, in whichever process."""
        for job in jobs:
            if running := self._running.get(job):
                await asyncio.wait([running.task])
            else:
                while await asyncio.to_thread(self.records.is_going_on, job):
                    await asyncio.sleep(_POLL_SECONDS)

    async def get(self, job: str) -> tuple[Job, float]:
        """With its progress, from 0 to 1."""
        return self._current(await asyncio.to_thread(self.records.get, job))

    async def all(self, owner: str | None) -> list[tuple[Job, float]]:
        return list(map(self._current, await asyncio.to_thread(self.records.all, owner)))

    def _current(self, job: Job) -> tuple[Job, float]:
        running = None if job.finished else self._running.get(job.id)
        job = running.job if running else job
        return job, 1.0 if job.state == "done" else running.progress if running else job.progress

    async def ended(self, job: str) -> Job:
        running = self._running.get(job)
        await self.wait_for([job])
        return running.job if running else (await self.get(job))[0]

    async def delete(self, job: str) -> None:
        """Waits until the work has stopped, so that nothing is written afterwards."""
        await asyncio.to_thread(self.records.delete, job)
        if running := self._running.get(job):
            self._cancel(running)
        await self.wait_for([job])
        await asyncio.to_thread(self.records.remove, job)

    async def stop(self) -> None:
        self._stopping.set()
        async with self._admission:
            left = list(self._running.values())
        for running in left:
            self._cancel(running)
        if left:
            await asyncio.wait([running.task for running in left])

    def _cancel(self, running: Running) -> None:
        if running.job.state == "queued" and not running.cancelled:
            running.task.cancel()
        running.cancelled = True

    async def _watch(self) -> None:
        """Tell the other processes of this one's progress, and hear of jobs that were deleted."""
        told: dict[str, float] = {}
        while self._running:
            await asyncio.sleep(_WATCH_SECONDS)
            own = list(self._running.values())
            progress = {each.job.id: each.progress for each in own if each.job.state == "running"}
            with suppress(LikewiseError):
                wanted = await asyncio.to_thread(self.records.wanted)
                for running in own:
                    if running.task.done():
                        await self._record_end(running, running.job)
                    elif running.job.id not in wanted:
                        self._cancel(running)
                if self.records.shared and (news := dict(progress.items() - told.items())):
                    await asyncio.to_thread(self.records.report, news)
                told = progress
        self._watching = None

    async def _run(self, running: Running, earlier: Collection[str]) -> None:
        job = running.job
        ended = replace(job, state="failed", status=503, error=INTERRUPTED)
        try:
            await self.wait_for(earlier)
            async with self._slots if running.in_background else nullcontext():
                running.job = replace(job, state="running")
                if job.state == "queued":
                    await asyncio.to_thread(self.records.report, {job.id: 0})
                with closing(Claim(self._budget, running.report if running.in_background else None)) as claim:
                    answer = await self._patiently(running, claim)
                    claim.keep_only(answer.size)
                    await asyncio.to_thread(self._save, job, answer)
                ended = replace(job, state="done", status=200, headers=msgspec.json.encode(answer.headers).decode())
        except Exception as error:
            if not (running.cancelled and self._stopping.is_set()):
                status, detail = told_of(error, "A job")
                ended = replace(ended, status=status, error=detail)
        finally:
            # From here on, cancelling must not interrupt it.
            running.cancelled, ended = True, replace(ended, finished=time.time())
            try:
                await self._record_end(running, ended)
            except LikewiseError as error:
                # It stays in memory, and `_watch` tries again.
                log.error("A job's end could not be recorded: %s", error)
            running.job = ended

    async def _patiently(self, running: Running, claim: Claim) -> Answer:
        """A job that finds no memory has let all of its own go. It waits for enough, and starts again."""
        while True:
            try:
                return await running.operation(running, claim)
            except Overloaded:
                if not running.in_background:
                    raise
            # Other workers may give memory back too, and nothing would tell of that.
            await asyncio.sleep(_POLL_SECONDS)
            while self._budget.taken + claim.wanted > self._budget.size:
                claim.check()
                await asyncio.sleep(_POLL_SECONDS)

    def _save(self, job: Job, answer: Answer) -> None:
        try:
            self.records.answers.write(job.id, answer.drain())
        except (OSError, LikewiseError) as error:
            log.error("A job's answer could not be saved: %s", trace(error))
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            raise Unavailable(f"The work was done, but its answer could not be saved: {cause}") from None
        if not job.retry_key:
            release_memory()

    async def _record_end(self, running: Running, job: Job) -> None:
        if job.id in self._running:
            with suppress(OSError):
                await asyncio.to_thread(running.upload.unlink)
            await asyncio.to_thread(self.records.end, job)
            self._running.pop(job.id, None)
