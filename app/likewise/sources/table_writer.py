"""Inserting a pipeline's new members into a source's table, all or none, and reading back what was stored."""

import datetime
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, String, inspect
from sqlalchemy import text as sql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import DataError, IntegrityError
from sqlalchemy.types import NullType

from likewise.databases.connect import Database
from likewise.databases.describe import SourceTable, describe
from likewise.databases.errors import Unusable, diagnose
from likewise.databases.values import ROWS_AT_ONCE
from likewise.options import Source
from likewise.sources.inserts import Batch, insert, is_bits, python_type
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
    datetime.date: (r"\d{4,}-\d\d-\d\d([T ]\d.*| BC)?|-?infinity", "a date in ISO 8601"),
}
_SPELLINGS |= {Decimal: _SPELLINGS[float], datetime.datetime: _SPELLINGS[datetime.date]}
_BOOLEANS, _DIGITS = pa.array(["false", "true"], STRING), pa.array(["0", "1"], STRING)
_described: "dict[tuple[Database, str | None], tuple[float, Target]]" = {}
_RECENT_SECONDS = 10
_DECLARED = sql("SELECT name, type FROM pragma_table_info(:name)")
_KEY_INDEX = sql("SELECT 1 FROM pragma_index_list(:name) WHERE origin = 'pk'")
_DEFAULTS = sql(
    "SELECT column_name, column_default FROM information_schema.columns "
    "WHERE table_schema = :schema AND table_name = :name AND column_default <> 'NULL'"
)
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
        return any(column.get(way) for way in ("autoincrement", "identity", "computed", "default"))

    def as_written(self, values: Frame) -> Frame:
        """Under the table's own names, with 12.0 as 12 in a column of integers, and true as 1 where that is stored."""
        columns = {}
        for name, column in zip(map(self.spelt, values.names), values.columns, strict=True):
            kind, text, kinds = self.columns[name]["type"], column.text, column.kinds
            if python_type(kind) is int:
                text = pc.replace_substring_regex(text, r"\.0*\s*$", "")
            if self.database.dialect != "postgresql" and (python_type(kind) in (int, bool) or is_bits(kind)):
                digits = pc.take(_DIGITS, pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), _BOOLEANS))
                text, kinds = pc.coalesce(digits, text), np.where(flags(digits.is_valid()), NUMBER, kinds)
            columns[name] = Series(text, kinds.astype(np.uint8))
        return Frame.of(columns, len(values))

    def check(self, values: Frame, rows: Ints) -> None:
        """Refuse what the columns' types cannot hold, by its row in the input. A database's error names no row."""
        values = self.as_written(values)
        for name, column in zip(values.names, values.columns, strict=True):
            described, faults = self.columns[name], {}
            kind = described["type"]
            if not described["nullable"] and not (name in self.table.primary_key and self.generates(name)):
                faults["it is blank, and the column needs a value"] = column.kinds == NULL
            if not is_bits(kind) and (spelling := _SPELLINGS.get(python_type(kind) or str)):
                fits = pc.match_substring_regex(column.text, rf"\A\s*(?:{spelling[0]})\s*\z")
                faults[f"it is not {spelling[1]}"] = flags(pc.invert(fits))
            if self.database.dialect != "sqlite" and isinstance(kind, String) and (most := kind.length):
                faults[f"it has more than {most} characters"] = flags(pc.greater(pc.utf8_length(column.text), most))
            for fault, failing in faults.items():
                if failing.any():
                    raise InvalidInput(
                        f"Row {rows[failing.argmax()] + 1} cannot go into the column {name!r} of {self.table.name}: "
                        f"{fault}. Correct it, or add a `validate` step. Nothing was inserted."
                    )

    def while_locked(self, locks: Locks, work: Callable[["LockedTarget"], Result]) -> Result:
        """Call `work` while no other run inserts into this table, and commit what it has inserted."""

        def committed(connection: Connection) -> Result:
            if self.database.dialect == "postgresql":
                # Other services take the same lock. Unlike a lock on the table, it holds up nobody else.
                lock = int(self.table.name.tag().rstrip("_"), 16)
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock})")
            with _refusals(self):
                result = work(LockedTarget(_describe(connection, self.database, str(self.table.name)), connection))
                connection.commit()
            return result

        with locks.hold("insert", self.database.name, str(self.table.name)):
            return self.database.run(committed)


