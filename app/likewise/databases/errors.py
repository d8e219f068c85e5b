"""What can be wrong with a source. A driver's own message may quote a row or a URL, so it is rarely passed on."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from likewise.errors import Unavailable
from likewise_engine.errors import InvalidInput, LikewiseError


class Unreachable(Unavailable):
    """The database cannot be had now, through no fault of the index's definition."""


class Locked(Unreachable):
    """Another transaction stands in the way."""


class Unusable(InvalidInput):
    """The source is not as the definition needs it."""

    def __init__(self, message: str, choices: Iterable[str] = ()) -> None:
        """Every key of a stale index sees the message. Only an admin of all indexes is told what else there is."""
        super().__init__(message)
        self.choices = tuple(choices)


class Forbidden(Unusable):
    """The connection's role lacks a right."""


class Unsupported(ConnectionError):
    """Connecting cannot work as the URL asks. The message quotes no value of it."""


_DRIVERS = ("asyncpg", "pymysql", "pymssql", "pyodbc", "sqlite3")
# MySQL's error numbers, as the SQLSTATEs that mean the same.
_MYSQL = {1040: "53", 1044: "28", 1045: "28", 1049: "3D", 1053: "57", 1142: "42501", 1143: "42501", 1205: "55P03"}
_MYSQL |= {1213: "40P01", 1927: "57", 2002: "08", 2003: "08", 2006: "08", 2013: "08"}
_MYSQL |= {1265: "22", 1292: "22", 1364: "23", 1644: "23", 3140: "22", 3819: "23", 4025: "23"}
_SQLITE = {"BUSY": "55P03", "LOCKED": "55P03", "READONLY": "42501", "CANTOPEN": "08", "IOERR": "08", "NOTADB": "08"}


@contextmanager
def translated(connection: str, connecting: bool = False) -> Iterator[None]:
    """Turn what a driver raises into an error that may be shown."""
    try:
        yield
    except LikewiseError:
        raise
    except Exception as error:
        if connecting or is_from_database(error):
            raise _translate(error, connection, connecting) from None
        raise


def is_from_database(error: BaseException) -> bool:
    return type(error).__module__.partition(".")[0] in _DRIVERS or isinstance(error, OSError | SQLAlchemyError)


def _translate(error: BaseException, connection: str, connecting: bool) -> LikewiseError:
    lost = isinstance(error, DBAPIError) and error.connection_invalidated
    state, cause = diagnose(error)
    about = f"The database of the connection {connection!r}"
    if state in ("55P03", "40P01", "40001"):
        return Locked(f"{about} has the source locked for another transaction ({cause}). Try again when that ends.")
    if state.startswith("28"):
        return Unreachable(f"{about} refuses the login ({cause}). Check the user and password in its `url`.")
    if connecting or lost or state.startswith(("08", "3D", "53", "57", "58")):
        return Unreachable(f"{about} cannot be reached ({cause}). Check that it is running, and its `url`.")
    if state in ("42501", "25006"):
        return Forbidden(f"{about} denies a right ({cause}). Have it granted to the connection's role.")
    return Unusable(f"{about} refused a statement ({cause}). Check the source; the database's own log says more.")


def unwrapped(error: BaseException) -> BaseException:
    """The driver's own error. SQLAlchemy wraps asyncpg's twice."""
    if not (isinstance(error, DBAPIError) and error.orig):
        return error
    return (error.orig.__cause__ if "asyncpg" in type(error.orig).__module__ else None) or error.orig


def diagnose(error: BaseException) -> tuple[str, str]:
    """The SQLSTATE or its class, and the cause in words that hold no data."""
    error = unwrapped(error)
    kind = type(error).__name__
    if isinstance(error, Unsupported):
        return "08", str(error)
    if isinstance(error, TimeoutError):
        return "08", "no answer in time"
    if isinstance(error, OSError):
        return "08", os.strerror(error.errno) if type(error).__module__ == "builtins" and error.errno else kind
    if isinstance(error, sqlite3.Error):
        if str(error).startswith("Could not decode"):
            return "", "a text is not UTF-8"
        name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        has_only_names = str(error).startswith(("no such ", "foreign key mismatch"))
        return _SQLITE.get(name.split("_")[1], ""), str(error) if has_only_names else name
    if state := getattr(error, "sqlstate", None):
        # These messages name only tables, columns and schemas.
        if state in ("42501", "42P01", "42703", "3F000") and hasattr(error, "message"):
            return state, error.message
        if "asyncpg" in type(error).__module__:
            return state, f"{kind}, SQLSTATE {state}"
    if error.args and isinstance(number := error.args[0], int):
        return _MYSQL.get(number, "") if "mysql" in type(error).__module__.lower() else "", f"{kind} {number}"
    return "08" if kind in ("InterfaceError", "InternalClientError") else "", kind
