"""Every index's review queue, in the service's database. No process keeps a copy.

A change first locks its index's row there, as one of its decisions does, so that they all come one after the other.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, NamedTuple, get_args

from sqlalchemy import ColumnElement, bindparam, case, func, select

from likewise.errors import Conflict, NotFound
from likewise.matching.decision_inputs import Normaliser
from likewise.matching.decisions import Key
from likewise.state.database import Sql
from likewise.state.schema import indexes, reviews
from likewise.state.store import Record, Store
from likewise_engine.definition import Definition
from likewise_engine.tables.table import Table

State = Literal["waiting", "decided", "settled"]
"""A person has `decided` an item. It is `settled` while a lookup has no doubt about it, although nobody has."""

UNCHECKED = ""
MEMBER = "member"
"""In place of the options, for an item that is a member of an entity. Its `data` is its key."""
_AT_ONCE = 5000
"""Values in one statement. Both databases take about 32,000."""
_ORDER = reviews.c.rank, reviews.c.id
_QUEUE = """
INSERT INTO reviews (input, data, options, seen, rank, identity, queued, basis, checked, state)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting')
ON CONFLICT (identity, input) DO UPDATE SET
    data = excluded.data, options = excluded.options, basis = excluded.basis, checked = excluded.checked,
    seen = reviews.seen + excluded.seen, rank = excluded.rank / excluded.seen * (reviews.seen + excluded.seen),
    state = 'waiting', decision = NULL
