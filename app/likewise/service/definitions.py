"""Defining, refreshing and deleting an index, whether its rows are pushed or come from a source."""

from contextlib import AbstractContextManager, suppress

from likewise.catalog import pushed_rows
from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.formats.upload import Upload
from likewise.jobs.records import Records
from likewise.limits.caps import Limits
from likewise.options import IndexDefinition, NewIndex
from likewise.reviews.upkeep import Upkeep
from likewise.sources.registry import Sources
from likewise_engine.errors import InvalidInput, LikewiseError


class Definitions:
    def __init__(self, catalog: Catalog, sources: Sources, jobs: Records, upkeep: Upkeep, limits: Limits) -> None:
        self._upkeep = upkeep
        self._catalog, self._sources, self._jobs, self._limits = catalog, sources, jobs, limits

    def define(self, name: str, definition: IndexDefinition) -> Entry:
        old, entry = self._catalog.find(name), self._define(name, definition)
        # Other columns make other inputs equal, and decisions must find their items in the queue at once.
        return self._upkeep.finish(name) if old and old.record.definition != entry.record.definition else entry

    def _define(self, name: str, definition: IndexDefinition) -> Entry:
        pushed_rows.check_definition(name, definition, self._limits)
        with self._lock(name):
            self._catalog.catch_up(name)
            old = self._catalog.find(name)
            if definition.source:
                return self._sources.follow(name, definition, definition.source, old)
            with self._catalog.writing(name):
                entry = pushed_rows.define(self._catalog, name, definition, self._limits)
                follower = self._sources.unfollow(name)
            self._sources.release(old.record if old else None, follower)
            return entry

    def create(self, name: str, new: NewIndex, upload: Upload) -> Entry:
        if new.source:
            raise InvalidInput("An index with a `source` takes no rows. Define it with PUT.")
        definition = IndexDefinition(**{field: getattr(new, field) for field in IndexDefinition.model_fields})
        pushed_rows.check_definition(name, definition, self._limits)
        with self._lock(name):
            return pushed_rows.create(self._catalog, name, definition, upload, self._limits)

    def refresh(self, name: str, force: bool) -> Entry:
        if self._catalog.get(name).record.definition.source:
            self._sources.reload(name, force)
        else:
            self._catalog.refresh(name)
        return self._upkeep.finish(name)

    def delete(self, name: str) -> None:
        with self._lock(name):
            with self._catalog.writing(name):
                record = self._catalog.delete(name)
                follower = self._sources.unfollow(name)
            self._sources.release(record, follower)
        # The index is gone, and what is left of its jobs goes later if not now.
        with suppress(LikewiseError):
            self._jobs.sweep()
            self._catalog.store.database.scrub()

    def _lock(self, name: str) -> AbstractContextManager[object]:
        """One definition of a name at a time. Unlike the lock for writing, it lets the old follower go on."""
        self._catalog.store.check()
        return self._catalog.store.locks.hold("define", name)
