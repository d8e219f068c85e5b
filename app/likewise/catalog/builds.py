"""An index's main build: made from rows, stored as a snapshot, and served from a file."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from likewise.catalog.entry import Entry
from likewise.errors import trace
from likewise.limits.system_memory import release_memory
from likewise.matching.reference import building
from likewise.state import announced_builds
from likewise.state.announced_builds import Announcement
from likewise.state.data_directory import DataDirectory
from likewise.state.store import Record, Store
from likewise_engine import index_file
from likewise_engine.errors import LikewiseError, UnusableIndexFile
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Records
from likewise_engine.tables.table import Table

log = logging.getLogger("likewise")

_WORTH_ANNOUNCING = 50_000
"""Fewer rows are built before another server would hear of them."""


class Builds:
    def __init__(self, store: Store, directory: DataDirectory, weights: Records | None) -> None:
        self._store, self._directory, self._weights = store, directory, weights
        self._staging: set[str] = set()
        self._unscrubbed = False

    @contextmanager
    def staged(self, old: Record, rows: Table, binding: bool) -> Iterator[tuple[Entry, int]]:
        """A new snapshot's index, and the number of its parts.

        It is `binding` if no process may answer without it once it is in use.
        Afterwards, whichever of the old and the new snapshot is not in use is removed.
        """
        record, began = replace(old, snapshot=self._store.new_snapshot()), time.monotonic()
        parts, used = 0, False
        self._staging.add(record.snapshot)
        try:
            with ExitStack() as announcement:
                with building(rows, record.definition.columns):
                    if binding and self._store.is_remote and len(rows) >= _WORTH_ANNOUNCING:
                        parts = self._store.stage(record.snapshot, rows)
                        with self._alone(record):
                            announcement.enter_context(
                                announced_builds.taking_part(self._store, Announcement(record, parts))
                            )
                            index = self._build(record, rows)
                        announced_builds.wait_for_others(
                            self._store, record.snapshot, 2 * (time.monotonic() - began) + 1
                        )
                    else:
                        index = self._build(record, rows)
                        parts = self._store.stage(record.snapshot, rows)
                log.info("Built the index %r of %d rows in %.1f s", record.name, len(rows), time.monotonic() - began)
                del rows
                yield Entry(record, index, record.snapshot, len(index)), parts
        finally:
            self._staging.remove(record.snapshot)
            # The write has succeeded or failed by now, and `sweep` removes what is left here.
            with suppress(LikewiseError):
                used = record.snapshot in self._store.used_snapshots()
                for snapshot in (old.snapshot, record.snapshot):
                    self._store.discard(snapshot)
                # Whichever snapshot was discarded may hold rows that have been deleted.
                self._unscrubbed |= bool(old.snapshot) or not used
                self.scrub()
            if not used:
                self._directory.remove_index_file(record.snapshot)

    def scrub(self) -> None:
        """A backup that is reading the database puts this off until the next call, since writes would wait with it."""
        if self._unscrubbed:
            self._unscrubbed = False
            if not self._store.database.scrub(waits=False):
                self._unscrubbed = True

    def restore(self, record: Record) -> Index:
        """The index of a stored snapshot. Of the workers that share the directory, one builds it for all."""
        if (index := self._saved(record)) is None:
            with self._alone(record):
                if (index := self._saved(record)) is None:
                    log.info("Building the index %r again from its stored rows", record.name)
                    index = self._build(record, self._store.snapshot(record))
                    # Each thread's allocator would otherwise keep the memory of the last build that it made.
                    release_memory()
        return index

    def prepare(self, build: Announcement) -> None:
        """Have the file ready for a snapshot that another process has announced."""
        record = build.record
        # Its maker reports what is wrong with the rows.
        with suppress(LikewiseError), announced_builds.taking_part(self._store, build), self._alone(record):
            if not self._directory.index_file(record.snapshot).exists():
                self._build(record, self._store.staged(record.snapshot, build.parts))
        release_memory()

    def _alone(self, record: Record) -> AbstractContextManager[None]:
        return self._directory.alone(f"build-{record.identity}")

    def sweep(self) -> None:
        """Remove the snapshots and the files that a crash or an outage has left behind."""
        store = self._store

        def is_abandoned(snapshot: str) -> bool:
            maker = store.maker(snapshot)
            return snapshot not in self._staging if maker == store.process else not store.locks.is_alive(maker)

        for snapshot in filter(is_abandoned, store.unused_snapshots()):
            store.discard(snapshot)
            store.database.scrub()
        for snapshot in filter(is_abandoned, announced_builds.snapshots(store)):
            announced_builds.forget(store, snapshot)
        self._directory.keep_only(store.used_snapshots, is_abandoned)

    def _saved(self, record: Record) -> Index | None:
        with suppress(UnusableIndexFile):
            index, stamp = index_file.load(self._directory.index_file(record.snapshot), self._weights)
            return index if stamp == _stamp(record) else None
        return None

    def _build(self, record: Record, rows: Table) -> Index:
        """The index is served from its file, whose pages the system may share and reclaim."""
        index = Index.build(record.definition.for_engine(), rows, self._weights)
        path = self._directory.index_file(record.snapshot)
        try:
            index_file.save(index, path, _stamp(record))
            return index_file.load(path, self._weights)[0]
        except (OSError, UnusableIndexFile) as error:
            log.warning("The index %r has no file, so the next start builds it again: %s", record.name, trace(error))
            return index


def _stamp(record: Record) -> dict[str, Any]:
    """A snapshot's name is random, so it marks a place in the log even after an older backup is restored."""
    return {"identity": record.identity, "snapshot": record.snapshot, "definition": record.definition.model_dump_json()}
