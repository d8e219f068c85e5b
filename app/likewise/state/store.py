"""The service's own database: the truth about indexes and their rows. What it has committed is on disk."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from sqlalchemy import Insert, func, select

from likewise.errors import CannotStart, Unavailable
from likewise.options import IndexDefinition
from likewise.state.database import DatabaseDown, Sql, StateDatabase
from likewise.state.locks import Locks, presence
from likewise.state.migrations import migrate
from likewise.state.schema import (
    changes,
    decisions,
    entity_events,
    indexes,
    job_indexes,
    jobs,
    lessons,
    resolutions,
    reviews,
    run_parts,
    runs,
    snapshots,
    spellings,
)
from likewise.state.sqlite import Sqlite
from likewise.tables.stored_parts import decode_parts, encode_parts
from likewise_engine.tables.table import Table

_PROCESS_DIGITS = 16
_PART_BYTES = 8 << 20


@dataclass(frozen=True)
class Record:
    name: str
    identity: str
    """Tells this index from an earlier one of the same name."""
    definition: IndexDefinition
    snapshot: str
    position: int
    """Counts the writes that the index has had."""
    next_key: int
    progress: str | None = None
    """How far it has followed its source, as JSON."""
    revision: str = ""
    """New with every commit that concerns the index, and random, so that a restored backup repeats none."""
    base: int = 0
    """An index that has got to this position needs only the changes, and not the snapshot."""
    decided: str = ""
    """New whenever its decisions change."""
    fault: str | None = None
    """Why the last attempt to follow its source failed."""
    edited: int = 0
    """The position of the last write that may have changed a row or the definition."""
    resolved: str = ""
    """New with every resolution that is stored."""
    next_entity: int = 1

    def leads_to(self, later: "Record") -> bool:
        return self.identity == later.identity and later.base <= self.position <= later.position


@dataclass(frozen=True)
class Change:
    """Keys to delete, and then whole rows to insert or replace."""

    upserts: Table | None = None
    deletes: Table | None = None


@dataclass(frozen=True)
class Log:
    """An index as it was stored at one moment."""

    record: Record
    positions: Sequence[int]
    """Those of all the changes after the snapshot."""
    _parts: Sequence[Any]

    def changes(self) -> dict[int, Change]:
        """Those that were asked for, by their positions."""
        found = {}
        for position, written in groupby(self._parts, lambda row: row.position):
            actions = groupby(written, lambda row: row.action)
            tables = {action: decode_parts(row.data for row in parts) for action, parts in actions}
            found[position] = Change(tables.get("upsert"), tables.get("delete"))
        return found


class Overtaken(Unavailable):
    def __init__(self) -> None:
        super().__init__("Another process has changed the index meanwhile. Nothing was written. Try again.")


def new_id() -> str:
    return uuid.uuid4().hex


class Store:
    def __init__(self, place: Path | str, locks: Path | None = None) -> None:
        """`place` is a SQLite file or PostgreSQL's URL. Processes that share a file need a folder for their `locks`."""
        self.process = uuid.uuid4().hex[:_PROCESS_DIGITS]
        self.is_remote = isinstance(place, str)
        self.shared = self.is_remote or locks is not None
        """Whether other processes may be using it."""
        self.database: StateDatabase
        if isinstance(place, str):
            from likewise.state.postgres import Postgres

            self.database = Postgres(place, presence(self.process))
        else:
            self.database = Sqlite(place, locks, presence(self.process))
        self.locks = Locks(self.database.locks, self.process)
        self.outage: str | None = None
        """Why a shared database cannot be reached. Meanwhile nobody waits for it."""
        try:
            self.database.set_up(migrate)
        except DatabaseDown as error:
            raise CannotStart(str(error) if self.is_remote else f"{place}: {error}") from None

    def close(self) -> None:
        self.database.close()

    def check(self) -> None:
        if outage := self.outage:
            raise DatabaseDown(outage)

    def transaction(self, topic: str | None = None) -> AbstractContextManager[Sql]:
        """For writing. Those on one topic run one after the other."""
        self.check()
        return self.database.writing(topic)

    def reading(self) -> AbstractContextManager[Sql]:
        self.check()
        return self.database.reading()

    def ask(self, query: Any) -> Sequence[Any]:
        self.check()
        return self.database.ask(query)

    def revisions(self) -> dict[str, str]:
        """This is asked during an outage too, and so finds its end."""
        return dict(self.database.ask(select(indexes.c.name, indexes.c.revision)))

    def revision(self, name: str) -> str | None:
        return next((row.revision for row in self.ask(select(indexes.c.revision).where(indexes.c.name == name))), None)

    def records(self) -> list[Record]:
        return list(map(_record, self.ask(indexes.select())))

    def log(self, name: str, known: Record | None) -> Log | None:
        """With all changes, except that those up to `known` are left out if it has the same snapshot."""
        with self.reading() as connection:
            if not (row := connection.execute(indexes.select().where(indexes.c.name == name)).first()):
                return None
            record = _record(row)
            own, at = changes.c.identity == record.identity, changes.c.position
            positions = connection.execute(select(at).where(own).distinct()).scalars().all()
            since = known.position if known and known.leads_to(record) and known.snapshot == record.snapshot else -1
            query = changes.select().where(own, at > since).order_by(at, changes.c.action, changes.c.part)
            return Log(record, positions, connection.execute(query).all())

    def snapshot(self, record: Record) -> Table:
        in_use = select(indexes.c.name).where(indexes.c.snapshot == record.snapshot)
        with self.reading() as connection:
            if not connection.execute(in_use).first():
                raise Overtaken
            parts = _snapshot_parts(connection, record.snapshot)
        if not parts:
            raise Unavailable("Its rows are missing from the service's database.")
        return decode_parts(parts)

    def resolution(self, record: Record) -> bytes:
        latest = select(indexes.c.name).where(indexes.c.resolved == record.resolved)
        query = select(resolutions.c.data).where(resolutions.c.identity == record.identity).order_by(resolutions.c.part)
        with self.reading() as connection:
            if not connection.execute(latest).first():
                raise Overtaken
            return b"".join(connection.execute(query).scalars())

    def staged(self, snapshot: str, count: int) -> Table:
        """A snapshot of so many parts that no index need use yet."""
        with self.reading() as connection:
            parts = _snapshot_parts(connection, snapshot)
        if len(parts) != count:
            raise Overtaken
        return decode_parts(parts)

    def new_snapshot(self) -> str:
        """Its name starts with this process's, so that others can tell when it has been abandoned."""
        return self.process + new_id()[_PROCESS_DIGITS:]

    def maker(self, snapshot: str) -> str:
        return snapshot[:_PROCESS_DIGITS]

    def stage(self, snapshot: str, rows: Table) -> int:
        """Store a snapshot that no index uses yet, and count its parts.

        Each has a transaction of its own, so that other writes get in between.
        """
        count = 0
        for count, data in enumerate(encode_parts(rows), 1):
            with self.transaction() as connection:
                connection.execute(snapshots.insert(), {"snapshot": snapshot, "part": count - 1, "data": data})
        return count

    def used_snapshots(self) -> list[str]:
        return [row.snapshot for row in self.ask(select(indexes.c.snapshot))]

    def unused_snapshots(self) -> list[str]:
        unused = snapshots.c.snapshot.not_in(select(indexes.c.snapshot))
        return [row.snapshot for row in self.ask(select(snapshots.c.snapshot).where(unused).distinct())]

    def discard(self, snapshot: str) -> None:
        """Remove a snapshot, unless an index uses it."""
        unused = (snapshots.c.snapshot == snapshot) & snapshots.c.snapshot.not_in(select(indexes.c.snapshot))
        for (part,) in self.ask(select(snapshots.c.part).where(unused)):
            with self.transaction("snapshots") as connection:
                connection.execute(snapshots.delete().where(unused, snapshots.c.part == part))

    @contextmanager
    def amending(self, record: Record, topic: str | None = None) -> Iterator[tuple[Sql, Record]]:
        """A transaction that stores the record under a new revision, provided that its own is still the latest."""
        with self.transaction(topic) as connection:
            yield connection, _amend(connection, record)

    def append(self, record: Record, change: Change, since: int | None = None) -> Record:
        """Add a change at the record's position. It stands for all those from the position `since` on."""
        return self.append_together([(record, change, since)])[0]

    def append_together(self, appended: Sequence[tuple[Record, Change, int | None]]) -> list[Record]:
        """The same for several indexes, in one transaction."""
        encoded, stored = [_change_rows(record, change) for record, change, _ in appended], []
        with self.transaction() as connection:
            for (record, _, since), parts in zip(appended, encoded, strict=True):
                stored.append(_amend(connection, record))
                if since is not None:
                    merged = changes.c.identity == record.identity, changes.c.position >= since
                    connection.execute(changes.delete().where(*merged))
                if parts:
                    connection.execute(changes.insert(), parts)
        return stored

    def rewrite(self, record: Record, staged: int, change: Change, resolution: bytes | None = None) -> Record:
        """From now on, the index is the record's snapshot, of so many parts, and this one change."""
        parts = _change_rows(record, change)
        with self.amending(record, "snapshots") as (connection, stored):
            # Another process may have taken this one for dead, and cleared up after it.
            counted = select(func.count()).where(snapshots.c.snapshot == record.snapshot)
            if connection.execute(counted).scalar_one() != staged:
                raise Overtaken
            connection.execute(changes.delete().where(changes.c.identity == record.identity))
            if parts:
                connection.execute(changes.insert(), parts)
            if resolution:
                put_resolution(connection, record, resolution)
        return stored

    def delete(self, record: Record) -> None:
        """The jobs whose answers may hold its rows count as deleted from the same moment on."""
        with self.amending(record, "jobs") as (connection, _):
            own = changes, decisions, reviews, lessons, spellings, resolutions, entity_events, runs, run_parts
            for table in (indexes, *own):
                connection.execute(table.delete().where(table.c.identity == record.identity))
            connection.execute(snapshots.delete().where(snapshots.c.snapshot == record.snapshot))
            using = select(job_indexes.c.job).where(job_indexes.c.name == record.name)
            connection.execute(jobs.update().where(jobs.c.id.in_(using)), {"deleted": True, "retry_key": None})


