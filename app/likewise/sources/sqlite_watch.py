"""One thread that tells all the indexes on SQLite files when their logs are worth reading."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from likewise.databases.connect import Database
from likewise.sources.reader import Cursor, Listener

_SHARE = 0.02
"""With so many files that looking at them would take more than this share of a core, it looks less often."""
_LONGEST_PAUSE, _LINGER_SECONDS = 0.25, 2
_NEWS_SECONDS = 0.5
"""How often listeners are told that nothing has changed, and how long a file may be locked until they are told."""


def file_identity(database: Database) -> tuple[int, int]:
    status = database.file.stat()
    return status.st_dev, status.st_ino


def last_entry(connection: sqlite3.Connection, log: str) -> Sequence[int]:
    rows = connection.execute(f"SELECT entry, mark FROM {log} ORDER BY entry DESC LIMIT 1").fetchall()
    return rows[0] if rows else ()


@dataclass(frozen=True, eq=False)
class Seen:
    """How far a reader has read a log."""

    database: Database
    file: tuple[int, int]
    log: str
    cursor: Cursor | None
    listener: Listener


class _File:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: sqlite3.Connection | None = None
        self._identity = 0, 0
        self._version: int | None = None
        self._readings: Sequence[Seen] = ()
        self._looked_at = self._told_at = time.monotonic()

    def watch(self, readings: Sequence[Seen]) -> None:
        if readings != self._readings:
            self._readings, self._version = readings, None

    @property
    def is_wanted(self) -> bool:
        """Closing a file's last connection locks it for a checkpoint, so it stays open while its readers read."""
        return bool(self._readings) or time.monotonic() < self._looked_at + _LINGER_SECONDS

    def close(self) -> None:
        connection, self._connection, self._version = self._connection, None, None
        if connection:
            connection.close()

    def changed(self) -> Sequence[Seen]:
        if not self._readings:
            return ()
        began, now = time.time(), time.monotonic()
        try:
            changed = self._compare()
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY" and now < self._looked_at + _NEWS_SECONDS:
                return ()
            # Each reader finds out what is wrong.
            self.close()
            changed = self._readings
        self._looked_at = now
        if not changed and now > self._told_at + _NEWS_SECONDS:
            self._told_at = now
            for seen in self._readings:
                seen.listener.unchanged(began)
        return changed

    def _compare(self) -> Sequence[Seen]:
        # An open connection would go on reading a file that has been replaced.
        if (identity := file_identity(self._database)) != self._identity or not self._connection:
            self.close()
            self._connection, self._identity = self._database.open_file(waits=False), identity
        connection = self._connection
        [[version]] = connection.execute("PRAGMA data_version")
        if version == self._version:
            return ()
        [[schema]] = connection.execute("PRAGMA schema_version")
        changed = [
            seen
            for seen in self._readings
            if seen.file != identity or seen.cursor != [schema, *last_entry(connection, seen.log)]
        ]
        self._version = version
        return changed


class _Watch:
    """A reader is told of one change, and then adds its next reading."""

    def __init__(self) -> None:
        self._readings: dict[object, Seen] = {}
        self._lock = threading.Lock()
        self._is_altered = self._is_running = False

    def add(self, reader: object, seen: Seen) -> None:
        with self._lock:
            self._readings[reader], self._is_altered = seen, True
            if not self._is_running:
                threading.Thread(target=self._watch, name="watch-sqlite", daemon=True).start()
                self._is_running = True

    def remove(self, reader: object) -> None:
        with self._lock:
            self._is_altered |= self._readings.pop(reader, None) is not None

    def _watch(self) -> None:
        files: dict[Database, _File] = {}
        interval = cost = 0.0
        while True:
            if self._is_altered:
                with self._lock:
                    if not (self._readings or files):
                        self._is_running = False
                        return
                    readings, self._is_altered = list(self._readings.values()), False
                if not _arrange(files, readings):
                    self._is_altered = True
                interval = min((seen.listener.interval for seen in readings), default=interval)
            spent = time.thread_time()
            changed = {seen for file in files.values() for seen in file.changed()}
            # It follows a rise only slowly, since the look after a commit is dearer than the others.
            cost = min(time.thread_time() - spent, 1.1 * cost + 1e-5)
            if changed:
                self._tell(changed)
            time.sleep(min(max(interval, cost / _SHARE), _LONGEST_PAUSE))

    def _tell(self, changed: set[Seen]) -> None:
        with self._lock:
            self._readings = {reader: seen for reader, seen in self._readings.items() if seen not in changed}
            self._is_altered = True
        for seen in changed:
            seen.listener.changed()


def _arrange(files: dict[Database, _File], readings: Sequence[Seen]) -> bool:
    """Give each file its readings. False if that must be done again, to close a file."""
    by_database: dict[Database, list[Seen]] = {database: [] for database in files}
    for seen in readings:
        by_database.setdefault(seen.database, []).append(seen)
    for database, own in by_database.items():
        files.setdefault(database, _File(database)).watch(own)
        if not files[database].is_wanted:
            files.pop(database).close()
    return bool(by_database) and all(by_database.values())


WATCH = _Watch()
