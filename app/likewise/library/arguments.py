"""Keyword arguments as the options of the HTTP API."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from decimal import Decimal
from typing import Any

from likewise.library.given import native
from likewise.library.progress import progress_line
from likewise.options import LISTS, OBJECTS
from likewise.tables.one_text import plain
from likewise_engine.runtime.parallel import Progress

Watching = bool | Callable[[int, int], None] | None
"""Whether to show progress, or a function that is told how much of how much is done."""

_QUICK = 1.0
"""Seconds that nobody needs to be told about."""


def as_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """None is the default, one name is a list of one, and a data frame's label of any type is its text."""
    options = {name: value for name, value in keywords.items() if value is not None}
    for name, value in options.items():
        if name in LISTS:
            items = value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
            options[name] = list(map(_named, items))
        elif name in ("together", "apart"):
            options[name] = _keys(value)
        elif name == "as_of":
            options[name] = value.isoformat() if isinstance(value := native(value), date) else value
        elif name == "where" and isinstance(value, Mapping):
            options[name] = {str(label): _wanted(each) for label, each in value.items()}
        elif name in OBJECTS and isinstance(value, Mapping):
            options[name] = {str(label): each for label, each in value.items()}
    if isinstance(options.get("map"), dict):
        targets = options["map"].items()
        options["map"] = {label: [*map(str, to)] if isinstance(to, list | tuple) else str(to) for label, to in targets}
    return options | {name: str(options[name]) for name in ("entity", "previous", "sheet") if name in options}


def _keys(value: object) -> object:
    """Sets, arrays and series are lists, and a typed value is its one text."""
    value = native(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(map(_keys, value))
    return plain(value)


def _wanted(value: object) -> object:
    """A number that a double would round goes as its digits."""
    if isinstance(value := _keys(value), Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return list(map(_wanted, value)) if isinstance(value, list) else value


def _named(item: object) -> object:
    if isinstance(item, Mapping):
        return {field: str(value) if field == "name" else value for field, value in item.items()}
    return str(item)


def watched(activity: str, watching: Watching) -> AbstractContextManager[Progress | None]:
    """By default, progress shows on a terminal and in a notebook."""
    if callable(watching):
        return nullcontext(watching)
    if watching is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        return progress_line(activity, _QUICK)
    return progress_line(activity) if watching else nullcontext()