def put_resolution(connection: Sql, record: Record, data: bytes) -> None:
    """Within the transaction that stores the record with a new `resolved`."""
    connection.execute(resolutions.delete().where(resolutions.c.identity == record.identity))
    insert_in_parts(connection, resolutions.insert().values(identity=record.identity), data)


def insert_in_parts(connection: Sql, insert: Insert, data: bytes) -> None:
    """Into a table with the columns `part` and `data`."""
    for part, start in enumerate(range(0, len(data), _PART_BYTES)):
        connection.execute(insert, {"part": part, "data": data[start : start + _PART_BYTES]})


def _amend(connection: Sql, record: Record) -> Record:
    new = replace(record, revision=new_id())
    values = {**vars(new), "definition": new.definition.model_dump_json()}
    latest = indexes.c.identity == record.identity, indexes.c.revision == record.revision
    if not connection.execute(indexes.update().where(*latest), values).rowcount:
        taken = select(indexes.c.name).where(indexes.c.name == record.name)
        # Only a new index, or one that an earlier version stored, has no revision.
        if record.revision or connection.execute(taken).first():
            raise Overtaken
        connection.execute(indexes.insert(), values)
    return new


def _snapshot_parts(connection: Sql, snapshot: str) -> Sequence[bytes]:
    query = select(snapshots.c.data).where(snapshots.c.snapshot == snapshot).order_by(snapshots.c.part)
    return connection.execute(query).scalars().all()


def _record(row: Any) -> Record:
    return Record(**{**row._mapping, "definition": IndexDefinition.model_validate_json(row.definition)})


def _change_rows(record: Record, change: Change) -> list[dict[str, object]]:
    return [
        {"identity": record.identity, "position": record.position, "action": action, "part": part, "data": data}
        for action, table in (("delete", change.deletes), ("upsert", change.upserts))
        if table
        for part, data in enumerate(encode_parts(table))
    ]
