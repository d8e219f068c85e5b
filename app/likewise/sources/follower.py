"""One thread that keeps one index equal to its source.

Every process has one for each such index, and it catches up whenever it is asked to. Only the one that has the lead
does so by itself. Each reads on from the stored cursor, and what it has read is written only if that is still the one.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.pushed_rows import DISCARDED_BY_SOURCE
from likewise.databases.errors import Emptied, Unreachable
from likewise.errors import Conflict, NotFound, Unavailable, trace
from likewise.limits.caps import Limits
from likewise.limits.system_memory import release_memory
from likewise.sources.difference import check_rows, logged_difference, whole_difference
from likewise.sources.reader import Cursor, Reader, Reading
from likewise.state.database import DatabaseDown
from likewise.state.locks import Lease
from likewise.state.store import Change, Overtaken, Record
from likewise_engine.errors import LikewiseError

log = logging.getLogger("likewise")

_SAVE_SECONDS, _SHARED_SAVE_SECONDS = 60, 5
_LEAD_SECONDS = 0.5
"""How often a process looks whether the lead is free."""
_SHARE, _BURST_SECONDS, _LONGEST_REST = 0.25, 0.5, 2.0
"""Under a steady stream of changes, following keeps to this share of a core. Changes then come in larger batches."""
_ROW_SECONDS = 2e-5
"""What a changed row is taken to cost in other threads, which build segments."""
_MANY_ROWS = 100_000


class Progress(msgspec.Struct):
    """How far an index has followed its source. It is stored with each change."""

    at: float = 0.0
    """The index holds all that was committed before this time."""
    compared_at: float = 0.0
    cursor: Cursor | None = None
    tag: str | None = None
    """Names the triggers that it uses."""

    @staticmethod
    def of(record: Record) -> "Progress":
        return msgspec.json.decode(record.progress or "{}", type=Progress)


@dataclass
class Request:
    """To catch up with all that is committed by now."""

    anew: bool = False
    """Read everything, and build the index anew."""
    force: bool = False
    """Accept an empty source."""
    done: Future[Entry] = field(default_factory=Future)

    def settle(self, outcome: Entry | BaseException) -> None:
        # Its caller may have gone.
        with suppress(InvalidStateError):
            if isinstance(outcome, Entry):
                self.done.set_result(outcome)
            else:
                self.done.set_exception(outcome)


class _Stopped(Exception):
    pass


def lead_of(record: Record) -> tuple[str, ...]:
    return "follow", record.identity, record.definition.model_dump_json()


class Follower:
    def __init__(
        self, catalog: Catalog, record: Record, reader: Reader, limits: Limits, pass_on: Callable[[Request], object]
    ) -> None:
        """`pass_on` takes the requests that are left when this follower stops."""
        self._catalog, self._record, self._limits, self._pass_on = catalog, record, limits, pass_on
        self.reader, self.progress = reader, Progress.of(record)
        self._stored = record.progress
        """The last progress that is known to be stored. `progress` goes on from it while nothing changes."""
        self._own_fault: str | None = None
        """One that is not stored."""
        self._lead: Lease | None = None
        self._is_read = False
        """Whether the catalog has had the index since this follower was made."""
        self._saved_at, self._rows_written = time.monotonic(), 0
        self._take_over: Callable[[], object] | None = None
        self._requests: list[Request] = []
        self._stopped = False
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._asked, self._changed = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._thread = threading.Thread(target=self._run, name=f"follow-{record.name}", daemon=True)
        reader.on_change = self._changed.set

    @property
    def fault(self) -> str | None:
        """Why the index is stale."""
        return self._own_fault or self._catalog.fault(self._record.name)

    def is_for(self, record: Record) -> bool:
        return (record.identity, record.definition) == (self._record.identity, self._record.definition)

    def resume(self, at_start: bool) -> Future[Entry] | None:
        """Follow from where the stored index has got to. At a start, nobody may have followed it for long."""
        first = Request() if at_start and self.reader.source.sync != "manual" else None
        if first:
            self._own_fault = "The index has not caught up since the start."
            self._requests.append(first)
        self._thread.start()
        return first.done if first else None

    def load(self, force: bool, take_over: Callable[[], object]) -> Entry:
        """Build the index for a new definition, and follow from there. `take_over` is called with the swap."""
        self._take_over, first = take_over, Request(anew=True, force=force)
        self._requests.append(first)
        self._thread.start()
        return first.done.result()

    def submit(self, request: Request) -> None:
        with self._lock:
            if not self._stopped:
                self._requests.append(request)
                self._loop.call_soon_threadsafe(self._ask)
                return
        self._pass_on(request)

    def stop(self) -> None:
        """If the caller holds the index's turn for writing, this follower never writes again."""
        with self._lock:
            if not self._stopped:
                self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
            self._stopped, left, self._requests = True, self._requests, []
        for request in left:
            self._pass_on(request)

    def join(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _ask(self) -> None:
        self._asked.set()
        self._changed.set()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(asyncio.CancelledError, _Stopped):
            self._task = self._loop.create_task(self._follow())
            runner.get_loop().run_until_complete(self._task)

    async def _follow(self) -> None:
        source = self.reader.source
        interval = None if source.sync == "manual" else source.interval or self.reader.interval
        if interval and source.sync == "triggers":
            interval = min(interval, source.compare_interval)
        debt, failures, ended = 0.0, 0, time.monotonic()
        try:
            while True:
                # It rests first, so that the process that has defined the index may keep the lead.
                while not self._requests and not (self._lead and self._lead.held) and not self._must_retry(interval):
                    self._asked.clear()
                    await _wait(self._asked, interval and _LEAD_SECONDS)
                    if interval:
                        self._take_lead()
                began, spent = time.monotonic(), self._spent()
                error = await self._serve()
                if error and self._take_over:
                    return
                debt = max(debt + self._spent() - spent - (time.monotonic() - ended) * _SHARE, 0)
                debt, ended = min(debt, _BURST_SECONDS + _LONGEST_REST * _SHARE), time.monotonic()
                failures = failures + 1 if error else 0
                if isinstance(error, Unreachable) and self._catalog.store.shared:
                    # Another process may be able to reach it.
                    self._give_up_lead()
                elif interval:
                    self._take_lead()
                if interval is None or not (self._lead or error):
                    continue
                rest, wait = (debt - _BURST_SECONDS) / _SHARE, interval
                if isinstance(error, Unreachable | DatabaseDown):
                    rest = wait = min(0.1 * 2 ** min(failures, 5), 2)
                elif error:
                    # Finding the fault again may take a read of the whole source.
                    rest, wait = min(4 * (ended - began), 60), min(max(interval, 0.25), 60)
                await _wait(self._asked, rest)
                await _wait(self._changed, wait - max(rest, 0))
        finally:
            self.stop()
            self.reader.close()
            self._give_up_lead()

    def _must_retry(self, interval: float | None) -> bool:
        """No other process knows of this fault, and so none would clear it."""
        return interval is not None and self._own_fault is not None

    def _take_lead(self) -> None:
        if self._lead and not self._lead.held:
            self._give_up_lead()
        if not self._lead and not self._catalog.store.outage:
            with suppress(LikewiseError):
                self._lead = self._catalog.store.locks.lease(*lead_of(self._record))

    def _give_up_lead(self) -> None:
        lead, self._lead = self._lead, None
        if lead:
            lead.release()

    def _spent(self) -> float:
        return time.thread_time() + self._rows_written * _ROW_SECONDS

    async def _serve(self) -> LikewiseError | None:
        """Catch up once, for all who have asked so far."""
        self._asked.clear()
        self._changed.clear()
        with self._lock:
            requests = self._requests.copy()
        outcome: Entry | LikewiseError
        before = self.fault
        try:
            if self._catalog.store.shared and (requests or not self._is_read):
                self._catalog.catch_up(self._record.name)
            self._is_read = True
            outcome = await self._catch_up(any(r.anew for r in requests), any(r.force for r in requests))
        except _Stopped:
            raise
        except LikewiseError as error:
            outcome = error.with_traceback(None)
        except Exception as error:
            outcome = Unavailable("Following the source met an unexpected error. The service's log shows where.")
            if self.fault != str(outcome):
                log.error("Following the index %r failed: %s", self._record.name, trace(error))
        with self._lock:
            if self._stopped:
                raise _Stopped
            del self._requests[: len(requests)]
        # An outage says nothing of the source, and for a manual index no later round would take that back.
        passing = isinstance(outcome, DatabaseDown) and self.reader.source.sync == "manual"
        if not (passing or isinstance(outcome, NotFound)):
            self._note(before, None if isinstance(outcome, Entry) else str(outcome))
        for request in requests:
            request.settle(outcome)
        return None if isinstance(outcome, Entry) else outcome

    def _note(self, before: str | None, fault: str | None) -> None:
        name = self._record.name
        if fault != before and not self._take_over and not self._catalog.store.outage:
            if fault:
                log.warning("The index %r is stale: %s", name, fault)
            else:
                log.info("The index %r has caught up with its source", name)
        if fault and not self._take_over and fault != self._catalog.fault(name):
            self._own_fault = fault
            try:
                with self._catalog.writing(name):
                    # Unless another process has caught up since, every process and the next start are to know.
                    if not self._stopped and (record := self._catalog.get(name).record).progress == self._stored:
                        self._catalog.amend(replace(record, fault=fault))
            except LikewiseError:
                return
        self._own_fault = None

    async def _catch_up(self, anew: bool, force: bool) -> Entry:
        self._catalog.store.check()
        # A new build would be too much work to lose.
        if self._take_over or not (anew and self._catalog.store.shared):
            with suppress(Overtaken):
                return await self._read_and_apply(anew, force)
        with self._catalog.writing(self._record.name):
            return await self._read_and_apply(anew, force)

    async def _read_and_apply(self, anew: bool, force: bool) -> Entry:
        began = time.time()
        if not self._take_over and (record := self._catalog.get(self._record.name).record).progress != self._stored:
            self.progress, self._stored, self._saved_at = Progress.of(record), record.progress, time.monotonic()
        if self._take_over:
            await self.reader.prepare()
        due = not 0 <= began - self.progress.compared_at < self.reader.source.compare_interval
        reading = await self.reader.read(None if anew or due else self.progress.cursor)
        while (entry := self._apply(reading, began, anew, force)) is None:
            reading = await self.reader.read(None)
        if reading.rows and len(reading.rows) > _MANY_ROWS:
            del reading
            release_memory()
        return entry

    def _apply(self, reading: Reading, began: float, anew: bool, force: bool) -> Entry | None:
        """None if the logged keys do not tell enough, and the whole source must be read."""
        catalog, name, rows = self._catalog, self._record.name, reading.rows
        whole = rows is not None and reading.keys is None
        tag = self.reader.watched[0].tag(self.reader.watched[1]) if self.reader.watched else None
        progress = Progress(began, began if whole else self.progress.compared_at, reading.cursor, tag)
        due = self._saved_at + (_SHARED_SAVE_SECONDS if catalog.store.shared else _SAVE_SECONDS)
        if rows is None and time.monotonic() < due and not catalog.fault(name):
            self.progress = progress
            return catalog.get(name)
        if rows is not None:
            check_rows(rows, self._record.definition, self._limits)
        with catalog.writing(name):
            if self._stopped:
                raise _Stopped
            old = catalog.find(name)
            if old and not self._take_over and old.record.progress != self._stored:
                # Another process has written a reading of its own meanwhile, which may be the later one.
                raise Overtaken
            record = replace(old.record if old else self._record, definition=self._record.definition)
            record = replace(record, progress=msgspec.json.encode(progress).decode(), fault=None)
            if old and len(old.index) and not old.record.definition.source:
                raise Conflict(DISCARDED_BY_SOURCE)
            if whole and not rows and old and len(old.index) and not force:
                raise Emptied
            if rows is not None and (anew or not old):
                entry = catalog.reset(record, rows)
            elif (change := self._change(catalog.get(name), reading)) is None:
                return None
            else:
                entry = catalog.change(record, change, self._limits)
                self._rows_written += len(change.upserts or ())
                if whole and (change.upserts or change.deletes):
                    counts = len(change.upserts or ()), len(change.deletes or ())
                    log.info("Compared the index %r with its whole source: %d rows written, %d deleted", name, *counts)
            if self._take_over:
                self._take_over()
            self.progress, self._saved_at, self._take_over = progress, time.monotonic(), None
            self._stored = record.progress
        return entry

    def _change(self, entry: Entry, reading: Reading) -> Change | None:
        if reading.rows is None:
            return Change()
        if reading.keys is None:
            return whole_difference(entry.index, reading.rows)
        change = logged_difference(entry.index, reading.rows, reading.keys)
        if change is None:
            return None
        added = int((entry.index.find(reading.rows) < 0).sum())
        total = len(entry.index) + added - len(change.deletes or ())
        return change if (total or not len(entry.index)) and reading.total in (None, total) else None


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds and max(seconds, 0)):
            await event.wait()
