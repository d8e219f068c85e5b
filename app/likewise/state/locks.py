"""Named locks among all threads of all processes.

A lock can be lost unnoticed, with the connection that holds it. So locks only keep writers from wasting their work;
what keeps a late one from doing harm is that the store refuses a write which rests on an old revision.
"""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from likewise.state.database import ProcessLocks

# Seconds between attempts: a tenth of the wait so far, from a small part of a one-row write up to what nobody notices.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.05


def lock_number(*name: str) -> int:
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:8]) >> 1


def presence(process: str) -> int:
    """The lock that a process holds for as long as it lives."""
    return lock_number("process", process)


@dataclass
class Lease:
    """A lock that is held, and is not bound to a thread."""

    _locks: "Locks"
    _number: int
    _generation: int

    @property
    def held(self) -> bool:
        return self._generation == self._locks.of_process.generation

    def release(self) -> None:
        try:
            if self.held:
                self._locks.of_process.release(self._number)
        finally:
            self._locks.leased.remove(self._number)


@dataclass
class _Local:
    lock: threading.RLock = field(default_factory=threading.RLock)
    taken: bool = False


class Locks:
    def __init__(self, of_process: ProcessLocks, process: str) -> None:
        self.of_process, self.process = of_process, process
        self.leased: set[int] = set()
        self._local: WeakValueDictionary[tuple[str, ...], _Local] = WeakValueDictionary()
        self._lock = threading.Lock()

    def is_alive(self, process: str) -> bool:
        return process == self.process or self.of_process.is_held(presence(process))

    def lease(self, *name: str, seconds: float = 0) -> Lease | None:
        """None if it is still another's after so many seconds."""
        number, began = lock_number(*name), time.monotonic()
        while not (lease := self._try(number)) and (waited := time.monotonic() - began) < seconds:
            time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE))
        return lease

    def _try(self, number: int) -> Lease | None:
        with self._lock:
            if number in self.leased:
                return None
            self.leased.add(number)
        lease = None
        try:
            if self.of_process.acquire(number):
                lease = Lease(self, number, self.of_process.generation)
        finally:
            if not lease:
                self.leased.remove(number)
        return lease

    @contextmanager
    def hold_locally(self, *name: str) -> Iterator[_Local]:
        """Among this process's threads only."""
        with self._lock:
            local = self._local.setdefault(name, _Local())
        with local.lock:
            yield local

    @contextmanager
    def hold(self, *name: str) -> Iterator[bool]:
        """Wait for the lock. Gives False if this thread had it already."""
        with self.hold_locally(*name) as local:
            if local.taken:
                yield False
                return
            # Whoever waits holds a turnstile, or a busy process would take the lock again and again.
            turnstile = self.lease("turnstile", *name, seconds=float("inf"))
            assert turnstile
            try:
                lease = self.lease(*name, seconds=float("inf"))
            finally:
                turnstile.release()
            assert lease
            local.taken = True
            try:
                yield True
            finally:
                local.taken = False
                lease.release()