WHERE ? OR reviews.state <> 'decided'
"""


class NewItem(NamedTuple):
    input: str
    data: str
    options: str
    seen: int
    worth: float


class Check(NamedTuple):
    """What a lookup says of a stored item now."""

    item: Any
    input: str
    state: State
    worth: float


class Count(NamedTuple):
    items: int = 0
    rows: int = 0
    claimed: int = 0


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def input_digests(definition: Definition, inputs: Table) -> list[str]:
    """The same for inputs that are equal once normalised, whichever blank columns they have."""
    normaliser, columns = Normaliser(definition), [[""] * len(inputs)]
    for name in sorted(inputs.names):
        label = ascii(name)
        columns.append([text and label + ascii(text) for text in normaliser.texts(inputs, name)])
    return list(map(_digest, map("".join, zip(*columns, strict=True))))


def member_digest(key: Key) -> str:
    return _digest(ascii(sorted((name, str(value)) for name, value in key.items())))


def _own(record: Record) -> ColumnElement[bool]:
    return reviews.c.identity == record.identity


def _by_input(connection: Sql, record: Record, inputs: Sequence[str]) -> dict[str, Any]:
    query = select(reviews.c.input, reviews.c.id, reviews.c.state).where(_own(record))
    parts = (query.where(reviews.c.input.in_(inputs[at : at + _AT_ONCE])) for at in range(0, len(inputs), _AT_ONCE))
    return {item.input: item for part in parts for item in connection.execute(part)}


def _update(connection: Sql, changes: Sequence[Mapping[str, object]]) -> None:
    """Each names its item as `number`."""
    if changes:
        connection.execute(reviews.update().where(reviews.c.id == bindparam("number")), changes)


def has_items(connection: Sql, record: Record) -> bool:
    return connection.execute(select(reviews.c.id).where(_own(record)).limit(1)).first() is not None


def close_items(connection: Sql, record: Record, decided: Mapping[str, int]) -> None:
    """Within the transaction that stores these decisions, which are given by their inputs."""
    found = [item for item in _by_input(connection, record, list(decided)).values() if item.state != "decided"]
    closed = {"state": "decided", "claimed_until": 0, "claimed_by": None}
    _update(connection, [{"number": item.id, "decision": decided[item.input], **closed} for item in found])


def reopen_items(connection: Sql, record: Record, decision: int, later: int | None) -> None:
    """Within the transaction that takes a decision back. `later` is the next one about the same input."""
    values = {"decision": later, "state": "decided" if later else "waiting", "basis": UNCHECKED}
    # They are checked first. It is another time for each decision, so that no check from before it is noted.
    values["checked"] = -decision
    connection.execute(reviews.update().where(_own(record), reviews.c.decision == decision), values)


def put_members(connection: Sql, record: Record, items: Sequence[NewItem], known: int) -> tuple[int, int]:
    """Within the transaction that stores a resolution, which rests on the decisions up to `known`.

    These members wait, and all others are settled. Gives how many wait anew, and how many items in all.
    """
    columns = reviews.c.input, reviews.c.id, reviews.c.state, reviews.c.rank, reviews.c.decision
    stored = connection.execute(select(*columns).where(_own(record), reviews.c.options == MEMBER))
    old, now = {item.input: item for item in stored}, time.time()
    same = {"identity": record.identity, "options": MEMBER, "state": "waiting", "seen": 1, "basis": UNCHECKED}
    new, again, reopened = [], [], 0
    for item in items:
        if not (was := old.pop(item.input, None)):
            new.append({"input": item.input, "data": item.data, "rank": -item.worth, "queued": now, "checked": now})
        elif (was.state, was.rank) != ("waiting", -item.worth) and (was.decision or 0) <= known:
            again.append({"number": was.id, "state": "waiting", "rank": -item.worth, "decision": None, "checked": now})
            reopened += was.state != "waiting"
    if new:
        connection.execute(reviews.insert().values(same), new)
    _update(connection, again)
    ended = (item for item in old.values() if item.state == "waiting")
    _update(connection, [{"number": item.id, "state": "settled", "checked": now} for item in ended])
    return len(new) + reopened, _counts(connection, record)["waiting"].items


class ReviewStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    @contextmanager
    def _changing(self, record: Record, within: Sql | None = None) -> Iterator[tuple[Sql, bool]]:
        """A transaction, and whether the index's decisions are still those of the record."""
        query = select(indexes.c.decided).where(indexes.c.identity == record.identity).with_for_update()
        with self._store.transaction() if within is None else nullcontext(within) as connection:
            if (decided := connection.execute(query).scalar()) is None:
                raise NotFound(f"The index {record.name!r} has been deleted meanwhile.")
            yield connection, decided == record.decided

    def check_room(self, record: Record, items: Sequence[NewItem], most: int) -> None:
        """For a caller that has something else to commit before it adds these."""
        with self._store.reading() as connection:
            waiting = _counts(connection, record)["waiting"].items
            if waiting + len(items) <= most:
                return
            known = _by_input(connection, record, [item.input for item in items]).values()
        if waiting + len(items) - sum(item.state == "waiting" for item in known) > most:
            raise Conflict(
                f"The limit is {most:,} reviews that wait for one index, and {record.name!r} has {waiting:,}. "
                "Decide or delete some, leave `queue` out, or change the setting limits.queued_reviews."
            )

    def add(
        self, record: Record, items: Sequence[NewItem], basis: str, most: int, within: Sql | None
    ) -> tuple[int, int]:
        """The items of lookups in the index as the record has it. Gives how many wait anew, and how many in all."""
        now = time.time()
        with self._changing(record, within) as (connection, is_current):
            # A decision that the lookup did not know of may be about one of its rows.
            same = record.identity, now, basis if is_current else UNCHECKED, now * is_current, is_current
            before = _counts(connection, record)
            rows = [(key, data, options, seen, -worth * seen, *same) for key, data, options, seen, worth in items]
            connection.exec_driver_sql(_QUEUE, rows)
            after = _counts(connection, record)
            if (surplus := after["waiting"].items + after["settled"].items - most) > 0:
                oldest = select(reviews.c.id).where(_own(record), reviews.c.state == "settled").order_by(reviews.c.id)
                connection.execute(reviews.delete().where(reviews.c.id.in_(oldest.limit(surplus))))
        return after["waiting"].items - before["waiting"].items, after["waiting"].items

    def counts(self, record: Record) -> dict[State, Count]:
        with self._store.reading() as connection:
            return _counts(connection, record)

    def sizes(self) -> Sequence[Any]:
        """Each queue's index, a state, and how many items have it."""
        query = select(indexes.c.name, reviews.c.state, func.count()).where(indexes.c.identity == reviews.c.identity)
        return self._store.ask(query.group_by(indexes.c.name, reviews.c.state))

    def page(self, record: Record, state: State, limit: int, offset: int) -> tuple[Sequence[Any], dict[State, Count]]:
        ids = select(reviews.c.id).where(_own(record), reviews.c.state == state).order_by(*_ORDER)
        query = reviews.select().where(reviews.c.id.in_(ids.limit(limit).offset(offset))).order_by(*_ORDER)
        with self._store.reading() as connection:
            return connection.execute(query).all(), _counts(connection, record)

    def claim(self, record: Record, limit: int, seconds: float, reviewer: str | None, skip: Sequence[int]) -> list[Any]:
        """A reviewer's earlier items come first. Those of them that are not given again are free for others."""
        now, waiting = time.time(), (_own(record), reviews.c.state == "waiting")
        offered = select(reviews.c.id).where(*waiting, reviews.c.id.not_in(skip)).order_by(*_ORDER)
        with self._changing(record) as (connection, _):
            ids: list[int] = []
            if reviewer:
                held = reviews.c.claimed_until > now, reviews.c.claimed_by == reviewer
                ids += connection.execute(offered.where(*held).limit(limit)).scalars()
                others = reviews.update().where(*waiting, *held, reviews.c.id.not_in(ids))
                connection.execute(others, {"claimed_until": 0, "claimed_by": None})
            ids += connection.execute(offered.where(reviews.c.claimed_until <= now).limit(limit - len(ids))).scalars()
            claim = {"claimed_until": now + seconds, "claimed_by": reviewer}
            connection.execute(reviews.update().where(reviews.c.id.in_(ids)), claim)
            items = {item.id: item for item in connection.execute(reviews.select().where(reviews.c.id.in_(ids)))}
        return [items[number] for number in ids]

    def remove(self, record: Record, number: int) -> None:
        with self._changing(record) as (connection, _):
            if not connection.execute(reviews.delete().where(_own(record), reviews.c.id == number)).rowcount:
                raise NotFound(f"The index {record.name!r} has no such review. GET …/reviews lists their ids.")

    def clear(self, record: Record) -> None:
        with self._changing(record) as (connection, _):
            connection.execute(reviews.delete().where(_own(record)))

    def unchecked(self, record: Record, basis: str, limit: int, before: float) -> Sequence[Any]:
        """Items that were last looked up on another basis and before this time, the longest ago first."""
        due = reviews.c.checked < before, reviews.c.basis != basis, reviews.c.state != "decided"
        with self._store.reading() as connection:
            query = reviews.select().where(_own(record), *due).order_by(reviews.c.checked).limit(limit)
            return connection.execute(query).all()

    def note(self, record: Record, checks: Sequence[Check], basis: str) -> None:
        """Items whose inputs have come to read the same, by another definition or version, become one."""
        now, unchanged = time.time(), (reviews.c.id == bindparam("number"), reviews.c.checked == bindparam("then"))
        noted = reviews.update().where(*unchanged, reviews.c.state != "decided")
        rank = -bindparam("worth", type_=reviews.c.rank.type) * reviews.c.seen
        with self._changing(record) as (connection, _):
            for check in (check for check in checks if check.input != check.item.input):
                own = reviews.c.id == check.item.id
                if (seen := connection.execute(select(reviews.c.seen).where(own)).scalar()) is not None:
                    twin = reviews.update().where(_own(record), reviews.c.input == check.input, ~own)
                    merged = connection.execute(twin.values(seen=reviews.c.seen + seen)).rowcount
                    connection.execute(
                        (reviews.delete() if merged else reviews.update().values(input=check.input)).where(own)
                    )
            connection.execute(
                noted.values(rank=rank, basis=basis, checked=now),
                [{"number": c.item.id, "then": c.item.checked, "state": c.state, "worth": c.worth} for c in checks],
            )


def _counts(connection: Sql, record: Record) -> dict[State, Count]:
    claimed = func.sum(case((reviews.c.claimed_until > time.time(), 1), else_=0))
    query = select(reviews.c.state, func.count(), func.sum(reviews.c.seen), claimed).where(_own(record))
    found = {row.state: Count(*map(int, row[1:])) for row in connection.execute(query.group_by(reviews.c.state))}
    return {state: found.get(state, Count()) for state in get_args(State)}
