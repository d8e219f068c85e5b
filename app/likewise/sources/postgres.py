"""Reading from PostgreSQL with asyncpg: everything, or what its triggers have logged."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import Connection

from likewise.databases.connect import LOCK_SECONDS, Database
from likewise.databases.describe import SourceTable, TableName, locate_columns, quote
from likewise.databases.errors import Forbidden, Locked, Unreachable, Unusable, translated
from likewise.databases.postgres_copy import column_names, copy_rows
from likewise.databases.postgres_types import SESSION, Column, column_types
from likewise.sources import postgres_triggers
from likewise.sources.postgres_triggers import BEGIN, INSTALLED, STATE, Triggers
from likewise.sources.postgres_watch import Seen, Subscription
from likewise.sources.reader import MOST_KEYS, Cursor, Reader, Reading, needs_dba
from likewise.sources.seats import Seat
from likewise_engine.tables.table import Table

Result = TypeVar("Result")

_PRUNE_SECONDS = 60
_BRIEFLY = "SET LOCAL lock_timeout = '100ms'"
"""The follower tries again, and meanwhile leaves the connection to other indexes."""


@asynccontextmanager
async def _connected(database: Database) -> AsyncIterator[Any]:
    connection = await database.connect_postgres()
    try:
        with translated(database.name):
            yield connection
    finally:
        connection.terminate()


class PostgresReader(Reader):
    async def read(self, seat: Seat, cursor: Cursor | None) -> Reading:
        await seat.disconnect()
        if self.source.table:
            table, names = await self._describe()
        relation = table.name.quoted if self.source.table else f"({self.query}\n)"
        async with _connected(self.database) as connection:
            # Finding the types takes the locks, so the rows' snapshot is later than any TRUNCATE that was running.
            await connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; {_BRIEFLY}; {SESSION}")
            if self.source.query:
                names = locate_columns(self.names, await column_names(connection, relation))
            rows = await self._rows(connection, await column_types(connection, relation, names), f"{relation} r")
            await connection.close()
            return Reading(rows)

    async def _describe(self) -> tuple[SourceTable, list[str]]:
        def work(connection: Connection) -> tuple[SourceTable, list[str]]:
            connection.exec_driver_sql(_BRIEFLY)
            return self.describe(connection)

        with translated(self.database.name):
            return await self._quickly(self.database.run_async(work))

    async def _quickly(self, statement: Awaitable[Result]) -> Result:
        """A peer that hangs closes nothing."""
        async with asyncio.timeout(self.database.quick_seconds):
            return await statement

    async def _rows(self, connection: Any, columns: Sequence[Column], source: str) -> Table:
        texts = ", ".join(column.text(f"r.{quote(column.name)}") for column in columns)
        return await copy_rows(connection, f"SELECT {texts} FROM {source}", self.names, columns, self.limits)


class _OutOfRepair(Exception):
    pass


class PostgresLogReader(PostgresReader):
    """The cursor is a snapshot and the catalog's fingerprint. Ids would not do, since they commit out of order."""

    interval = 1.0

    _triggers: Triggers
    _names: list[str]
    _is_described = False
    _subscription: Subscription | None = None
    _columns: tuple[str, list[Column]] = ("", [])
    """With the fingerprint that they belong to."""
    _pruned_at = float("-inf")

    async def prepare(self, seat: Seat) -> None:
        await self._attempt(seat, lambda connection: self._repair(connection, self.source.notify))

    async def read(self, seat: Seat, cursor: Cursor | None) -> Reading:
        if self._is_described:
            try:
                return await self._attempt(seat, lambda connection: self._read(connection, cursor))
            except Locked:
                raise
            except (_OutOfRepair, Unusable, Unreachable):
                # A lost connection is made again, and for any other fault the table is looked at anew.
                pass
        await self._attempt(seat, self._repair)
        try:
            return await self._attempt(seat, lambda connection: self._read(connection, cursor))
        except _OutOfRepair:
            raise Locked("The source's table or its triggers keep being altered. Try again when that ends.") from None

    def close(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            subscription.cancel()

    async def _attempt(self, seat: Seat, work: Callable[[Any], Awaitable[Result]]) -> Result:
        if self._subscription:
            self._subscription.seen = None
        if not self._is_described:
            await seat.disconnect()
            table, self._names = await self._describe()
            self.watched = table.name, self._names[: len(self.key)]
            self._triggers, self._is_described = Triggers(*self.watched), True
        try:
            with translated(self.database.name):
                seat.connection = seat.connection or await self.database.connect_postgres()
                try:
                    return await work(seat.connection)
                except asyncpg.LockNotAvailableError:
                    await self._quickly(seat.connection.execute("ROLLBACK"))
                    raise
        except BaseException as error:
            # Waiting for a lock is no reason to connect and describe again, unless it was for a repair.
            if not isinstance(error, Locked) or not seat.connection or seat.connection.is_in_transaction():
                self._is_described = False
                await seat.disconnect()
            raise

    async def _subscribe(self) -> None:
        """Before the read, so that no later commit goes unnoticed."""
        old = self._subscription
        if self.listener and not (old and old.is_active and old.triggers == self._triggers):
            self.close()
            self._subscription = Subscription(self.database, self._triggers, self.listener)
            await self._subscription.start()

    async def _state(self, connection: Any) -> Any:
        return await self._quickly(connection.fetchrow(STATE, *self._triggers.state_arguments))

    async def _repair(self, connection: Any, notify: bool | None = None) -> None:
        triggers = self._triggers
        _refuse_unfit(self.database, connection, await self._quickly(connection.fetchval("SELECT pg_is_in_recovery()")))
        try:
            with translated(self.database.name):
                await self._quickly(connection.execute(BEGIN))
                state = await self._state(connection)
                if state["has_foreign"]:
                    # It may have been attached since they were installed.
                    with suppress(asyncpg.InsufficientPrivilegeError):
                        removal = ";".join([*postgres_triggers.removal(triggers.tag), "COMMIT"])
                        await self._quickly(connection.execute(removal))
                    raise _foreign(triggers.table)
                statements = [*triggers.repairs(state, notify), f"SELECT FROM {triggers.log} LIMIT 0", "COMMIT"]
                await self._quickly(connection.execute(";".join(statements)))
        except Forbidden:
            raise needs_dba(self.database, triggers.table, triggers.key, self.source.notify) from None
        self.installed |= not state["has_log"]

    async def _read(self, connection: Any, cursor: Cursor | None) -> Reading:
        triggers = self._triggers
        await self._subscribe()
        # The locks come before the snapshot, because one from before a TRUNCATE or a rewrite sees an empty table.
        await self._quickly(
            connection.execute(
                f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_BRIEFLY};"
                f"SET LOCAL jit = off; {SESSION}; LOCK {triggers.table.quoted}, {triggers.log} IN ACCESS SHARE MODE"
            )
        )
        state = await self._state(connection)
        _refuse_unfit(self.database, connection, state["standby"])
        if state["has_foreign"] or triggers.repairs(state):
            raise _OutOfRepair
        fingerprint, (xmin, xmax, running) = state["fingerprint"], state["snapshot"]
        self.log_tells_all = not state["row_security"]
        if self._columns[0] != fingerprint:
            types = await self._quickly(column_types(connection, triggers.table.quoted, self._names))
            self._columns = fingerprint, types
        found = await self._changes(connection, *cursor[1:]) if cursor and cursor[0] == fingerprint else None
        rows, keys = found or (await self._rows(connection, self._columns[1], f"{triggers.table.quoted} r"), None)
        await self._quickly(connection.execute("COMMIT"))
        await self._prune(connection)
        if self._subscription:
            self._subscription.seen = Seen(fingerprint, state["subscribed"], xmax, running)
        return Reading(rows, keys, [fingerprint, xmin, xmax, list(running)])

    async def _changes(
        self, connection: Any, xmin: int, xmax: int, running: list[int]
    ) -> tuple[Table | None, Table | None] | None:
        """The rows and the keys that were logged after a snapshot. None if everything must be read."""
        triggers, columns = self._triggers, self._columns[1]
        unseen = triggers.unseen(xmax, running)
        count, lost = await connection.fetchrow(
            "SELECT sum(jsonb_array_length(keys)), "
            f"bool_or(keys IS NULL AND (pruned_to IS NULL OR pruned_to >= '{xmin:d}')) "
            f"FROM {unseen}"
        )
        if lost or (count or 0) > MOST_KEYS:
            return None
        if not count:
            return None, None
        key = columns[: len(self.key)]
        # As one array, the keys look few to the planner, which then uses the table's index if it has one.
        array = f"SELECT jsonb_agg(e) FROM {unseen}, jsonb_array_elements(keys) e"
        typed = ", ".join(f"k{at} {column.type}" for at, column in enumerate(key))
        logged = f"jsonb_to_recordset(({array})) k({typed})"
        texts = ", ".join(column.text(f"k{at}") for at, column in enumerate(key))
        unlimited = self.limits.model_copy(update={"index_rows": MOST_KEYS})
        keys = await copy_rows(connection, f"SELECT DISTINCT {texts} FROM {logged}", self.key, key, unlimited)
        own = ", ".join(f"r.{quote(column.name)}" for column in key)
        current = f"{triggers.table.quoted} r WHERE ({own}) IN (SELECT * FROM {logged})"
        return await self._rows(connection, columns, current), keys

    async def _prune(self, connection: Any) -> None:
        if time.monotonic() > self._pruned_at + _PRUNE_SECONDS:
            self._pruned_at = time.monotonic()
            # Writers prune too, so a role that may not write loses nothing.
            with suppress(asyncpg.PostgresError):
                await self._quickly(connection.execute(f"SELECT {self._triggers.prune}"))


