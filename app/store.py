"""The service's own database: the truth about indexes and their rows. What it has committed is on disk."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, StaticPool, create_engine, event, select
from sqlalchemy.exc import DBAPIError

from app.errors import CannotStart, Unavailable
from app.options import IndexDefinition
from app.parts import decode_parts, encode_parts
from app.schema import changes, decisions, indexes, migrate, snapshots, spellings
from indexes.table import Table

_PRAGMAS = (
    "busy_timeout = 10000",
    "auto_vacuum = FULL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
    "journal_size_limit = 16777216",
)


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


@dataclass(frozen=True)
class Change:
    """Keys to delete, and then whole rows to insert or replace."""

    upserts: Table | None = None
    deletes: Table | None = None


def new_id() -> str:
    return uuid.uuid4().hex


class Store:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=StaticPool,
            hide_parameters=True,
            # Left to itself, the driver would run a migration's DDL outside its transaction.
            connect_args={"check_same_thread": False, "isolation_level": None},
        )
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        try:
            with self.transaction() as connection:
                migrate(connection)
                # What a crash left between staging a snapshot and using it, or between leaving and discarding one.
                connection.execute(snapshots.delete().where(snapshots.c.snapshot.not_in(select(indexes.c.snapshot))))
        except Unavailable as error:
            raise CannotStart(f"{path}: {error}") from None

    def close(self) -> None:
        with self._lock:
            self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._lock, self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise Unavailable(f"The service's database failed ({error.orig}). Check its disk and file.") from None

    def records(self) -> list[Record]:
        with self.transaction() as connection:
            rows = connection.execute(indexes.select()).mappings().all()
        return [Record(**{**row, "definition": IndexDefinition.model_validate_json(row["definition"])}) for row in rows]

    def snapshot(self, record: Record) -> Table:
        query = select(snapshots.c.data).where(snapshots.c.snapshot == record.snapshot).order_by(snapshots.c.part)
        with self.transaction() as connection:
            parts = connection.execute(query).scalars().all()
        if not parts:
            raise Unavailable("Its rows are missing from the service's database.")
        return decode_parts(parts)

    def changes(self, record: Record) -> Iterator[tuple[int, Change]]:
        """What was written after the snapshot, with each change's position."""
        query = changes.select().where(changes.c.identity == record.identity)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by(changes.c.position, changes.c.action, changes.c.part)).all()
        for position, written in groupby(rows, lambda row: row.position):
            actions = groupby(written, lambda row: row.action)
            tables = {action: decode_parts(row.data for row in parts) for action, parts in actions}
            yield position, Change(tables.get("upsert"), tables.get("delete"))

    def stage(self, snapshot: str, rows: Table) -> None:
        """Store a snapshot that no index uses yet: a transaction for each part, so that other writes get their turn."""
        for part, data in enumerate(encode_parts(rows)):
            with self.transaction() as connection:
                connection.execute(snapshots.insert(), {"snapshot": snapshot, "part": part, "data": data})

    def discard(self, snapshot: str) -> None:
        """Remove a snapshot, unless an index uses it."""
        unused = (snapshots.c.snapshot == snapshot) & snapshots.c.snapshot.not_in(select(indexes.c.snapshot))
        with self.transaction() as connection:
            parts = connection.execute(select(snapshots.c.part).where(unused)).scalars().all()
        for part in parts:
            with self.transaction() as connection:
                connection.execute(snapshots.delete().where(unused, snapshots.c.part == part))

    def append(self, record: Record, change: Change, since: int | None = None) -> None:
        """Add a change at the record's position. It stands for all those from the position `since` on."""
        parts = _change_rows(record, change)
        with self.transaction() as connection:
            if since is not None:
                merged = changes.c.identity == record.identity, changes.c.position >= since
                connection.execute(changes.delete().where(*merged))
            if parts:
                connection.execute(changes.insert(), parts)
            progress = {"position": record.position, "next_key": record.next_key, "progress": record.progress}
            connection.execute(indexes.update().where(indexes.c.identity == record.identity), progress)

    def rewrite(self, record: Record, change: Change) -> None:
        """From now on, the index is the record's snapshot and this one change."""
        parts = _change_rows(record, change)
        with self.transaction() as connection:
            _forget(connection, record)
            connection.execute(indexes.insert(), {**vars(record), "definition": record.definition.model_dump_json()})
            if parts:
                connection.execute(changes.insert(), parts)

    def delete(self, record: Record) -> None:
        with self.transaction() as connection:
            _forget(connection, record)
            connection.execute(snapshots.delete().where(snapshots.c.snapshot == record.snapshot))
            connection.execute(decisions.delete().where(decisions.c.identity == record.identity))
            connection.execute(spellings.delete().where(spellings.c.identity == record.identity))
        # The write-ahead log still holds the rows.
        with self._lock, self._engine.connect() as connection:
            connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _configure(connection: Any, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _forget(connection: Connection, record: Record) -> None:
    connection.execute(indexes.delete().where(indexes.c.identity == record.identity))
    connection.execute(changes.delete().where(changes.c.identity == record.identity))


def _change_rows(record: Record, change: Change) -> list[dict[str, object]]:
    return [
        {"identity": record.identity, "position": record.position, "action": action, "part": part, "data": data}
        for action, table in (("delete", change.deletes), ("upsert", change.upserts))
        if table
        for part, data in enumerate(encode_parts(table))
    ]
