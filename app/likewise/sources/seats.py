"""How all the indexes of one database share a few connections and threads.

Followers and watches wait on one event loop, which nothing may block. To read, a follower takes a seat, and gets a
thread for that long.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from likewise.databases.connect import Database

Result = TypeVar("Result")

_SPARE_SECONDS, _WARM_SECONDS = 1, 120
"""How long an unused connection is kept. The last one stays for longer, since a new one is slow at first."""
_starting = threading.Lock()


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(2, "follow-aside"))
    threading.Thread(target=loop.run_forever, name="follow", daemon=True).start()
    return loop


class Seat:
    """The right to one connection at a time. One of asyncpg's may be left for the next reader, with its event loop."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.connection: Any = None
        self.left_at = 0.0

    async def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.terminate()
            # It is the loop that closes the socket.
            await asyncio.sleep(0)

    def close(self) -> None:
        self.loop.run_until_complete(self.disconnect())
        self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()


class Seats:
    """Use it only on the shared loop."""

    def __init__(self, count: int) -> None:
        self._count, self._taken = count, 0
        # Reads of whole sources may take minutes, and leave one seat to the logs.
        self._any, self._long = asyncio.Semaphore(count), asyncio.Semaphore(count - 1)
        self._connected: list[Seat] = []
        self._tidying: asyncio.TimerHandle | None = None
        self.followers = 0

    @property
    def has_room_for_long(self) -> bool:
        return not self._long.locked()

    async def run(self, work: Callable[[Seat], Coroutine[Any, Any, Result]], long: bool) -> Result:
        """If this is cancelled, so is the work, and it still ends first."""
        async with AsyncExitStack() as held:
            for semaphore in (self._long, self._any) if long else (self._any,):
                await held.enter_async_context(semaphore)
            keeps_warm = long and self._taken + len(self._connected) < self._count
            seat = self._connected.pop() if self._connected and not keeps_warm else Seat()
            task, ended = seat.loop.create_task(work(seat)), Future[None]()
            self._taken += 1
            try:
                threading.Thread(target=_sit, args=(seat, task, ended), name="read", daemon=True).start()
                await asyncio.shield(waiting := asyncio.wrap_future(ended))
            except asyncio.CancelledError:
                with suppress(RuntimeError):
                    seat.loop.call_soon_threadsafe(task.cancel)
                await waiting
                if not task.cancelled():
                    task.exception()
                raise
            finally:
                self._taken -= 1
                if seat.connection:
                    seat.left_at = time.monotonic()
                    self._connected.append(seat)
                    self.tidy()
            return task.result()

    def tidy(self) -> None:
        """Close the connections that nobody has needed for a while."""
        loop = asyncio.get_running_loop()
        if self._tidying:
            self._tidying.cancel()
        while self._connected:
            kept = _SPARE_SECONDS if len(self._connected) > 1 else _WARM_SECONDS
            if self.followers and (left := self._connected[0].left_at + kept - time.monotonic()) > 0:
                self._tidying = loop.call_later(left, self.tidy)
                return
            threading.Thread(target=self._connected.pop(0).close, name="disconnect", daemon=True).start()


def _sit(seat: Seat, task: "asyncio.Task[Any]", ended: Future[None]) -> None:
    try:
        seat.loop.run_until_complete(asyncio.wait([task]))
        if not seat.connection:
            seat.close()
    finally:
        ended.set_result(None)


_seats: WeakKeyDictionary[Database, Seats] = WeakKeyDictionary()


def seats_of(database: Database) -> Seats:
    with _starting:
        return _seats.setdefault(database, Seats(database.readers))
