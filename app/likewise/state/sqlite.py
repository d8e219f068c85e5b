"""The state in a SQLite file of the data directory."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Executable, create_engine
from sqlalchemy.exc import DBAPIError

from likewise.state.database import DatabaseDown, ProcessLocks

_BUSY_SECONDS = 10
_BUSY_SECONDS_AMONG_WORKERS = 60
"""Alone, only a backup is ever in the way. Among workers, so is a queue of other writes."""
_PRAGMAS = ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 16777216", "cache_spill = 8000")
"""Until it has changed so many pages, a write keeps them in memory. Those of an index are changed again and again."""


class Sqlite:
    def __init__(self, path: Path, locks: Path | None, presence: int) -> None:
        """`locks` is the folder for lock files, if there are other processes. This one holds `presence` for life."""
        self._path, self._lock = path, threading.Lock()
        self._patience = _BUSY_SECONDS_AMONG_WORKERS if locks else _BUSY_SECONDS
        self.locks: ProcessLocks = _FileLocks(locks) if locks else _Alone()
        self.locks.acquire(presence)
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            creator=self._connect,
            pool_size=2,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        # Left to itself, the driver would run a migration's DDL outside its transaction.
        connection = sqlite3.connect(self._path, self._patience, isolation_level=None, check_same_thread=False)
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def set_up(self, migrate: Callable[[Connection], None]) -> None:
        with _translated(), closing(self._connect()) as connection:
            connection.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
        with self.writing(None) as transaction:
            migrate(transaction)

    @contextmanager
    def writing(self, topic: str | None) -> Iterator[Connection]:
        with _translated(), self._lock, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _translated(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def ask(self, query: Executable) -> Sequence[Any]:
        with _translated(), self._engine.connect() as connection:
            return connection.execute(query).all()

    @cached_property
    def _watching(self) -> sqlite3.Connection:
        return self._connect()

    async def revisions(self, names: Collection[str] | None) -> dict[str, str]:
        # With a write-ahead log, no writer holds a reader up.
        among = "" if names is None else f" WHERE name IN ({','.join('?' * len(names))})"
        with _translated():
            return dict(self._watching.execute(f"SELECT name, revision FROM indexes{among}", list(names or ())))

    def scrub(self, waits: bool = True) -> bool:
        deadline = time.monotonic() + self._patience * waits
        with _translated(), self._lock, closing(self._connect()) as connection:
            connection.execute("PRAGMA busy_timeout = 0")
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.01)
        return True

    def close(self) -> None:
        with self._lock:
            if watching := vars(self).pop("_watching", None):
                watching.close()
            self._engine.dispose()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        raise DatabaseDown(f"The service's database failed ({cause}). Check its disk and file.") from None


class _Alone:
    generation = 0

    def acquire(self, number: int) -> bool:
        return True

    def release(self, number: int) -> None:
        pass

    def is_held(self, number: int) -> bool:
        return False


class _FileLocks:
    generation = 0

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[int, Any] = {}

    def _try(self, number: int) -> Any:
        lock = FileLock(self._folder / f"{number:x}", mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        except OSError as error:
            raise DatabaseDown(f"A lock cannot be taken: {error.strerror}. Check the data directory's disk.") from None
        return lock

    def acquire(self, number: int) -> bool:
        if lock := self._try(number):
            self._held[number] = lock
        return lock is not None

    def release(self, number: int) -> None:
        self._held.pop(number).release()

    def is_held(self, number: int) -> bool:
        if lock := self._try(number):
            lock.release()
        return lock is None
