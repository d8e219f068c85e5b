"""What a process has worked out of one run, so that a page of it does not cost the whole file."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from likewise.limits.claims import still_wanted

Value = TypeVar("Value")

_PATIENCE_SECONDS = 0.2


class Memo:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._known: dict[str, tuple[object, Any]] = {}
        self.used, self.size = time.monotonic(), 0
        """When it was last asked, and the bytes of the run's rows."""

    def last(self, name: str) -> tuple[Any, Any]:
        """The basis and the value as they were last worked out, or Nones. It never waits."""
        return self._known.get(name, (None, None))

    def get(self, name: str, basis: object, work: Callable[[], Value]) -> Value:
        """The work is done again when its `basis` has changed. Those who ask at the same time share it."""
        self.used = time.monotonic()
        known = self._known.get(name)
        if known is None or known[0] != basis:
            while not self._lock.acquire(timeout=_PATIENCE_SECONDS):
                still_wanted()
            try:
                if (known := self._known.get(name)) is None or known[0] != basis:
                    known = self._known[name] = basis, work()
            finally:
                self._lock.release()
        value: Value = known[1]
        return value
