"""Every index's decisions: in the service's database, and in memory."""

import threading
from array import array
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from sqlalchemy import bindparam, func, select

from likewise.catalog.lesson import Lesson, stamp
from likewise.catalog.review_store import close_items, has_items, input_digests, member_digest, reopen_items
from likewise.catalog.same_rows import same_rows
from likewise.errors import NotFound
from likewise.matching.decided_rows import anchored, find_keys
from likewise.matching.decisions import DECISIONS_AT_ONCE, Decision, Decisions, Key, Verdicts, encode
from likewise.state import schema
from likewise.state.database import Sql
from likewise.state.store import Record, Store, new_id
from likewise.tables.frame import STRING
from likewise_engine.definition import Definition
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Hashes, Ints
from likewise_engine.tables.table import Table

_EDITION = 16
"""So many characters of a record's `decided` stay the same until stored decisions are rewritten."""
_NONE = Decisions()
_INSERT = "INSERT INTO decisions (identity, data) VALUES (?, ?)"
Value = TypeVar("Value")


class _Added(NamedTuple):
    decisions: Decisions
    hashes: Hashes
    definition: Definition


def as_keys(keys: Table) -> list[Key]:
    """As the index has them, so that 7 and "7" are one key."""
    return msgspec.json.Decoder(list[Key], float_hook=Decimal).decode(msgspec.json.encode(keys.to_rows()))


