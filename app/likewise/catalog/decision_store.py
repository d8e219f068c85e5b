"""Every index's decisions: in the service's database, and in memory."""

import threading
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from decimal import Decimal

import msgspec
from sqlalchemy import func, select

from likewise.errors import NotFound
from likewise.matching.decisions import Decision, Verdicts
from likewise.state import schema
from likewise.state.database import Sql
from likewise.state.store import Record, Store
from likewise_engine.index import Index

encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(Decision, float_hook=Decimal).decode


class Book:
    """Decisions belong to an index's identity, which outlives its builds. Change them within `catalog.writing`."""

    def __init__(self, store: Store, deciding: Callable[[Record], AbstractContextManager[Sql]]) -> None:
        """`deciding` gives a transaction, after which every process calls `catch_up`."""
        self._store, self._deciding = store, deciding
        self._decisions: dict[str, dict[int, Decision]] = {}
        self._verdicts: dict[str, Verdicts] = {}
        self._lock = threading.Lock()

    def catch_up(self, record: Record, anew: bool) -> None:
        """An index's decisions are written in turn, so new ones have higher ids than all before."""
        table, known = schema.decisions, {} if anew else self._decisions.get(record.identity, {})
        own, last = table.c.identity == record.identity, max(known, default=0)
        with self._store.reading() as connection:
            rows = connection.execute(table.select().where(own, table.c.id > last).order_by(table.c.id)).all()
            gone: Set[int] = set()
            if connection.execute(select(func.count()).where(own)).scalar_one() != len(known) + len(rows):
                gone = known.keys() - connection.execute(select(table.c.id).where(own)).scalars().all()
        added = {row.id: _decode(row.data) for row in rows}
        with self._lock:
            if anew:
                self._verdicts.pop(record.identity, None)
            verdicts = self._verdicts.get(record.identity)
            for number in gone:
                decision = known.pop(number)
                if verdicts:
                    verdicts.remove(number, decision)
            known.update(added)
            self._decisions[record.identity] = known
            if verdicts and added:
                verdicts.add(added)

    def listed(self, record: Record) -> dict[int, Decision]:
        return self._decisions.get(record.identity, {}).copy()

    def verdicts(self, record: Record, index: Index) -> Verdicts | None:
        """None if the index has no decisions."""
        if not self._decisions.get(record.identity):
            return None
        verdicts = self._verdicts.get(record.identity)
        if verdicts is None or verdicts.definition != index.definition:
            with self._lock:
                verdicts = Verdicts(index.definition)
                verdicts.add(self.listed(record))
                self._verdicts[record.identity] = verdicts
        return verdicts

    def add(self, record: Record, decisions: Sequence[Decision]) -> dict[int, Decision]:
        if not decisions:
            return {}
        rows = [{"identity": record.identity, "data": encode(decision).decode()} for decision in decisions]
        insert = schema.decisions.insert().returning(schema.decisions.c.id, sort_by_parameter_order=True)
        with self._deciding(record) as connection:
            return dict(zip(connection.execute(insert, rows).scalars(), decisions, strict=True))

    def remove(self, record: Record, number: int) -> None:
        if number not in self._decisions.get(record.identity, ()):
            raise NotFound(f"The index {record.name!r} has no such decision. GET …/decisions lists their ids.")
        with self._deciding(record) as connection:
            connection.execute(schema.decisions.delete().where(schema.decisions.c.id == number))

    def forget(self, record: Record) -> None:
        """The store has deleted the index, and its decisions with it."""
        with self._lock:
            self._decisions.pop(record.identity, None)
            self._verdicts.pop(record.identity, None)
