"""A table that pipelines write to: its columns, and what they can hold."""

import datetime
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, String, Unicode, UnicodeText, inspect
from sqlalchemy import text as sql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.types import NullType

from likewise.databases.connect import Database
from likewise.databases.describe import SourceTable, check_changeable, describe
from likewise.databases.errors import Unusable
from likewise.sources.inserts import is_bits, python_type
from likewise.tables.column_names import known_name
from likewise.tables.frame import STRING, Frame, Series, all_bytes, flags
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.tables.table import NULL, NUMBER

_SPELLINGS: dict[type, tuple[str, str]] = {
    int: (r"[+-]?\d+(\.0*)?", "an integer"),
    float: (r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", "a number"),
    # A database would guess whether 01/02/2024 is in January.
    datetime.date: (r"\d{4,}-\d\d-\d\d([T ]\d.*| BC)?|-?infinity", "a date in ISO 8601"),
}
_SPELLINGS |= {Decimal: _SPELLINGS[float], datetime.datetime: _SPELLINGS[datetime.date]}
_BOOLEANS, _DIGITS = pa.array(["false", "true"], STRING), pa.array(["0", "1"], STRING)
_described: "dict[tuple[Database, str | None, bool], tuple[float, Target]]" = {}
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

    def holds_text(self, name: str) -> bool:
        """Whether it stores any text as it comes. SQL Server's `varchar` turns what it cannot hold into `?`."""
        kind = self.columns[self.spelt(name)]["type"]
        is_narrow = self.database.dialect == "mssql" and not isinstance(kind, Unicode | UnicodeText)
        return isinstance(kind, String) and type(kind).__name__.upper() not in ("ENUM", "SET") and not is_narrow

    def is_computed(self, name: str) -> bool:
        column = self.columns[self.spelt(name)]
        is_row_version = self.database.dialect == "mssql" and type(column["type"]).__name__ == "TIMESTAMP"
        return bool(column.get("computed")) or is_row_version

    def as_written(self, values: Frame) -> Frame:
        """Under the table's own names, with 12.0 as 12 in a column of integers, and true as 1 where that is stored."""
        columns = {}
        for name, column in zip(map(self.spelt, values.names), values.columns, strict=True):
            kind, text, kinds = self.columns[name]["type"], column.text, column.kinds
            has_digits = self.database.dialect != "postgresql" and (python_type(kind) is bool or is_bits(kind))
            if (python_type(kind) is int or has_digits) and pc.invert(pc.ascii_is_decimal(text)).true_count:
                text = pc.replace_substring_regex(text, r"\.0*\s*$", "") if b"." in all_bytes(text) else text
                digits = pc.take(_DIGITS, pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(text)), _BOOLEANS))
                text, kinds = pc.coalesce(digits, text), np.where(flags(digits.is_valid()), NUMBER, kinds)
            columns[name] = Series(text, kinds.astype(np.uint8))
        return Frame.of(columns, len(values))

    def check(self, values: Frame, rows: Ints, may_be_blank: Collection[str] = ()) -> None:
        """Refuse what the columns' types cannot hold, by its row in the input and its column."""
        values = self.as_written(values)
        for name, column in zip(values.names, values.columns, strict=True):
            described, faults = self.columns[name], {}
            kind, is_generated = described["type"], name in self.table.primary_key and self.generates(name)
            if not (described["nullable"] or is_generated or name in may_be_blank):
                faults["it is blank, and the column needs a value"] = column.kinds == NULL
            if not is_bits(kind) and (spelling := _SPELLINGS.get(python_type(kind) or str)):
                faults[f"it is not {spelling[1]}"] = _misspelt(column, spelling)
            if self.database.dialect != "sqlite" and isinstance(kind, String) and (most := kind.length):
                faults[f"it has more than {most} characters"] = flags(pc.greater(pc.utf8_length(column.text), most))
            for fault, failing in faults.items():
                if failing.any():
                    raise InvalidInput(
                        f"Row {rows[failing.argmax()] + 1} cannot go into the column {name!r} of {self.table.name}: "
                        f"{fault}. Correct it, or add a `validate` step. Nothing was written."
                    )

    def described_anew(self, connection: Connection) -> "Target":
        return _describe(connection, self.database, str(self.table.name))


def _misspelt(column: Series, spelling: tuple[str, str]) -> Flags:
    """The regular expression is slow, so it gets only the cells that leave a doubt."""
    fits: Flags = column.kinds == NULL
    if spelling is not _SPELLINGS[datetime.date]:
        fits |= flags(pc.ascii_is_decimal(column.text)) if spelling is _SPELLINGS[int] else column.kinds == NUMBER
    distinct = column.text.filter(~fits).dictionary_encode()
    spelt_right = pc.match_substring_regex(distinct.dictionary, rf"\A\s*(?:{spelling[0]})\s*\z")
    fits[~fits] = flags(spelt_right.take(distinct.indices))
    return ~fits


def find_target(database: Database, table: str | None, recent_will_do: bool, changes: bool = False) -> Target:
    """Describing a table takes longer than a small run that writes nothing. A write always describes it anew."""
    if not database.settings.write:
        raise Unusable(f"The connection {database.name!r} is read-only. Set connections.{database.name}.write to true.")

    def describe_it(connection: Connection) -> Target:
        target = _describe(connection, database, table)
        if changes:
            check_changeable(connection, database, target.table.name)
        return target

    at, target = _described.get((database, table, changes), (0, None))
    if not (target and recent_will_do and time.monotonic() < at + _RECENT_SECONDS):
        target = database.run(describe_it)
        _described[database, table, changes] = time.monotonic(), target
    return target


def _describe(connection: Connection, database: Database, name: str | None) -> Target:
    table = describe(connection, database, name) if name else None
    if table is None or table.is_view:
        raise Unusable("Rows cannot be inserted into a query or a view. Use the table itself.")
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
