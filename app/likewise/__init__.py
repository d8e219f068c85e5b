"""Exact lookups, fuzzy lookups and grouping, for data frames, Arrow tables, lists of dicts and files.

    found = likewise.match(customers, orders, columns=["name", "city"], key="id")
    groups = likewise.group(contacts, columns=["name", "street"])

`Index` keeps a reference for many lookups, and `Client` calls a running service.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from likewise.version import __version__
from likewise_engine.errors import InvalidInput
from likewise_engine.errors import LikewiseError as Error

if TYPE_CHECKING:
    from likewise.errors import Conflict, Forbidden, NotFound, Overloaded, TooLarge, Unavailable
    from likewise.library.client import Client
    from likewise.library.local import Index, group, match
else:

    def __getattr__(name):
        """The engine takes a second to import, and the command line first reads its settings."""
        if name not in __all__:
            raise AttributeError(f"module 'likewise' has no attribute {name!r}")
        return getattr(import_module(f"likewise.{_HOMES.get(name, 'errors')}"), name)


__all__ = [
    "Client",
    "Conflict",
    "Error",
    "Forbidden",
    "Index",
    "InvalidInput",
    "NotFound",
    "Overloaded",
    "TooLarge",
    "Unavailable",
    "__version__",
    "group",
    "match",
]
_HOMES = {"Client": "library.client", **dict.fromkeys(("Index", "group", "match"), "library.local")}


def __dir__() -> list[str]:
    return __all__
