"""The log of what has happened to an index's entities. Its events are numbered from 1, without gaps."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from likewise.state.database import Sql
from likewise.state.schema import entity_events
from likewise.state.store import Record, Store
from likewise.tables.stored_parts import decode_numbers, encode_numbers
from likewise_engine.runtime.arrays import Doubles, Ints

EventKind = Literal["created", "split", "merged", "retired"]
KINDS: tuple[EventKind, ...] = get_args(EventKind)
"""A kind is stored as its position here."""

_EVENTS_IN_A_PART = 1 << 16
"""A first run makes an event for every entity, which would take too long with a row for each."""


class Events(NamedTuple):
    kinds: Ints
    entities: Ints
    others: Ints
    """0 where there is none."""

    @property
    def counts(self) -> dict[EventKind, int]:
        return dict(zip(KINDS, np.bincount(self.kinds, minlength=len(KINDS)).tolist(), strict=True))


NO_EVENTS = Events(*np.empty((3, 0), np.int64))


def event_parts(record: Record, events: Events, after: int, at: float) -> Iterator[dict[str, object]]:
    for start in range(0, len(events.kinds), _EVENTS_IN_A_PART):
        part = Events(*(column[start : start + _EVENTS_IN_A_PART] for column in events))
        ids = {"first_id": after + start + 1, "last_id": after + start + len(part.kinds)}
        yield {"identity": record.identity, **ids, "at": at, "data": encode_numbers(part._asdict())}


def append_events(connection: Sql, parts: list[dict[str, object]]) -> None:
    if parts:
        connection.execute(entity_events.insert(), parts)


def read_events(store: Store, record: Record, after: int, last: int) -> tuple[Events, Doubles]:
    """Those with the ids in between, and their times."""
    table, events, times = entity_events.c, [NO_EVENTS], [np.empty(0)]
    wanted = table.identity == record.identity, table.last_id > after, table.first_id <= last
    with store.reading() as connection:
        parts = connection.execute(entity_events.select().where(*wanted).order_by(table.last_id)).all()
    for part in parts:
        span = slice(max(after + 1 - part.first_id, 0), last + 1 - part.first_id)
        events.append(Events(**{name: column[span] for name, column in decode_numbers(part.data).items()}))
        times.append(np.full(len(events[-1].kinds), part.at))
    return Events(*map(np.concatenate, zip(*events, strict=True))), np.concatenate(times)
