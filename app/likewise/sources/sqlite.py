"""Following a SQLite table through row triggers, which log each changed key in a table of the same file."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from likewise.databases.connect import Database
from likewise.databases.describe import TableName, quote
from likewise.databases.errors import Forbidden, Locked, translated
from likewise.databases.values import ROWS_AT_ONCE, collect
from likewise.sources.reader import Cursor, Reader, Reading, needs_dba
from likewise.sources.seats import Seat
from likewise.sources.sqlite_watch import WATCH, Seen, file_identity, last_entry
from likewise_engine.tables.table import Table

_KEPT_ENTRIES = 100_000
_OURS = re.compile(r"likewise_([0-9a-f]{12}_[0-9a-f]{6})_\w+")


def _objects(table: TableName, key: Sequence[str]) -> dict[str, str]:
    """The log and the triggers, each by its name, as `sqlite_master` shows them."""
    prefix = f"likewise_{table.tag(key)}"
    log, columns = f"{prefix}_log", ", ".join(f"k{at}" for at in range(len(key)))

    def trigger(event: str, *rows: str) -> str:
        values = ", ".join(f"(random(), {', '.join(f'{row}.{quote(name)}' for name in key)})" for row in rows)
        return (
            f"CREATE TRIGGER {prefix}_{event} AFTER {event.upper()} ON {quote(table.name)}\n"
            f"  BEGIN INSERT INTO {log} (mark, {columns}) VALUES {values}; END"
        )

    return {
        log: f"CREATE TABLE {log} (entry INTEGER PRIMARY KEY, mark, {columns})",
        f"{prefix}_prune": f"CREATE TRIGGER {prefix}_prune AFTER INSERT ON {log} WHEN new.entry % 1000 = 0\n"
        f"  BEGIN DELETE FROM {log} WHERE entry < new.entry - {_KEPT_ENTRIES}; END",
        f"{prefix}_insert": trigger("insert", "new"),
        f"{prefix}_update": trigger("update", "old", "new"),
        f"{prefix}_delete": trigger("delete", "old"),
    }


def _drop(name: str) -> str:
    return f"DROP {'TABLE' if name.endswith('_log') else 'TRIGGER'} IF EXISTS {name}"


def _script(table: TableName, key: Sequence[str]) -> str:
    objects = _objects(table, key)
    first_entry = f"INSERT INTO {next(iter(objects))} (mark) VALUES (random())"
    statements = ["BEGIN IMMEDIATE", *map(_drop, reversed(objects)), *objects.values(), first_entry, "COMMIT"]
    return "".join(f"{statement};\n" for statement in statements)


async def script(database: Database, table: TableName, key: Sequence[str], notify: bool) -> str:
    return _script(table, key)


async def remove(database: Database, tag: str) -> int:
    """Remove what is installed under names that start with the tag, and say how many logs that was."""
    with translated(database.name), closing(database.open_file()) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        names = connection.execute("SELECT name FROM sqlite_master ORDER BY type DESC").fetchall()
        found = [ours for (name,) in names if (ours := _OURS.fullmatch(name)) and ours[1].startswith(tag)]
        for ours in found:
            connection.execute(_drop(ours[0]))
        return len({ours[1] for ours in found})


class SqliteLogReader(Reader):
    """The cursor is the schema's version and the last entry, whose random mark tells it from one of a restored copy."""

    interval = 0.01

    _names: list[str]
    _log: str

    def close(self) -> None:
        WATCH.remove(self)

    async def read(self, seat: Seat, cursor: Cursor | None) -> Reading:
        self.close()
        with translated(self.database.name):
            for _ in range(3):
                file = file_identity(self.database)
                with closing(self.database.open_file()) as connection:
                    reading = self._read(connection, cursor)
                if reading:
                    if self.listener:
                        WATCH.add(self, Seen(self.database, file, self._log, reading.cursor, self.listener))
                    return reading
                await self._repair()
        raise Locked("The source's table or its triggers keep being altered. Try again when that ends.")

    async def _repair(self) -> None:
        table, self._names = await self.database.run_async(self.describe)
        self.watched = table.name, self._names[: len(self.key)]
        with closing(self.database.open_file()) as connection:
            self._install(connection, *self.watched)

    def _install(self, connection: sqlite3.Connection, name: TableName, key: Sequence[str]) -> None:
        objects = _objects(name, key)
        self._log = next(iter(objects))
        if not self._is_installed(connection) or not last_entry(connection, self._log):
            self.installed |= not connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = ?", [self._log]
            ).fetchall()
            try:
                with translated(self.database.name):
                    connection.executescript(_script(name, key))
            except Forbidden:
                raise needs_dba(self.database, name, key, None) from None

    def _is_installed(self, connection: sqlite3.Connection) -> bool:
        assert self.watched
        there = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE name LIKE 'likewise%'"))
        return _objects(*self.watched).items() <= there.items()

    def _has_columns(self, connection: sqlite3.Connection) -> bool:
        assert self.watched
        there = connection.execute("SELECT name FROM pragma_table_xinfo(?)", [self.watched[0].name])
        return set(self._names) <= {name for (name,) in there}

    def _read(self, connection: sqlite3.Connection, cursor: Cursor | None) -> Reading | None:
        """None if the table must be looked at anew."""
        with connection:
            connection.execute("BEGIN")
            [[schema]] = connection.execute("PRAGMA schema_version")
            if not (self.watched and self._is_installed(connection) and self._has_columns(connection)):
                return None
            if not (last := last_entry(connection, self._log)):
                return None
            now = [schema, *last]
            if cursor == now:
                return Reading(None, None, now)
            table = self.watched[0].quoted
            # Unqualified, the name of a dropped column would be taken for a text.
            columns = [f"r.{quote(name)}" for name in self._names]
            everything = f"SELECT {', '.join(columns)} FROM {table} r"
            kept = f"SELECT 1 FROM {self._log} WHERE entry = ? AND mark = ?"
            if not cursor or cursor[0] != schema or not connection.execute(kept, cursor[1:]).fetchall():
                return Reading(self._select(connection, everything, self.names), None, now)
            logged = (
                f"{', '.join(f'k{at}' for at in range(len(self.key)))} FROM {self._log} WHERE entry > {cursor[1]:d}"
            )
            current = f"{everything} WHERE ({', '.join(columns[: len(self.key)])}) IN (SELECT {logged})"
            [[total]] = (
                connection.execute(f"SELECT count(*) FROM {table}") if self._may_replace(connection) else [[None]]
            )
            keys = self._select(connection, f"SELECT DISTINCT {logged}", self.key)
            return Reading(self._select(connection, current, self.names), keys, now, total)

    def _may_replace(self, connection: sqlite3.Connection) -> bool:
        """Whether REPLACE can remove a row with another key, for which it fires no trigger."""
        assert self.watched
        table, key = self.watched
        unique = connection.execute(
            # Under another collation, "a" may replace "A", so such a column does not count as the key's.
            "SELECT CASE WHEN c.coll = 'BINARY' COLLATE NOCASE THEN c.name END, i.name "
            "FROM pragma_index_list(:table) i, pragma_index_xinfo(i.name) c "
            "WHERE i.\"unique\" AND c.key UNION SELECT name, '' FROM pragma_table_info(:table) WHERE pk",
            {"table": table.name},
        ).fetchall()
        return any({column for column, of in unique if of == index} != set(key) for _, index in unique)

    def _select(self, connection: sqlite3.Connection, query: str, names: Sequence[str]) -> Table:
        rows = connection.execute(query)
        return collect(iter(lambda: rows.fetchmany(ROWS_AT_ONCE), []), names, self.limits)
