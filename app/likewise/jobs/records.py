"""Jobs in the service's database. Each runs in the process that took it, and any process can ask for it."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from likewise.errors import NotFound, Overloaded, Unavailable
from likewise.jobs.answer_store import Files, Rows, Shelf
from likewise.limits.caps import Limits
from likewise.state.database import Sql
from likewise.state.schema import job_indexes, jobs
from likewise.state.store import Store

State = Literal["queued", "running", "done", "failed"]

INTERRUPTED = "The service stopped before the job ended. Its writes are all there or all absent. Send it again."
_DAY = 86_400
_UNFINISHED = jobs.c.finished.is_(None)
_QUEUED = select(func.count()).where(_UNFINISHED, jobs.c.state == "queued")


@dataclass(frozen=True)
class Job:
    id: str
    call: str
    """The method and the path."""
    state: State
    created: float
    finished: float | None = None
    retry_key: str | None = None
    """A hash of the caller, the call and its `Idempotency-Key`. A failed job keeps it only if it may have written."""
    request: str | None = None
    """A hash of the options and the body, by which a retry is told from another request with the same key."""
    status: int | None = None
    headers: str | None = None
    """The answer's, as JSON."""
    error: str | None = None
    owner: str | None = None
    """The caller's id."""
    process: str | None = None
    progress: float = 0.0
    deleted: bool = False
    """Nobody sees it any more. It is removed once its work has stopped."""


def no_such_job() -> NotFound:
    return NotFound("There is no such job. It may have expired, or have been deleted, alone or with its index.")


