"""Keeping one index equal to its source.

Every process has a follower for each such index, which catches up whenever it is asked to. Only the one that has the
lead does so by itself. Each reads on from the stored cursor, and what it has read is written only if that is still the
one. A follower waits on the shared loop, and has a thread and a connection only for a round of reading.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.pushed_rows import DISCARDED_BY_SOURCE
from likewise.databases.connect import LOCK_SECONDS
from likewise.databases.errors import Locked, Unreachable
from likewise.errors import Conflict, NotFound, Unavailable, trace
from likewise.limits.caps import Limits
from likewise.limits.system_memory import release_memory
from likewise.sources.difference import check_rows, logged_difference, whole_difference
from likewise.sources.reader import Cursor, Reader, Reading
from likewise.sources.reloads import Loss, Reload, is_suspect, loss_after, observe
from likewise.sources.seats import Seat, seats_of, shared_loop
from likewise.state.database import DatabaseDown
from likewise.state.locks import Lease
from likewise.state.store import Change, Overtaken, Record
from likewise_engine.errors import LikewiseError
from likewise_engine.tables.table import Table

log = logging.getLogger("likewise")

_SAVE_SECONDS, _SHARED_SAVE_SECONDS = 60, 5
"""How often progress is stored while nothing changes. With many indexes, that is one each second."""
_LEAD_SECONDS, _LONGEST_LEAD_SECONDS, _LEAD_TRIES = 0.5, 10, 20
"""How often a process looks whether the lead is free. With many indexes, it makes so many tries in a second."""
_LOCKED_SECONDS = 0.3
_TEXTS = 1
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
    loss: Loss | None = None
    reload: Reload | None = None
    texts: int = 0
    """The version of the rule by which its values became text."""

    @staticmethod
    def of(record: Record) -> "Progress":
        return msgspec.json.decode(record.progress or "{}", type=Progress)

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass
class Request:
    """To catch up with all that is committed by now."""

    anew: bool = False
    """Read everything, and build the index anew."""
    force: bool = False
    """Accept a source that seems to be being reloaded."""
    done: Future[Entry] = field(default_factory=Future)

    def settle(self, outcome: Entry | BaseException) -> None:
        # Its caller may have gone.
        with suppress(InvalidStateError):
            if isinstance(outcome, Entry):
                self.done.set_result(outcome)
            else:
                self.done.set_exception(outcome)


@dataclass(frozen=True)
class _Wanted:
    """What one round does for all its requests."""

    anew: bool
    force: bool
    compare: bool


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
        self._loop, self._seats = shared_loop(), seats_of(reader.database)
        self._asked, self._notified, self._changed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        """Each is also set with the one before it."""
        self._task: asyncio.Task[None] | None = None
        self._ended = threading.Event()
        self._is_current = False
        """Whether the last reading is applied, and no other is under way."""
        self._lost_at = float("-inf")
        self._locked_since: float | None = None
        source = reader.source
        self.interval = 0.0 if source.sync == "manual" else source.interval or reader.interval
        if source.sync == "triggers":
            self.interval = min(self.interval, source.compare_interval)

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
        self._loop.call_soon_threadsafe(self._start)
        return first.done if first else None

    def load(self, force: bool, take_over: Callable[[], object]) -> Entry:
        """Build the index for a new definition, and follow from there. `take_over` is called with the swap."""
        self._take_over, first = take_over, Request(anew=True, force=force)
        self._requests.append(first)
        self._loop.call_soon_threadsafe(self._start)
        return first.done.result()

    def submit(self, request: Request) -> None:
        with self._lock:
            if not self._stopped:
                self._requests.append(request)
                self._set(self._asked, self._notified, self._changed)
                return
        self._pass_on(request)

    def stop(self) -> None:
        """If the caller holds the index's lock for writing, this follower never writes again."""
        with self._lock:
            if not self._stopped:
                self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
            self._stopped, left, self._requests = True, self._requests, []
        for request in left:
            self._pass_on(request)

    def join(self, seconds: float | None = None) -> None:
        self._ended.wait(seconds)

    def notified(self) -> None:
        self._set(self._notified, self._changed)

    def lost(self) -> None:
        self._lost_at = time.time()

    def changed(self) -> None:
        self._set(self._changed)

    def unchanged(self, at: float) -> None:
        def note() -> None:
            if self._is_current and self.fault:
                # Another process has met it, and only a round clears it.
                self._changed.set()
            elif self._is_current:
                self.progress.at = max(self.progress.at, at)

        self._loop.call_soon_threadsafe(note)

    def _set(self, *events: asyncio.Event) -> None:
        def set_all() -> None:
            for event in events:
                event.set()

        self._loop.call_soon_threadsafe(set_all)

    def _start(self) -> None:
        self._seats.followers += 1
        # It outlives the request that has defined the index, and must not end with that one's client.
        self._task = self._loop.create_task(self._follow(), context=Context())
        self._task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[None]") -> None:
        def end() -> None:
            try:
                self.stop()
                self._give_up_lead()
            finally:
                self._ended.set()

        if not task.cancelled() and (error := task.exception()) and not isinstance(error, _Stopped):
            log.error("Following the index %r failed: %s", self._record.name, trace(error))
        self._seats.followers -= 1
        self._seats.tidy()
        # While the interpreter exits, the executor takes no more work.
        with suppress(RuntimeError):
            self._loop.run_in_executor(None, end)

    async def _follow(self) -> None:
        debt, failures, ended, tried_at = 0.0, 0, time.monotonic(), float("-inf")
        while not self._stopped:
            between_tries = min(max(self._seats.followers / _LEAD_TRIES, _LEAD_SECONDS), _LONGEST_LEAD_SECONDS)
            if self.interval and not self._leads and time.monotonic() >= tried_at + between_tries:
                tried_at = time.monotonic()
                await _to_the_end(self._take_lead)
            if not (self._requests or self._leads or self._must_retry):
                self._asked.clear()
                await _wait(self._asked, tried_at + between_tries - time.monotonic() if self.interval else None)
                continue
            try:
                error, spent, took = await self._round()
            except Locked:
                await asyncio.sleep(_LOCKED_SECONDS)
                continue
            if error and self._take_over:
                return
            debt = max(debt + spent - (time.monotonic() - ended) * _SHARE, 0)
            debt, ended = min(debt, _BURST_SECONDS + _LONGEST_REST * _SHARE), time.monotonic()
            failures = failures + 1 if error else 0
            if isinstance(error, Unreachable) and self._catalog.store.shared:
                # Another process may be able to reach it.
                await _to_the_end(self._give_up_lead)
            if self.interval and (self._lead or error):
                await self._rest(error, failures, (debt - _BURST_SECONDS) / _SHARE, took)

    async def _round(self) -> tuple[LikewiseError | None, float, float]:
        """Gives the fault, and the seconds that it took of a core and of the clock."""

        async def serve(compare: bool, seat: Seat) -> tuple[LikewiseError | None, float, float]:
            began, spent = time.monotonic(), self._spent()
            error = await self._serve(seat, compare)
            return error, self._spent() - spent, time.monotonic() - began

        for event in (self._asked, self._notified, self._changed):
            event.clear()
        self._is_current = False
        overdue = -self._until_comparison()
        # A log is followed on while the comparison would have to queue, but not for ever.
        compare = overdue >= (0 if self._seats.has_room_for_long else self.reader.source.compare_interval)
        long = compare or not self.progress.cursor or any(request.anew for request in self._requests.copy())
        error, spent, took = await self._seats.run(partial(serve, compare), long)
        self._is_current = not error
        return error, spent, took

    async def _rest(self, error: LikewiseError | None, failures: int, rest: float, took: float) -> None:
        """A request ends any rest."""
        began, wait = time.monotonic(), self.interval
        if isinstance(error, Unreachable | DatabaseDown):
            rest = wait = min(0.1 * 2 ** min(failures, 5), 2)
        elif error:
            # Finding the fault again may take a read of the whole source.
            rest, wait = min(4 * took, 60), min(max(self.interval, 0.25), 60)
        await _wait(self._asked, rest)
        if not error and self.reader.source.sync == "triggers":
            quiet = min(max(self._save_seconds, wait), max(self._until_comparison(), min(wait, 1)))
            await _wait(self._changed, quiet)
            wait = min(wait, quiet)
        await _wait(self._notified, began + wait - time.monotonic())

    def _until_comparison(self) -> float:
        since = time.time() - self.progress.compared_at
        return self.reader.source.compare_interval - since if since >= 0 else float("-inf")

    @property
    def _save_seconds(self) -> float:
        return max(_SHARED_SAVE_SECONDS if self._catalog.store.shared else _SAVE_SECONDS, self._seats.followers)

    @property
    def _leads(self) -> bool:
        return self._lead is not None and self._lead.held

    @property
    def _must_retry(self) -> bool:
        """No other process knows of this fault, and so none would clear it."""
        return bool(self.interval) and self._own_fault is not None

    def _take_lead(self) -> None:
        if self._lead and not self._lead.held:
            self._give_up_lead()
        if not self._lead and not self._catalog.store.outage:
            with suppress(LikewiseError):
                self._lead = self._catalog.store.locks.lease(*lead_of(self._record))
        self.reader.listener = self if self._lead else None

    def _give_up_lead(self) -> None:
        lead, self._lead, self.reader.listener = self._lead, None, None
        self.reader.close()
        if lead:
            lead.release()

    def _spent(self) -> float:
        return time.thread_time() + self._rows_written * _ROW_SECONDS

    async def _serve(self, seat: Seat, compare: bool) -> LikewiseError | None:
        """Catch up once, for all who have asked so far. Raises `Locked` while it is too early to give up."""
        with self._lock:
            requests = self._requests.copy()
        since, self._locked_since = self._locked_since or time.monotonic(), None
        outcome: Entry | LikewiseError
        before = self.fault
        try:
            if self._catalog.store.shared and (requests or not self._is_read):
                self._catalog.catch_up(self._record.name)
            self._is_read = True
            compare |= bool(requests) and not self.reader.log_tells_all
            wanted = _Wanted(any(r.anew for r in requests), any(r.force for r in requests), compare)
            outcome = await self._catch_up(seat, wanted)
        except _Stopped:
            raise
        except LikewiseError as error:
            if isinstance(error, Locked) and time.monotonic() < since + LOCK_SECONDS:
                self._locked_since = since
                raise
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

    async def _catch_up(self, seat: Seat, wanted: _Wanted) -> Entry:
        self._catalog.store.check()
        # A new build would be too much work to lose.
        if self._take_over or not (wanted.anew and self._catalog.store.shared):
            with suppress(Overtaken):
                return await self._read_and_apply(seat, wanted)
        with self._catalog.writing(self._record.name):
            return await self._read_and_apply(seat, wanted)

    async def _read_and_apply(self, seat: Seat, wanted: _Wanted) -> Entry:
        began, pause = time.time(), self.reader.database.settings.reload_pause
        if not self._take_over and (record := self._catalog.get(self._record.name).record).progress != self._stored:
            self.progress, self._stored, self._saved_at = Progress.of(record), record.progress, time.monotonic()
        if self._take_over:
            await self.reader.prepare(seat)
        reload = self.progress.reload
        # Logged rows would not replace those whose keys an earlier version has spelt otherwise.
        compare = wanted.compare or self.progress.texts != _TEXTS or self.progress.compared_at <= self._lost_at
        if wanted.anew or (reload.is_over(began, pause) if reload else compare):
            reading = await self.reader.read(seat, None)
        else:
            reading = await self.reader.read(seat, (reload or self.progress).cursor)
        if reload and reading.rows is None:
            raise reload.error(pause)
        while (entry := self._apply(reading, began, wanted)) is None:
            reading = await self.reader.read(seat, None)
        if reading.rows and len(reading.rows) > _MANY_ROWS:
            del reading
            release_memory()
        return entry

    def _apply(self, reading: Reading, began: float, wanted: _Wanted) -> Entry | None:
        """None if the logged keys do not tell enough, and the whole source must be read."""
        catalog, name, rows = self._catalog, self._record.name, reading.rows
        whole = rows is not None and reading.keys is None
        tag = self.reader.watched[0].tag(self.reader.watched[1]) if self.reader.watched else None
        compared_at = began if whole else self.progress.compared_at
        progress = Progress(began, compared_at, reading.cursor, tag, self.progress.loss, texts=_TEXTS)
        if rows is None and time.monotonic() < self._saved_at + self._save_seconds and not catalog.fault(name):
            self.progress = progress
            return catalog.get(name)
        if self.progress.reload and not whole:
            return None
        if rows is not None:
            check_rows(rows, self._record.definition, self._limits)
        with catalog.writing(name):
            if self._stopped:
                raise _Stopped
            old = catalog.find(name)
            if old and not self._take_over and old.record.progress != self._stored:
                # Another process has written a reading of its own meanwhile, which may be the later one.
                raise Overtaken
            if old and len(old.index) and not old.record.definition.source:
                raise Conflict(DISCARDED_BY_SOURCE)
            change = Change()
            if rows is not None and whole:
                progress.loss = self._admit(old, rows, reading.cursor, began) if old and not wanted.force else None
            elif old and rows is not None:
                if not (logged := self._logged_change(old, reading, began)):
                    return None
                change, progress.loss = logged
            record = replace(old.record if old else self._record, definition=self._record.definition)
            record = replace(record, progress=progress.encoded(), fault=None)
            if rows is not None and (wanted.anew or not old):
                entry = catalog.reset(record, rows)
            else:
                change = whole_difference(catalog.get(name).index, rows) if rows is not None and whole else change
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

    def _admit(self, old: Entry, rows: Table, cursor: Cursor | None, now: float) -> Loss | None:
        """Refuse the whole source's rows during a reload, and store that for other processes and the next start."""
        stored, pause = Progress.of(old.record), self.reader.database.settings.reload_pause
        loss = loss_after(stored.loss, len(old.index), len(rows), now, pause)
        if stored.reload:
            reload = observe(stored.reload, stored.reload.before, rows, cursor, now)
        elif loss and is_suspect(loss, len(rows)):
            reload = observe(None, loss.before, rows, cursor, now)
        else:
            return loss
        if reload.is_over(now, pause):
            return None
        if not self._take_over and reload != stored.reload:
            progress = msgspec.structs.replace(self.progress, reload=reload)
            self._catalog.amend(replace(old.record, progress=progress.encoded(), fault=str(reload.error(pause))))
            self.progress, self._stored = progress, progress.encoded()
        raise reload.error(pause)

    def _logged_change(self, old: Entry, reading: Reading, now: float) -> tuple[Change, Loss | None] | None:
        assert reading.rows is not None and reading.keys is not None
        if (change := logged_difference(old.index, reading.rows, reading.keys)) is None:
            return None
        total = len(old.index) + int((old.index.find(reading.rows) < 0).sum()) - len(change.deletes or ())
        loss = loss_after(self.progress.loss, len(old.index), total, now, self.reader.database.settings.reload_pause)
        return (change, loss) if reading.total in (None, total) and not is_suspect(loss, total) else None


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    if seconds is None or seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()


async def _to_the_end(work: Callable[[], None]) -> None:
    """Call it off the shared loop. Even if the follower is stopped meanwhile, it ends first."""
    done = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        await asyncio.shield(done)
    finally:
        await done
