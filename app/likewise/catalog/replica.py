"""Keeping up with the other processes that share the store.

A write is acknowledged after its commit, and every request first asks the store whether its index has a new revision.
That alone is why the next request sees a write. Polling only does the work ahead of the requests.
"""

import asyncio
import logging
import re
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from likewise.catalog.catalog import Catalog
from likewise.errors import trace
from likewise.options import NAME_PATTERN
from likewise.state import announced_builds
from likewise.state.database import DatabaseDown

log = logging.getLogger("likewise")

Result = TypeVar("Result")

_POLL_SECONDS = 0.2
"""Only how far ahead of the requests a process works depends on this."""
_NAME = re.compile(NAME_PATTERN)


class _Rounds(Generic[Result]):
    """A call gets the result of work that began after it. Those who come during one round share the next."""

    def __init__(self, work: Callable[[], Awaitable[Result]]) -> None:
        self._work, self._lock = work, asyncio.Lock()
        self._next: asyncio.Task[Result] | None = None

    def __call__(self) -> Awaitable[Result]:
        self._next = self._next or asyncio.create_task(self._run())
        return asyncio.shield(self._next)

    async def _run(self) -> Result:
        async with self._lock:
            self._next = None
            return await self._work()


class Replica:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._store = catalog, catalog.store
        # An index that takes long to build holds up no other.
        self._threads = ThreadPoolExecutor(16, "catch-up")
        self._wanted: set[str | None] = set()
        self._revisions = _Rounds(self._ask)
        self._rounds: WeakValueDictionary[str, _Rounds[None]] = WeakValueDictionary()
        self._prepared: dict[str, Future[None]] = {}
        self._closed = threading.Event()

    def open(self) -> None:
        threading.Thread(target=self._poll, name="poll", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def catch_up(self, name: str | None) -> None:
        """Afterwards the index, or without a name every index, has all that is committed by now, or is stale."""
        if self._store.outage or (name is not None and not _NAME.fullmatch(name)):
            return
        self._wanted.add(name)
        if (revisions := await self._revisions()) is None:
            return
        if name is None:
            await asyncio.gather(*map(self._take_in, self._catalog.behind(revisions)))
        elif revisions.get(name) != self._catalog.revision(name) or self._catalog.doubt_about(name):
            await self._take_in(name)

    async def _ask(self) -> dict[str, str] | None:
        wanted, self._wanted = self._wanted, set()
        try:
            self._store.check()
            return await self._store.database.revisions(None if None in wanted else list(filter(None, wanted)))
        except DatabaseDown as error:
            self._note(str(error))
            return None

    def _take_in(self, name: str) -> Awaitable[None]:
        work = partial(asyncio.get_running_loop().run_in_executor, self._threads, self._catch_up, name)
        return self._rounds.setdefault(name, _Rounds(work))()

    def _catch_up(self, name: str) -> None:
        try:
            self._catalog.catch_up(name)
        except DatabaseDown as error:
            self._note(str(error))

    def _note(self, outage: str | None) -> None:
        before, self._store.outage = self._store.outage, outage
        if outage and not before:
            self._catalog.doubt(outage)
            log.warning("Every index is stale, and nothing can be written. %s", outage)
        elif before and not outage:
            log.info("The service's database is back")

    def _poll(self) -> None:
        running: dict[str, Future[None]] = {}
        while not self._closed.wait(_POLL_SECONDS):
            try:
                behind = self._catalog.behind(self._store.revisions())
                self._note(None)
                running = {name: future for name, future in running.items() if not future.done()}
                # While the service stops, the executor takes no more work.
                with suppress(RuntimeError):
                    for name in set(behind) - running.keys():
                        running[name] = self._threads.submit(self._catch_up, name)
                    if self._store.is_remote:
                        self._prepare()
            except DatabaseDown as error:
                if not self._closed.is_set():
                    self._note(str(error))
            except Exception as error:
                log.error("Keeping up with the other processes failed: %s", trace(error))

    def _prepare(self) -> None:
        """Build what is announced, and remove it again if its write has failed."""
        announced = announced_builds.announced(self._store)
        for snapshot in announced.keys() - self._prepared.keys():
            self._prepared[snapshot] = self._threads.submit(self._catalog.builds.prepare, announced[snapshot])
        for snapshot in self._prepared.keys() - announced.keys():
            if self._prepared[snapshot].done():
                if snapshot not in self._store.used_snapshots():
                    self._catalog.directory.remove_index_file(snapshot)
                del self._prepared[snapshot]
