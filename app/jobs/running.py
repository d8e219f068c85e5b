"""Running jobs: their turns, their progress and their end. All but `open` and `Running` run on the event loop."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from starlette.responses import Response

from app.errors import Conflict, NotFound, Overloaded, Unavailable, trace
from app.jobs.receipts import Receipt
from app.jobs.records import INTERRUPTED, Job, Records
from app.limits import Limits
from app.memory import release_memory
from app.problems import Problem
from app.responses import Pieces
from indexes.errors import LikewiseError
from indexes.index import Index

log = logging.getLogger("likewise")

_AT_ONCE = 2
"""Each job uses every core. The second turn keeps one long job from holding up all others."""
_SWEEP_SECONDS = 3600


@dataclass
class Running:
    job: Job
    records: Records
    progress: float = 0.0
    cancelled: bool = False
    saved: Response | None = None
    """The answer that is on disk."""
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
            _write([msgspec.msgpack.encode((_headers(response), receipt))], self.records.receipt(self.job.id))
        except OSError as error:
            raise Unavailable(f"The answer cannot be saved: {error.strerror}. Nothing was written.") from None

    def save(self, response: Response) -> None:
        if response is not self.saved:
            pieces = response.drain() if isinstance(response, Pieces) else [response.body]
            _write(pieces, self.records.result(self.job.id))
            self.saved = response
            if isinstance(response, Pieces):
                release_memory()


Work = Callable[[Running], Awaitable[Response]]


class Jobs:
    def __init__(self, records: Records, limits: Limits, fresh: Callable[[str], Index]) -> None:
        """`fresh` gives an index with all that is committed."""
        self.records, self._limits, self._fresh = records, limits, fresh
        self._running: dict[str, Running] = {}
        self._turns, self._admission = asyncio.Semaphore(_AT_ONCE), asyncio.Lock()
        self._stopping = threading.Event()

    def open(self) -> None:
        self.records.open()
        threading.Thread(target=self._sweep, name="sweep-jobs", daemon=True).start()

    def _sweep(self) -> None:
        while not self._stopping.is_set():
            with suppress(LikewiseError):
                self.records.sweep()
            self._stopping.wait(min(_SWEEP_SECONDS, max(self._limits.job_days * 86_400, 1)))

    def check_room(self) -> None:
        if sum(running.job.state == "queued" for running in self._running.values()) >= self._limits.queued_jobs:
            raise Overloaded(
                f"The limit is {self._limits.queued_jobs:,} queued jobs. "
                "Try again when some have ended, or change the setting limits.queued_jobs."
            )

    async def start(self, job: Job, work: Work, queued: bool) -> Job:
        """The job's upload must be on disk. For a retry, gives the first job instead."""
        if job.retry_key:
            await self._recover(job.retry_key)
        async with self._admission:
            if job.retry_key and (first := await asyncio.to_thread(self.records.retried, job.retry_key)):
                return first
            if self._stopping.is_set():
                raise Unavailable("The service is stopping. Try again when it has restarted.")
            if queued:
                self.check_room()
            await asyncio.to_thread(self.records.add, job)
            self._running[job.id] = running = Running(job, self.records)
            running.task = asyncio.create_task(self._run(running, work, queued))
            # Once it has begun, cancelling it runs its `finally`.
            await asyncio.sleep(0)
        return job

    async def _recover(self, retry_key: str) -> None:
        """A job that failed around its commit is done after all, or gives its key up."""
        first = await asyncio.to_thread(self.records.retried, retry_key)
        if first is None or first.state != "failed":
            return
        headers = await asyncio.to_thread(self._committed, first.id)
        async with self._admission:
            if await asyncio.to_thread(self.records.retried, retry_key) == first:
                done = replace(first, state="done", status=200, headers=headers, error=None)
                await asyncio.to_thread(self.records.save, done if headers else replace(first, retry_key=None))

    def _committed(self, job: str) -> str | None:
        """The saved answer's headers, if its write was committed. A receipt is whole before the commit begins."""
        with suppress(FileNotFoundError, msgspec.DecodeError, NotFound):
            headers, receipt = msgspec.msgpack.decode(self.records.receipt(job).read_bytes(), type=tuple[str, Receipt])
            return headers if receipt.holds_in(self._fresh(receipt.index)) else None
        return None

    async def get(self, job: str) -> tuple[Job, float]:
        """With its progress, from 0 to 1."""
        running = self._running.get(job)
        return self._current(running.job if running else await asyncio.to_thread(self.records.get, job))

    async def all(self) -> list[tuple[Job, float]]:
        return list(map(self._current, await asyncio.to_thread(self.records.all)))

    def _current(self, job: Job) -> tuple[Job, float]:
        running = self._running.get(job.id)
        job = running.job if running else job
        return job, 1.0 if job.state == "done" else running.progress if running else 0.0

    async def ended(self, job: str) -> Job:
        if running := self._running.get(job):
            await asyncio.wait([running.task])
            return running.job
        return (await self.get(job))[0]

    async def delete(self, job: str) -> None:
        """Waits until the work has stopped, so that nothing is written afterwards."""
        await self.get(job)
        if running := self._running.get(job):
            self._cancel(running)
            await asyncio.wait([running.task])
            self._running.pop(job, None)
        await asyncio.to_thread(self.records.delete, job)

    async def stop(self) -> None:
        self._stopping.set()
        left = list(self._running.values())
        for running in left:
            self._cancel(running)
        if left:
            await asyncio.wait([running.task for running in left])

    def _cancel(self, running: Running) -> None:
        if running.job.state == "queued" and not running.cancelled:
            running.task.cancel()
        running.cancelled = True

    async def _run(self, running: Running, work: Work, queued: bool) -> None:
        job = running.job
        ended = replace(job, state="failed", status=503, error=INTERRUPTED)
        try:
            async with self._turns if queued else nullcontext():
                running.job = replace(job, state="running")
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
        finally:
            if ended.state == "failed" and not running.saved:
                ended = replace(ended, retry_key=None)
            await self._end(running, replace(ended, finished=time.time()))

    async def _end(self, running: Running, job: Job) -> None:
        try:
            await asyncio.to_thread(self.records.upload(job.id).unlink, missing_ok=True)
            await asyncio.to_thread(self.records.save, job)
            if job.state == "done":
                await asyncio.to_thread(self.records.receipt(job.id).unlink, missing_ok=True)
            del self._running[job.id]
        except (LikewiseError, OSError) as error:
            # It stays in memory, since the database would show it as queued until the next start.
            log.error("A job's end could not be recorded: %s", trace(error))
        running.job = job


def _headers(response: Response) -> str:
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return msgspec.json.encode(headers).decode()


def _write(pieces: Iterable[bytes | memoryview], path: Path) -> None:
    """Whole or not at all."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
