"""The state in PostgreSQL, where several servers can share it.

asyncpg needs an event loop, and the store's callers are plain threads, some with a loop of their own. So statements
run on one loop that is kept for them, and the caller waits.
"""

import asyncio
import threading
import time
import zlib
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import Connection, CursorResult, Executable, event, func, select
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from likewise.databases.errors import diagnose, is_from_database
from likewise.databases.libpq import PostgresUrl
from likewise.errors import CannotStart
from likewise.state.database import DatabaseDown, ProcessLocks, Sql

Result = TypeVar("Result")

SCHEMA = "likewise_state"
_QUICK_SECONDS, _SLOW_SECONDS = 5, 120
_SILENT_SECONDS = 30
"""A process that says nothing for so long loses its locks, as when its machine has vanished."""
_BEAT_SECONDS = 0.5
_RETURN_SECONDS = 3
"""After an outage, the others get this long to take their locks again before they count as dead."""
_TOPICS = 7236838
_SETTINGS = {
    "search_path": SCHEMA,
    # A database that is tuned for loading may acknowledge commits that a crash then undoes.
    "synchronous_commit": "on",
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": f"{_SILENT_SECONDS}s",
    "tcp_keepalives_idle": str(_SILENT_SECONDS // 2),
    "tcp_keepalives_interval": str(_SILENT_SECONDS // 6),
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": f"{_SILENT_SECONDS}s",
}


class Postgres:
    def __init__(self, url: str, presence: int) -> None:
        """This process holds the lock `presence` for life."""
        try:
            if url.partition(":")[0].partition("+")[0] not in ("postgresql", "postgres"):
                raise ValueError
            self._url = PostgresUrl(url)
        except ValueError:
            raise CannotStart(
                "The setting 'database' is not valid. Write it as postgresql://user:password@host/database, "
                "and percent-encode the password's symbols."
            ) from None
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="state", daemon=True).start()
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            pool_size=4,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self._engine.sync_engine, "checkout", _refuse_closed)
        self._watching: Any = None
        self._session = _Session(self._connect, self._run, presence)
        self.locks: ProcessLocks = self._session

    async def _connect(self) -> Any:
        try:
            return await self._url.connect(
                timeout=_QUICK_SECONDS,
                command_timeout=_SLOW_SECONDS,
                server_settings=_SETTINGS,
                # A standby lags, and its locks keep out nobody on the primary.
                target_session_attrs="primary",
            )
        except asyncpg.TargetServerAttributeNotMatched:
            raise DatabaseDown("The service's database is a standby. Name the primary in `database`.") from None
        except Exception as error:
            # Also what is wrong with the URL, which the error may quote.
            raise _down(error) from None

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        with _translated():
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def set_up(self, migrate: Callable[[Connection], None]) -> None:
        def prepare(connection: Connection) -> None:
            connection.execute(_wait_for("schema"))
            # Even with IF NOT EXISTS it takes a right that a role with a ready-made schema need not have.
            if not connection.scalar(select(func.to_regnamespace(SCHEMA).is_not(None))):
                connection.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}")
            migrate(connection)

        async def set_up() -> None:
            async with self._engine.begin() as connection:
                await connection.run_sync(prepare)
            await self._session.start()

        self._run(set_up())

    @contextmanager
    def _transaction(self, isolation: str) -> Iterator[Sql]:
        async def begin() -> AsyncConnection:
            return await (await self._engine.connect()).execution_options(isolation_level=isolation)

        async def commit() -> None:
            await connection.commit()
            await connection.close()

        connection = self._run(begin())
        try:
            yield _Waiting(connection, self._run)
            self._run(commit())
        except BaseException:
            with suppress(DatabaseDown):
                self._run(connection.close())
            raise

    @contextmanager
    def writing(self, topic: str | None) -> Iterator[Sql]:
        with self._transaction("READ COMMITTED") as connection:
            if topic:
                connection.execute(_wait_for(topic))
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        with self._transaction("REPEATABLE READ") as connection:
            yield connection

    def ask(self, query: Executable) -> Sequence[Any]:
        async def ask() -> Sequence[Any]:
            async with self._engine.connect() as connection:
                await connection.execution_options(isolation_level="AUTOCOMMIT")
                return (await connection.execute(query)).all()

        async def soon() -> Sequence[Any]:
            # Cancelling a statement waits for the server, and the caller must not.
            task = asyncio.create_task(ask())
            try:
                return await asyncio.wait_for(asyncio.shield(task), _QUICK_SECONDS)
            finally:
                task.cancel()

        try:
            return self._run(soon())
        except DatabaseDown as error:
            if _NO_ANSWER in str(error):
                raise
            # One lost connection is no outage.
            return self._run(soon())

    async def revisions(self, names: Collection[str] | None) -> dict[str, str]:
        """One call at a time. It has a connection of its own, which spares it two changes of thread."""
        among = () if names is None else (names,)
        query = "SELECT name, revision FROM indexes" + " WHERE name = ANY ($1)" * len(among)
        with _translated():
            while True:
                was_open, self._watching = self._watching, self._watching or await self._connect()
                try:
                    return dict(await self._watching.fetch(query, *among, timeout=_QUICK_SECONDS))
                except Exception as error:
                    self._watching.terminate()
                    self._watching = None
                    if isinstance(error, TimeoutError) or not was_open:
                        raise

    def scrub(self, waits: bool = True) -> bool:
        """That is up to the server's vacuum."""
        return True

    def close(self) -> None:
        async def close() -> None:
            self._session.stop()
            await asyncio.wait_for(self._engine.dispose(), _QUICK_SECONDS)

        with suppress(DatabaseDown):
            self._run(close())


