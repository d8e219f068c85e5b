"""The statements that insert rows into a table and read them back in order, for each kind of database."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, Connection, TableClause, func, literal, literal_column, select, text, types
from sqlalchemy.engine.interfaces import ReflectedColumn

from likewise.databases.describe import TableName, quote
from likewise.databases.errors import Unusable
from likewise.databases.postgres_types import SESSION, Column, column_types
from likewise.databases.reading import on_driver
from likewise.databases.values import to_table
from likewise.tables.frame import STRING, Frame, Series, changed
from likewise.tables.one_text import text_binary
from likewise_engine.tables.table import NUMBER, Table

_HAS_OFFSET = r"\A\s*\d{4}-\d\d-\d\d[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)\s*\z"
_MYSQL_ZONE = text("SELECT IF(@@session.time_zone = 'SYSTEM', @@system_time_zone, @@session.time_zone)")
_MYSQL_EXPRESSIONS = text(
    "SELECT column_name, column_default FROM information_schema.columns "
    "WHERE table_schema = :schema AND table_name = :name AND extra LIKE '%DEFAULT_GENERATED%'"
)


@dataclass(frozen=True)
class Batch:
    """All names are spelt as the table does."""

    table: TableName
    columns: Mapping[str, ReflectedColumn]
    values: Frame
    read: Sequence[str]
    key: Sequence[str]

    @property
    def clause(self) -> TableClause:
        return self.table.clause(list(self.columns))

    @property
    def given_numbers(self) -> list[str]:
        """The columns that the database would number by itself, and that have values."""
        return [name for name in self.values.names if is_numbered(self.columns[name])]

    def slice(self, start: int, stop: int) -> "Batch":
        return replace(self, values=self.values.slice(start, stop))

    def parts(self, size: int) -> Iterator["Batch"]:
        return (self.slice(at, at + size) for at in range(0, len(self.values), size))

    def rows(self, dialect: str) -> Iterator[dict[str, Any]]:
        columns = [
            _parameters(column, self.columns[name]["type"], dialect)
            for name, column in zip(self.values.names, self.values.columns, strict=True)
        ]
        return (dict(zip(self.values.names, cells, strict=True)) for cells in zip(*columns, strict=True))


def is_numbered(column: ReflectedColumn) -> bool:
    return bool(column.get("autoincrement") or column.get("identity"))


def python_type(kind: types.TypeEngine[Any]) -> type | None:
    with suppress(NotImplementedError):
        return kind.python_type
    return None


def is_bits(kind: types.TypeEngine[Any]) -> bool:
    """MySQL's BIT is read as bytes, and takes a number too."""
    return type(kind).__name__ == "BIT" and python_type(kind) is not bool


def insert(connection: Connection, batch: Batch) -> Table:
    """Gives the columns `read` of the new rows, by their place."""
    dialect = connection.dialect.name
    if dialect == "postgresql":
        return on_driver(connection, lambda raw: _into_postgres(raw, batch))
    way = {"mssql": _into_sql_server, "mysql": _into_mysql, "mariadb": _into_mysql}.get(dialect, _one_by_one)
    return to_table(list(way(connection, batch)), batch.read)


def from_arrays(batch: Batch, written: Sequence[Column], returning: str = "") -> tuple[Any, ...]:
    """A statement for PostgreSQL and its arguments. Values go as arrays of text, which it reads as it would in COPY."""
    places = range(len(written))
    return (
        f"INSERT INTO {batch.table.quoted} AS r ({', '.join(map(quote, batch.values.names))}) OVERRIDING SYSTEM VALUE "
        f"SELECT {', '.join(written[at].value(f'c{at}') for at in places)} "
        f"FROM unnest({', '.join(f'${at + 1}::text[]' for at in places)}) "
        f"WITH ORDINALITY new({', '.join(f'c{at}' for at in places)}, place) ORDER BY place {returning}",
        *(column.text.to_pylist() for column in batch.values.columns),
    )


async def _into_postgres(connection: Any, batch: Batch) -> Table:
    await connection.execute(SESSION)
    written = await column_types(connection, batch.table.quoted, batch.values.names)
    read = await column_types(connection, batch.table.quoted, batch.read)
    returning = f"RETURNING {', '.join(column.text(f'r.{quote(column.name)}') for column in read)}"
    rows = await connection.fetch(*from_arrays(batch, written, returning))
    await number_past(connection, batch, written)
    columns = [
        Series.of(column.finished(pa.array([row[at] for row in rows], STRING)), column.kind)
        for at, column in enumerate(read)
    ]
    return Frame(tuple(batch.read), columns, len(rows)).to_table()


