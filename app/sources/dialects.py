"""Which code serves which database."""

from collections.abc import Sequence
from typing import Protocol

from app.limits import Limits
from app.options import IndexDefinition, Source
from app.sources import sqlite
from app.sources.databases import Database
from app.sources.errors import Unusable
from app.sources.reader import Reader
from app.sources.tables import TableName


class Installer(Protocol):
    async def script(self, database: Database, table: TableName, key: Sequence[str], notify: bool) -> str: ...

    async def remove(self, database: Database, tag: str) -> int: ...


def installer(database: Database) -> Installer:
    if database.dialect == "postgresql":
        from app.sources import postgres

        return postgres
    if database.dialect == "sqlite":
        return sqlite
    raise Unusable(f"Triggers need PostgreSQL or SQLite, and {database.name!r} is neither. Use `sync: poll`.")


def reader(database: Database, source: Source, definition: IndexDefinition, limits: Limits) -> Reader:
    kind = Reader
    if database.dialect == "postgresql":
        from app.sources.postgres import PostgresLogReader, PostgresReader

        kind = PostgresLogReader if source.sync == "triggers" else PostgresReader
    elif source.sync == "triggers":
        installer(database)
        kind = sqlite.SqliteLogReader
    return kind(database, source, definition, limits)
