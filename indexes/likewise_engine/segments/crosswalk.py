"""Entities that are given to a built index's rows by their keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from likewise_engine.runtime.arrays import Flags, Hashes, Ids, Ints
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import Table


@dataclass(frozen=True, eq=False)
class Crosswalk:
    """It goes by keys, so it outlasts writes and rebuilds."""

    keys: Table
    key: tuple[str, ...]
    postings: Ids
    entities: Ints
    """Each key's, from 1."""
    _found: WeakKeyDictionary[Table, Hashes] = field(default_factory=WeakKeyDictionary)

    @classmethod
    def of(cls, keys: Table, key: Sequence[str], entities: Ints) -> "Crosswalk":
        return cls(keys, tuple(key), file_hashes(hash_rows(keys, key)), entities)

    def entities_of(self, rows: Table) -> Hashes:
        """0 for a row whose key it lacks. Asking again for the same table costs nothing."""
        if (entities := self._found.get(rows)) is None:
            entities = np.zeros(len(rows), np.uint64)
            in_parts(partial(self._fill, rows, entities), len(rows), 20_000, 100_000)
            self._found[rows] = entities
        return entities

    def _fill(self, rows: Table, entities: Hashes, start: int, stop: int) -> None:
        found = find_rows(self.keys, self.postings, self._all, rows.slice(start, stop), self.key)
        entities[start:stop][found >= 0] = self.entities[found[found >= 0]]

    @cached_property
    def _all(self) -> Flags:
        return np.ones(len(self.keys), np.bool_)
