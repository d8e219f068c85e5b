"""The memory that work in progress may take, and how much of it is taken, in all workers of a server."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from likewise.limits.system_memory import memory_limit

_SHARE, _LEAST_SHARE = 0.7, 0.25
_USABLE = 0.9
"""For the work and the workers together, since claims are only estimates."""
_IDLE_WORKER = 150 << 20
"""What a worker takes before any work, apart from mapped files."""
_SLOT = struct.Struct("q")
_MOST_SLOTS = 256


class Budget:
    def __init__(self, stated: int | None, workers: int, directory: Path | None) -> None:
        limit = memory_limit()
        left = _USABLE * limit - workers * _IDLE_WORKER
        self.size = stated or int(max(min(_SHARE * limit, left), _LEAST_SHARE * limit))
        self._own, self._lock = 0, threading.Lock()
        self._ledger = _Ledger(directory / "memory-in-use") if directory and workers > 1 else None

    @property
    def taken(self) -> int:
        with self._lock:
            return self._own + (self._ledger.others() if self._ledger else 0)

    def change(self, by: int, ceiling: int | None = None) -> bool:
        """Take more or give some back. With a ceiling, nothing is taken if the total would pass it."""
        with self._lock:
            if self._ledger is None:
                return self._change(by, ceiling)
            with self._ledger.locked():
                done = self._change(by, None if ceiling is None else ceiling - self._ledger.others())
                self._ledger.write(self._own)
                return done

    def _change(self, by: int, ceiling: int | None) -> bool:
        if ceiling is not None and self._own + by > ceiling:
            return False
        self._own += by
        return True


class _Ledger:
    """A file with a number for each worker. A worker locks its slot for life, so a killed one's number is void."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        with self.locked():
            self._slot = next(slot for slot in range(_MOST_SLOTS) if self._lock(slot, os.F_TLOCK))
            self.write(0)

    def _lock(self, slot: int, how: int) -> bool:
        os.lseek(self._file, slot * _SLOT.size, os.SEEK_SET)
        try:
            os.lockf(self._file, how, _SLOT.size)
        except (BlockingIOError, PermissionError):
            return False
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._lock(_MOST_SLOTS, os.F_LOCK)
        try:
            yield
        finally:
            self._lock(_MOST_SLOTS, os.F_ULOCK)

    def write(self, amount: int) -> None:
        # A full disk must not stop lookups.
        with suppress(OSError):
            os.pwrite(self._file, _SLOT.pack(amount), self._slot * _SLOT.size)

    def others(self) -> int:
        amounts = enumerate(_SLOT.iter_unpack(os.pread(self._file, _MOST_SLOTS * _SLOT.size, 0)))
        return sum(
            amount for slot, (amount,) in amounts if amount and slot != self._slot and not self._lock(slot, os.F_TEST)
        )
