"""Which code serves which database."""

from collections.abc import Sequence
from typing import Protocol

from likewise.databases.connect import Database
from likewise.databases.describe import TableName
from likewise.databases.errors import Unusable
from likewise.limits.caps import Limits
from likewise.options import IndexDefinition, Source
from likewise.sources import sqlite
from likewise.sources.reader import Reader


class Installer(Protocol):
    async def script(self, database: Database, table: TableName, key: Sequence[str], notify: bool) -> str: ...

    async def remove(self, database: Database, tag: str) -> int: ...


def installer(database: Database) -> Installer:
    if database.dialect == "postgresql":
        from likewise.sources import postgres

        return postgres
    if database.dialect == "sqlite":
        return sqlite
    raise Unusable(f"Triggers need PostgreSQL or SQLite, and {database.name!r} is neither. Use `sync: poll`.")


def reader(database: Database, source: Source, definition: IndexDefinition, limits: Limits) -> Reader:
    kind = Reader
    if database.dialect == "postgresql":
        from likewise.sources.postgres import PostgresLogReader, PostgresReader

        kind = PostgresLogReader if source.sync == "triggers" else PostgresReader
    elif source.sync == "triggers":
        installer(database)
        kind = sqlite.SqliteLogReader
    return kind(database, source, definition, limits)
