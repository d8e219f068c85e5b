"""Jobs in the service's database, and their files in the data directory."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sqlalchemy import ColumnElement, select

from app.errors import NotFound
from app.schema import jobs
from app.store import Store

State = Literal["queued", "running", "done", "failed"]

INTERRUPTED = "The service stopped before the job ended. Its writes are all there or all absent. Send it again."
_DAY = 86_400


@dataclass(frozen=True)
class Job:
    id: str
    call: str
    """The method and the path."""
    state: State
    created: float
    finished: float | None = None
    retry_key: str | None = None
    """A hash of the call and its `Idempotency-Key`. A failed job keeps it only if it may have written."""
    request: str | None = None
    """A hash of the options and the body, by which a retry is told from another request with the same key."""
    status: int | None = None
    headers: str | None = None
    """The answer's, as JSON."""
    error: str | None = None


class Records:
    def __init__(self, store: Store, folder: Path, days: float) -> None:
        self._transaction, self._folder, self._seconds = store.transaction, folder, days * _DAY

    def open(self) -> None:
        """No job outlives the process that ran it."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        failed = {"state": "failed", "finished": time.time(), "status": 503, "error": INTERRUPTED}
        with self._transaction() as connection:
            connection.execute(jobs.update().where(jobs.c.finished.is_(None)), failed)
            kept = set(map(self.result, connection.scalars(select(jobs.c.id).where(jobs.c.state == "done"))))
            for job in connection.scalars(
                select(jobs.c.id).where(jobs.c.state == "failed", jobs.c.retry_key.is_not(None))
            ):
                kept |= {self.result(job), self.receipt(job)}
        for path in set(self._folder.iterdir()) - kept:
            path.unlink()

    def upload(self, job: str) -> Path:
        return self._folder / f"{job}.upload"

    def result(self, job: str) -> Path:
        return self._folder / f"{job}.result"

    def receipt(self, job: str) -> Path:
        return self._folder / f"{job}.receipt"

    def add(self, job: Job) -> None:
        with self._transaction() as connection:
            if job.retry_key:
                expired = jobs.c.retry_key == job.retry_key, self._expired()
                connection.execute(jobs.update().where(*expired), {"retry_key": None})
            connection.execute(jobs.insert(), vars(job))

    def save(self, job: Job) -> None:
        with self._transaction() as connection:
            connection.execute(jobs.update().where(jobs.c.id == job.id), vars(job))

    def get(self, job: str) -> Job:
        for found in self._where(jobs.c.id == job):
            return found
        raise NotFound("There is no such job. It may have been deleted, or have expired.")

    def retried(self, retry_key: str) -> Job | None:
        return next(iter(self._where(jobs.c.retry_key == retry_key)), None)

    def all(self) -> list[Job]:
        return self._where(jobs.c.id.is_not(None))

    def delete(self, job: str) -> None:
        with self._transaction() as connection:
            connection.execute(jobs.delete().where(jobs.c.id == job))
        # Windows keeps a file that is being downloaded. The next start removes it.
        for path in (self.receipt(job), self.result(job)):
            with suppress(OSError):
                path.unlink()

    def sweep(self) -> None:
        with self._transaction() as connection:
            expired = connection.scalars(select(jobs.c.id).where(self._expired())).all()
        for job in expired:
            self.delete(job)

    def _expired(self) -> ColumnElement[bool]:
        return jobs.c.finished < time.time() - self._seconds

    def _where(self, condition: ColumnElement[bool]) -> list[Job]:
        query = jobs.select().where(condition, jobs.c.finished.is_(None) | ~self._expired()).order_by(jobs.c.created)
        with self._transaction() as connection:
            return [Job(**row) for row in connection.execute(query).mappings()]
