"""Where a merge finds a dimension's rows and leaves its changes: in pushed rows, or in a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.catalog.entry import Entry
from likewise.databases.errors import Unusable
from likewise.pipelines.dimension import BusinessKeys
from likewise.pipelines.load_steps import Merge
from likewise.pipelines.transaction import Transaction
from likewise.sources.inserts import is_numbered, python_type
from likewise.sources.locked_table import LockedTable
from likewise.sources.postgres_triggers import MOST_LOGGED
from likewise.tables.frame import Frame, Series
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints, distinct
from likewise_engine.tables.table import Table

_FEW = 0.15
"""Up to this share of a table's rows, its index reads the changed ones sooner than all."""


class Update(NamedTuple):
    versions: Ints
    """In order."""
    values: Frame
    rows: Ints
    """The input row that each comes from, or -1."""


@dataclass(frozen=True)
class Changes:
    updates: Sequence[Update]
    added: Frame
    business_keys: Frame
    """Those of the added versions, as they will be stored."""
    previous: Ints
    """For each added version, the one that it follows, or -1."""
    rows: Ints

    def following(self, earlier: Frame, merge: Merge) -> Frame:
        """The added versions. `earlier` has a row for each that follows another, with the values that it keeps."""
        renewed, columns = np.flatnonzero(self.previous >= 0), self.added.by_name()
        for name in earlier.names:
            if name not in columns or name in (merge.columns or ()):
                columns[name] = (columns.get(name) or Series.nulls(len(self.added))).with_rows(renewed, earlier[name])
        return Frame.of(columns, len(self.added))


class _Indexed:
    def __init__(self, entry: Entry, merge: Merge) -> None:
        self._index, self._merge, self._key = entry.index, merge, entry.index.definition.key
        self._live = np.flatnonzero(entry.index.live)

    def read(self, names: Sequence[str]) -> Frame:
        return Frame.of({name: _column(self._index, self._live, name) for name in names}, len(self._live))

    def holder(self, stored: Frame, versions: Ints) -> tuple[Index, Ints]:
        """An index that has these versions' keys, and their rows in it."""
        return self._index, self._live[versions]


def _column(index: Index, rows: Ints, name: str) -> Series:
    """`rows` are in order. Taking one column at a time copies it only once."""
    ends = np.searchsorted(rows, index.bases)
    parts = [
        segment.table.take(rows[start:stop] - base, [name])
        for segment, base, start, stop in zip(index.segments, index.bases, ends, ends[1:], strict=False)
    ]
    return Frame.from_table(Table.concat(parts)).columns[0]


class PushedDimension(_Indexed):
    def __init__(self, entry: Entry, transaction: Transaction, merge: Merge) -> None:
        super().__init__(entry, merge)
        self._transaction = transaction

    def write(self, stored: Frame, changes: Changes) -> Frame:
        """Gives the keys of the added versions."""
        touched = distinct(np.concatenate([np.empty(0, np.int64), *(update.versions for update in changes.updates)]))
        columns = Frame.from_table(self._index.take(self._live[touched])).by_name()
        for versions, values, _ in changes.updates:
            for name, column in values.by_name().items():
                old = columns.get(name) or Series.nulls(len(touched))
                columns[name] = old.with_rows(np.searchsorted(touched, versions), column)
        others = [name for name in self._index.names if name not in self._key]
        earlier = Frame.from_table(self._index.take(self._live[changes.previous[changes.previous >= 0]], others))
        added = changes.following(earlier, self._merge)
        rows = Table.concat([Frame.of(columns, len(touched)).to_table(), added.to_table()])
        rows = self._transaction.push(self._merge.index, rows) if len(rows) else rows
        return Frame.from_table(rows.slice(len(touched), len(rows)).select(self._key))