async def number_past(connection: Any, batch: Batch, written: Sequence[Column]) -> None:
    """As other databases do by themselves. Otherwise a later insert, by any program, would get a key that is taken."""
    for column in written:
        if column.name not in batch.given_numbers or column.type not in ("smallint", "integer", "bigint"):
            continue
        numbers = pc.utf8_ltrim(pc.utf8_trim_whitespace(batch.values[column.name].text), "+").cast(pa.int64())
        await connection.execute(
            "SELECT setval(seqrelid, top) FROM pg_sequence, (SELECT $3::bigint) g(top) "
            "WHERE CASE WHEN seqrelid = pg_get_serial_sequence($1, $2)::regclass AND seqincrement = 1 "
            "AND has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE') "
            "THEN top > coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid) - 1) AND top < seqmax END",
            batch.table.quoted,
            column.name,
            pc.max(numbers).as_py(),
        )


def _one_by_one(connection: Connection, batch: Batch) -> Iterator[Sequence[Any]]:
    """Nothing says in which order a statement gives several rows back."""
    table = batch.clause
    for row in batch.rows(connection.dialect.name):
        yield from _insert_row(connection, batch, table, row)


def _insert_row(connection: Connection, batch: Batch, table: TableClause, row: dict[str, Any]) -> Sequence[Any]:
    wanted = [table.c[name] for name in batch.read]
    if connection.dialect.insert_returning:
        return connection.execute(table.insert().returning(*wanted), row).all()
    number = connection.execute(table.insert(), row).lastrowid
    # Other dialects may not say which column is numbered.
    numbered = [name for name in batch.key if is_numbered(batch.columns[name])] or set(batch.key) - row.keys()
    # MySQL numbers a row whose key is 0, too.
    numbered = [name for name in numbered if row.get(name) in (None, 0, "0")]
    known = row | dict.fromkeys(numbered if number and len(numbered) == 1 else (), number)
    # A key that a trigger or an expression makes is known only by the row's other values.
    for names in (batch.key, list(row)):
        if known.keys() >= set(names):
            own = [table.c[name].is_(None) if known[name] is None else table.c[name] == known[name] for name in names]
            if len(found := connection.execute(select(*wanted).where(*own).limit(2)).all()) == 1:
                return found
    raise Unusable(
        f"{batch.table} does not say which key a new row has got, and the row's values do not tell either. "
        "Insert the key too. Nothing was inserted."
    )


def for_mysql(connection: Connection, batch: Batch) -> Batch:
    """Make the session strict, and give the batch with its moments in the session's zone."""
    # A lenient server would store what it cannot read as zero, and cut off what is too long.
    connection.exec_driver_sql("SET sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES')")
    columns = batch.values.by_name()
    for name, column in columns.items():
        if python_type(batch.columns[name]["type"]) is datetime:
            moments = column.text
            # That spares asking the server about each.
            if pc.ends_with(moments, "Z").true_count and connection.scalar(_MYSQL_ZONE) in ("UTC", "+00:00"):
                moments = pc.utf8_rtrim(moments, "Z")
            zoned = pc.match_substring_regex(moments, _HAS_OFFSET)
            columns[name] = Series(changed(moments, zoned, partial(_in_session_zone, connection)), column.kinds)
    return replace(batch, values=Frame.of(columns, len(batch.values)))


def _into_mysql(connection: Connection, batch: Batch) -> Iterator[Sequence[Any]]:
    batch = for_mysql(connection, batch)
    table, missing = batch.clause, set(batch.key) - set(batch.values.names)
    expressions: dict[str, ColumnElement[Any]] = {}
    if missing and not connection.dialect.insert_returning:
        # The catalog has them with their quotes escaped.
        described = connection.execute(_MYSQL_EXPRESSIONS, vars(batch.table)).all()
        expressions = {name: literal_column(re.sub(r"\\(.)", r"\1", sql)) for name, sql in described if name in missing}
    for row in batch.rows("mysql"):
        if expressions:
            given = select(*(literal(value).label(name) for name, value in row.items())).subquery()
            row |= zip(
                expressions, connection.execute(select(*expressions.values()).select_from(given)).one(), strict=True
            )
        yield from _insert_row(connection, batch, table, row)


