"""The review queues: filling them, handing items out, and finding those that no longer need a person."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from zlib import crc32

import msgspec

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.lesson import stamp
from likewise.catalog.resolution import Resolution
from likewise.catalog.review_store import MEMBER, UNCHECKED, NewItem, ReviewStore, put_members
from likewise.config.settings import Settings
from likewise.reviews.items import Asked, Doubtful, ask
from likewise.reviews.members import ask_members, doubtful_members
from likewise.reviews.notices import Notices, Queued
from likewise.state.database import Sql
from likewise.state.store import new_id

_CHECKED_AT_ONCE = 2000
_MEMBERS_SHARE = 10
"""Members take at most one in so many places of a queue, since nobody has asked for them."""


class Reviews:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self.catalog, self.store, self._limits = catalog, ReviewStore(catalog.store), settings.limits
        self._notices = Notices(settings.notify_url)
        self.additions: Counter[str] = Counter()
        """How often this process has added to each queue, which gives its index no new revision."""

    def close(self) -> None:
        self._notices.close()

    def check_room(self, lookups: Sequence[Doubtful]) -> None:
        """Call this before `add`, and before anything else is committed that must not stand without it."""
        for each in _by_index(lookups):
            self.store.check_room(each.entry.record, each.items, self._limits.queued_reviews)

    def add(self, lookups: Sequence[Doubtful], pipeline: str | None = None) -> None:
        """The doubtful rows of one run."""
        with self.adding(lookups, pipeline) as put:
            put(None)

    @contextmanager
    def adding(
        self, lookups: Sequence[Doubtful], pipeline: str | None = None
    ) -> Iterator[Callable[[Sql | None], None]]:
        """Gives what queues them, within a transaction or in their own. Nobody is told before the block has ended."""
        queues: list[Queued] = []

        def put(within: Sql | None) -> None:
            for each in _by_index(lookups):
                record, most = each.entry.record, self._limits.queued_reviews
                counts = self.store.add(record, each.items, self.basis(each.entry), most, within)
                queues.append(Queued(record.name, len(each.items), *counts))

        yield put
        self.additions.update(each.entry.record.name for each in lookups if each.items)
        self._notices.send(queues, pipeline)

    def add_late(self, unqueued: bytes, pipeline: str | None) -> None:
        """What `encoded` gave for a run that was stopped before `add`."""
        lookups = []
        for name, identity, items in msgspec.msgpack.decode(unqueued, type=list[tuple[str, str, list[NewItem]]]):
            if (entry := self.catalog.find(name)) and entry.record.identity == identity:
                # As for any lookup that has missed a decision, its items are looked up again.
                lookups.append(Doubtful(replace(entry, record=replace(entry.record, decided=new_id())), items))
        self.add(lookups, pipeline)

    @contextmanager
    def adding_members(self, entry: Entry, resolution: Resolution) -> Iterator[Callable[[Sql], None]]:
        """Gives what queues a new resolution's doubtful members, within the transaction that stores it."""
        items, queues = doubtful_members(resolution, self._limits.queued_reviews // _MEMBERS_SHARE), []
        known = resolution.summary.basis.last_decision if resolution.summary.basis else 0

        def put(connection: Sql) -> None:
            counts = put_members(connection, entry.record, items, known)
            queues.append(Queued(entry.record.name, len(items), *counts))

        yield put
        # An index may be resolved every few seconds, and mostly has the same doubts as before.
        self._notices.send([each for each in queues if each.new], None)

    def ask(self, entry: Entry, items: Sequence[Any], limit: int = 1, explain: bool = False) -> list[Asked]:
        verdicts = self.catalog.decisions.verdicts(entry.record, entry.index)
        alike: dict[str, list[Any]] = {}
        for item in items:
            alike.setdefault(item.options, []).append(item)
        return [
            ask_members(own, entry, limit)
            if options == MEMBER
            else ask(own, entry.index, verdicts, self._limits, limit=limit, explain=explain)
            for options, own in alike.items()
        ]

    def claim(self, entry: Entry, limit: int, seconds: float, reviewer: str | None, skip: Sequence[int]) -> list[Any]:
        """Nobody is given an item that has been settled since it was last looked up."""
        basis, given = self.basis(entry), list[Any]()
        while True:
            # A reviewer is given their own items again, and anybody else has to keep them.
            given = [] if reviewer else given
            items = self.store.claim(entry.record, limit - len(given), seconds, reviewer, skip)
            settled = self._check(entry, [item for item in items if item.basis != basis], basis)
            given += [item for item in items if item.id not in settled]
            if not settled:
                return given

    def check_some(self, entry: Entry, before: float = float("inf")) -> bool:
        """Look up some of the items that were last looked up before this time. False if none was due."""
        basis = self.basis(entry)
        items = self.store.unchecked(entry.record, basis, _CHECKED_AT_ONCE, before)
        self._check(entry, items, basis)
        return bool(items)

    def check_all(self, name: str) -> None:
        began = time.time()
        while self.check_some(self.catalog.get(name), began):
            pass

    def _check(self, entry: Entry, items: Sequence[Any], basis: str) -> set[int]:
        """Gives those that are settled."""
        if any(item.basis == UNCHECKED for item in items):
            # Its decision may have been taken back just now, and would still settle it here.
            self.catalog.catch_up(entry.record.name)
        checks = [check for asked in self.ask(entry, items) for check in asked.checks()]
        if checks:
            self.store.note(entry.record, checks, basis)
        return {check.item.id for check in checks if check.state == "settled"}

    def basis(self, entry: Entry) -> str:
        """While this stays the same, so does the answer to an input that nobody decides."""
        record, decisions = entry.record, self.catalog.decisions
        learnt = crc32(decisions.lesson(record).arrays)
        return stamp(decisions.model, record.snapshot, record.position, record.resolved, learnt)


def encoded(lookups: Sequence[Doubtful]) -> bytes | None:
    queues = [(each.entry.record.name, each.entry.record.identity, each.items) for each in _by_index(lookups)]
    return msgspec.msgpack.encode(queues) if queues else None


def _by_index(lookups: Sequence[Doubtful]) -> list[Doubtful]:
    """An input that several steps had doubts about has the options of the last, and its rows count once."""
    entries = {each.entry.record.name: each.entry for each in lookups}
    items: dict[str, dict[str, NewItem]] = {name: {} for name in entries}
    for each in lookups:
        items[each.entry.record.name] |= {item.input: item for item in each.items}
    return [Doubtful(entries[name], list(own.values())) for name, own in items.items() if own]