class TableDimension(_Indexed):
    def __init__(self, entry: Entry, table: LockedTable, merge: Merge, is_untouched: bool) -> None:
        """Once the run has written to the table, the index lags behind it."""
        super().__init__(entry, merge)
        self._table, self._target, self._is_indexed = table, table.target, is_untouched

    def read(self, names: Sequence[str]) -> Frame:
        """The index is current, and much quicker to read, if it stores all these columns."""
        self._is_indexed &= set(names) <= set(self._index.names)
        return super().read(names) if self._is_indexed else self._table.read(names)

    def holder(self, stored: Frame, versions: Ints) -> tuple[Index, Ints]:
        if self._is_indexed:
            return super().holder(stored, versions)
        return Index.build(self._index.definition, stored.select(self._key).to_table()), versions

    def write(self, stored: Frame, changes: Changes) -> Frame:
        """Gives the keys of the added versions."""
        keys, renewed, added = stored.select(self._key), changes.previous >= 0, changes.added
        if renewed.any() and (carried := self._carried(added.names)):
            earlier = self._table.read_by_key(carried, keys.gather(changes.previous[renewed]))
            added = changes.following(earlier, self._merge)
        is_few = len(added) + sum(len(update.versions) for update in changes.updates) <= len(stored) * _FEW

        def in_parts(write: Callable[[Frame, Ints], None], values: Frame, rows: Ints) -> None:
            """After a larger statement than triggers log, the index would compare the whole table."""
            step = MOST_LOGGED if is_few else max(len(rows), 1)
            for start in range(0, len(rows), step):
                write(values.slice(start, min(start + step, len(rows))), rows[start : start + step])

        for versions, values, rows in changes.updates:
            keyed = Frame.of(values.by_name() | keys.take(versions).by_name(), len(values))
            in_parts(partial(self._table.update, key=self._key), keyed, rows)
        if any(self._target.generates(name) for name in added.names if name not in changes.added.names):
            # For a new member, these columns are left to their defaults.
            in_parts(self._table.append, changes.added.take(np.flatnonzero(~renewed)), changes.rows[~renewed])
            in_parts(self._table.append, added.take(np.flatnonzero(renewed)), changes.rows[renewed])
        else:
            in_parts(self._table.append, added, changes.rows)
        return self._new_keys(keys, changes.business_keys) if len(added) else keys.slice(0, 0)

    def _carried(self, written: Sequence[str]) -> list[str]:
        """What a version keeps of the one before. A column with a default, such as the time of loading, gets that."""
        target = self._target
        taken, indexed = (set(map(target.spelt, each)) for each in ([*written, *self._key], self._index.names))
        others = [
            name
            for name, column in target.columns.items()
            if not (name in taken or target.is_computed(name) or is_numbered(column))
            and (name in indexed or not target.generates(name))
        ]
        return [*(self._merge.columns or ()), *others]

    def _new_keys(self, old: Frame, business_keys: Frame) -> Frame:
        """No bulk path gives keys back. Numbered ones are mostly above all earlier ones, which spares reading those."""
        names = list(dict.fromkeys([*self._key, *business_keys.names]))
        described = self._target.columns[self._target.spelt(self._key[0])]
        is_counted = len(old) > 0 and is_numbered(described) and python_type(described["type"]) is int
        top = int(pc.max(old.columns[0].text.cast(pa.decimal128(38))).as_py()) if is_counted else None
        for above in dict.fromkeys([top, None]):
            if above is None:
                rows = self._table.read(names)
                rows = rows.take(np.flatnonzero(BusinessKeys(old).find(rows.select(self._key)) < 0))
            else:
                rows = self._table.read_above(names, self._key[0], above)
            found = BusinessKeys(rows.select(business_keys.names)).find(business_keys)
            if (found >= 0).all():
                return rows.select(self._key).gather(found)
        raise Unusable(
            f"A trigger or rule on {self._target.table.name} drops new rows or changes their business key, "
            "so a repeated run would insert them again. Nothing was written."
        )
