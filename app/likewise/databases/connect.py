"""Connecting to a configured database. A driver is imported when it is first needed."""

import asyncio
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from likewise.config.connections import ConnectionSettings
from likewise.databases.errors import Unreachable, Unusable, translated
from likewise.databases.libpq import PostgresUrl
from likewise.errors import CannotStart

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

Result = TypeVar("Result")

_DRIVERS = {"mysql": "mysql+pymysql", "mariadb": "mariadb+pymysql", "mssql": "mssql+pymssql"}
_QUICK_SECONDS = 10
LOCK_SECONDS = 5
"""How long to wait for another transaction's lock."""
_MOST_CONNECTIONS, _FEWEST_CONNECTIONS = 10, 4
"""For all workers together, and for each."""
_SILENT_SECONDS = 2


class Database:
    def __init__(self, name: str, settings: ConnectionSettings, workers: int = 1) -> None:
        self.name, self.settings = name, settings
        self.quick_seconds = min(_QUICK_SECONDS, settings.timeout)
        """How long connecting may take, or a statement that reads no rows of the source."""
        text = settings.url.get_secret_value()
        backend = text.partition(":")[0].partition("+")[0]
        self.dialect = "postgresql" if backend == "postgres" else backend
        try:
            if self.dialect == "postgresql":
                self._postgres = PostgresUrl(text)
            else:
                url = make_url(text)
                self._url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        except (ArgumentError, ValueError):
            raise CannotStart(
                f"The setting 'connections.{name}.url' is not a valid URL. Percent-encode the password's symbols."
            ) from None
        self._engine: Engine | None = None
        self._async: AsyncEngine | None = None
        self._silent = 0.0, ""
        """Until when nobody tries to connect, and why."""
        share = max(_MOST_CONNECTIONS // workers, _FEWEST_CONNECTIONS)
        # A run that inserts waits for its index to be read, so the two must not compete for a connection.
        self._callers = threading.Semaphore(share // 3)
        self.readers = min(share - share // 3 - 1, 5)
        """How many indexes may read at once. One more connection watches for changes."""

    def query(self, name: str) -> str:
        if name not in self.settings.queries:
            raise Unusable(
                f"The connection {self.name!r} has no query {name!r}. Add it to its `queries`.", self.settings.queries
            )
        return self.settings.queries[name].strip().rstrip(";")

    def run(self, work: Callable[[Connection], Result]) -> Result:
        """Call `work` in this thread on a new connection, and roll back what it does not commit.

        What a driver raises becomes an error that may be shown. `work` must not call `run` again.
        """
        with self.reserved():
            return asyncio.run(self.run_async(work))

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Wait for the right to open one connection. Those who follow a source have theirs already."""
        if not self._callers.acquire(timeout=self.settings.timeout):
            raise Unreachable(f"The connection {self.name!r} is busy with other calls. Try again when they end.")
        try:
            yield
        finally:
            self._callers.release()

    async def run_async(self, work: Callable[[Connection], Result]) -> Result:
        """`run`, for a caller who has the right to a connection, on an event loop that may be blocked."""
        if self.dialect != "postgresql":
            with self._connecting():
                blocking = self._blocking_engine().connect()
            with translated(self.name), blocking:
                return work(blocking)
        engine = self._async or self._async_engine()
        with translated(self.name, connecting=True):
            connection = await engine.connect()
        # Until it has connected once, an engine has a lock that belongs to one event loop.
        self._async = engine
        with translated(self.name):
            try:
                return await connection.run_sync(work)
            finally:
                await connection.close()

    async def connect_postgres(self) -> Any:
        """One of asyncpg's connections."""
        with self._connecting():
            return await self._postgres.connect(
                self.quick_seconds, statement_cache_size=0, command_timeout=self.settings.timeout
            )

    @contextmanager
    def _connecting(self) -> Iterator[None]:
        """Callers queue for connections, and would each wait in turn for a server that does not answer."""
        began, (until, cause) = time.monotonic(), self._silent
        if began < until:
            raise Unreachable(cause)
        try:
            with translated(self.name, connecting=True):
                yield
        except Unreachable as error:
            if time.monotonic() - began > self.quick_seconds / 2:
                self._silent = time.monotonic() + _SILENT_SECONDS, str(error)
            raise

    def _async_engine(self) -> "AsyncEngine":
        from sqlalchemy.ext.asyncio import create_async_engine

        # Statements get names of their own, or a pooler would mix them up.
        arguments = {"prepared_statement_cache_size": 0, "prepared_statement_name_func": lambda: uuid.uuid4().hex}
        return create_async_engine(
            "postgresql+asyncpg://",
            poolclass=NullPool,
            hide_parameters=True,
            connect_args=arguments | {"async_creator_fn": self.connect_postgres},
        )

    @property
    def file(self) -> Path:
        return Path(self._url.database or "").absolute()

    def open_file(self, waits: bool = True) -> sqlite3.Connection:
        """A misspelt path must not make an empty database."""
        patience = min(LOCK_SECONDS, self.quick_seconds) if waits else 0
        connection = sqlite3.connect(f"{self.file.as_uri()}?mode=rw", patience, uri=True)
        # SQLite checks a table's references only for a connection that asks, where other databases always do.
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    def _blocking_engine(self) -> Engine:
        if self._engine is None:
            url, options = self._url, {"connect_args": self._timeouts()}
            if self.dialect == "sqlite":
                url, options = URL.create("sqlite"), {"creator": self.open_file}  # type: ignore[dict-item]
            try:
                self._engine = create_engine(url, poolclass=NullPool, hide_parameters=True, **options)
            except (ImportError, NoSuchModuleError) as error:
                package = getattr(error, "name", None) or f"SQLAlchemy's dialect for {self.dialect}"
                raise Unusable(f"The connection {self.name!r} lacks its driver. Install {package}.") from None
        return self._engine

    def _timeouts(self) -> dict[str, object]:
        quick, slow = max(int(self.quick_seconds), 1), max(int(self.settings.timeout), 1)
        locks = f"SET SESSION lock_wait_timeout = {LOCK_SECONDS}"
        by_driver: dict[str, dict[str, object]] = {
            "pymysql": {"connect_timeout": quick, "read_timeout": slow, "write_timeout": slow, "init_command": locks},
            "pymssql": {"login_timeout": quick, "timeout": slow},
        }
        timeouts = by_driver.get(self._url.drivername.partition("+")[2], {})
        return {name: value for name, value in timeouts.items() if name not in self._url.query}


class Databases:
    def __init__(self, connections: Mapping[str, ConnectionSettings], workers: int = 1) -> None:
        self._workers = workers
        self._databases = {name: Database(name, settings, workers) for name, settings in connections.items()}

    def add(self, name: str, settings: ConnectionSettings) -> None:
        self._databases[name] = Database(name, settings, self._workers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._databases)

    def __getitem__(self, name: str) -> Database:
        if name not in self._databases:
            raise Unusable(f"The settings have no connection {name!r}. Add it under [connections].", self._databases)
        return self._databases[name]
