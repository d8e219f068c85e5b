"""The statements that write many rows at once, for each kind of database. None of them reads rows back."""

import io
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sqlalchemy import Connection, Integer
from sqlalchemy.engine.interfaces import ReflectedColumn

from likewise.databases.describe import TableName
from likewise.databases.postgres_types import SESSION, column_types
from likewise.databases.reading import on_driver, quoted
from likewise.databases.values import ROWS_AT_ONCE
from likewise.sources.inserts import Batch, for_mysql, from_arrays, number_past
from likewise.tables.frame import Frame, Series

_SQL_SERVER_ROWS, _SQL_SERVER_PARAMETERS = 1000, 2000
"""One statement may have 1,000 rows of values, and a little under 2,100 parameters."""
_CSV = pyarrow.csv.WriteOptions(include_header=False, batch_size=ROWS_AT_ONCE)


def append(connection: Connection, batch: Batch) -> None:
    dialect = connection.dialect.name
    if dialect == "postgresql":
        return on_driver(connection, lambda raw: _into_postgres(raw, batch))
    for part in batch.parts(ROWS_AT_ONCE):
        if dialect == "mssql":
            _into_sql_server(connection, part)
        else:
            # PyMySQL sends these as few statements of many rows. LOAD DATA would turn refusals into warnings.
            part = for_mysql(connection, part) if dialect in ("mysql", "mariadb") else part
            connection.execute(part.clause.insert(), list(part.rows(dialect)))


async def _into_postgres(connection: Any, batch: Batch) -> None:
    table, values = batch.table, batch.values
    await connection.execute(SESSION)
    written = await column_types(connection, table.quoted, values.names)
    guarded = "SELECT relrowsecurity OR relhasrules FROM pg_class WHERE oid = $1::text::regclass"
    # COPY refuses row security, passes over rules, and reads only PostgreSQL's own spellings.
    if not all(column.is_read_as_typed for column in written) or await connection.fetchval(guarded, table.quoted):
        for part in batch.parts(ROWS_AT_ONCE):
            await connection.execute(*from_arrays(part, written))
    else:

        async def lines() -> AsyncIterator[bytes]:
            for part in batch.parts(ROWS_AT_ONCE):
                texts, file = [column.text for column in part.values.columns], io.BytesIO()
                pyarrow.csv.write_csv(pa.table(texts, list(values.names)), file, _CSV)
                yield file.getvalue()

        await connection.copy_to_table(
            table.name, schema_name=table.schema, columns=values.names, source=lines(), format="csv"
        )
    await number_past(connection, batch, written)


def _into_sql_server(connection: Connection, batch: Batch) -> None:
    """Its bulk copy would skip constraints and triggers."""
    connection.exec_driver_sql("SET DATEFORMAT ymd")
    own_numbers = any(batch.columns[name].get("identity") for name in batch.values.names)
    if own_numbers:
        connection.exec_driver_sql(f"SET IDENTITY_INSERT {quoted(connection, batch.table)} ON")
    rows, most = batch.rows("mssql"), min(_SQL_SERVER_ROWS, _SQL_SERVER_PARAMETERS // len(batch.values.names))
    while some := list(islice(rows, max(most, 1))):
        connection.execute(batch.clause.insert().values(some))
    if own_numbers:
        connection.exec_driver_sql(f"SET IDENTITY_INSERT {quoted(connection, batch.table)} OFF")


@contextmanager
def staged(connection: Connection, batch: Batch) -> Iterator[TableName]:
    """A temporary table with the rows, in their own table's types. Its columns are `place`, `c0`, `c1` and so on."""
    dialect, name, values = connection.dialect.name, f"likewise_{uuid.uuid4().hex}", batch.values
    schema = {"postgresql": "pg_temp", "sqlite": "temp"}.get(dialect, batch.table.schema)
    stage, names = TableName(schema, "#" * (dialect == "mssql") + name), [f"c{at}" for at in range(len(values.names))]
    chosen = ", ".join(f"r.{quoted(connection, own)} AS {new}" for own, new in zip(values.names, names, strict=True))
    # Behind an outer join, columns take nulls and are no identities.
    source = f"FROM (SELECT 0 AS place) n LEFT JOIN {quoted(connection, batch.table)} r ON 1 = 0 WHERE 1 = 0"
    spelt = quoted(connection, stage)
    if dialect == "mssql":
        connection.exec_driver_sql(f"SELECT n.place, {chosen} INTO {spelt} {source}")
    else:
        connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {spelt} AS SELECT n.place, {chosen} {source}")
    types = dict(zip(names, (batch.columns[own]["type"] for own in values.names), strict=True), place=Integer())
    columns = {new: cast(ReflectedColumn, {"type": kind}) for new, kind in types.items()}
    rows = Frame((*names, "place"), [*values.columns, Series.of_numbers(pa.array(np.arange(len(values))))], len(values))
    append(connection, replace(batch, table=stage, columns=columns, values=rows))
    # A failure ends with a rollback or with the connection, and the table goes with either.
    yield stage
    # Without TEMPORARY, MySQL would commit.
    connection.exec_driver_sql(f"DROP {'TEMPORARY ' * (dialect in ('mysql', 'mariadb'))}TABLE {spelt}")


def update(connection: Connection, batch: Batch) -> int:
    """Write the values into the rows that have their `key`, and count those."""
    with staged(connection, batch) as stage:
        names, table = batch.values.names, batch.clause
        given = dict(zip(names, stage.clause([f"c{at}" for at in range(len(names))]).alias("s").c, strict=True))
        statement = table.update().values({table.c[name]: given[name] for name in names if name not in batch.key})
        return connection.execute(statement.where(*(table.c[name] == given[name] for name in batch.key))).rowcount


def joined_to(connection: Connection, stage: TableName, key: Sequence[str]) -> str:
    """The SQL after `FROM table r` that gives the rows with a staged table's keys, in its order."""
    same = " AND ".join(f"r.{quoted(connection, name)} = s.c{at}" for at, name in enumerate(key))
    return f"JOIN {quoted(connection, stage)} s ON {same} ORDER BY s.place"