class DecisionStore:
    """Decisions belong to an index's identity, which outlives its builds. Change them within `catalog.writing`."""

    def __init__(self, store: Store, deciding: Callable[[Record], AbstractContextManager[Sql]], model: str) -> None:
        """`deciding` gives a transaction, after which every process calls `catch_up`."""
        self._store, self._deciding, self.model = store, deciding, model
        self._decisions: dict[str, Decisions] = {}
        self._constraints: dict[str, dict[int, Decision]] = {}
        self._retry_keys: dict[str, dict[int, str | None]] = {}
        self._verdicts: dict[str, Verdicts] = {}
        self._lessons: dict[str, Lesson] = {}
        self._taught: dict[str, tuple[Verdicts, Lesson | None, bool]] = {}
        """What each index's verdicts have their correction from."""
        self._adding: dict[tuple[str, str], _Added] = {}
        """What this process is committing, by the record's `decided` before and after. It need not be read back."""
        self._lock = threading.Lock()

    def catch_up(self, record: Record, known_at: Record | None) -> None:
        anew = known_at is None or known_at.decided[:_EDITION] != record.decided[:_EDITION]
        if own := self._adding.get((known_at.decided, record.decided)) if known_at else None:
            known, added, lesson = self.listed(record), own.decisions, self._lessons.get(record.identity, Lesson())
        else:
            known, added, lesson = self._read(record, Decisions() if anew else self.listed(record))
        constraints = _among(self.constraints(record), known) | added.having("together", "apart")
        retry_keys = _among(self._retry_keys.get(record.identity, {}), known)
        retry_keys |= {number: each.retry_key for number, each in added.having("retry_key").items()}
        with self._lock:
            if anew:
                self._verdicts.pop(record.identity, None)
            decisions, verdicts = known.then(added), self._verdicts.get(record.identity)
            if own:
                verdicts = verdicts if verdicts and verdicts.definition == own.definition else Verdicts(own.definition)
                verdicts.hold(decisions, own.hashes)
                self._verdicts[record.identity] = verdicts
            elif verdicts:
                verdicts.hold(decisions)
            self._decisions[record.identity], self._lessons[record.identity] = decisions, lesson
            self._constraints[record.identity], self._retry_keys[record.identity] = constraints, retry_keys

    def _read(self, record: Record, known: Decisions) -> tuple[Decisions, Decisions, Lesson]:
        """Those that are left of the known ones, and the new ones.

        An index's decisions are written under its lock, so new ones have higher ids than all before.
        """
        table = schema.decisions
        own, ids, parts = table.c.identity == record.identity, array("q"), []
        with self._store.reading() as connection:
            later = select(table.c.id, table.c.data).where(own, table.c.id > known.last).order_by(table.c.id)
            for rows in connection.execute(later).partitions(DECISIONS_AT_ONCE):
                numbers, texts = zip(*rows, strict=True)
                ids.extend(numbers)
                parts.append(pa.array(texts, STRING))
            if connection.execute(select(func.count()).where(own)).scalar_one() != len(known) + len(ids):
                known = known.where(
                    np.isin(known.ids, connection.execute(select(table.c.id).where(own)).scalars().all())
                )
            lesson = connection.execute(select(schema.lessons.c.data).filter_by(identity=record.identity)).scalar()
        return known, Decisions(ids, parts), msgspec.json.decode(lesson or "{}", type=Lesson)

    def listed(self, record: Record) -> Decisions:
        return self._decisions.get(record.identity, _NONE)

    def retry_keys(self, record: Record) -> set[str | None]:
        return set(self._retry_keys.get(record.identity, {}).values())

    def retried(self, record: Record, retry_keys: Set[str | None]) -> Decisions:
        decisions, known = self.listed(record), self._retry_keys.get(record.identity, {})
        return decisions.where(np.isin(decisions.ids, [number for number, key in known.items() if key in retry_keys]))

    def constraints(self, record: Record) -> dict[int, Decision]:
        """Those with `together` or `apart`, the oldest first."""
        return self._constraints.get(record.identity, {})

    def verdicts(self, record: Record, index: Index) -> Verdicts | None:
        """None if the index has no decisions."""
        if not self._decisions.get(record.identity):
            return None
        verdicts = self._verdicts.get(record.identity)
        if verdicts is None or verdicts.definition != index.definition:
            with self._lock:
                verdicts = Verdicts(index.definition)
                verdicts.hold(self.listed(record))
                self._verdicts[record.identity] = verdicts
        if self._taught.get(record.identity) != (verdicts, self._lessons.get(record.identity), record.definition.learn):
            with self._lock:
                verdicts.correction = self.lesson(record).correction()
                self._taught[record.identity] = verdicts, self._lessons.get(record.identity), record.definition.learn
        return verdicts

    def fitting(self, record: Record) -> str:
        """What a lesson for the index must have as `fits`."""
        return stamp(self.model, record.definition.for_engine().model_dump_json(), record.definition.learn)

    def lesson(self, record: Record) -> Lesson:
        lesson = self._lessons.get(record.identity)
        return lesson if lesson and lesson.fits and lesson.fits == self.fitting(record) else Lesson()

    def teach(self, record: Record, lesson: Lesson) -> None:
        with self._deciding(_with_news(record)) as connection:
            connection.execute(schema.lessons.delete().filter_by(identity=record.identity))
            connection.execute(schema.lessons.insert(), {"identity": record.identity, "data": encode(lesson).decode()})

    def add(self, record: Record, index: Index, parts: Sequence[pa.Array], hashes: Hashes) -> Ints:
        """Gives their ids. `hashes` are those of their inputs, by the index's definition."""
        if not (parts := list(filter(len, parts))):
            return _NONE.ids
        table, identity, news = schema.decisions, record.identity, _with_news(record)
        # With RETURNING in order, SQLite would get one statement for each row.
        latest = select(table.c.id).filter_by(identity=identity).order_by(table.c.id.desc()).limit(len(hashes))
        try:
            with self._deciding(news) as connection:
                for texts in parts:
                    connection.exec_driver_sql(_INSERT, [(identity, text) for text in texts.to_pylist()])
                added = Decisions(connection.execute(latest).scalars().all()[::-1], parts)
                for part in added.in_parts() if has_items(connection, record) else ():
                    close_items(connection, record, _firsts(index, part))
                self._adding[record.decided, news.decided] = _Added(added, hashes, index.definition)
        finally:
            self._adding.pop((record.decided, news.decided), None)
        return added.ids

    def remove(self, record: Record, index: Index, number: int) -> None:
        verdicts, decision = self.verdicts(record, index), self.listed(record).get(number)
        if not verdicts or not decision:
            raise NotFound(f"The index {record.name!r} has no such decision. GET …/decisions lists their ids.")
        with self._deciding(_with_news(record)) as connection:
            connection.execute(schema.decisions.delete().where(schema.decisions.c.id == number))
            reopen_items(connection, record, number, verdicts.following(number, decision))

    def unanchored(self, record: Record) -> dict[int, Decision]:
        """Those of 0.2.0, which do not say what they were made on."""
        parts = self.listed(record).in_parts()
        return {number: each for part in parts for number, each in part.items() if not each.defined}

    def anchor(self, record: Record, index: Index) -> None:
        """For those, the index as it is now is the best that is known."""
        old = self.unanchored(record)
        self._rewrite(record, dict(zip(old, anchored(list(old.values()), index), strict=True)))

    def extend_keys(self, record: Record, index: Index, rows: Table, key: Sequence[str]) -> None:
        """The index is about to have these rows and this other `key`. Decisions then name their rows in both ways."""
        if not (decisions := self.listed(record).whole()):
            return
        keys = [each for decision in decisions.values() for each in decision.keys]
        named, places = np.unique(find_keys(index, keys), return_inverse=True)
        found, counts = same_rows(index.take(named), rows)
        is_found = (named >= 0) & (found >= 0) & (counts == 1)
        further = as_keys(rows.take(found, key))
        new = iter([old | further[at] if is_found[at] else old for old, at in zip(keys, places.tolist(), strict=True)])
        for number, each in decisions.items():
            chosen = each.chosen and next(new)
            lists = {name: [next(new) for _ in getattr(each, name)] for name in ("rejected", "together", "apart")}
            decisions[number] = msgspec.structs.replace(each, chosen=chosen, **lists)
        self._rewrite(record, decisions)

    def _rewrite(self, record: Record, decisions: dict[int, Decision]) -> None:
        if decisions:
            update = schema.decisions.update().where(schema.decisions.c.id == bindparam("number"))
            with self._deciding(replace(record, decided=new_id())) as connection:
                connection.execute(
                    update, [{"number": n, "data": encode(each).decode()} for n, each in decisions.items()]
                )

    def forget(self, record: Record) -> None:
        """The store has deleted the index, and its decisions with it."""
        with self._lock:
            self._decisions.pop(record.identity, None)
            self._constraints.pop(record.identity, None)
            self._retry_keys.pop(record.identity, None)
            self._verdicts.pop(record.identity, None)
            self._lessons.pop(record.identity, None)
            self._taught.pop(record.identity, None)


def _among(values: dict[int, Value], decisions: Decisions) -> dict[int, Value]:
    return dict(compress(values.items(), decisions.has(list(values)).tolist()))


def _firsts(index: Index, decisions: dict[int, Decision]) -> dict[str, int]:
    """For each review item that these decide, the first that does."""
    inputs = input_digests(index.definition, Table.from_rows([each.row for each in decisions.values()]))
    firsts: dict[str, int] = {}
    for (number, each), given in zip(decisions.items(), inputs, strict=True):
        for item in [given] if each.row else map(member_digest, each.keys):
            firsts.setdefault(item, number)
    return firsts


def _with_news(record: Record) -> Record:
    return replace(record, decided=record.decided[:_EDITION].ljust(_EDITION, "0") + new_id()[_EDITION:])