def _in_session_zone(connection: Connection, moment: str) -> str:
    """MariaDB reads no offset, and MySQL no `Z`. What cannot be converted stays, for the server to refuse."""
    with suppress(ValueError, OverflowError):
        utc = datetime.fromisoformat(moment.strip()).astimezone(UTC).replace(tzinfo=None)
        zone: ColumnElement[str] = literal_column("@@session.time_zone")
        local, probe = connection.execute(
            select(*(func.convert_tz(str(utc), "+00:00", to) for to in (zone, "+01:00")))
        ).one()
        # Outside the years that the server knows zones for, it gives the time back as it is.
        return str(local) if local and probe != utc else f"{utc}+00:00"
    return moment


def _into_sql_server(connection: Connection, batch: Batch) -> Sequence[Sequence[Any]]:
    """A table with triggers allows OUTPUT only INTO another, and that shows rows as they were before the triggers."""
    preparer = connection.dialect.identifier_preparer

    def quoted(name: str) -> str:
        # For `text`, which would take a colon for a parameter.
        return preparer.quote_identifier(name).replace(":", "\\:")

    table, key = f"{quoted(batch.table.schema)}.{quoted(batch.table.name)}", list(map(quoted, batch.key))
    # A union's columns have the key's types, but are no identities.
    shape = f"SELECT TOP 0 0 AS place, {', '.join(f'{name} AS k{at}' for at, name in enumerate(key))}"
    # In many languages a `datetime` would read 2024-02-01 as the second of January.
    connection.execute(text("SET NOCOUNT ON; SET DATEFORMAT ymd"))
    connection.execute(text(f"{shape} INTO #likewise_new FROM {table} UNION ALL {shape} FROM {table}"))
    own_numbers = any(batch.columns[name].get("identity") for name in batch.values.names)
    if own_numbers:
        connection.execute(text(f"SET IDENTITY_INSERT {table} ON"))
    statement = text(
        f"INSERT INTO {table} ({', '.join(map(quoted, batch.values.names))}) "
        f"OUTPUT :place, {', '.join(f'inserted.{name}' for name in key)} INTO #likewise_new "
        f"VALUES ({', '.join(f':v{at}' for at in range(len(batch.values.names)))})"
    )
    for place, row in enumerate(batch.rows("mssql")):
        connection.execute(statement, {"place": place} | {f"v{at}": value for at, value in enumerate(row.values())})
    if own_numbers:
        connection.execute(text(f"SET IDENTITY_INSERT {table} OFF"))
    same_key = " AND ".join(f"r.{name} = n.k{at}" for at, name in enumerate(key))
    wanted = ", ".join(f"r.{quoted(name)}" for name in batch.read)
    rows = connection.execute(
        text(f"SELECT {wanted} FROM #likewise_new n JOIN {table} r ON {same_key} ORDER BY n.place")
    ).all()
    connection.execute(text("DROP TABLE #likewise_new"))
    return rows


def _parameters(column: Series, kind: types.TypeEngine[Any], dialect: str) -> list[object]:
    """The database turns text into the column's type, but for these."""
    held, bits = python_type(kind), is_bits(kind)
    if held is str and not bits:
        return list(column.text.to_pylist())

    def parameter(cell: str, cell_kind: int) -> object:
        if dialect == "sqlite" and cell_kind == NUMBER:
            # Its columns need have no type.
            return _number(cell)
        if bits and cell.isdecimal():
            return int(cell)
        if held is bytes or bits:
            return bytearray(text_binary(cell.lower() if cell.startswith("\\x") else cell))
        if dialect == "mssql" and held is datetime:
            # With a T, it insists on seconds.
            return re.sub(r"T(\d\d:\d\d)(?![:\d])", r"T\1:00", cell)
        return _number(cell) if cell_kind == NUMBER and held is int else cell

    cells = zip(column.text.to_pylist(), column.kinds.tolist(), strict=True)
    return [None if cell is None else parameter(cell, cell_kind) for cell, cell_kind in cells]


def _number(digits: str) -> int | float | str:
    """Text, where that alone is exact."""
    if len(digits) <= 15 and "E" not in digits:
        return float(digits) if "." in digits else int(digits)
    exact = Decimal(digits)
    if digits.removeprefix("-").isdecimal():
        return int(exact) if -(2**63) <= exact < 2**63 else digits
    return float(exact) if Decimal(repr(float(exact))) == exact else digits