def _refuse_unfit(database: Database, connection: Any, standby: bool) -> None:
    if standby:
        raise Unusable(
            f"The connection {database.name!r} leads to a standby, whose snapshots would lose changes. "
            "Connect to the primary, or use `sync: poll`."
        )
    if connection.get_server_version().major < 13:
        raise Unusable("Triggers need PostgreSQL 13 or later. Use `sync: poll`.")


def _foreign(table: TableName) -> Unusable:
    return Unusable(
        f"{str(table)!r} or a table above it has a foreign table as a partition or child, "
        "and triggers would fail the writes to that. Use `sync: poll`."
    )


async def script(database: Database, table: TableName, key: Sequence[str], notify: bool) -> str:
    """It starts afresh, so it can be run again, and needs no right to see what is there."""
    triggers = Triggers(table, key)
    async with _connected(database) as connection:
        state = dict(await connection.fetchrow(STATE, table.quoted, None, None, triggers.channel))
    if state["has_foreign"]:
        raise _foreign(table)
    statements = [*postgres_triggers.removal(triggers.tag), *triggers.install(state, notify)]
    return BEGIN + "".join(f"{statement};\n" for statement in [*statements, *triggers.grants(state["role"]), "COMMIT"])


async def remove(database: Database, tag: str) -> int:
    """Remove what is installed under names that start with the tag, and say how many logs that was."""

    async def attempt() -> int:
        async with _connected(database) as connection, asyncio.timeout(database.quick_seconds):
            await connection.execute(BEGIN)
            installed, owns_schema = await connection.fetchrow(INSTALLED) or ([], False)
            tags = [found for found in installed if found.startswith(tag)]
            statements = [statement for found in tags for statement in postgres_triggers.removal(found)]
            if owns_schema and tags == installed:
                # A schema that the role could not make again stays, and so does one that holds anything else.
                statements.append(
                    "DO $$ BEGIN DROP SCHEMA likewise; EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END $$"
                )
            await connection.execute(";".join([*statements, "COMMIT"]))
            return len(tags)

    deadline = time.monotonic() + LOCK_SECONDS
    # Each attempt waits only briefly for the table's lock, so that nobody queues behind it for long.
    while True:
        try:
            with database.reserved(), translated(database.name):
                return await attempt()
        except Locked:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)
