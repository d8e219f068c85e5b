"""The memory that work in progress may take, and how much of it is taken, in all workers of a server."""

import threading
from collections.abc import MutableSequence

from likewise.limits.system_memory import memory_limit

_SHARE, _LEAST_SHARE = 0.7, 0.25
"""Of the machine's memory. The rest is left to the indexes' mapped files."""
_USABLE = 0.9
"""For the work and the workers together, since claims are only estimates."""
_IDLE_WORKER = 150 << 20
"""What a worker takes before any work, apart from mapped files."""

Ledger = MutableSequence[int]
"""What each worker has taken, in memory that they share. Each writes only its own number."""


class Budget:
    def __init__(self, stated: int | None, ledger: Ledger | None = None, worker: int = 0) -> None:
        self._ledger, self._worker, self._lock = ledger or [0], worker, threading.Lock()
        limit = memory_limit()
        left = _USABLE * limit - len(self._ledger) * _IDLE_WORKER
        self.size = stated or int(max(min(_SHARE * limit, left), _LEAST_SHARE * limit))

    @property
    def taken(self) -> int:
        return sum(self._ledger)

    def change(self, by: int, ceiling: int | None = None) -> bool:
        """Take more or give some back. With a ceiling, nothing is taken if the total would pass it."""
        with self._lock:
            # Taken first and checked then, so that two workers at once may both be refused, but not both let in.
            self._ledger[self._worker] += by
            fits = ceiling is None or self.taken <= ceiling
            if not fits:
                self._ledger[self._worker] -= by
            return fits
