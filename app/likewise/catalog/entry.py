"""An index at one point of its log, and the way from there to a later one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likewise.catalog.resolution import Resolution
from likewise.errors import Conflict
from likewise.options import Resolve
from likewise.state.store import Change, Log, Record
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import distinct
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import Table

_FEW_KEYS = 10_000
"""A start reads so many stored changes faster than anybody notices."""


@dataclass(frozen=True)
class Entry:
    record: Record
    index: Index
    built: str
    """The snapshot that the index was built from. After another process's rebuild, it lags behind the record's."""
    built_rows: int
    touched: tuple[tuple[int, Table], ...] = ()
    """The position and the keys of each change since the snapshot."""
    resolution: Resolution | None = None
    """It outlasts the definition's `resolve`, so that leaving that out by mistake loses no id."""

    def with_resolution(self, resolution: Resolution | None) -> "Entry":
        if not self.record.definition.resolve:
            return replace(self, resolution=resolution)
        index, resolution = self.index, resolution or self.resolution or Resolution.empty(self.index.definition.key)
        if index.crosswalk is not resolution.crosswalk:
            index = index.with_crosswalk(resolution.crosswalk)
        return replace(self, index=index, resolution=resolution)

    def resolving(self) -> tuple[Resolve, Resolution]:
        if not (options := self.record.definition.resolve) or not self.resolution:
            raise Conflict(f'The index {self.record.name!r} has no entities. Add `"resolve": {{}}` to its definition.')
        return options, self.resolution

    def after(self, change: Change, record: Record) -> "Entry":
        keys = keys_of(change, self.index.definition.key)
        if not keys:
            return replace(self, record=record)
        index = self.index.changed(change.upserts, change.deletes)
        return replace(self, record=record, index=index, touched=(*self.touched, (record.position, keys)))

    def following(self, log: Log) -> "Entry":
        """With what the log has beyond this entry's position."""
        key, stored = self.index.definition.key, log.changes()
        index, later = self.index, [change for at, change in stored.items() if at > self.record.position]
        if later:
            change = combined(later, key)
            index = index.changed(change.upserts, change.deletes)
        keys = dict(self.touched) | {at: keys_of(change, key) for at, change in stored.items()}
        return replace(
            self, record=log.record, index=index, touched=tuple((at, keys[at]) for at in sorted(log.positions))
        )

    def change_since(self, position: int) -> Change:
        """One change with the effect of all those after a position."""
        later = [keys for at, keys in self.touched if at > position]
        if not later:
            return Change()
        keys = Table.concat(later)
        rows = self.index.find(keys)
        return Change(self.index.take(distinct(rows[rows >= 0])), keys.take(np.flatnonzero(rows < 0)))

    @property
    def is_outbuilt(self) -> bool:
        return self.built != self.record.snapshot

    @property
    def has_dead_rows(self) -> bool:
        """Whether some change since the snapshot has done more than add rows."""
        return sum(len(keys) for _, keys in self.touched) > len(self.index) - self.built_rows

    @property
    def wants_rebuild(self) -> bool:
        # Rows that come and go leave the engine no backlog, but their keys stay in the store until a new snapshot.
        stored = sum(len(keys) for _, keys in self.touched)
        return self.index.wants_rebuild or stored > _FEW_KEYS + len(self.index) // 4


def keys_of(change: Change, key: Sequence[str]) -> Table:
    return Table.concat([table.select(key) for table in (change.deletes, change.upserts) if table])


def combined(changes: Sequence[Change], key: Sequence[str]) -> Change:
    """One change with the effect of these. The engine builds a segment for each that it is given."""
    latest_first = [
        (table, is_upsert)
        for change in reversed(changes)
        for table, is_upsert in ((change.upserts, True), (change.deletes, False))
        if table
    ]
    rows = Table.concat([table for table, _ in latest_first])
    upserted = np.concatenate([np.full(len(table), is_upsert) for table, is_upsert in latest_first])
    firsts = find_rows(rows, file_hashes(hash_rows(rows, key)), np.ones(len(rows), np.bool_), rows, key)
    last = firsts == np.arange(len(rows))
    return Change(rows.take(np.flatnonzero(last & upserted)), rows.take(np.flatnonzero(last & ~upserted), key))
