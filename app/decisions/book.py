"""Every index's decisions: in the service's database, and in memory."""

import threading
from collections.abc import Sequence
from decimal import Decimal

import msgspec

from app import schema
from app.decisions.verdicts import Decision, Verdicts
from app.errors import NotFound
from app.store import Record, Store
from indexes.index import Index

encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(Decision, float_hook=Decimal).decode


class Book:
    """Decisions belong to an index's identity, which outlives its builds. Change them within `catalog.writing`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._decisions: dict[str, dict[int, Decision]] = {}
        self._verdicts: dict[str, Verdicts] = {}
        self._lock = threading.Lock()

    def open(self) -> None:
        with self._store.transaction() as connection:
            rows = connection.execute(schema.decisions.select().order_by(schema.decisions.c.id)).all()
        for row in rows:
            self._decisions.setdefault(row.identity, {})[row.id] = _decode(row.data)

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
        with self._store.transaction() as connection:
            added = dict(zip(connection.execute(insert, rows).scalars(), decisions, strict=True))
        with self._lock:
            self._decisions.setdefault(record.identity, {}).update(added)
            if verdicts := self._verdicts.get(record.identity):
                verdicts.add(added)
        return added

    def remove(self, record: Record, number: int) -> None:
        if number not in self._decisions.get(record.identity, ()):
            raise NotFound(f"The index {record.name!r} has no such decision. GET …/decisions lists their ids.")
        with self._store.transaction() as connection:
            connection.execute(schema.decisions.delete().where(schema.decisions.c.id == number))
        with self._lock:
            decision = self._decisions[record.identity].pop(number)
            if verdicts := self._verdicts.get(record.identity):
                verdicts.remove(number, decision)

    def forget(self, record: Record) -> None:
        """The store has deleted the index, and its decisions with it."""
        with self._lock:
            self._decisions.pop(record.identity, None)
            self._verdicts.pop(record.identity, None)
