"""One connection that tells all the indexes of a PostgreSQL database when their logs are worth reading.

It listens for the triggers' notifications. What sends none, such as a change to a table's definition, it finds by
asking at intervals: with one small query while nothing is committed, and otherwise with two more for all tables.
"""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import asyncpg

from likewise.databases.connect import Database
from likewise.databases.errors import translated
from likewise.sources.postgres_triggers import NOT_LOGGED, STATE, Triggers
from likewise.sources.reader import Listener
from likewise.sources.seats import shared_loop

_ACTIVITY = """
SELECT pg_current_snapshot()::text, pg_postmaster_start_time()::text, pg_stat_get_bgwriter_stat_reset_time()::text,
    ARRAY(SELECT relation FROM pg_locks WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' ORDER BY 1)
"""
_STATES = """
SELECT fingerprint, subscribed, standby OR has_foreign OR oids && $5::oid[]
FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) WITH ORDINALITY given(a1, a2, a3, a4, place),
    LATERAL ({}) state ORDER BY place
""".format(re.sub(r"\$(\d)", r"given.a\1", STATE))


@dataclass(frozen=True)
class Seen:
    """The catalog and the snapshot of a reading."""

    fingerprint: str
    subscribed: bool
    xmax: int
    running: Sequence[int]


class Subscription:
    def __init__(self, database: Database, triggers: Triggers, listener: Listener) -> None:
        self._database, self.triggers, self.listener = database, triggers, listener
        self.seen: Seen | None = None
        """None while a read is due or running."""
        self.is_active = self.is_cancelled = False

    async def start(self) -> None:
        async def start() -> None:
            with translated(self._database.name):
                await _watches.setdefault(self._database, _Watch(self._database)).add(self)

        await asyncio.shield(asyncio.wrap_future(asyncio.run_coroutine_threadsafe(start(), shared_loop())))

    def cancel(self) -> None:
        self.is_cancelled = True
        if watch := _watches.get(self._database):
            shared_loop().call_soon_threadsafe(watch.woken.set)

    def hear(self, _connection: object, _process: int, _channel: str, payload: str) -> None:
        if payload == NOT_LOGGED:
            self.listener.lost()
        self.listener.notified()


class _Watch:
    """It lives on the shared loop. When its connection is lost, the readers find out why and subscribe again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._subscriptions: set[Subscription] = set()
        self._connection: Any = None
        self._lock, self.woken = asyncio.Lock(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._activity: object = None
        self._current: dict[Subscription, Seen] = {}
        """The readings that were found to hold since the activity last changed."""

    async def add(self, subscription: Subscription) -> None:
        async with self._lock:
            try:
                if not self._connection:
                    self._connection = await self._database.connect_postgres()
                    self._connection.add_termination_listener(self._note_loss)
                async with asyncio.timeout(self._database.quick_seconds):
                    await self._connection.add_listener(subscription.triggers.channel, subscription.hear)
            except BaseException:
                self._drop()
                raise
            self._subscriptions.add(subscription)
            subscription.is_active = True
            self.woken.set()
            if not self._task or self._task.done():
                self._task = asyncio.create_task(self._watch())

    def _note_loss(self, connection: Any) -> None:
        if connection is self._connection:
            self._drop()

    def _drop(self) -> None:
        connection, self._connection, self._activity = self._connection, None, None
        subscriptions, self._subscriptions = self._subscriptions, set()
        if connection:
            connection.terminate()
        for subscription in subscriptions:
            subscription.is_active = False
            subscription.listener.notified()
        self.woken.set()

    async def _watch(self) -> None:
        asked_at = time.monotonic()
        while self._subscriptions:
            due = asked_at + min(each.listener.interval for each in self._subscriptions)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.woken.wait(), due - time.monotonic())
            self.woken.clear()
            async with self._lock:
                try:
                    async with asyncio.timeout(self._database.quick_seconds):
                        await self._forget_cancelled()
                        if self._subscriptions and time.monotonic() >= due:
                            asked_at = time.monotonic()
                            await self._ask(self._connection)
                except Exception:
                    self._drop()

    async def _forget_cancelled(self) -> None:
        cancelled = {each for each in self._subscriptions if each.is_cancelled}
        self._subscriptions -= cancelled
        if not self._subscriptions:
            self._drop()
            return
        for each in cancelled:
            await self._connection.remove_listener(each.triggers.channel, each.hear)

    async def _ask(self, connection: Any) -> None:
        began, readings = time.time(), {each: seen for each in self._subscriptions if (seen := each.seen)}
        activity = tuple(await connection.fetchrow(_ACTIVITY))
        known = self._current if activity == self._activity else {}
        doubted = {each: seen for each, seen in readings.items() if known.get(each) is not seen}
        changed = await _changed(connection, doubted, activity[-1]) if doubted else set()
        self._activity, self._current = activity, {each: readings[each] for each in readings.keys() - changed}
        for each, seen in readings.items():
            if each not in changed:
                each.listener.unchanged(began)
            elif each.seen is seen:
                each.seen = None
                each.listener.changed()


async def _changed(connection: Any, readings: dict[Subscription, Seen], locked: list[int]) -> set[Subscription]:
    try:
        await connection.execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '100ms'; SET LOCAL jit = off")
        arguments = zip(*(each.triggers.state_arguments for each in readings), strict=True)
        states = await connection.fetch(_STATES, *arguments, locked)
        same = [
            (each, seen)
            for (each, seen), state in zip(readings.items(), states, strict=True)
            if tuple(state) == (seen.fingerprint, seen.subscribed, False)
        ]
        logs = ", ".join(f"EXISTS (SELECT FROM {each.triggers.unseen(seen.xmax, seen.running)})" for each, seen in same)
        logged = await connection.fetchval(f"SELECT ARRAY[{logs}]::bool[]")
        changed = readings.keys() - {each for (each, _), news in zip(same, logged, strict=True) if not news}
    except asyncpg.PostgresError:
        # A log is locked, gone or forbidden. Each reader finds out whether it is its own.
        changed = set(readings)
    await connection.execute("ROLLBACK")
    return changed


_watches: dict[Database, _Watch] = {}
