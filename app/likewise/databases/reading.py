"""Reading rows column by column on an open connection, each database in its quickest way."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection

from likewise.databases.describe import TableName
from likewise.databases.postgres_copy import column_names, copy_parts
from likewise.databases.postgres_types import SESSION, column_types
from likewise.databases.values import ROWS_AT_ONCE, to_frame
from likewise.limits.caps import Limits
from likewise.tables.frame import Frame, Series, stacked

Result = TypeVar("Result")


def on_driver(connection: Connection, work: Callable[[Any], Awaitable[Result]]) -> Result:
    """Await `work` on asyncpg's own connection, in the transaction that a statement of this one has begun."""
    adapted: Any = connection.connection.dbapi_connection
    result: Result = adapted.run_async(work)
    return result


def quoted(connection: Connection, name: str | TableName) -> str:
    """For `exec_driver_sql`."""
    parts = (name,) if isinstance(name, str) else (name.schema, name.name)
    return ".".join(map(connection.dialect.identifier_preparer.quote_identifier, parts))


class _Parts:
    """Rows that are refused as soon as they are past a limit."""

    def __init__(self, names: Sequence[str], limits: Limits) -> None:
        self._limits, self._rows, self._bytes = limits, 0, 0
        self.frames = [Frame(tuple(names), [Series.nulls(0)] * len(names), 0)]

    def add(self, part: Frame) -> None:
        self._rows, self._bytes = self._rows + len(part), self._bytes + part.text_bytes
        self._limits.check_shape(self._rows, len(part.names), self._bytes)
        self._limits.check("decoded_bytes", self._bytes)
        self.frames.append(part)


def read_rows(connection: Connection, relation: str, names: Sequence[str], limits: Limits, rest: str = "") -> Frame:
    """The columns `names` of `SELECT FROM relation r rest`."""
    if connection.dialect.name != "postgresql":
        chosen = ", ".join(f"r.{quoted(connection, name)}" for name in names)
        result = connection.exec_driver_sql(
            f"SELECT {chosen} FROM {relation} r {rest}", execution_options={"stream_results": True}
        )
        return _collected(result.partitions(ROWS_AT_ONCE), names, limits)
    parts = _Parts(names, limits)

    async def copy(raw: Any) -> None:
        await raw.execute(SESSION)
        columns = await column_types(raw, relation, names)
        texts = ", ".join(column.text(f"r.{quoted(connection, column.name)}") for column in columns)
        await copy_parts(raw, f"SELECT {texts} FROM {relation} r {rest}", names, columns, parts.add)

    on_driver(connection, copy)
    return stacked(parts.frames)


def read_query(
    connection: Connection, query: str, choose: Callable[[Sequence[str]], Sequence[str]], limits: Limits
) -> Frame:
    """`choose` is told the query's columns, and gives those to read."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        relation = f"({query}\n)"
        names = choose(on_driver(connection, lambda raw: column_names(raw, relation)))
        return read_rows(connection, relation, names, limits)
    # As it is written: not every database takes every query as a subquery.
    result = connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})
    names = choose(found := list(result.keys()))
    return _collected(result.columns(*map(found.index, names)).partitions(ROWS_AT_ONCE), names, limits)


def _collected(batches: Iterable[Sequence[Sequence[Any]]], names: Sequence[str], limits: Limits) -> Frame:
    parts = _Parts(names, limits)
    for rows in batches:
        parts.add(to_frame(rows, names))
    return stacked(parts.frames)
