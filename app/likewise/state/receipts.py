"""What a call with an `Idempotency-Key` has written, for a retry that finds its answer missing.

A write may go to another database than the job's, so the two cannot share a transaction. Instead a receipt is stored
before the commit. If the index later has the receipt's rows, the write was committed, and the retry only answers.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from likewise.tables.frame import Frame, all_bytes, joined
from likewise.tables.stored_parts import decode_parts, encode_parts
from likewise_engine.index import Index
from likewise_engine.tables.table import Table


class Receipt(Struct, frozen=True):
    """Stored as MessagePack, for as long as its job."""

    index: str
    keys: list[bytes]
    columns: tuple[str, ...]
    digest: bytes
    positions: list[int] | None = None
    """Where the written rows are in a pipeline's input."""
    connection: str | None = None
    mark: str | None = None
    """In place of an index's rows, a load's transaction on that connection."""
    answer: bytes | None = None
    """A load's."""
    unqueued: bytes | None = None
    """A load's doubtful rows, until they are in their review queues."""

    @classmethod
    def of(cls, name: str, index: Index, rows: Table, positions: list[int] | None = None) -> "Receipt":
        """`rows` are about to be written, with their keys, and as the index will have them."""
        keys = list(encode_parts(rows.select(index.definition.key)))
        return cls(name, keys, tuple(rows.names), _digest(rows), positions)

    def written_keys(self) -> Table:
        return decode_parts(self.keys)

    def holds_in(self, index: Index) -> bool:
        keys = self.written_keys()
        if tuple(keys.names) != index.definition.key or not set(self.columns) <= set(index.names):
            return False
        rows = index.find(keys)
        return bool((rows >= 0).all()) and _digest(index.take(rows, self.columns)) == self.digest


@dataclass(frozen=True)
class Attempt:
    """One attempt at a call that may be retried."""

    committed: Receipt | None
    """What an earlier attempt has written."""
    keep: Callable[[Receipt], None]
    """To be called just before the commit."""


def _digest(rows: Table) -> bytes:
    digest = hashlib.sha256()
    for column in Frame.from_table(rows).columns:
        digest.update(all_bytes(joined(column.text.fill_null(""), "\0")))
    return digest.digest()
