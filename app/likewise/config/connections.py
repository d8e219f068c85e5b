"""The settings of one connection."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, field_validator

from likewise_engine.definition import Model, Name

VARIABLE = re.compile(r"connections_(.+?)_(?:queries_(.+)|(url|tables|write|change|timeout|reload_pause))")
"""A variable's name in small letters, without its prefix."""
_RELATIVE_FILE = re.compile(r"(sqlite(?:\+\w+)?:///)([^?]+)(.*)")


class ConnectionSettings(Model):
    url: SecretStr
    tables: tuple[Name, ...] | None = None
    write: bool = False
    change: tuple[Name, ...] = ()
    queries: dict[str, Name] = Field(default_factory=dict)
    timeout: float = Field(default=600, gt=0, le=86_400)
    reload_pause: float = Field(default=600, ge=0, le=1e8)

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr) -> SecretStr:
        if not re.match(r"[\w+]+://", url.get_secret_value()):
            raise ValueError("write it as postgresql://user:password@host/database or sqlite:///file")
        return url

    @field_validator("tables", "change", mode="before")
    @classmethod
    def _split(cls, tables: object) -> object:
        return [name.strip() for name in tables.split(",")] if isinstance(tables, str) else tables


def set_from_variable(connections: object, variable: re.Match[str], value: str) -> None:
    if not isinstance(connections, dict):
        return
    connection, query, setting = variable.groups()
    values = connections.setdefault(_spelt(connection, connections), {})
    if isinstance(values, dict) and setting:
        values[setting] = value
    elif isinstance(values, dict) and isinstance(queries := values.setdefault("queries", {}), dict):
        queries[_spelt(query, queries)] = value


def _spelt(name: str, known: dict[str, Any]) -> str:
    """A variable's name cannot show case or hyphens."""
    return next((other for other in known if other.lower().replace("-", "_") == name), name)


def anchor_files(connections: object, folder: Path) -> None:
    """Like every path in a settings file, that of a SQLite database is relative to it."""
    for values in connections.values() if isinstance(connections, dict) else ():
        if isinstance(values, dict) and (url := _RELATIVE_FILE.fullmatch(str(values.get("url")))):
            values["url"] = f"{url[1]}{folder / Path(url[2]).expanduser()}{url[3]}"
