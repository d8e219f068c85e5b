"""Inserting a pipeline's new members into a source's table, all or none, and reading back what was stored."""

import datetime
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, inspect, select
from sqlalchemy import text as sql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import DataError, IntegrityError

from likewise.databases.connect import Database
from likewise.databases.describe import SourceTable, describe, quote
from likewise.databases.errors import Unusable
from likewise.databases.values import ROWS_AT_ONCE, to_table
from likewise.options import Source
from likewise.state.locks import Locks
from likewise.tables.column_names import known_name
from likewise.tables.frame import STRING, Frame, Series, flags
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import NULL, NUMBER, Table

Result = TypeVar("Result")

_SPELLINGS: dict[type, tuple[str, str]] = {
    int: (r"[+-]?\d+(\.0*)?", "an integer"),
    float: (r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", "a number"),
    # A database would guess whether 01/02/2024 is in January.
    datetime.date: (r"\d{4}-\d\d-\d\d([T ]\d.*)?", "a date in ISO 8601"),
}
_SPELLINGS |= {Decimal: _SPELLINGS[float], datetime.datetime: _SPELLINGS[datetime.date]}
_described: "dict[tuple[Database, str | None], tuple[float, Target]]" = {}
_RECENT_SECONDS = 10
_WITHOUT_ROLLBACK = sql(
    "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) "
    "WHERE table_schema = :schema AND table_name = :name AND transactions <> 'YES'"
)


@dataclass(frozen=True)
class Target:
    database: Database
    table: SourceTable
    columns: Mapping[str, ReflectedColumn]

    def spelt(self, name: str) -> str:
        return known_name(name, list(self.columns))

    def generates(self, name: str) -> bool:
        column = self.columns[self.spelt(name)]
        is_row_id = self.database.dialect == "sqlite" and str(column["type"]) == "INTEGER"
        if is_row_id and self.table.primary_key == (column["name"],):
            return True
        return any(column.get(way) for way in ("autoincrement", "identity", "computed", "default"))

    def python_type(self, name: str) -> type | None:
        with suppress(NotImplementedError):
            return self.columns[self.spelt(name)]["type"].python_type
        return None

    def check(self, values: Frame, rows: Ints) -> None:
        """Refuse what the columns' types cannot hold, by its row in the input. A database's error names no row."""
        for name, column in zip(values.names, values.columns, strict=True):
            described, faults = self.columns[self.spelt(name)], {}
            if not described["nullable"] and not (name in self.table.primary_key and self.generates(name)):
                faults["it is blank, and the column needs a value"] = column.kinds == NULL
            if spelling := _SPELLINGS.get(self.python_type(name) or str):
                fits = pc.match_substring_regex(column.text, rf"\A\s*(?:{spelling[0]})\s*\z")
                faults[f"it is not {spelling[1]}"] = flags(pc.invert(fits))
            if self.database.dialect != "sqlite" and (most := getattr(described["type"], "length", None)):
                faults[f"it has more than {most} characters"] = flags(pc.greater(pc.utf8_length(column.text), most))
            for fault, failing in faults.items():
                if failing.any():
                    raise InvalidInput(
                        f"Row {rows[failing.argmax()] + 1} cannot go into the column {name!r} of {self.table.name}: "
                        f"{fault}. Correct it, or add a `validate` step. Nothing was inserted."
                    )

    def in_turn(self, locks: Locks, work: Callable[["Turn"], Result]) -> Result:
        """Call `work` while no other run inserts into this table, and commit what it has inserted."""

        def committed(connection: Connection) -> Result:
            if self.database.dialect == "postgresql":
                # Other services take the same lock. Unlike a lock on the table, it holds up nobody else.
                lock = int(self.table.name.tag().rstrip("_"), 16)
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock})")
            with _refusals(self):
                result = work(Turn(_describe(connection, self.database, str(self.table.name)), connection))
                connection.commit()
            return result

        with locks.hold("insert", self.database.name, str(self.table.name)):
            return self.database.run(committed)


def find_target(database: Database, source: Source, recent_will_do: bool) -> Target:
    """Describing a table takes longer than a small run that inserts nothing. `in_turn` always describes it anew."""
    if not database.settings.write:
        raise Unusable(f"The connection {database.name!r} is read-only. Set connections.{database.name}.write to true.")
    at, target = _described.get((database, source.table), (0, None))
    if not (target and recent_will_do and time.monotonic() < at + _RECENT_SECONDS):
        target = database.run(lambda connection: _describe(connection, database, source.table))
        _described[database, source.table] = time.monotonic(), target
    return target


def _describe(connection: Connection, database: Database, name: str | None) -> Target:
    table = describe(connection, database, name) if name else None
    if table is None or table.is_view:
        raise Unusable("Rows cannot be inserted into a query or a view. Use an index on the table itself.")
    if database.dialect in ("mysql", "mariadb") and (engine := connection.scalar(_WITHOUT_ROLLBACK, vars(table.name))):
        raise Unusable(
            f"The table {table.name} uses {engine}, which cannot roll back, so a run that fails would leave "
            "some of its rows. Convert the table to InnoDB."
        )
    columns = inspect(connection).get_columns(table.name.name, table.name.schema)
    return Target(database, table, {column["name"]: column for column in columns})


