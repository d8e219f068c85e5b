"""The statements that insert rows into a table and read them back in order, for each kind of database."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, Connection, TableClause, func, literal, literal_column, select, text, types
from sqlalchemy.engine.interfaces import ReflectedColumn

from likewise.databases.describe import TableName, quote
from likewise.databases.errors import Unusable
from likewise.databases.postgres_types import SESSION, Column, column_types
from likewise.databases.values import to_table
from likewise.tables.frame import STRING, Frame, Series
from likewise.tables.one_text import text_binary
from likewise_engine.tables.table import NUMBER, Table

_HAS_OFFSET = re.compile(r"\s*\d{4}-\d\d-\d\d[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)\s*")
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
        adapted: Any = connection.connection.dbapi_connection
        rows: Table = adapted.run_async(lambda raw: _into_postgres(raw, batch))
        return rows
    way = {"mssql": _into_sql_server, "mysql": _into_mysql, "mariadb": _into_mysql}.get(dialect, _one_by_one)
    return to_table(list(way(connection, batch)), batch.read)


async def _into_postgres(connection: Any, batch: Batch) -> Table:
    """Values go as arrays of text, which PostgreSQL reads as it would in COPY."""
    table, values = batch.table.quoted, batch.values
    await connection.execute(SESSION)
    written = await column_types(connection, table, values.names)
    read = await column_types(connection, table, batch.read)
    places = range(len(written))
    rows = await connection.fetch(
        f"INSERT INTO {table} AS r ({', '.join(map(quote, values.names))}) OVERRIDING SYSTEM VALUE "
        f"SELECT {', '.join(written[at].value(f'c{at}') for at in places)} "
        f"FROM unnest({', '.join(f'${at + 1}::text[]' for at in places)}) "
        f"WITH ORDINALITY new({', '.join(f'c{at}' for at in places)}, place) ORDER BY place "
        f"RETURNING {', '.join(column.text(f'r.{quote(column.name)}') for column in read)}",
        *(column.text.to_pylist() for column in values.columns),
    )
    for name in batch.given_numbers:
        await _number_past(connection, table, written[values.names.index(name)], values.select([name]).columns[0])
    columns = [
        Series.of(column.finished(pa.array([row[at] for row in rows], STRING)), column.kind)
        for at, column in enumerate(read)
    ]
    return Frame(tuple(batch.read), columns, len(rows)).to_table()


async def _number_past(connection: Any, table: str, column: Column, given: Series) -> None:
    """As other databases do by themselves. Otherwise a later insert, by any program, would get a key that is taken."""
    if column.type in ("smallint", "integer", "bigint"):
        await connection.execute(
            "SELECT setval(seqrelid, top) FROM pg_sequence, (SELECT max(n::bigint) FROM unnest($3::text[]) n) g(top) "
            "WHERE CASE WHEN seqrelid = pg_get_serial_sequence($1, $2)::regclass AND seqincrement = 1 "
            "AND has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE') "
            "THEN top > coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid) - 1) AND top < seqmax END",
            table,
            column.name,
            given.text.to_pylist(),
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


def _into_mysql(connection: Connection, batch: Batch) -> Iterator[Sequence[Any]]:
    # A lenient server would store what it cannot read as zero, and cut off what is too long.
    connection.exec_driver_sql("SET sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES')")
    table, missing = batch.clause, set(batch.key) - set(batch.values.names)
    moments = [name for name in batch.values.names if python_type(batch.columns[name]["type"]) is datetime]
    expressions: dict[str, ColumnElement[Any]] = {}
    if missing and not connection.dialect.insert_returning:
        # The catalog has them with their quotes escaped.
        described = connection.execute(_MYSQL_EXPRESSIONS, vars(batch.table)).all()
        expressions = {name: literal_column(re.sub(r"\\(.)", r"\1", sql)) for name, sql in described if name in missing}
    for row in batch.rows("mysql"):
        for name in moments:
            row[name] = _in_session_zone(connection, row[name])
        if expressions:
            given = select(*(literal(value).label(name) for name, value in row.items())).subquery()
            row |= zip(
                expressions, connection.execute(select(*expressions.values()).select_from(given)).one(), strict=True
            )
        yield from _insert_row(connection, batch, table, row)


def _in_session_zone(connection: Connection, moment: str | None) -> str | None:
    """MariaDB reads no offset, and MySQL no `Z`. What cannot be converted stays, for the server to refuse."""
    with suppress(ValueError, OverflowError):
        if moment and _HAS_OFFSET.fullmatch(moment):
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

    def parameter(cell: str, cell_kind: int) -> object:
        if dialect == "sqlite" and cell_kind == NUMBER and python_type(kind) is not str:
            # Its columns need have no type.
            return _number(cell)
        if is_bits(kind) and cell.isdecimal():
            return int(cell)
        if python_type(kind) is bytes or is_bits(kind):
            return bytearray(text_binary(cell.lower() if cell.startswith("\\x") else cell))
        if dialect == "mssql" and python_type(kind) is datetime:
            # With a T, it insists on seconds.
            return re.sub(r"T(\d\d:\d\d)(?![:\d])", r"T\1:00", cell)
        return _number(cell) if cell_kind == NUMBER and python_type(kind) is int else cell

    cells = zip(column.text.to_pylist(), column.kinds.tolist(), strict=True)
    return [None if cell is None else parameter(cell, cell_kind) for cell, cell_kind in cells]


def _number(digits: str) -> int | float | str:
    """Text, where that alone is exact."""
    exact = Decimal(digits)
    if digits.removeprefix("-").isdecimal():
        return int(exact) if -(2**63) <= exact < 2**63 else digits
    return float(exact) if Decimal(repr(float(exact))) == exact else digits
