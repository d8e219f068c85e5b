"""The log: one line for each event, with the id of the request that led to it, and never a user's data."""

import json
import logging
import re
import sys
import threading
import warnings
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from likewise.config.settings import Settings
from likewise.errors import status_of, trace
from likewise_engine.errors import LikewiseError

REQUEST_ID = ContextVar("request_id", default=b"")

log = logging.getLogger("likewise")


def start_logging(settings: Settings) -> None:
    """Each of a server's processes calls this first."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines((settings.log_format or ("text" if sys.stderr.isatty() else "json")) == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(settings.log_level.upper())
    # Python's own reports print the message of an error or a warning, which may quote a row.
    threading.excepthook = sys.unraisablehook = _uncaught
    warnings.showwarning = _warned


def told_of(error: Exception, where: str) -> tuple[int, str]:
    """The status and the message that a caller gets. A fault of the service is logged."""
    if not isinstance(error, LikewiseError):
        log.error("%s failed: %s", where, trace(error))
        return 500, "The service met an unexpected error. Its log shows where."
    if status_of(error) >= 500:
        log.error("%s: %s", where, error)
    return status_of(error), str(error)


def _uncaught(event: Any) -> None:
    if event.exc_type is not SystemExit:
        log.error("An error was not handled", exc_info=event.exc_value)


def _warned(message: object, category: type[Warning], filename: str, lineno: int, *_: object, **__: object) -> None:
    log.warning("%s at %s, line %d", category.__name__, filename, lineno)


class _Lines(logging.Formatter):
    """A record's further fields are given as `extra={"fields": {…}}`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        fields = {"request_id": REQUEST_ID.get().decode() or None, **getattr(record, "fields", {})}
        fields = {name: value for name, value in fields.items() if value is not None}
        message = record.getMessage() if record.name == log.name else _foreign(record)
        if record.exc_info and record.exc_info[1]:
            message += f": {trace(record.exc_info[1])}"
        if self._as_json:
            line = {"time": time, "level": record.levelname, "message": message, "pid": record.process}
            return json.dumps(line | fields)
        # A job is accepted before the name in its path is checked, and a line break there would forge a line.
        pairs = (f"{name}={value if str(value).isprintable() else ascii(value)}" for name, value in fields.items())
        return " ".join([time, record.levelname, message, *pairs])


def _foreign(record: logging.LogRecord) -> str:
    """A library's message may quote anything. The server's and the loop's own are words up to their first value."""
    words = re.match(r"[A-Za-z ,._-]*", str(record.msg)) if record.name in ("uvicorn.error", "asyncio") else None
    return f"{record.name}: {words[0].strip() if words else f'{record.filename}, line {record.lineno}'}"