class Records:
    def __init__(self, store: Store, folder: Path, limits: Limits) -> None:
        self._store, self._folder, self._limits = store, folder, limits
        self.shared = store.shared
        self.shelf: Shelf = Rows(store) if store.is_remote else Files(store, folder)
        folder.mkdir(mode=0o700, exist_ok=True)

    def upload(self, job: str) -> Path:
        return self._folder / f"{job}.{self._store.process}.upload"

    def check_room(self) -> None:
        if self._store.ask(_QUEUED)[0][0] >= self._limits.queued_jobs:
            self.reap()
            self._check_room(self._store.ask(_QUEUED)[0][0])

    def _check_room(self, queued: int) -> None:
        if queued >= self._limits.queued_jobs:
            raise Overloaded(
                f"The limit is {self._limits.queued_jobs:,} queued jobs. "
                "Try again when some have ended, or change the setting limits.queued_jobs."
            )

    def add(self, job: Job, indexes: Collection[str], needs_room: bool) -> Job:
        """For a retry, gives the first job instead."""
        with self._store.transaction("jobs") as connection:
            if job.retry_key:
                same = jobs.c.retry_key == job.retry_key
                connection.execute(jobs.update().where(same, self._expired()), {"retry_key": None})
                if first := connection.execute(jobs.select().where(same)).first():
                    return _job(first)
            if needs_room:
                self._check_room(connection.execute(_QUEUED).scalar_one())
            connection.execute(jobs.insert(), vars(job) | {"process": self._store.process})
            _link(connection, job.id, indexes)
        return job

    def link(self, job: str, indexes: Collection[str]) -> None:
        """The job will be deleted with any of these indexes."""
        linked = self._store.ask(select(job_indexes.c.name).where(job_indexes.c.job == job))
        if more := set(indexes) - {name for (name,) in linked}:
            with self._store.transaction("jobs") as connection:
                _link(connection, job, more)

    def report(self, progress: Mapping[str, float]) -> None:
        """These jobs are running."""
        with self._store.transaction("jobs") as connection:
            for job, share in progress.items():
                connection.execute(
                    jobs.update().where(jobs.c.id == job, _UNFINISHED), {"state": "running", "progress": share}
                )

    def wanted(self) -> set[str]:
        """The jobs of this process that are to go on."""
        query = select(jobs.c.id).where(_UNFINISHED, jobs.c.process == self._store.process, ~jobs.c.deleted)
        return {job for (job,) in self._store.ask(query)}

    def confirm(self, job: str) -> None:
        """After an outage, another process may have taken this one for dead, and let a retry through."""
        if not self._store.ask(select(jobs.c.id).where(jobs.c.id == job, _UNFINISHED)):
            raise Unavailable(INTERRUPTED)

    def end(self, job: Job) -> None:
        values: dict[str, object] = {name: getattr(job, name) for name in ("state", "finished", "status", "headers")}
        values |= {"error": job.error} | ({} if job.retry_key else {"retry_key": None})
        with self._store.transaction("jobs") as connection:
            ended = connection.execute(jobs.update().where(jobs.c.id == job.id, ~jobs.c.deleted), values).rowcount
        if not ended:
            self.remove(job.id)
        elif job.state == "done" and job.retry_key:
            self.shelf.remove(job.id, ["receipt"])

    def settle(self, job: Job, headers: str | None) -> None:
        """A job that failed around its commit is done after all, with these headers, or gives its key up."""
        done = {"state": "done", "status": 200, "headers": headers, "error": None}
        unsettled = jobs.c.id == job.id, jobs.c.state == "failed", jobs.c.retry_key == job.retry_key
        with self._store.transaction("jobs") as connection:
            connection.execute(jobs.update().where(*unsettled), done if headers else {"retry_key": None})

    def get(self, job: str) -> Job:
        for found in self._where(jobs.c.id == job):
            return found
        raise no_such_job()

    def retried(self, retry_key: str) -> Job | None:
        return next(iter(self._where(jobs.c.retry_key == retry_key)), None)

    def all(self, owner: str | None) -> list[Job]:
        return self._where(jobs.c.id.is_not(None) if owner is None else jobs.c.owner == owner)

    def counts(self) -> dict[State, int]:
        return dict(self._store.ask(select(jobs.c.state, func.count()).where(self._kept()).group_by(jobs.c.state)))

    def delete(self, job: str) -> None:
        with self._store.transaction("jobs") as connection:
            connection.execute(jobs.update().where(jobs.c.id == job), {"deleted": True, "retry_key": None})

    def is_going_on(self, job: str) -> bool:
        running = self._store.ask(select(jobs.c.process).where(jobs.c.id == job, _UNFINISHED))
        return any(self._store.locks.is_alive(process or "") for (process,) in running)

    def remove(self, job: str) -> None:
        self.shelf.remove(job)
        with self._store.transaction("jobs") as connection:
            connection.execute(jobs.delete().where(jobs.c.id == job))
            connection.execute(job_indexes.delete().where(job_indexes.c.job == job))

    def reap(self) -> bool:
        """Fail the jobs of processes that have died, and say whether there were any."""
        processes = self._store.ask(select(jobs.c.process).where(_UNFINISHED).distinct())
        dead = [process for (process,) in processes if not self._store.locks.is_alive(process or "")]
        failed = {"state": "failed", "finished": time.time(), "status": 503, "error": INTERRUPTED, "progress": 0}
        for process in dead:
            with self._store.transaction("jobs") as connection:
                connection.execute(jobs.update().where(_UNFINISHED, jobs.c.process == process), failed)
        return bool(dead)

    def sweep(self) -> None:
        """Remove the jobs that have expired or were deleted, and the uploads of processes that have died."""
        self.reap()
        for path in self._folder.glob("*.upload"):
            if not self._store.locks.is_alive(path.stem.partition(".")[2]):
                with suppress(OSError):
                    path.unlink()
        for condition in (self._expired(), jobs.c.deleted & ~_UNFINISHED):
            for (job,) in self._store.ask(select(jobs.c.id).where(condition)):
                self.remove(job)

    def tidy(self) -> None:
        """Remove what crashes have left."""
        self.sweep()
        self.shelf.keep_only(select(jobs.c.id).where((jobs.c.state != "failed") | jobs.c.retry_key.is_not(None)))

    def _expired(self) -> ColumnElement[bool]:
        return jobs.c.finished < time.time() - self._limits.job_days * _DAY

    def _kept(self) -> ColumnElement[bool]:
        return ~jobs.c.deleted & (_UNFINISHED | ~self._expired())

    def _where(self, condition: ColumnElement[bool]) -> list[Job]:
        query = jobs.select().where(condition, self._kept()).order_by(jobs.c.created)
        rows = self._store.ask(query)
        if any(row.finished is None and row.process != self._store.process for row in rows) and self.reap():
            rows = self._store.ask(query)
        return list(map(_job, rows))


def _job(row: Any) -> Job:
    return Job(**row._mapping)


def _link(connection: Sql, job: str, indexes: Collection[str]) -> None:
    if indexes:
        connection.execute(job_indexes.insert(), [{"job": job, "name": name} for name in indexes])
