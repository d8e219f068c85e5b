"""The followers of all indexes that have a source."""

import asyncio
import logging
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from likewise.catalog import pushed_rows
from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.config.settings import Settings
from likewise.databases.connect import Databases
from likewise.databases.describe import describe
from likewise.databases.errors import Unusable
from likewise.errors import Conflict, Unavailable
from likewise.options import IndexDefinition, Source
from likewise.sources import dialects
from likewise.sources.follower import Follower, Progress, Request, lead_of
from likewise.state.store import Record, new_id
from likewise_engine.errors import LikewiseError
from likewise_engine.index import Index

log = logging.getLogger("likewise")

_START_SECONDS = 2
"""How long a start waits for the indexes to catch up, before it answers with them marked stale."""
_LET_GO_SECONDS = 5


class Sources:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self.databases = Databases(settings.connections, settings.workers)
        self._catalog, self._limits = catalog, settings.limits
        self._followers: dict[str, Follower] = {}
        self._unfollowed: dict[str, str] = {}
        """Why the settings no longer allow an index to follow its source."""

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    def open(self) -> None:
        # First, since a follower begins by taking in what other processes have done.
        self._catalog.on_news = self._keep_up
        first = [self._resume(entry.record, at_start=True) for entry in self._catalog.entries()]
        wait(filter(None, first), _START_SECONDS)

    def _resume(self, record: Record, at_start: bool) -> Future[Entry] | None:
        if not (source := record.definition.source):
            self._replace_follower(record.name, None)
            return None
        try:
            follower = self._follower(record, source)
        except LikewiseError as error:
            log.warning("The index %r is stale: %s", record.name, error)
            self._replace_follower(record.name, None)
            self._unfollowed[record.name] = str(error)
            return None
        self._replace_follower(record.name, follower)
        return follower.resume(at_start)

    def _keep_up(self, name: str, record: Record | None) -> None:
        """Another process may have defined the index, or deleted it."""
        follower = self._followers.get(name)
        if record is None:
            self._replace_follower(name, None)
        elif not (follower and follower.is_for(record)) and (name not in self._unfollowed or self._is_new(record)):
            self._resume(record, at_start=False)

    def _is_new(self, record: Record) -> bool:
        old = self._catalog.find(record.name)
        return old is None or old.record.definition != record.definition

    def close(self) -> None:
        self._catalog.on_news = lambda name, record: None
        followers, self._followers = self._followers, {}
        for follower in followers.values():
            follower.stop()
        for follower in followers.values():
            follower.join(_START_SECONDS)

    def fault(self, name: str) -> str | None:
        """Why the index is stale; None if it is not."""
        follower = self._followers.get(name)
        return self._catalog.doubt_about(name) or (follower.fault if follower else self._unfollowed.get(name))

    def is_stale(self, name: str) -> bool:
        return self.fault(name) is not None

    def caught_up_at(self, record: Record) -> float:
        follower = self._followers.get(record.name)
        return max(follower.progress.at if follower else 0, Progress.of(record).at)

    def fresh(self, name: str) -> Entry:
        """The index with all that is committed by now, or `Unavailable`. Never call this within `catalog.writing`."""
        done = self._submit(name, Request())
        wait([done])
        return self._fresh_entry(name, done)

    def settled(self, name: str) -> Index:
        """The same, and no write that was begun before can be committed to its pushed rows any more."""
        with self._catalog.writing(name):
            self._catalog.amend(self._catalog.get(name).record)
        return self.fresh(name).index

    async def fresh_async(self, name: str) -> Entry:
        """The same, without taking up a thread while a database is slow."""
        done = self._submit(name, Request())
        with suppress(LikewiseError):
            await asyncio.wrap_future(done)
        return self._fresh_entry(name, done)

    def _fresh_entry(self, name: str, done: Future[Entry]) -> Entry:
        if doubt := self._catalog.doubt_about(name):
            raise Unavailable(doubt)
        self._catalog.get(name)
        if error := done.exception():
            raise Unavailable(f"The index {name!r} cannot catch up with its source. {error}")
        return done.result()

    def reload(self, name: str, force: bool) -> Entry:
        return self._submit(name, Request(anew=True, force=force)).result()

    def _submit(self, name: str, request: Request) -> Future[Entry]:
        if (follower := self._followers.get(name)) and not self._catalog.store.outage:
            follower.submit(request)
            return request.done
        try:
            self._catalog.store.check()
            # A follower is registered under the lock under which its index appears.
            entry = self._catalog.get(name)
            if entry.record.definition.source:
                raise Unavailable(self._unfollowed.get(name, "The index is starting or stopping. Try again shortly."))
            request.settle(entry)
        except LikewiseError as error:
            request.settle(error)
        return request.done

    def follow(self, name: str, definition: IndexDefinition, source: Source, old: Entry | None) -> Entry:
        """Build the index from its source, in place of the `old` one, and keep it up to date."""
        before = old.record.definition.source if old else None
        if old and not before and len(old.index):
            raise Conflict(pushed_rows.DISCARDED_BY_SOURCE)
        place = {"connection", "table", "query"}
        same_rows = before is not None and before.model_dump(include=place) == source.model_dump(include=place)
        # A table that has replaced the first one may have no primary key.
        key = definition.key or (old.record.definition.key if old and same_rows else self._primary_key(source))
        definition = definition.model_copy(update={"key": key})
        if old and old.record.definition.model_dump() == definition.model_dump():
            return old
        record = replace(old.record, definition=definition) if old else Record(name, new_id(), definition, "", 0, 1)
        follower, former = self._follower(record, source), self._followers.get(name)
        try:
            entry = follower.load(not same_rows, lambda: self._replace_follower(name, follower))
        except LikewiseError:
            if follower.reader.installed and (watched := follower.reader.watched):
                self._remove_triggers(source, watched[0].tag(watched[1]))
            raise
        self.release(old.record if old else None, former)
        return entry

    def unfollow(self, name: str) -> Follower | None:
        """Call this within `catalog.writing`, and `release` after it."""
        return self._replace_follower(name, None)

    def _primary_key(self, source: Source) -> tuple[str, ...]:
        database, table = self.databases[source.connection], source.table
        if table and (key := database.run(lambda connection: describe(connection, database, table)).primary_key):
            return key
        raise Unusable("The source has no primary key. Name its unique column or columns as `key`.")

    def _follower(self, record: Record, source: Source) -> Follower:
        reader = dialects.reader(self.databases[source.connection], source, record.definition, self._limits)
        return Follower(self._catalog, record, reader, self._limits, partial(self._submit, record.name))

    def _replace_follower(self, name: str, new: Follower | None) -> Follower | None:
        old = self._followers.get(name)
        if new:
            self._followers[name] = new
        else:
            self._followers.pop(name, None)
        self._unfollowed.pop(name, None)
        if old:
            old.stop()
        return old

    def release(self, record: Record | None, follower: Follower | None) -> None:
        """Remove the triggers that an index has used, unless another still does."""
        if record and record.definition.source and (tag := Progress.of(record).tag):
            # A follower might put them back, here or in the process that has not yet heard of the change.
            if follower:
                follower.join()
            with suppress(LikewiseError):
                if lease := self._catalog.store.locks.lease(*lead_of(record), seconds=_LET_GO_SECONDS):
                    lease.release()
            self._remove_triggers(record.definition.source, tag)

    def _remove_triggers(self, source: Source, tag: str) -> None:
        try:
            for record in self._catalog.store.records():
                other = record.definition.source
                if other and other.connection == source.connection and Progress.of(record).tag == tag:
                    return
            database = self.databases[source.connection]
            asyncio.run(dialects.installer(database).remove(database, tag))
        except LikewiseError as error:
            log.warning("The triggers on %r stay until `likewise triggers remove` is run. %s", source.table, error)
