"""What tells, after a crash, whether the write of a call with an `Idempotency-Key` was committed.

A write may go to another database than the job's, so the two cannot share a transaction. Instead the answer and a
receipt are saved before the commit. If the index later has the receipt's rows, that answer is true.
"""

import hashlib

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

    @classmethod
    def of(cls, name: str, index: Index, rows: Table) -> "Receipt":
        """`rows` are about to be written, with their keys, and as the index will have them."""
        return cls(name, list(encode_parts(rows.select(index.definition.key))), tuple(rows.names), _digest(rows))

    def holds_in(self, index: Index) -> bool:
        keys = decode_parts(self.keys)
        if tuple(keys.names) != index.definition.key or not set(self.columns) <= set(index.names):
            return False
        rows = index.find(keys)
        return bool((rows >= 0).all()) and _digest(index.take(rows, self.columns)) == self.digest


def _digest(rows: Table) -> bytes:
    digest = hashlib.sha256()
    for column in Frame.from_table(rows).columns:
        digest.update(all_bytes(joined(column.text.fill_null(""), "\0")))
    return digest.digest()
