"""Admitting work: each call claims the memory that it is about to need, as that becomes known.

Work in a thread says so with `need`, which is also where it learns that it is refused or that its client has gone. So a
write calls `need` only before it commits. Outside a server's threads, as in a command, `need` does nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

from likewise.errors import Gone, Overloaded, TooLarge

if TYPE_CHECKING:
    # The settings import this module, and must be read before the kernels look for their cache.
    from likewise.limits.budget import Budget
    from likewise_engine.runtime.parallel import Progress

Stage = Literal[
    "body", "expanded", "options", "decoding", "reading", "rows", "build", "search", "work", "writing", "answer"
]

_UNCOUNTED = 1 << 16
"""About what any open connection takes, so a form's lookups never touch the budget."""
_SMALL = 4 << 20
"""The claim of a batch of a few thousand rows."""
_RESERVE = 0.125
"""Small calls may pass the budget by this share of it, so that large ones cannot lock them out."""


class Claim:
    """What one call holds."""

    def __init__(self, budget: Budget, job: Progress | None = None) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self._stages: dict[Stage, int] = {}
        self._held = self.peak = 0
        self.wanted = 0
        """What it was refused for the time being."""
        self.gone = self._closed = False
        self.writes = False
        self.job = job
        """Told the progress, if the call runs in the background."""

    def check(self, done: int = 0, total: int = 1) -> None:
        """As the engine's `progress`, this stops work that nobody waits for."""
        if self.gone:
            raise Gone("The client has gone, so its work was dropped.")
        if self.job:
            self.job(done, total)

    def need(self, stage: Stage, size: int, more: bool = False, refusable: bool = True) -> None:
        """The stage takes `size` bytes from now on, or with `more`, so many more."""
        if refusable:
            self.check()
        self._hold(self._stages | {stage: int(size) + more * self._stages.get(stage, 0)}, refusable)

    def finish(self, *stages: Stage) -> None:
        self._hold({stage: size for stage, size in self._stages.items() if stage not in stages}, refusable=False)

    def keep_only(self, answer: int) -> None:
        if self._held or answer > _UNCOUNTED:
            self._hold({"answer": answer}, refusable=False)

    def close(self) -> None:
        """A cancelled task's thread may run on for a while, and can then take nothing."""
        self.gone = self._closed = True
        self.keep_only(0)

    def _hold(self, stages: dict[Stage, int], refusable: bool = True) -> None:
        with self._lock:
            total, size = sum(stages.values()), self._budget.size
            total *= total > _UNCOUNTED and not self._closed
            ceiling = size + int(_RESERVE * size) * (total <= _SMALL) if refusable and total > self._held else None
            if ceiling is not None and total > size:
                raise TooLarge(
                    f"This needs {_mebibytes(total)} of memory or more, and the limit for all work is "
                    f"{_mebibytes(size)}. Send it in parts, give the service more memory, or change the setting "
                    "limits.memory_bytes."
                )
            if total != self._held and not self._budget.change(total - self._held, ceiling):
                # Given back at once, so that of two calls that grow side by side, one goes on.
                self._budget.change(-self._held)
                self._stages, self._held, self.wanted = {}, 0, total
                raise Overloaded(
                    f"This needs {_mebibytes(total)} of memory or more, which other work is using. Try again, send it "
                    "as a job with `Prefer: respond-async`, or change the setting limits.memory_bytes."
                )
            self._stages, self._held, self.peak = stages, total, max(self.peak, total)


def _mebibytes(size: int) -> str:
    return f"{-(-size >> 20):,} MiB"


current: ContextVar[Claim | None] = ContextVar("claim", default=None)
"""Set in the thread that does a call's work."""
_budget: Budget | None = None


def need(stage: Stage, size: int, more: bool = False) -> None:
    if claim := current.get():
        claim.need(stage, size, more)


def need_for_answer(stage: Stage, size: int) -> None:
    """The answer to a write may follow its commit, and is then past refusing."""
    if claim := current.get():
        claim.need(stage, size, refusable=not claim.writes)


def expect_answer(size: int) -> None:
    """So a write claims its answer beforehand. A read's is claimed as it is made, and may prove far smaller."""
    if (claim := current.get()) and claim.writes:
        claim.need("answer", size)


def still_wanted(done: int = 0, total: int = 1) -> None:
    if claim := current.get():
        claim.check(done, total)


def count_against(budget: Budget) -> None:
    """The budget of this process, which its work in the background takes from too."""
    global _budget
    _budget = budget


@contextmanager
def building(size: int) -> Iterator[None]:
    """A build that no call waits for is never refused. It leaves calls that much less, and small ones their reserve."""
    budget = None if current.get() else _budget
    need("build", size)
    if budget:
        budget.change(size := min(size, budget.size))
    try:
        yield
    finally:
        if budget:
            budget.change(-size)
    still_wanted()
