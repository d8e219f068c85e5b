"""Telling a source that is being reloaded from one that has become smaller.

An index that followed a reload step by step would lack members for a while, and a pipeline would insert them again.
"""

import hashlib

import msgspec
import numpy as np

from likewise.errors import Conflict
from likewise.sources.reader import Cursor
from likewise_engine.tables.keys import hash_rows
from likewise_engine.tables.table import Table

_FEWEST_ROWS = 100
"""Smaller tables lose half of their rows in ordinary use."""
_LONGEST_LOSS_SECONDS = 86_400


class Reloading(Conflict):
    def __init__(self, before: int, is_empty: bool, pause: float) -> None:
        state = "had rows and is now empty" if is_empty else f"has lost over half of its {before} rows"
        wait = "" if is_empty else f"wait until it has been still for {pause:g} seconds, "
        super().__init__(
            f"The source {state}, so it is probably being reloaded. "
            f"Load it, {wait}or call refresh?force=true to take it as it is."
        )


class Loss(msgspec.Struct, frozen=True):
    """Rows that went in steps count together, unless there was a long pause between the steps."""

    before: int
    began_at: float
    last_at: float


class Reload(msgspec.Struct, frozen=True):
    """What was last seen of a source whose rows the index does not take."""

    before: int
    rows: int
    digest: str
    changed_at: float
    cursor: Cursor | None

    def is_over(self, now: float, pause: float) -> bool:
        """An empty source is never taken unasked."""
        return self.rows > 0 and (
            self.before < _FEWEST_ROWS or self.rows >= self.before or now >= self.changed_at + pause
        )

    def error(self, pause: float) -> Reloading:
        return Reloading(self.before, not self.rows, pause)


def loss_after(loss: Loss | None, had: int, has: int, now: float, pause: float) -> Loss | None:
    """The loss that goes on when an index's rows change in number."""
    if loss and (now > min(loss.last_at + pause, loss.began_at + _LONGEST_LOSS_SECONDS) or has >= loss.before):
        loss = None
    if has >= had:
        return loss
    return Loss(loss.before, loss.began_at, now) if loss else Loss(had, now, now)


def is_suspect(loss: Loss | None, has: int) -> bool:
    return loss is not None and (not has or (loss.before >= _FEWEST_ROWS and 2 * has < loss.before))


def observe(last: Reload | None, before: int, rows: Table, cursor: Cursor | None, now: float) -> Reload:
    digest = _digest(rows)
    return Reload(before, len(rows), digest, last.changed_at if last and last.digest == digest else now, cursor)


def _digest(rows: Table) -> str:
    """The same in any order of the rows."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in rows.names if len(rows) else ():
        hashes = hashes * np.uint64(0x100000001B3) + hash_rows(rows, [name])
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()
