"""The indexes in memory: the one place that builds, changes and swaps them.

A write is checked by the engine, committed to the store, and only then published. Readers take an immutable `Entry`
and never lock. A writer holds the index's lock, `writing`. What another process has committed comes in through
`catch_up`, which is also how a start reads the store.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from likewise.catalog.builds import Builds
from likewise.catalog.decision_store import DecisionStore
from likewise.catalog.entry import Entry, keys_of
from likewise.catalog.lesson import model_stamp
from likewise.catalog.resolution import Resolution
from likewise.errors import NotFound, Unavailable, trace
from likewise.limits.caps import Limits
from likewise.limits.claims import still_wanted
from likewise.limits.system_memory import release_memory
from likewise.state.data_directory import DataDirectory
from likewise.state.database import DatabaseDown, Sql
from likewise.state.entity_log import Events, append_events, event_parts
from likewise.state.store import Change, Log, Overtaken, Record, Store, new_id, put_resolution
from likewise_engine.errors import LikewiseError
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Records
from likewise_engine.segments.crosswalk import Crosswalk
from likewise_engine.tables.keys import check_keys
from likewise_engine.tables.table import Table

log = logging.getLogger("likewise")

_MOST_CHANGES = 64
"""When more changes than this are stored for an index, the latest are merged. A start reads them all."""
_REST = 4
"""A rebuild in the background is followed by a rest of this many times its length, which is left to lookups."""
_UPKEEP_SECONDS, _START_SECONDS = 15, 2
"""How often every index is looked at, and how long a start waits for rebuilds before they go on in the background."""


class Catalog:
    def __init__(self, directory: DataDirectory, database: str | None = None, weights: Records | None = None) -> None:
        """`database` is PostgreSQL's URL. Without it, the state is in the directory."""
        self.directory = directory
        self.store = Store(database or directory.own_database(), directory.locks)
        if database:
            directory.mark_as_cache()
        self.builds = Builds(self.store, directory, weights)
        self.decisions = DecisionStore(self.store, self._deciding, model_stamp(weights))
        self._entries: dict[str, Entry] = {}
        self.failed: dict[str, Record] = {}
        """The indexes that could not be opened. They can only be deleted."""
        self.on_news: Callable[[str, Record | None], None] = lambda name, record: None
        """Told what `catch_up` has found: of a record just before it is published, and of a delete just after."""
        self._doubted: dict[str, str] = {}
        """The indexes that have not caught up since an outage, with its cause."""
        self._lock = threading.Lock()
        self._rebuilding: set[str] = set()
        self._erase_at: dict[str, float] = {}
        """When each index whose snapshot or changes hold dead rows is to be rebuilt without them."""
        self._building: str | None = None
        """Of the indexes whose rebuild is due, the one that is having it. It needs its changes apart."""
        self._closed = threading.Event()
        self._background, self._adopting = ThreadPoolExecutor(1, "rebuild"), ThreadPoolExecutor(1, "adopt")

    def doubt_about(self, name: str) -> str | None:
        """Why it is not known whether another process has changed the index."""
        return self.store.outage or self._doubted.get(name)

    def open(self, names: Iterable[str] | None = None) -> None:
        # A full disk must not keep the lookups from starting.
        with suppress(DatabaseDown):
            self.builds.sweep()
        for name in self.store.revisions() if names is None else names:
            self.catch_up(name)
            if (entry := self._entries.get(name)) and self.decisions.unanchored(entry.record):
                with suppress(LikewiseError), self.writing(name):
                    self.decisions.anchor(self.get(name).record, self.get(name).index)
        release_memory()

    def start_upkeep(self, erase_seconds: float) -> None:
        """From now on, rows that were deleted or replaced leave the disk. Those from before do so at once."""
        self._erase_at = {entry.record.name: 0.0 for entry in self.entries() if entry.has_dead_rows}
        wait(filter(None, [self.rebuild_if_due(name, rests=False) for name in self._erase_at.copy()]), _START_SECONDS)
        threading.Thread(target=self._keep_up, args=[erase_seconds], name="upkeep", daemon=True).start()

    def _keep_up(self, erase_seconds: float) -> None:
        """It also does what a process that has died left undone."""
        pause = min(_UPKEEP_SECONDS, erase_seconds / 2)
        while not self._closed.wait(pause):
            with suppress(LikewiseError, OSError):
                self.builds.scrub()
                if self.store.shared:
                    self.builds.sweep()
            for entry in self.entries():
                if entry.has_dead_rows and not entry.is_outbuilt:
                    self._erase_at.setdefault(entry.record.name, time.monotonic() + erase_seconds - 2 * pause)
                self.rebuild_if_due(entry.record.name)

    def close(self) -> None:
        self._closed.set()
        for executor in (self._background, self._adopting):
            executor.shutdown(cancel_futures=True)
        self.store.close()

    def entries(self) -> list[Entry]:
        return list(self._entries.copy().values())

    def find(self, name: str) -> Entry | None:
        if name in self.failed:
            raise Unavailable(
                f"The index {name!r} could not be opened; the log says why. "
                "Restart this server. If that does not help, restore a backup, or delete the index and load it again."
            )
        return self._entries.get(name)

    def get(self, name: str) -> Entry:
        entry = self.find(name)
        if entry is None:
            self.store.check()
            raise NotFound(f"There is no index {name!r}. GET /v1/indexes lists them, and PUT creates one.")
        return entry

    def fault(self, name: str) -> str | None:
        entry = self._entries.get(name)
        return entry.record.fault if entry else None

    def revision(self, name: str) -> str | None:
        record = self._record(name)
        return record.revision if record else None

    def behind(self, revisions: dict[str, str]) -> list[str]:
        """The indexes that are not as in this list of all."""
        names = {*revisions, *self._entries.copy(), *self.failed.copy()}
        return [name for name in names if revisions.get(name) != self.revision(name) or name in self._doubted]

    def _record(self, name: str) -> Record | None:
        entry = self._entries.get(name)
        return entry.record if entry else self.failed.get(name)

    def doubt(self, outage: str) -> None:
        """A database that comes back may have lost commits, and given their positions to others."""
        self._doubted = dict.fromkeys(self._entries.copy(), outage)

    def catch_up(self, name: str) -> None:
        """Take in all that has been committed to an index by now, by any process."""
        with self._publishing(name):
            # An outage that begins meanwhile makes new doubts, which this does not settle.
            doubted = self._doubted
            while self.store.revision(name) != self.revision(name):
                with suppress(Overtaken):
                    self._take_in(name)
                    break
            doubted.pop(name, None)

    def _take_in(self, name: str, main: tuple[str, Index] | None = None) -> None:
        """`main` is a snapshot's name and its index, to start from."""
        old = None if main or name in self._doubted else self._entries.get(name)
        stored = self.store.log(name, old.record if old else None)
        if stored is None:
            self._withdraw(name)
            self.on_news(name, None)
            return
        record = stored.record
        try:
            entry = old.following(stored) if old and old.record.leads_to(record) else self._restore(stored, main)
            entry = entry.with_resolution(self._resolution(record))
            if not old or (old.record.identity, old.record.decided) != (record.identity, record.decided):
                self.decisions.catch_up(record, old.record if old else None)
            self.decisions.verdicts(record, entry.index)
        except Exception as error:
            # At a start, an error of SQLite is a damaged page, which must not stop the other indexes.
            passing = isinstance(error, DatabaseDown) and (self.store.is_remote or name in self._entries)
            if passing or isinstance(error, Overtaken):
                raise
            log.error("The index %r cannot be opened: %s", name, trace(error))
            self._withdraw(name)
            self.on_news(name, None)
            self.failed[name] = record
            return
        self.on_news(name, record)
        self._publish(entry)

    def _restore(self, stored: Log, main: tuple[str, Index] | None) -> Entry:
        record = stored.record
        index = main[1] if main and main[0] == record.snapshot else self.builds.restore(record)
        return Entry(replace(record, position=-1), index, record.snapshot, len(index)).following(stored)

    def _resolution(self, record: Record) -> Resolution | None:
        if not record.resolved:
            return None
        known = self._entries.get(record.name)
        if known and known.record.resolved == record.resolved:
            return known.resolution
        return Resolution.decoded(self.store.resolution(record))

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """Hold this from reading an entry until `change` or `reset` has written what follows from it."""
        self.store.check()
        with self.store.locks.hold("write", name) as is_new:
            if is_new:
                self.catch_up(name)
            yield

    def _publishing(self, name: str) -> AbstractContextManager[object]:
        """Held from a commit, or from reading one, until it is published. Unlike `writing`, it waits for no peer."""
        return self.store.locks.hold_locally("publish", name)

    def change(self, record: Record, change: Change, limits: Limits) -> Entry:
        """Change some rows, whether they were pushed or read from a source."""
        index, rows = self.get(record.name).index, change.upserts
        if not rows:
            return self._apply(record, change)
        key = index.definition.key
        _check_room(index, change, limits)
        if not index.is_outgrown_by(len(rows)):
            return self._apply(record, change)
        # The engine would build anew, so that build is stored as the next snapshot.
        if len(index):
            check_keys(rows, key)
            rows = Table.concat([index.changed(deletes=keys_of(change, key)).rows(), rows])
        return self.reset(record, rows)

    def change_together(self, changes: Sequence[tuple[Record, Change]], limits: Limits) -> None:
        """Change some indexes in one transaction."""
        if len(changes) == 1:
            self.change(*changes[0], limits)
            return
        for record, change in changes:
            _check_room(self.get(record.name).index, change, limits)
        self._apply_together(sorted(changes, key=lambda each: each[0].name))

    def _apply(self, record: Record, change: Change) -> Entry:
        return self._apply_together([(record, change)])[0]

    def _apply_together(self, changes: Sequence[tuple[Record, Change]]) -> list[Entry]:
        entries, appended = zip(*(self._prepared(*each) for each in changes), strict=True)
        with ExitStack() as stack:
            for record, _ in changes:
                stack.enter_context(self._publishing(record.name))
            stored = self.store.append_together(appended)
            return [self._publish(replace(entry, record=own)) for entry, own in zip(entries, stored, strict=True)]

    def _prepared(self, record: Record, change: Change) -> tuple[Entry, tuple[Record, Change, int | None]]:
        """The next entry, and what to store for it."""
        record, since = replace(record, position=record.position + 1), None
        if change.upserts or change.deletes:
            record = replace(record, edited=record.position)
        entry = self.get(record.name).after(change, record)
        if len(entry.touched) > _MOST_CHANGES and record.name != self._building:
            kept = _left_unmerged([len(keys) for _, keys in entry.touched])
            since = entry.touched[kept][0]
            change = entry.change_since(since - 1)
            keys = keys_of(change, record.definition.key_names)
            entry = replace(entry, touched=(*entry.touched[:kept], (record.position, keys)))
        return entry, (record, change, since)

    def amend(self, record: Record) -> Entry:
        """Store a record that changes no row."""
        entry = self.get(record.name)
        with self._publishing(record.name):
            return self._publish(replace(entry, record=self.store.append(record, Change())))

    def set_resolution(
        self, start: Entry, resolution: Resolution, events: Events, beside: Callable[[Sql], None]
    ) -> Entry | None:
        """Store what resolving an earlier entry has found; None if that no longer follows from what is stored.

        `beside` writes what must be committed with it.
        """
        name, summary = start.record.name, resolution.summary
        assert summary.at
        data = resolution.encoded()
        parts = list(event_parts(start.record, events, summary.events - len(events.kinds), summary.at))
        _find_entities_ahead(resolution.crosswalk, self.get(name).index)
        with self.writing(name):
            now = self.get(name)
            if _lineage(now.record) != _lineage(start.record):
                return None
            entry, next_entity = now.with_resolution(resolution), now.record.next_entity + events.counts["created"]
            record = replace(now.record, resolved=new_id(), next_entity=next_entity)
            still_wanted(1, 1)
            with self._publishing(name):
                with self.store.amending(record) as (connection, stored):
                    put_resolution(connection, record, data)
                    append_events(connection, parts)
                    beside(connection)
                return self._publish(replace(entry, record=stored))

    @contextmanager
    def _deciding(self, record: Record) -> Iterator[Sql]:
        """A transaction that changes an index's decisions."""
        with self.store.amending(record) as (connection, _):
            yield connection
        self.catch_up(record.name)

    def reset(self, record: Record, rows: Table) -> Entry:
        """Build an index with the record's definition and these rows, while the old one, if any, answers."""
        old, key = self._entries.get(record.name), record.definition.key_names
        resolution, rekeyed = self._resolution(record), None
        if old and old.index.definition.key != key:
            self.decisions.extend_keys(old.record, old.index, rows, key)
            now = self.get(record.name).record
            record = replace(record, revision=now.revision, decided=now.decided)
            if resolution:
                resolution = resolution.with_key(old.index, rows, key)
                record, rekeyed = replace(record, resolved=new_id()), resolution.encoded()
        position = record.position + 1
        record = replace(record, position=position, base=position, edited=position)
        with self.builds.staged(record, rows, binding=True) as (built, parts):
            entry = built.with_resolution(resolution)
            with self._publishing(record.name):
                return self._publish(replace(entry, record=self.store.rewrite(entry.record, parts, Change(), rekeyed)))

    def refresh(self, name: str) -> Entry:
        """Leave no change that was made before this call out of the index's main build, in any process."""
        while (entry := self._rebuild(name, binding=True)) is None:
            pass
        return entry

    def _rebuild(self, name: str, binding: bool) -> Entry | None:
        """Build an index anew from its own rows; None if another build was swapped in first.

        Writes go on meanwhile, and are caught up with before the swap. Unless the new build is `binding`, other
        processes answer from their old one until they have it too.
        """
        start = self.get(name)
        with ExitStack() as held:
            built, parts = held.enter_context(self.builds.staged(start.record, start.index.rows(), binding))
            _find_entities_ahead(self.get(name).index.crosswalk, built.index)
            held.enter_context(self.writing(name))
            now = self.get(name)
            if now.record.snapshot != start.record.snapshot:
                return None
            change, position = now.change_since(start.record.position), now.record.position + binding
            base = position if binding else max(start.record.position, now.record.base)
            entry = built.after(change, replace(now.record, snapshot=built.built, position=position, base=base))
            entry = entry.with_resolution(now.resolution)
            with self._publishing(name):
                return self._publish(replace(entry, record=self.store.rewrite(entry.record, parts, change)))

    def delete(self, name: str) -> Record:
        with self.writing(name), self._publishing(name):
            record = self.failed.get(name) or self.get(name).record
            self.store.delete(record)
            self._withdraw(name)
        log.info("Deleted the index %r", name)
        return record

    def _withdraw(self, name: str) -> None:
        if record := self._record(name):
            self._entries.pop(name, None)
            self.failed.pop(name, None)
            self._erase_at.pop(name, None)
            self.decisions.forget(record)
            self.directory.remove_index_file(record.snapshot)

    def _publish(self, entry: Entry) -> Entry:
        record, name = entry.record, entry.record.name
        old = self._record(name)
        self._entries[name] = entry
        self.failed.pop(name, None)
        if old and old.snapshot != record.snapshot:
            self.directory.remove_index_file(old.snapshot)
            self._erase_at.pop(name, None)
        if old and old.identity != record.identity:
            self.decisions.forget(old)
        self.rebuild_if_due(name)
        return entry

    def _wants_rebuild(self, entry: Entry) -> bool:
        return entry.wants_rebuild or self._erase_at.get(entry.record.name, float("inf")) <= time.monotonic()

    def rebuild_if_due(self, name: str, rests: bool = True) -> Future[None] | None:
        entry, started = self._entries.get(name), None
        if entry and (entry.is_outbuilt or self._wants_rebuild(entry)):
            # While the service stops, the executor takes no more work.
            with self._lock, suppress(RuntimeError):
                if name not in self._rebuilding:
                    if entry.is_outbuilt:
                        started = self._adopting.submit(self._behind, self._adopt, name)
                    else:
                        started = self._background.submit(self._behind, partial(self._rebuild_alone, rests), name)
                    self._rebuilding.add(name)
        return started

    def _behind(self, work: Callable[[str], bool], name: str) -> None:
        again = False
        try:
            again = work(name)
        except (NotFound, Overtaken):
            again = True
        except Exception as error:
            if not self.store.outage:
                log.error("The index %r could not be rebuilt, and answers as before: %s", name, trace(error))
        finally:
            with self._lock:
                self._rebuilding.discard(name)
        if again:
            self.rebuild_if_due(name)

    def _rebuild_alone(self, rests: bool, name: str) -> bool:
        """False if another process is at it, or is resting from it."""
        self.store.check()
        if not (lease := self.store.locks.lease("rebuild", name)):
            return False
        began = time.monotonic()
        try:
            self._building = name
            self.catch_up(name)
            if self._wants_rebuild(entry := self.get(name)) and not entry.is_outbuilt:
                self._rebuild(name, binding=False)
            del entry
            self._building = None
            release_memory()
            self._closed.wait(rests * _REST * (time.monotonic() - began))
        finally:
            self._building = None
            lease.release()
        return True

    def _adopt(self, name: str) -> bool:
        """Swap in the build that another process has made the stored one."""
        record = self.get(name).record
        try:
            index = self.builds.restore(record)
            _find_entities_ahead(self.get(name).index.crosswalk, index)
            with self.writing(name), self._publishing(name):
                if self.get(name).record.snapshot == record.snapshot:
                    self._take_in(name, (record.snapshot, index))
        finally:
            self.catch_up(name)
            if (now := self._record(name)) is None or now.snapshot != record.snapshot:
                self.directory.remove_index_file(record.snapshot)
        release_memory()
        return True


def _find_entities_ahead(crosswalk: Crosswalk | None, index: Index) -> None:
    """The crosswalk remembers them, so whoever then waits for the index's lock waits for little more than a commit."""
    if crosswalk:
        crosswalk.entities_of(index.segments[0].table)


def _lineage(record: Record) -> tuple[object, ...]:
    return record.identity, record.resolved, record.definition.key_names


def _check_room(index: Index, change: Change, limits: Limits) -> None:
    if rows := change.upserts:
        limits.check("stored_columns", len({*index.names, *rows.names}))
        if len(index) + len(rows) > limits.index_rows:
            added = int(np.count_nonzero(index.find(rows.select(index.definition.key)) < 0))
            limits.check("index_rows", len(index) + added - len(change.deletes or ()))


def _left_unmerged(sizes: list[int]) -> int:
    """A change that is larger than all later ones together stays as it is, so a row is rewritten only a few times."""
    return next((at for at, size in enumerate(sizes[:-2]) if size <= sum(sizes[at + 1 :])), 0)
