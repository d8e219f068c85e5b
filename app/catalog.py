"""The indexes in memory: the one place that builds, changes and swaps them.

A write is checked by the engine, committed to the store, and only then published. Readers take an immutable `Entry`
and never lock. Writers to one index take turns through `writing`.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from app.decisions.book import Book
from app.directory import DataDirectory
from app.errors import NotFound, Unavailable, trace
from app.limits import Limits
from app.memory import release_memory
from app.store import Change, Record, Store, new_id
from indexes import files
from indexes.errors import LikewiseError, UnusableIndexFile
from indexes.index import Index
from indexes.keys import check_keys, file_hashes, find_rows, hash_rows
from indexes.table import Table

log = logging.getLogger("likewise")

_MOST_CHANGES = 64
"""When more changes than this are stored for an index, the latest are merged."""
_FEW_KEYS = 10_000
_REST = 4
"""A rebuild in the background is followed by a rest of this many times its length, which is left to lookups."""


@dataclass(frozen=True)
class Entry:
    record: Record
    index: Index
    touched: tuple[tuple[int, Table], ...] = ()
    """The position and the keys of each change since the snapshot."""

    def after(self, change: Change, record: Record) -> "Entry":
        keys = _keys(change, self.index.definition.key)
        if not keys:
            return replace(self, record=record)
        index = self.index.changed(change.upserts, change.deletes)
        return Entry(record, index, (*self.touched, (record.position, keys)))

    def change_since(self, position: int) -> Change:
        """One change with the effect of all those after a position."""
        later = [keys for at, keys in self.touched if at > position]
        if not later:
            return Change()
        keys = Table.concat(later)
        rows = self.index.find(keys)
        return Change(self.index.take(np.unique(rows[rows >= 0])), keys.take(np.flatnonzero(rows < 0)))

    @property
    def wants_rebuild(self) -> bool:
        # Rows that come and go leave the engine no backlog, but their keys stay in the store until a new snapshot.
        stored = sum(len(keys) for _, keys in self.touched)
        return self.index.wants_rebuild or stored > _FEW_KEYS + len(self.index) // 4


class Catalog:
    def __init__(self, directory: DataDirectory) -> None:
        self.directory = directory
        self._store = Store(directory.database)
        self.decisions = Book(self._store)
        self._entries: dict[str, Entry] = {}
        self.failed: dict[str, Record] = {}
        """The indexes that could not be opened. They can only be deleted."""
        self._turns: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._rebuilding: set[str] = set()
        self._building: str | None = None
        """Of the indexes whose rebuild is due, the one that is having it. It needs its changes apart."""
        self._closed = threading.Event()
        self._background = ThreadPoolExecutor(1, "rebuild")

    @property
    def store(self) -> Store:
        return self._store

    def open(self) -> None:
        records = self._store.records()
        self.directory.keep_only([record.snapshot for record in records])
        self.decisions.open()
        for record in records:
            try:
                entry = self._publish(self._restore(record))
                self.decisions.verdicts(record, entry.index)
            except Exception as error:
                log.error("The index %r cannot be opened: %s", record.name, trace(error))
                self.failed[record.name] = record
        release_memory()

    def close(self) -> None:
        self._closed.set()
        self._background.shutdown(cancel_futures=True)
        self._store.close()

    def entries(self) -> list[Entry]:
        return list(self._entries.copy().values())

    def find(self, name: str) -> Entry | None:
        if name in self.failed:
            raise Unavailable(
                f"The index {name!r} could not be opened; the log says why. "
                "Restore the data directory from a backup, or delete the index and load it again."
            )
        return self._entries.get(name)

    def get(self, name: str) -> Entry:
        entry = self.find(name)
        if entry is None:
            raise NotFound(f"There is no index {name!r}. GET /v1/indexes lists them, and PUT creates one.")
        return entry

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """Hold this from reading an entry until `change` or `reset` has written what follows from it."""
        with self._lock:
            turn = self._turns.setdefault(name, threading.RLock())
        with turn:
            yield

    def change(self, record: Record, change: Change, limits: Limits) -> Entry:
        """Change some rows, whether they were pushed or read from a source."""
        index, rows = self.get(record.name).index, change.upserts
        if not rows:
            return self._apply(record, change)
        key = index.definition.key
        limits.check("stored_columns", len({*index.names, *rows.names}))
        if len(index) + len(rows) > limits.index_rows:
            added = int(np.count_nonzero(index.find(rows.select(key)) < 0))
            limits.check("index_rows", len(index) + added - len(change.deletes or ()))
        if 2 * len(rows) < len(index):
            return self._apply(record, change)
        # With so many new rows a build is due anyway, and scores should rest on them from the first lookup on.
        if len(index):
            check_keys(rows, key)
            rows = Table.concat([index.changed(deletes=_keys(change, key)).rows(), rows])
        return self.reset(record, rows)

    def _apply(self, record: Record, change: Change) -> Entry:
        record = replace(record, position=record.position + 1)
        entry = self.get(record.name).after(change, record)
        if len(entry.touched) > _MOST_CHANGES and record.name != self._building:
            kept = _left_unmerged([len(keys) for _, keys in entry.touched])
            since = entry.touched[kept][0]
            merged = entry.change_since(since - 1)
            self._store.append(record, merged, since)
            keys = _keys(merged, record.definition.key_names)
            entry = replace(entry, touched=(*entry.touched[:kept], (record.position, keys)))
        else:
            self._store.append(record, change)
        return self._publish(entry)

    def reset(self, record: Record, rows: Table) -> Entry:
        """Build an index with the record's definition and these rows, while the old one, if any, answers."""
        with self._staged(replace(record, position=record.position + 1), rows) as entry:
            self._store.rewrite(entry.record, Change())
            return self._publish(entry)

    def refresh(self, name: str) -> Entry:
        """Leave no change that was made before this call out of the index's main build."""
        while (entry := self._rebuild(name)) is None:
            if not (entry := self.get(name)).touched:
                break
        return entry

    def _rebuild(self, name: str) -> Entry | None:
        """Build an index anew from its own rows; None if another build was swapped in first.

        Writes go on meanwhile, and are caught up with before the swap.
        """
        start = self.get(name)
        with self._staged(start.record, start.index.rows()) as built, self.writing(name):
            now = self.get(name)
            if now.record.snapshot != start.record.snapshot:
                return None
            change = now.change_since(start.record.position)
            entry = built.after(change, replace(now.record, snapshot=built.record.snapshot))
            self._store.rewrite(entry.record, change)
            return self._publish(entry)

    def delete(self, name: str) -> Record:
        with self.writing(name):
            record = self.failed.get(name) or self.get(name).record
            self._store.delete(record)
            self.decisions.forget(record)
            self._entries.pop(name, None)
            self.failed.pop(name, None)
            self.directory.remove_index_file(record.snapshot)
        log.info("Deleted the index %r", name)
        return record

    def _publish(self, entry: Entry) -> Entry:
        name = entry.record.name
        self._entries[name] = entry
        self._rebuild_if_due(name)
        return entry

    def _rebuild_if_due(self, name: str) -> None:
        entry = self._entries.get(name)
        if entry and entry.wants_rebuild:
            # While the service stops, the executor takes no more work.
            with self._lock, suppress(RuntimeError):
                if name not in self._rebuilding:
                    self._background.submit(self._rebuild_behind, name)
                    self._rebuilding.add(name)

    def _rebuild_behind(self, name: str) -> None:
        self._building, began = name, time.monotonic()
        try:
            with suppress(NotFound):
                if self.get(name).wants_rebuild:
                    self._rebuild(name)
        except Exception as error:
            log.error("The index %r could not be rebuilt, and answers as before: %s", name, trace(error))
            return
        finally:
            self._building = None
            with self._lock:
                self._rebuilding.discard(name)
            release_memory()
        self._rebuild_if_due(name)
        self._closed.wait(_REST * (time.monotonic() - began))

    @contextmanager
    def _staged(self, old: Record, rows: Table) -> Iterator[Entry]:
        """A new snapshot and its index. Afterwards, whichever of the old and the new is not in use is removed."""
        record, began = replace(old, snapshot=new_id()), time.monotonic()
        try:
            index = self._build(record, rows)
            self._store.stage(record.snapshot, rows)
            log.info("Built the index %r of %d rows in %.1f s", record.name, len(rows), time.monotonic() - began)
            del rows
            yield Entry(record, index)
        finally:
            current = self._entries.get(record.name)
            for snapshot in {old.snapshot, record.snapshot} - {current.record.snapshot if current else ""}:
                self.directory.remove_index_file(snapshot)
                # The write has succeeded or failed by now, and the next start removes what is left here.
                with suppress(LikewiseError):
                    self._store.discard(snapshot)

    def _build(self, record: Record, rows: Table) -> Index:
        """The index is served from its file, whose pages the system may share and reclaim."""
        index, path = Index.build(record.definition.for_engine(), rows), self.directory.index_file(record.snapshot)
        try:
            files.save(index, path, _stamp(record))
            return files.load(path)[0]
        except (OSError, UnusableIndexFile) as error:
            log.warning("The index %r has no file, so the next start builds it again: %s", record.name, trace(error))
            return index

    def _restore(self, record: Record) -> Entry:
        index = None
        with suppress(UnusableIndexFile):
            saved, stamp = files.load(self.directory.index_file(record.snapshot))
            index = saved if stamp == _stamp(record) else None
        if index is None:
            log.info("Building the index %r again from its stored rows", record.name)
            index = self._build(record, self._store.snapshot(record))
        stored = dict(self._store.changes(record))
        if not stored:
            return Entry(record, index)
        key, change = index.definition.key, _combined(list(stored.values()), index.definition.key)
        touched = tuple((position, _keys(each, key)) for position, each in stored.items())
        return Entry(record, index.changed(change.upserts, change.deletes), touched)


