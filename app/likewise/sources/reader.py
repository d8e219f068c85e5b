"""Reading a whole source from any database, and what a reader that follows a change log adds to that."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import Connection, Select, select

from likewise.databases.connect import Database
from likewise.databases.describe import SourceTable, TableName, describe, locate_columns
from likewise.databases.errors import Forbidden, Unusable
from likewise.databases.values import ROWS_AT_ONCE, collect
from likewise.limits.caps import Limits
from likewise.options import IndexDefinition, Source
from likewise.sources.seats import Seat
from likewise_engine.tables.table import Table

Cursor = list[Any]
"""A place in a change log. It is stored as JSON, and only its reader understands it."""

MOST_KEYS = 500_000
"""With more logged keys to catch up with, reading the whole table is no dearer."""


@dataclass(frozen=True)
class Reading:
    """The source as it was at one moment."""

    rows: Table | None
    """None if nothing has changed."""
    keys: Table | None = None
    """The keys that were logged, of which `rows` are all that exist now. None if `rows` is the whole source."""
    cursor: Cursor | None = None
    total: int | None = None
    """How many rows the source has, where the log may have missed a delete."""


class Listener(Protocol):
    """Whoever wants to know when a log is worth reading. It is told from any thread."""

    @property
    def interval(self) -> float: ...

    def notified(self) -> None:
        """Read it now."""

    def lost(self) -> None:
        """A change is missing from it."""

    def changed(self) -> None:
        """Read it when the interval is over."""

    def unchanged(self, at: float) -> None:
        """The last reading still held at this time."""


class Reader:
    """Its methods run on a seat's event loop, which they may block."""

    interval = 60.0
    """The default of seconds between two reads."""

    def __init__(self, database: Database, source: Source, definition: IndexDefinition, limits: Limits) -> None:
        self.database, self.source, self.limits = database, source, limits
        self.names, self.key = definition.named, definition.key_names
        self.listener: Listener | None = None
        """From the next read on, it is told of changes to the log."""
        self.watched: tuple[TableName, list[str]] | None = None
        """The table and key that triggers log."""
        self.log_tells_all = True
        """False if rows can come and go without a write to the table."""
        self.installed = False
        """Whether it was this reader that made the log."""
        self.query = database.query(source.query) if source.query else ""

    async def read(self, seat: Seat, cursor: Cursor | None) -> Reading:
        """What has changed since the cursor; everything if there is none, or if the log cannot tell."""
        return Reading(await self.database.run_async(self._read_all))

    async def prepare(self, seat: Seat) -> None:
        """Called once, when the index is defined."""

    def close(self) -> None:
        """Tell the listener no more."""

    def describe(self, connection: Connection) -> tuple[SourceTable, list[str]]:
        """The table, and its names for the index's columns, of which the key's come first."""
        table = describe(connection, self.database, self.source.table or "")
        if table.is_view and self.source.sync == "triggers":
            raise Unusable(f"{str(table.name)!r} is not a plain table, so it cannot have triggers. Use `sync: poll`.")
        return table, locate_columns(self.names, table.columns)

    def _read_all(self, connection: Connection) -> Table:
        streamed = {"stream_results": True}
        if self.source.query:
            # As it is written: not every database takes every query as a subquery.
            result = connection.exec_driver_sql(self.query, execution_options=streamed | {"no_parameters": True})
            columns = locate_columns(self.names, list(result.keys()))
        else:
            table, columns = self.describe(connection)
            result = connection.execute(select_all(table.name, columns), execution_options=streamed)
        spelt = list(result.keys()) if self.source.query else list(dict.fromkeys(columns))
        return collect(result.columns(*map(spelt.index, columns)).partitions(ROWS_AT_ONCE), self.names, self.limits)


def select_all(table: TableName, columns: list[str]) -> Select[Any]:
    return select(table.clause(columns))


def needs_dba(database: Database, table: TableName, key: Sequence[str], notify: bool | None) -> Forbidden:
    listed = json.dumps(key) if any(set(name) & set(",[") or name != name.strip() for name in key) else ",".join(key)
    arguments = [database.name, str(table), "--key", listed, *["--no-notify"] * (notify is False)]
    return Forbidden(
        f"The connection {database.name!r} may not install or read the triggers of {str(table)!r}. Give the DBA what "
        f"`likewise triggers sql --config FILE {shlex.join(arguments)}` prints, or use `sync: poll`."
    )
