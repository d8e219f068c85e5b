"""Where jobs' answers are kept, so that every process can read them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from sqlalchemy import Select, func, select

from likewise.errors import NotFound
from likewise.state.schema import job_parts
from likewise.state.store import Store

_PIECE, _PART = 1 << 20, 4 << 20
_GONE = "The job's answer is no longer stored. Send the call again."
_RESULT = job_parts.c.kind == "result"


@dataclass(slots=True)
class Answer:
    """It is made whole before any of it is sent, so that an error can still be told."""

    headers: dict[str, str]
    pieces: list[bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    def drain(self) -> Iterator[bytes]:
        """The pieces, each of which is let go as soon as it has been used."""
        self.pieces.reverse()
        while self.pieces:
            yield self.pieces.pop()


class AnswerStore(Protocol):
    def write(self, job: str, pieces: Iterable[bytes]) -> None:
        """Whole or not at all."""

    def read(self, job: str) -> tuple[int, Iterator[bytes]]:
        """The size and the pieces, or `NotFound`."""

    def remove(self, job: str) -> None: ...

    def keep_only(self, jobs: Select[str]) -> None: ...


class Files:
    """Beside a SQLite database, whose one writer must not be kept busy with gigabytes."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder

    def write(self, job: str, pieces: Iterable[bytes]) -> None:
        partial = self._folder / f"{job}.partial"
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / f"{job}.result")
        finally:
            partial.unlink(missing_ok=True)

    def read(self, job: str) -> tuple[int, Iterator[bytes]]:
        try:
            file = (self._folder / f"{job}.result").open("rb")
        except FileNotFoundError:
            raise NotFound(_GONE) from None
        return os.fstat(file.fileno()).st_size, _pieces(file)

    def remove(self, job: str) -> None:
        # Windows keeps a file that is being downloaded. The next start removes it.
        for kind in ("result", "receipt", "partial"):
            with suppress(OSError):
                (self._folder / f"{job}.{kind}").unlink()

    def keep_only(self, jobs: Select[str]) -> None:
        there = {path.stem for path in self._folder.iterdir() if path.suffix != ".upload"}
        for job in there - {job for (job,) in self._store.ask(jobs)}:
            self.remove(job)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(_PIECE):
            yield piece


class Rows:
    """In PostgreSQL, since servers share no disk."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def write(self, job: str, pieces: Iterable[bytes]) -> None:
        with self._store.transaction() as connection:
            for part, data in enumerate(_parts(pieces)):
                connection.execute(job_parts.insert(), {"job": job, "kind": "result", "part": part, "data": data})

    def read(self, job: str) -> tuple[int, Iterator[bytes]]:
        own = job_parts.c.job == job, _RESULT
        ((count, size),) = self._store.ask(select(func.count(), func.sum(func.length(job_parts.c.data))).where(*own))
        if not count:
            raise NotFound(_GONE)

        def pieces() -> Iterator[bytes]:
            for part in range(count):
                with self._store.reading() as connection:
                    data = connection.execute(select(job_parts.c.data).where(*own, job_parts.c.part == part)).scalar()
                if data is None:
                    raise NotFound(_GONE)
                yield data

        return size, pieces()

    def remove(self, job: str) -> None:
        with self._store.transaction() as connection:
            connection.execute(job_parts.delete().where(job_parts.c.job == job, _RESULT))

    def keep_only(self, jobs: Select[str]) -> None:
        with self._store.transaction() as connection:
            connection.execute(job_parts.delete().where(job_parts.c.job.not_in(jobs), _RESULT))


def _parts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """At least one."""
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _PART):
            if len(held) >= _PART:
                yield bytes(held)
                held.clear()
            held += piece[start : start + _PART]
    yield bytes(held)
