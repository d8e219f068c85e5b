"""Running jobs: their turns, their progress and their end. All but `open` and `Running` run on the event loop."""

import asyncio
import logging
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import msgspec
from starlette.responses import Response

from likewise.errors import Conflict, NotFound, Unavailable, trace
from likewise.jobs.records import INTERRUPTED, Job, Records
from likewise.limits.caps import Limits
from likewise.limits.system_memory import release_memory
from likewise.responses.problem import Problem
from likewise.responses.streamed import Pieces
from likewise.state.receipts import Receipt
from likewise_engine.errors import LikewiseError
from likewise_engine.index import Index

log = logging.getLogger("likewise")

_AT_ONCE = 2
"""Each job uses every core. The second turn keeps one long job from holding up all others."""
_WATCH_SECONDS, _SWEEP_SECONDS, _TIDY_SECONDS = 0.25, 15, 3600

SaveAhead = Callable[[Response, Receipt], None]


@dataclass
class Running:
    job: Job
    records: Records
    progress: float = 0.0
    cancelled: bool = False
    saved: weakref.ref[Response] | None = None
    """The answer that is stored."""
    task: "asyncio.Task[None]" = field(init=False)

    def report(self, done: int, total: int) -> None:
        """The work calls this, and so learns that it is to stop."""
        if self.cancelled:
            raise Conflict("The job was cancelled.")
        # The answer is still to be written.
        self.progress = max(self.progress, min(round(done / max(total, 1), 3), 0.99))

    def save_ahead(self, response: Response, receipt: Receipt) -> None:
        """The work calls this just before it commits."""
        try:
            self.save(response)
            self.records.shelf.write(self.job.id, "receipt", [msgspec.msgpack.encode((_headers(response), receipt))])
        except OSError as error:
            raise Unavailable(f"The answer cannot be saved: {error.strerror}. Nothing was written.") from None
        self.records.confirm(self.job.id)

    def save(self, response: Response) -> None:
        if not self.saved or self.saved() is not response:
            pieces = response.drain() if isinstance(response, Pieces) else [response.body]
            self.records.shelf.write(self.job.id, "result", pieces)
            self.saved = weakref.ref(response)
            if isinstance(response, Pieces):
                release_memory()


Work = Callable[[Running], Awaitable[Response]]


class Jobs:
    def __init__(self, records: Records, limits: Limits, settled: Callable[[str], Index]) -> None:
        """`settled` gives an index with all that is committed, and that a dead process's write no longer reaches."""
        self.records, self._limits, self._settled = records, limits, settled
        self._running: dict[str, Running] = {}
        self._turns, self._admission = asyncio.Semaphore(_AT_ONCE), asyncio.Lock()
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

    async def start(self, job: Job, indexes: Collection[str], work: Work, queued: bool) -> Job:
        """The job's upload must be on disk. For a retry, gives the first job instead."""
        if job.retry_key:
            await asyncio.to_thread(self._recover, job.retry_key)
        # A job that is recorded must run, also if its client has gone.
        return await asyncio.shield(self._admit(job, indexes, work, queued))

    async def _admit(self, job: Job, indexes: Collection[str], work: Work, queued: bool) -> Job:
        async with self._admission:
            if self._stopping.is_set():
                raise Unavailable("The service is stopping. Try again when it has restarted.")
            job = replace(job, state="queued" if queued and self._turns.locked() else "running")
            if (first := await asyncio.to_thread(self.records.add, job, indexes, queued)) is not job:
                return first
            self._running[job.id] = running = Running(job, self.records)
            running.task = asyncio.create_task(self._run(running, work, queued))
            self._watching = self._watching or asyncio.create_task(self._watch())
            # Once it has begun, cancelling it runs its `finally`.
            await asyncio.sleep(0)
        return job

    def _recover(self, retry_key: str) -> None:
        first = self.records.retried(retry_key)
        if first and first.state == "failed":
            self.records.settle(first, self._committed(first.id))

    def _committed(self, job: str) -> str | None:
        """The saved answer's headers, if its write was committed. A receipt is whole before the commit begins."""
        with suppress(msgspec.DecodeError, NotFound):
            saved = b"".join(self.records.shelf.read(job, "receipt")[1])
            headers, receipt = msgspec.msgpack.decode(saved, type=tuple[str, Receipt])
            return headers if receipt.holds_in(self._settled(receipt.index)) else None
        return None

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
        if running := self._running.get(job):
            await asyncio.wait([running.task])
            return running.job
        while not (found := (await self.get(job))[0]).finished:
            await asyncio.sleep(_WATCH_SECONDS / 4)
        return found

    async def delete(self, job: str) -> None:
        """Waits until the work has stopped, so that nothing is written afterwards."""
        await asyncio.to_thread(self.records.delete, job)
        if running := self._running.get(job):
            self._cancel(running)
            await asyncio.wait([running.task])
        else:
            while await asyncio.to_thread(self.records.is_going_on, job):
                await asyncio.sleep(_WATCH_SECONDS / 4)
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
                        await self._record_end(running.job)
                    elif running.job.id not in wanted:
                        self._cancel(running)
                if self.records.shared and (news := dict(progress.items() - told.items())):
                    await asyncio.to_thread(self.records.report, news)
                told = progress
        self._watching = None

    async def _run(self, running: Running, work: Work, queued: bool) -> None:
        job = running.job
        ended = replace(job, state="failed", status=503, error=INTERRUPTED)
        try:
            async with self._turns if queued else nullcontext():
                running.job = replace(job, state="running")
                if job.state == "queued":
                    await asyncio.to_thread(self.records.report, {job.id: 0})
                response = await work(running)
                if response.status_code < 400:
                    await asyncio.to_thread(running.save, response)
                    ended = replace(job, state="done", status=200, headers=_headers(response))
                elif not (running.cancelled and self._stopping.is_set()):
                    detail = msgspec.json.decode(response.body, type=Problem).detail
                    ended = replace(ended, status=response.status_code, error=detail)
        except OSError as error:
            log.error("A job's answer could not be saved: %s", trace(error))
            ended = replace(ended, error=f"The work was done, but its answer could not be saved: {error.strerror}.")
        except LikewiseError as error:
            ended = replace(ended, error=f"{error} The job's writes are all there or all absent.")
        finally:
            if ended.state == "failed" and not running.saved:
                ended = replace(ended, retry_key=None)
            ended = replace(ended, finished=time.time())
            # From here on, cancelling must not interrupt it.
            running.cancelled = True
            try:
                await self._record_end(ended)
            except LikewiseError as error:
                # It stays in memory, and `_watch` tries again.
                log.error("A job's end could not be recorded: %s", error)
            running.job = ended

    async def _record_end(self, job: Job) -> None:
        if job.id in self._running:
            with suppress(OSError):
                await asyncio.to_thread(self.records.upload(job.id).unlink)
            await asyncio.to_thread(self.records.end, job)
            self._running.pop(job.id, None)


def _headers(response: Response) -> str:
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return msgspec.json.encode(headers).decode()
