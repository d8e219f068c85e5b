"""When an index is resolved, and by which process. Lookups and writes go on while its rows are grouped."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.resolution import Resolution
from likewise.config.logs import told_of
from likewise.entities.resolving import basis_of, resolved
from likewise.errors import Conflict, Gone, NotFound, Unavailable
from likewise.limits.system_memory import release_memory
from likewise.reviews.queue import Reviews
from likewise.state.entity_log import NO_EVENTS, Events
from likewise.state.store import Record
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.parallel import Progress

log = logging.getLogger("likewise")

_TICK = 0.25
_LEAST_RETRY_SECONDS = 5


@dataclass
class _Schedule:
    """What this process knows of one index."""

    changed_at: float | None = None
    """Since when it has had a change that is not resolved."""
    retry_at: float = 0
    error: str | None = None
    running: Future[None] | None = None


class Resolver:
    def __init__(self, catalog: Catalog, reviews: Reviews, weights: Records | None) -> None:
        self._catalog, self._reviews, self._weights = catalog, reviews, weights
        self.on_resolved: list[Callable[[Entry, Events], None]] = []
        """Each is told after the commit, in the process that has made it."""
        self._schedules: dict[str, _Schedule] = {}
        self._closed, self._background = threading.Event(), ThreadPoolExecutor(2, "resolve")

    def open(self) -> None:
        for entry in self._catalog.entries():
            # A change from before this start may be as old as the resolution.
            if entry.resolution and self.is_pending(entry):
                self._schedule(entry).changed_at = entry.resolution.summary.at
        threading.Thread(target=self._keep_up, name="resolve", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._background.shutdown(wait=False, cancel_futures=True)

    def is_pending(self, entry: Entry) -> bool:
        """Whether its rows, its definition, or a `together` or `apart` have changed since it was resolved."""
        basis = basis_of(entry, self._catalog.decisions.constraints(entry.record))
        return entry.resolution is not None and entry.resolution.summary.basis != basis

    def error(self, entry: Entry) -> str | None:
        """Why this process could not resolve the pending changes."""
        return self._schedule(entry).error if self.is_pending(entry) else None

    def resolve(self, name: str, force: bool = False, progress: Progress | None = None) -> tuple[Resolution, Events]:
        """Take in all that was committed before this call. Whoever has waited for another finds nothing left to do."""
        catalog = self._catalog
        catalog.store.check()
        with catalog.store.locks.hold("resolve", name):
            while True:
                catalog.catch_up(name)
                entry, began = catalog.get(name), time.time()
                old, schedule = entry.resolving()[1], self._schedule(entry)
                if not force and not self.is_pending(entry):
                    return old, NO_EVENTS
                constraints = catalog.decisions.constraints(entry.record)
                new, events = resolved(entry, constraints, self._weights, progress)
                with self._reviews.adding_members(entry, new) as queue:
                    published = catalog.set_resolution(entry, new, events, queue)
                if published:
                    break
            schedule.error, seconds = None, time.time() - began
            log.info("Resolved the index %r into %d entities in %.1f s", name, len(new.ids), seconds)
            for tell in self.on_resolved:
                tell(published, events)
        return new, events

    def _schedule(self, entry: Entry) -> _Schedule:
        return self._schedules.setdefault(entry.record.identity, _Schedule())

    def _keep_up(self) -> None:
        while not self._closed.wait(_TICK):
            # While the service stops, the executor takes no more work.
            with suppress(RuntimeError):
                self._start_due()

    def _start_due(self) -> None:
        entries = [entry for entry in self._catalog.entries() if entry.record.definition.resolve]
        for identity in self._schedules.copy().keys() - {entry.record.identity for entry in entries}:
            del self._schedules[identity]
        for entry in entries:
            if self._is_due(entry, schedule := self._schedule(entry)):
                schedule.running = self._background.submit(self._behind, entry.record, schedule)

    def _is_due(self, entry: Entry, schedule: _Schedule) -> bool:
        """As late as it can be, so that one run takes in many changes and is still over within the interval."""
        (options, resolution), now = entry.resolving(), time.time()
        since, interval = max(schedule.changed_at or now - _TICK, resolution.summary.at or 0), options.interval
        schedule.changed_at = since if self.is_pending(entry) else None
        if not interval or not schedule.changed_at or (schedule.running and not schedule.running.done()):
            return False
        ahead = max(2 * resolution.summary.seconds, interval / 10) + _TICK
        return now >= max(schedule.changed_at + interval - ahead, schedule.retry_at) and not self._catalog.store.outage

    def _behind(self, due: Record, schedule: _Schedule) -> None:
        def still_wanted(done: int, total: int) -> None:
            if self._closed.is_set():
                raise Gone("The service is stopping.")

        name, catalog, began = due.name, self._catalog, time.time()
        try:
            with suppress(Conflict, Gone, NotFound), catalog.store.locks.hold("resolve", name):
                catalog.catch_up(name)
                # It was due in every process, and later changes have their own interval.
                if catalog.get(name).record.resolved == due.resolved:
                    self.resolve(name, progress=still_wanted)
        except Exception as error:
            _, told = told_of(error, f"Resolving the index {name!r}")
            if told != schedule.error:
                log.warning("The index %r could not be resolved, and keeps its entities. Its status says why", name)
            schedule.error = told
            if not isinstance(error, Unavailable):
                # The same rows would fail again.
                schedule.changed_at = None
            schedule.retry_at = time.time() + max(4 * (time.time() - began), _LEAST_RETRY_SECONDS)
        release_memory()
