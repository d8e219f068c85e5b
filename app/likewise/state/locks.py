"""Taking turns among all threads of all processes.

A turn can be lost unnoticed, with the connection that holds it. So turns only keep writers from wasting their work;
what keeps a late one from doing harm is that the store refuses a write which rests on an old revision.
"""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from likewise.state.database import Locks

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.05


def lock_number(*name: str) -> int:
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:8]) >> 1


def presence(process: str) -> int:
    """The lock that a process holds for as long as it lives."""
    return lock_number("process", process)


@dataclass
class Claim:
    """A turn that is not bound to a thread."""

    _turns: "Turns"
    _number: int
    _generation: int

    @property
    def held(self) -> bool:
        return self._generation == self._turns.locks.generation

    def release(self) -> None:
        try:
            if self.held:
                self._turns.locks.release(self._number)
        finally:
            self._turns.claimed.remove(self._number)


@dataclass
class _Local:
    lock: threading.RLock = field(default_factory=threading.RLock)
    taken: bool = False


class Turns:
    def __init__(self, locks: Locks, process: str) -> None:
        self.locks, self.process = locks, process
        self.claimed: set[int] = set()
        self._local: WeakValueDictionary[tuple[str, ...], _Local] = WeakValueDictionary()
        self._lock = threading.Lock()

    def is_alive(self, process: str) -> bool:
        return process == self.process or self.locks.is_held(presence(process))

    def claim(self, *name: str, seconds: float = 0) -> Claim | None:
        """None if it is still another's after so many seconds."""
        number, began = lock_number(*name), time.monotonic()
        while not (claim := self._try(number)) and (waited := time.monotonic() - began) < seconds:
            time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE))
        return claim

    def _try(self, number: int) -> Claim | None:
        with self._lock:
            if number in self.claimed:
                return None
            self.claimed.add(number)
        claim = None
        try:
            if self.locks.acquire(number):
                claim = Claim(self, number, self.locks.generation)
        finally:
            if not claim:
                self.claimed.remove(number)
        return claim

    @contextmanager
    def here(self, *name: str) -> Iterator[_Local]:
        """A turn among this process's threads only."""
        with self._lock:
            local = self._local.setdefault(name, _Local())
        with local.lock:
            yield local

    @contextmanager
    def take(self, *name: str) -> Iterator[bool]:
        """Wait for a turn. Gives False if this thread had it already."""
        with self.here(*name) as local:
            if local.taken:
                yield False
                return
            # Whoever waits holds the door, or a busy process would take one turn after the other.
            door = self.claim("door", *name, seconds=float("inf"))
            assert door
            try:
                turn = self.claim(*name, seconds=float("inf"))
            finally:
                door.release()
            assert turn
            local.taken = True
            try:
                yield True
            finally:
                local.taken = False
                turn.release()