def _keys(change: Change, key: Sequence[str]) -> Table:
    return Table.concat([table.select(key) for table in (change.deletes, change.upserts) if table])


def _combined(changes: Sequence[Change], key: Sequence[str]) -> Change:
    """One change with the effect of these. The engine builds a segment for each that it is given."""
    latest_first = [
        (table, is_upsert)
        for change in reversed(changes)
        for table, is_upsert in ((change.upserts, True), (change.deletes, False))
        if table
    ]
    rows = Table.concat([table for table, _ in latest_first])
    upserted = np.concatenate([np.full(len(table), is_upsert) for table, is_upsert in latest_first])
    firsts = find_rows(rows, file_hashes(hash_rows(rows, key)), np.ones(len(rows), np.bool_), rows, key)
    last = firsts == np.arange(len(rows))
    return Change(rows.take(np.flatnonzero(last & upserted)), rows.take(np.flatnonzero(last & ~upserted), key))


def _left_unmerged(sizes: list[int]) -> int:
    """A change that is larger than all later ones together stays as it is, so a row is rewritten only a few times."""
    return next((at for at, size in enumerate(sizes[:-2]) if size <= sum(sizes[at + 1 :])), 0)


def _stamp(record: Record) -> dict[str, Any]:
    """A snapshot's name is random, so it marks a place in the log even after an older backup is restored."""
    return {"identity": record.identity, "snapshot": record.snapshot, "definition": record.definition.model_dump_json()}