def find_target(database: Database, source: Source, recent_will_do: bool) -> Target:
    """Describing a table takes longer than a small run that inserts nothing. An insert always describes it anew."""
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
    return Target(database, table, _columns(connection, database, table))


def _columns(connection: Connection, database: Database, table: SourceTable) -> dict[str, ReflectedColumn]:
    columns = {column["name"]: column for column in inspect(connection).get_columns(table.name.name, table.name.schema)}
    if database.dialect in ("mysql", "mariadb"):
        # SQLAlchemy overlooks many defaults that are expressions.
        for column, default in connection.execute(_DEFAULTS, vars(table.name)):
            columns[column]["default"] = columns[column]["default"] or default
    if database.dialect == "sqlite":
        known = connection.dialect.ischema_names  # type: ignore[attr-defined]
        for column, declared in connection.execute(_DECLARED, {"name": table.name.name}):
            # SQLite takes any word for a type. One that SQLAlchemy does not know, such as UUID, it reads as a number.
            is_guessed = declared.partition("(")[0].strip().upper() not in known
            if is_guessed and column in columns and python_type(columns[column]["type"]) in (int, Decimal):
                columns[column]["type"] = NullType()
        # Any other primary key has an index, even one declared as INT.
        if table.primary_key and not connection.scalar(_KEY_INDEX, {"name": table.name.name}):
            columns[table.primary_key[0]]["autoincrement"] = True
    return columns


@contextmanager
def _refusals(target: Target) -> Iterator[None]:
    """A driver's message may quote a row, so only the names in it are passed on."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", None) or error
        cause = (cause.__cause__ if "asyncpg" in type(cause).__module__ else None) or cause
        # PyMySQL has no class for a wrong date or a failed check, and asyncpg's errors may come unwrapped.
        if not (isinstance(error, IntegrityError | DataError) or diagnose(error)[0].startswith(("22", "23"))):
            raise
        names = [getattr(cause, field, None) for field in ("sqlite_errorname", "constraint_name", "column_name")]
        named = ", ".join(filter(None, [type(cause).__name__, *names]))
        raise InvalidInput(
            f"The table {target.table.name} refuses a new row ({named}). "
            "Correct the rows, or add `defaults` or a `validate` step. Nothing was inserted."
        ) from None


@dataclass(frozen=True)
class LockedTarget:
    target: Target
    connection: Connection

    def insert(self, values: Frame, stored: Sequence[str], key: Sequence[str]) -> Table:
        """Gives the columns `stored` of the new rows, in order, as the index will read them."""
        keyless = np.zeros(len(values), np.bool_)
        for name in set(key).intersection(values.names):
            keyless |= values.select([name]).columns[0].kinds == NULL
        given, generated = np.flatnonzero(~keyless), np.flatnonzero(keyless)
        batches = values.take(given), values.select([name for name in values.names if name not in key]).take(generated)
        target = self.target
        names = list(map(target.spelt, stored)), list(map(target.spelt, key))
        parts = [
            insert(self.connection, Batch(target.table.name, target.columns, part, *names)).renamed(stored)
            for batch in map(target.as_written, batches)
            for part in (batch.slice(at, at + ROWS_AT_ONCE) for at in range(0, len(batch), ROWS_AT_ONCE))
        ]
        if sum(map(len, parts)) != len(values):
            raise Unusable(f"A trigger or rule on {self.target.table.name} drops new rows, so they would have no key.")
        return Table.concat(parts).take(np.argsort(np.concatenate([given, generated])))
