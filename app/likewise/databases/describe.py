"""From the name that a user gives to a table that the connection may read, and its columns."""

import hashlib
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sqlalchemy import ColumnClause, Connection, Inspector, TableClause, column, inspect, quoted_name, table
from sqlalchemy.exc import NoSuchTableError, SAWarning

from likewise.databases.connect import Database
from likewise.databases.errors import Unusable
from likewise.tables.column_names import find_name

_PART = r'"(?:[^"]|"")+"|\[[^]]+\]|`[^`]+`|[^."`[][^.]*'
_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})")
_INTERNAL_SCHEMAS = ("information_schema", "likewise", "likewise_state", "mysql", "performance_schema", "sys")

# Only the columns' names are used.
warnings.filterwarnings("ignore", "Did not recognize type", SAWarning)


@dataclass(frozen=True)
class TableName:
    """As the database spells it."""

    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(quote(part) if set(part) & set('."[`') else part for part in (self.schema, self.name))

    @property
    def quoted(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"

    def clause(self, columns: Sequence[str]) -> TableClause:
        """For SQLAlchemy, with every name quoted and no types, so that values come as the driver gives them."""
        named: list[ColumnClause[object]] = [column(quoted_name(name, True)) for name in dict.fromkeys(columns)]
        return table(quoted_name(self.name, True), *named, schema=quoted_name(self.schema, True))

    def tag(self, key: Sequence[str] | None = None) -> str:
        """Names what is installed to follow this table by this key. Without a key: how all such names start."""
        return f"{_digest([self.schema, self.name])[:12]}_{_digest(key)[:6] if key else ''}"


@dataclass(frozen=True)
class SourceTable:
    name: TableName
    columns: tuple[str, ...]
    primary_key: tuple[str, ...]
    is_view: bool


def quote(name: str) -> str:
    """An identifier for PostgreSQL or SQLite."""
    return '"' + name.replace('"', '""') + '"'


def _digest(names: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(names)).encode()).hexdigest()


def find_table(connection: Connection, database: Database, spelling: str) -> TableName:
    """The allowed table that is meant, which need not exist. A name's case counts only where two differ in it."""
    return _find(inspect(connection), database, spelling)


def check_changeable(connection: Connection, database: Database, table: TableName) -> None:
    default = inspect(connection).default_schema_name or ""
    if not any(_allows(pattern, table.schema, table.name, default) for pattern in database.settings.change):
        raise Unusable(
            f"This changes or deletes rows of {str(table)!r}, which is not in the setting "
            f"connections.{database.name}.change. Add it there."
        )


def describe(connection: Connection, database: Database, spelling: str) -> SourceTable:
    inspector = inspect(connection)
    found = _find(inspector, database, spelling)
    if found.schema in inspector.get_schema_names():
        with suppress(NoSuchTableError):
            columns = tuple(column["name"] for column in inspector.get_columns(found.name, found.schema))
            is_view = found.name not in inspector.get_table_names(found.schema)
            key = () if is_view else inspector.get_pk_constraint(found.name, found.schema)["constrained_columns"]
            return SourceTable(found, columns, tuple(key), is_view)
    raise Unusable(f"The connection {database.name!r} has no table or view {str(found)!r}. Check its name and schema.")


def list_tables(connection: Connection, database: Database) -> list[TableName]:
    """The allowed tables and views, without those of the database itself and of Likewise's triggers."""
    inspector, patterns = inspect(connection), database.settings.tables
    default = inspector.default_schema_name or ""
    return [
        TableName(schema, name)
        for schema in inspector.get_schema_names()
        if schema == default or schema.lower() not in _INTERNAL_SCHEMAS
        for name in _names_in(inspector, schema)
        if not name.lstrip("_").startswith("likewise_")
        and (patterns is None or any(_allows(pattern, schema, name, default) for pattern in patterns))
    ]


def _names_in(inspector: Inspector, schema: str) -> list[str]:
    names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    with suppress(NotImplementedError):
        names += inspector.get_materialized_view_names(schema)
    return names


def _find(inspector: Inspector, database: Database, spelling: str) -> TableName:
    parts = _NAME.fullmatch(spelling)
    if not parts or "\0" in spelling:
        raise Unusable('Write a table as name or schema.name, with double quotes around a part that holds a ".".')
    default = inspector.default_schema_name or ""
    schema, name = _unquoted(parts[1]) if parts[1] else default, _unquoted(parts[2])
    if known := find_name(schema, inspector.get_schema_names()):
        schema, name = known, find_name(name, _names_in(inspector, known)) or name
    if database.settings.tables is not None and not any(
        _allows(pattern, schema, name, default) for pattern in database.settings.tables
    ):
        raise Unusable(
            f"The table {spelling!r} is not in the setting connections.{database.name}.tables. Add it there."
        )
    return TableName(schema, name)


def _unquoted(part: str) -> str:
    if len(part) > 2 and part[0] + part[-1] in ('""', "[]", "``"):
        return part[1:-1].replace('""', '"') if part[0] == '"' else part[1:-1]
    return part


def _allows(pattern: str, schema: str, name: str, default: str) -> bool:
    """Each part is matched by itself, so that a dot within a name cannot pass for the one between the two."""
    parts = _NAME.fullmatch(pattern)
    if not parts:
        return False
    in_schema = fnmatchcase(schema, _unquoted(parts[1]).replace("[", "[[]")) if parts[1] else schema == default
    return in_schema and fnmatchcase(name, _unquoted(parts[2]).replace("[", "[[]"))


def locate_columns(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The source's own spelling of each wanted column."""
    found = []
    for name in wanted:
        spelt = find_name(name, columns)
        if spelt is None:
            raise Unusable(f"The source has no column {name!r}. Put it back, or change the definition.", columns)
        if columns.count(spelt) > 1:
            raise Unusable(f"The query has two columns {spelt!r}. Rename one.")
        found.append(spelt)
    return found
