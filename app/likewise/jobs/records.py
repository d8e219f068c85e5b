"""Jobs in the service's database. Each runs in the process that took it, and any process can ask for it."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, Select, func, select

from likewise.errors import NotFound, Overloaded, Unavailable
from likewise.jobs.answer_store import AnswerStore, Files, Rows
from likewise.limits.caps import Limits
from likewise.state.database import Sql
from likewise.state.receipts import Receipt
from likewise.state.schema import job_indexes, job_parts, jobs
from likewise.state.store import Store, insert_in_parts

State = Literal["queued", "running", "done", "failed"]
Effect = Literal["read", "insert", "write"]
"""What a job does to an index. Only pipelines `insert`."""

INTERRUPTED = "The service stopped before the job ended. Its writes are all there or all absent. Send it again."
_DAY = 86_400
_UNFINISHED = jobs.c.finished.is_(None)
_RECEIPT = job_parts.c.kind == "receipt"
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
    """A hash of the caller, the call and its `Idempotency-Key`."""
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
        self.answers: AnswerStore = Rows(store) if store.is_remote else Files(store, folder)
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

    def add(
        self, job: Job, effects: Mapping[str, Effect], in_background: bool, first: Job | None, receipt: Receipt | None
    ) -> tuple[Job, list[str]]:
        """The job as it is recorded, and the jobs that must end before it begins.

        It takes its retry key over from the `first` job, with that one's receipt. If another has the key, gives that.
        """
        with self._store.transaction("jobs") as connection:
            if job.retry_key:
                same, spent = jobs.c.retry_key == job.retry_key, self._expired() | (jobs.c.id == (first and first.id))
                connection.execute(jobs.update().where(same, spent), {"retry_key": None})
                if other := connection.execute(jobs.select().where(same)).first():
                    return _job(other), []
            earlier = []
            if in_background:
                self._check_room(connection.execute(_QUEUED).scalar_one())
                earlier = list(connection.execute(_writers(effects, "insert", "write")).scalars())
            job = replace(job, state="queued") if earlier else job
            connection.execute(jobs.insert(), vars(job) | {"process": self._store.process})
            # Nobody has been told that a call is accepted while its client still waits.
            _link(connection, job.id, effects if in_background else dict.fromkeys(effects, "read"))
            if receipt:
                _put_receipt(connection, job.id, receipt)
        return job, earlier

    def writers(self, indexes: Collection[str]) -> list[str]:
        """The jobs that have yet to write to these indexes, apart from pipelines."""
        return [job for (job,) in self._store.ask(_writers(indexes, "write"))] if indexes else []

    def link(self, job: str, effects: Mapping[str, Effect]) -> None:
        """The job will be deleted with any of these indexes."""
        linked = {name for (name,) in self._store.ask(select(job_indexes.c.name).where(job_indexes.c.job == job))}
        if more := {name: effect for name, effect in effects.items() if name not in linked}:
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

    def keep_receipt(self, job: str, receipt: Receipt) -> None:
        with self._store.transaction("jobs") as connection:
            # After an outage, another process may have taken this one for dead, and let a retry through.
            if not connection.execute(select(jobs.c.id).where(jobs.c.id == job, _UNFINISHED)).first():
                raise Unavailable(INTERRUPTED)
            _put_receipt(connection, job, receipt)

    def receipt(self, job: str) -> Receipt | None:
        query = select(job_parts.c.data).where(job_parts.c.job == job, _RECEIPT).order_by(job_parts.c.part)
        data = b"".join(part for (part,) in self._store.ask(query))
        # 0.2.0 stored a receipt behind its answer's headers, and beside SQLite in a file.
        with suppress(FileNotFoundError):
            data = data or (self._folder / f"{job}.receipt").read_bytes()
        stored = msgspec.msgpack.decode(data, type=Receipt | tuple[str, Receipt]) if data else None
        return stored[1] if isinstance(stored, tuple) else stored

    def committed(self, job: Job, was_committed: Callable[[Receipt], bool]) -> Receipt | None:
        """What a job that has ended has written."""
        receipt = self.receipt(job.id)
        return receipt if receipt and (job.state != "failed" or was_committed(receipt)) else None

    def has_answer(self, job: str) -> bool:
        """A backup of SQLite leaves the answers out."""
        with suppress(NotFound):
            next(self.answers.read(job)[1], None)
            return True
        return False

    def end(self, job: Job) -> None:
        values = {name: getattr(job, name) for name in ("state", "finished", "status", "headers", "error")}
        with self._store.transaction("jobs") as connection:
            ended = connection.execute(jobs.update().where(jobs.c.id == job.id, ~jobs.c.deleted), values).rowcount
        if not ended:
            self.remove(job.id)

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
        self.answers.remove(job)
        with self._store.transaction("jobs") as connection:
            connection.execute(jobs.delete().where(jobs.c.id == job))
            for table in (job_indexes, job_parts):
                connection.execute(table.delete().where(table.c.job == job))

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
        self.answers.keep_only(select(jobs.c.id).where((jobs.c.state != "failed") | jobs.c.retry_key.is_not(None)))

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


def _writers(indexes: Collection[str], *effects: Effect) -> Select[str]:
    links = select(job_indexes.c.job).where(job_indexes.c.name.in_(list(indexes)), job_indexes.c.effect.in_(effects))
    return select(jobs.c.id).where(_UNFINISHED, links.where(job_indexes.c.job == jobs.c.id).exists())


def _link(connection: Sql, job: str, effects: Mapping[str, Effect]) -> None:
    if effects:
        connection.execute(job_indexes.insert(), [{"job": job, "name": n, "effect": e} for n, e in effects.items()])


def _put_receipt(connection: Sql, job: str, receipt: Receipt) -> None:
    connection.execute(job_parts.delete().where(job_parts.c.job == job, _RECEIPT))
    insert_in_parts(connection, job_parts.insert().values(job=job, kind="receipt"), msgspec.msgpack.encode(receipt))
