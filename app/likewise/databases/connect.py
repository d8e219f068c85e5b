"""Connecting to a configured database. A driver is imported when it is first needed."""

import asyncio
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from likewise.config.connections import ConnectionSettings
from likewise.databases.errors import Unusable, translated
from likewise.errors import CannotStart

Result = TypeVar("Result")

_DRIVERS = {"mysql": "mysql+pymysql", "mariadb": "mariadb+pymysql", "mssql": "mssql+pymssql"}
_QUICK_SECONDS = 10
LOCK_SECONDS = 5
"""How long to wait for another transaction's lock."""


def asyncpg_dsn(given: URL) -> str:
    # asyncpg reads libpq's options from a URL, and would send those that it does not know to the server.
    url = given.set(drivername="postgresql").difference_update_query(["ssl", "connect_timeout"])
    if "ssl" in given.query:
        url = url.update_query_dict({"sslmode": given.query["ssl"]})
    if "application_name" not in url.query:
        url = url.update_query_dict({"application_name": "likewise"})
    return url.render_as_string(hide_password=False)


class Database:
    def __init__(self, name: str, settings: ConnectionSettings) -> None:
        self.name, self.settings = name, settings
        self.quick_seconds = min(_QUICK_SECONDS, settings.timeout)
        """How long connecting may take, or a statement that reads no rows of the source."""
        try:
            url = make_url(settings.url.get_secret_value())
        except (ArgumentError, ValueError):
            raise CannotStart(
                f"The setting 'connections.{name}.url' is not a valid URL. Percent-encode the password's symbols."
            ) from None
        self.dialect = "postgresql" if url.get_backend_name() == "postgres" else url.get_backend_name()
        self._url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        self._engine: Engine | None = None

    def run(self, work: Callable[[Connection], Result]) -> Result:
        """Call `work` in this thread on a new connection, and roll back what it does not commit.

        What a driver raises becomes an error that may be shown. `work` must not call `run` again.
        """
        return asyncio.run(self.run_async(work))

    async def run_async(self, work: Callable[[Connection], Result]) -> Result:
        """`run`, on an event loop that may be blocked."""
        if self.dialect != "postgresql":
            with translated(self.name, connecting=True):
                blocking = self._blocking_engine().connect()
            with translated(self.name), blocking:
                return work(blocking)
        from sqlalchemy.ext.asyncio import create_async_engine

        # Statements get names of their own, or a pooler would mix them up. An engine belongs to one event loop.
        unpooled = {"prepared_statement_cache_size": 0, "prepared_statement_name_func": lambda: uuid.uuid4().hex}
        arguments = self.asyncpg_arguments() | unpooled
        engine = create_async_engine(
            "postgresql+asyncpg://", poolclass=NullPool, hide_parameters=True, connect_args=arguments
        )
        with translated(self.name, connecting=True):
            connection = await engine.connect()
        with translated(self.name):
            try:
                return await connection.run_sync(work)
            finally:
                await connection.close()

    def asyncpg_arguments(self) -> dict[str, Any]:
        return {
            "dsn": asyncpg_dsn(self._url),
            "statement_cache_size": 0,
            "timeout": self.quick_seconds,
            "command_timeout": self.settings.timeout,
        }

    @property
    def file(self) -> Path:
        return Path(self._url.database or "").absolute()

    def open_file(self) -> sqlite3.Connection:
        """A misspelt path must not make an empty database."""
        return sqlite3.connect(f"{self.file.as_uri()}?mode=rw", min(LOCK_SECONDS, self.quick_seconds), uri=True)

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
    def __init__(self, connections: Mapping[str, ConnectionSettings]) -> None:
        self._databases = {name: Database(name, settings) for name, settings in connections.items()}

    def add(self, name: str, settings: ConnectionSettings) -> None:
        self._databases[name] = Database(name, settings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._databases)

    def __getitem__(self, name: str) -> Database:
        if name not in self._databases:
            raise Unusable(f"The settings have no connection {name!r}. Add it under [connections].", self._databases)
        return self._databases[name]