@dataclass
class _Waiting:
    connection: AsyncConnection
    run: Callable[[Coroutine[Any, Any, CursorResult[Any]]], CursorResult[Any]]

    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        return self.run(self.connection.execute(statement, parameters))

    def exec_driver_sql(self, statement: str, parameters: Sequence[tuple[Any, ...]]) -> object:
        numbered = statement.replace("?", "${}").format(*range(1, statement.count("?") + 1))
        return self.run(self.connection.exec_driver_sql(numbered, parameters))


class _Session:
    """The connection that holds all this process's advisory locks."""

    def __init__(
        self, connect: Callable[[], Awaitable[Any]], run: Callable[[Coroutine[Any, Any, bool]], bool], presence: int
    ) -> None:
        self._connect, self._run, self._presence = connect, run, presence
        self._connection: Any = None
        self._lock = asyncio.Lock()
        self._beating: asyncio.Task[None] | None = None
        self._back_at = float("-inf")
        self.generation = 0

    async def start(self) -> None:
        await self._beat()
        self._beating = asyncio.create_task(self._keep_beating())

    def stop(self) -> None:
        if self._beating:
            self._beating.cancel()
        self._drop()

    def acquire(self, number: int) -> bool:
        return self._run(self._ask("pg_try_advisory_lock", number))

    def release(self, number: int) -> None:
        # A failure ends the session, and so releases it too.
        with suppress(DatabaseDown):
            self._run(self._ask("pg_advisory_unlock", number))

    def is_held(self, number: int) -> bool:
        free = self._run(self._ask("pg_try_advisory_xact_lock_shared", number))
        return not free or time.monotonic() < self._back_at + _RETURN_SECONDS

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(DatabaseDown), _translated():
                await self._beat()

    async def _beat(self) -> None:
        # A session may take its own lock again, so this is also the sign of life.
        await self._ask("pg_try_advisory_lock", self._presence)

    async def _ask(self, function: str, number: int) -> bool:
        generation = self.generation
        async with self._lock:
            if generation != self.generation:
                # Each of those who wait would otherwise run into the same timeout, one after the other.
                raise _down(ConnectionError())
            try:
                if not self._connection or self._connection.is_closed():
                    await self._open()
                return bool(
                    await self._connection.fetchval(f"SELECT {function}($1::int8)", number, timeout=_QUICK_SECONDS)
                )
            except Exception:
                self._drop()
                raise

    async def _open(self) -> None:
        if self._connection:
            self._drop()
        self._connection = connection = await self._connect()
        if self.generation:
            self._back_at = time.monotonic()
        if connection.get_server_version().major >= 14:
            await connection.execute(f"SET idle_session_timeout = '{_SILENT_SECONDS}s'", timeout=_QUICK_SECONDS)

    def _drop(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None
        self.generation += 1


def _refuse_closed(connection: Any, *_: object) -> None:
    """The loop has seen it being closed while it lay in the pool, so no ping is needed."""
    if connection.driver_connection.is_closed():
        raise DisconnectionError


def _wait_for(topic: str) -> Executable:
    return select(func.pg_advisory_xact_lock(_TOPICS, zlib.crc32(topic.encode()) >> 1))


_NO_ANSWER = diagnose(TimeoutError())[1]


def _down(error: BaseException) -> DatabaseDown:
    return DatabaseDown(
        f"The service's database cannot be used ({diagnose(error)[1]}). "
        "Check that it is running, and the setting `database`."
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_from_database(error):
            raise _down(error) from None
        raise
