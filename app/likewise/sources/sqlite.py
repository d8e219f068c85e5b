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

    _connection: sqlite3.Connection | None = None
    _file: tuple[int, ...] = ()
    _seen: tuple[int, Cursor] | None = None
    _schema = 0
    _names: list[str]

    def close(self) -> None:
        connection, self._connection, self._seen = self._connection, None, None
        if connection:
            connection.close()

    async def read(self, cursor: Cursor | None) -> Reading:
        try:
            with translated(self.database.name):
                for _ in range(3):
                    if reading := self._read(await self._open(), cursor):
                        return reading
                    self.close()
            raise Locked("The source's table or its triggers keep being altered. Try again when that ends.")
        except BaseException:
            self.close()
            raise

    async def _open(self) -> sqlite3.Connection:
        status = self.database.file.stat()
        # An open connection would go on reading a file that has been replaced.
        if self._connection and self._file == (status.st_dev, status.st_ino):
            return self._connection
        self.close()
        table, self._names = await self.database.run_async(self.describe)
        self.watched = name, key = table.name, self._names[: len(self.key)]
        self._connection = connection = self.database.open_file()
        self._file, self._schema = (status.st_dev, status.st_ino), 0
        objects = _objects(name, key)
        self._log = next(iter(objects))
        if not self._is_installed(connection) or not self._last_entry(connection):
            self.installed |= not connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = ?", [self._log]
            ).fetchall()
            try:
                with translated(self.database.name):
                    connection.executescript(_script(name, key))
            except Forbidden:
                raise needs_dba(self.database, name, key, None) from None
        return connection

    def _is_installed(self, connection: sqlite3.Connection) -> bool:
        assert self.watched
        there = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE name LIKE 'likewise%'"))
        return _objects(*self.watched).items() <= there.items()

    def _last_entry(self, connection: sqlite3.Connection) -> Sequence[int] | None:
        rows = connection.execute(f"SELECT entry, mark FROM {self._log} ORDER BY entry DESC LIMIT 1").fetchall()
        return rows[0] if rows else None

    def _read(self, connection: sqlite3.Connection, cursor: Cursor | None) -> Reading | None:
        """None if the table must be looked at anew."""
        [[version]] = connection.execute("PRAGMA data_version")
        if self._seen == (version, cursor):
            return Reading(None, None, cursor)
        with connection:
            connection.execute("BEGIN")
            [[schema]] = connection.execute("PRAGMA schema_version")
            if self._schema not in (0, schema) or not self._is_installed(connection):
                return None
            if not (last := self._last_entry(connection)):
                return None
            self._schema, now = schema, [schema, *last]
            self._seen = version, now
            if cursor == now:
                return Reading(None, None, now)
            assert self.watched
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