@contextmanager
def _refusals(target: Target) -> Iterator[None]:
    """A driver's message may quote a row, so only the names in it are passed on."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", None) or error
        cause = (cause.__cause__ if "asyncpg" in type(cause).__module__ else None) or cause
        if not isinstance(error, IntegrityError | DataError) and str(getattr(cause, "sqlstate", ""))[:2] not in (
            "22",
            "23",
        ):
            raise
        names = [getattr(cause, field, None) for field in ("sqlite_errorname", "constraint_name", "column_name")]
        named = ", ".join(filter(None, [type(cause).__name__, *names]))
        raise InvalidInput(
            f"The table {target.table.name} refuses a new row ({named}). "
            "Correct the rows, or add `defaults` or a `validate` step. Nothing was inserted."
        ) from None


@dataclass(frozen=True)
class Turn:
    target: Target
    connection: Connection

    def insert(self, values: Frame, stored: Sequence[str], key: Sequence[str]) -> Table:
        """Gives the columns `stored` of the new rows, in order, as the index will read them."""
        keyless = np.zeros(len(values), np.bool_)
        for name in set(key).intersection(values.names):
            keyless |= values.select([name]).columns[0].kinds == NULL
        given, generated = np.flatnonzero(~keyless), np.flatnonzero(keyless)
        batches = values.take(given), values.select([name for name in values.names if name not in key]).take(generated)
        insert = self._at_once if self.target.database.dialect == "postgresql" else self._one_by_one
        parts = [
            insert(self._spelt(batch.slice(at, at + ROWS_AT_ONCE)), stored, key)
            for batch in batches
            for at in range(0, len(batch), ROWS_AT_ONCE)
        ]
        if sum(map(len, parts)) != len(values):
            raise Unusable(f"A trigger or rule on {self.target.table.name} drops new rows, so they would have no key.")
        return Table.concat(parts).take(np.argsort(np.concatenate([given, generated])))

    def _spelt(self, values: Frame) -> Frame:
        """Under the table's own names, and with 12.0 as 12 where an integer is wanted."""
        columns = {}
        for name, column in zip(values.names, values.columns, strict=True):
            is_integer = self.target.python_type(name) is int
            text = pc.replace_substring_regex(column.text, r"\.0*\s*$", "") if is_integer else column.text
            columns[self.target.spelt(name)] = Series(text, column.kinds)
        return Frame.of(columns, len(values))

    def _at_once(self, values: Frame, stored: Sequence[str], key: Sequence[str]) -> Table:
        """Values go as arrays of text, which PostgreSQL reads as it would in COPY."""
        from likewise.databases.postgres_copy import SESSION, column_types

        table = self.target.table.name.quoted

        async def insert(connection: Any) -> Table:
            await connection.execute(SESSION)
            written = await column_types(connection, table, values.names)
            read = await column_types(connection, table, list(map(self.target.spelt, stored)))
            places = range(len(written))
            rows = await connection.fetch(
                f"INSERT INTO {table} AS r ({', '.join(map(quote, values.names))}) "
                f"SELECT {', '.join(f'c{at}::{written[at].type}' for at in places)} "
                f"FROM unnest({', '.join(f'${at + 1}::text[]' for at in places)}) "
                f"WITH ORDINALITY new({', '.join(f'c{at}' for at in places)}, place) ORDER BY place "
                f"RETURNING {', '.join(column.text(f'r.{quote(column.name)}') for column in read)}",
                *(column.text.to_pylist() for column in values.columns),
            )
            texts = [pa.array([row[at] for row in rows], STRING) for at in range(len(read))]
            columns = [Series.of(text, column.kind) for text, column in zip(texts, read, strict=True)]
            return Frame(tuple(stored), columns, len(rows)).to_table()

        adapted: Any = self.connection.connection.dbapi_connection
        rows: Table = adapted.run_async(insert)
        return rows

    def _one_by_one(self, values: Frame, stored: Sequence[str], key: Sequence[str]) -> Table:
        """Elsewhere, nothing says in which order a statement gives several rows back."""
        read, keys = list(map(self.target.spelt, stored)), list(map(self.target.spelt, key))
        table = self.target.table.name.clause([*values.names, *read])
        wanted = [table.c[name] for name in read]
        rows: list[Sequence[Any]] = []
        for cells in zip(*map(_parameters, values.columns), strict=True):
            row = dict(zip(values.names, cells, strict=True))
            if self.connection.dialect.insert_returning:
                rows += self.connection.execute(table.insert().returning(*wanted), row).all()
            else:
                number = self.connection.execute(table.insert(), row).lastrowid
                own = [table.c[name] == row.get(name, number) for name in keys]
                rows += self.connection.execute(select(*wanted).where(*own)).all()
        return to_table(rows, stored)


def _parameters(column: Series) -> list[object]:
    """The database turns text into a column's type, but SQLite's columns need have none."""
    cells = zip(column.text.to_pylist(), column.kinds.tolist(), strict=True)
    return [int(text) if kind == NUMBER and len(text) < 19 and text.isdigit() else text for text, kind in cells]
