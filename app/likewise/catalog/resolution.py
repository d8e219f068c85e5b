"""What the latest resolving of an index has found, and its stored form, which every later version must read.

It holds keys and no other values: a clean value is stored as the member that has it. So what is deleted from the index
is gone from its entities too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from likewise.catalog.same_rows import same_rows
from likewise.tables.stored_parts import decode_numbers, decode_parts, encode_numbers, encode_parts
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Doubles, Ints, Records
from likewise_engine.segments.crosswalk import Crosswalk
from likewise_engine.tables.table import Table


class Basis(NamedTuple):
    """What was resolved. Ids of decisions only grow, so the last two tell any two sets of them apart."""

    edited: int
    decisions: int
    last_decision: int


class Summary(msgspec.Struct, frozen=True):
    basis: Basis | None = None
    at: float | None = None
    """When that was read."""
    seconds: float = 0
    """How long resolving it took."""
    events: int = 0
    """How many the log has."""


class _Stored(msgspec.Struct):
    summary: Summary
    keys: list[bytes]
    members: bytes
    survivors: bytes
    merged: bytes


@dataclass(frozen=True, eq=False)
class Resolution:
    summary: Summary
    crosswalk: Crosswalk
    """The members, in the order of their entities. Each entity's representative is its first."""
    confidence: Doubles
    """Of each member, the probability that it belongs with the others."""
    survivors: Mapping[str, Records]
    """For a column, which of each entity's members has the clean value, from 0. In other columns, the first has."""
    merged: Ints
    """Pairs in order: an id that was merged away, and the last one that has absorbed it."""

    @classmethod
    def empty(cls, key: Sequence[str]) -> "Resolution":
        crosswalk = Crosswalk.of(Table.from_rows([], key), key, np.empty(0, np.int64))
        return cls(Summary(), crosswalk, np.empty(0), {}, np.empty((0, 2), np.int64))

    @cached_property
    def bounds(self) -> Ints:
        """Where each entity's members start, and where the last one's end."""
        return np.flatnonzero(np.diff(self.crosswalk.entities, prepend=0, append=-1))

    @cached_property
    def ids(self) -> Ints:
        return self.crosswalk.entities[self.bounds[:-1]]

    def position(self, entity: int) -> int | None:
        """Where among `ids` it is, or the one that it was merged into."""
        at = np.searchsorted(self.merged[:, 0], entity)
        if at < len(self.merged) and self.merged[at, 0] == entity:
            entity = self.merged[at, 1]
        at = np.searchsorted(self.ids, entity)
        return int(at) if at < len(self.ids) and self.ids[at] == entity else None

    def with_key(self, index: Index, rows: Table, key: Sequence[str]) -> "Resolution":
        """The index is about to have these rows and this other `key`. A member that is not among them gets a blank."""
        members = index.take(index.find(self.crosswalk.keys))
        found = np.full(len(members), -1, np.int64)
        # A row that is equal in everything is the surest, but a source's row may have changed meanwhile.
        for known in (self.crosswalk.keys, members):
            if known is members or set(known.names) <= set(rows.names):
                same, counts = same_rows(known, rows)
                found = np.where((same >= 0) & (counts == 1), same, found)
        return replace(self, crosswalk=Crosswalk.of(rows.take(found, key), key, self.crosswalk.entities))

    def encoded(self) -> bytes:
        members = {"entity": self.crosswalk.entities, "confidence": self.confidence}
        merged = {"entity": self.merged[:, 0], "survivor": self.merged[:, 1]}
        numbers = map(encode_numbers, (members, self.survivors, merged))
        return msgspec.msgpack.encode(_Stored(self.summary, list(encode_parts(self.crosswalk.keys)), *numbers))

    @classmethod
    def decoded(cls, data: bytes) -> "Resolution":
        stored = msgspec.msgpack.decode(data, type=_Stored)
        members, survivors, merged = map(decode_numbers, (stored.members, stored.survivors, stored.merged))
        keys, pairs = decode_parts(stored.keys), np.column_stack([merged["entity"], merged["survivor"]])
        crosswalk = Crosswalk.of(keys, keys.names, members["entity"])
        return cls(stored.summary, crosswalk, members["confidence"], survivors, pairs)
