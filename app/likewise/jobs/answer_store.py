"""Where jobs' answers and receipts are kept, so that every process can read them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, Protocol, get_args

from sqlalchemy import Select, func, select

from likewise.errors import NotFound
from likewise.state.schema import job_parts
from likewise.state.store import Store

Kind = Literal["result", "receipt"]

_PIECE, _PART = 1 << 20, 4 << 20
_GONE = "The job's answer is no longer stored. Send the call again."


class Shelf(Protocol):
    def write(self, job: str, kind: Kind, pieces: Iterable[bytes | memoryview]) -> None:
        """Whole or not at all."""

    def read(self, job: str, kind: Kind) -> tuple[int, Iterator[bytes]]:
        """The size and the pieces, or `NotFound`."""

    def remove(self, job: str, kinds: Iterable[Kind] = get_args(Kind)) -> None: ...

    def keep_only(self, jobs: Select[str]) -> None: ...


class Files:
    """Beside a SQLite database, whose one writer must not be kept busy with gigabytes."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder

    def write(self, job: str, kind: Kind, pieces: Iterable[bytes | memoryview]) -> None:
        partial = self._folder / f"{job}.partial"
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / f"{job}.{kind}")
        finally:
            partial.unlink(missing_ok=True)

    def read(self, job: str, kind: Kind) -> tuple[int, Iterator[bytes]]:
        try:
            file = (self._folder / f"{job}.{kind}").open("rb")
        except FileNotFoundError:
            raise NotFound(_GONE) from None
        return os.fstat(file.fileno()).st_size, _pieces(file)

    def remove(self, job: str, kinds: Iterable[Kind] = get_args(Kind)) -> None:
        # Windows keeps a file that is being downloaded. The next start removes it.
        for kind in (*kinds, "partial"):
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

    def write(self, job: str, kind: Kind, pieces: Iterable[bytes | memoryview]) -> None:
        with self._store.transaction() as connection:
            connection.execute(job_parts.delete().where(job_parts.c.job == job, job_parts.c.kind == kind))
            for part, data in enumerate(_parts(pieces)):
                connection.execute(job_parts.insert(), {"job": job, "kind": kind, "part": part, "data": data})

    def read(self, job: str, kind: Kind) -> tuple[int, Iterator[bytes]]:
        own = job_parts.c.job == job, job_parts.c.kind == kind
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

    def remove(self, job: str, kinds: Iterable[Kind] = get_args(Kind)) -> None:
        with self._store.transaction() as connection:
            connection.execute(job_parts.delete().where(job_parts.c.job == job, job_parts.c.kind.in_(list(kinds))))

    def keep_only(self, jobs: Select[str]) -> None:
        with self._store.transaction() as connection:
            connection.execute(job_parts.delete().where(job_parts.c.job.not_in(jobs)))


def _parts(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """At least one."""
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _PART):
            if len(held) >= _PART:
                yield bytes(held)
                held.clear()
            held += piece[start : start + _PART]
    yield bytes(held)
