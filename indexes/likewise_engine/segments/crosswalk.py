"""Entities that are given to a built index's rows by their keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from likewise_engine.runtime.arrays import Flags, Hashes, Ids, Ints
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
        """0 for a row whose key it lacks."""
        if (entities := self._found.get(rows)) is None:
            found = find_rows(self.keys, self.postings, self._all, rows, self.key)
            entities = np.zeros(len(rows), np.uint64)
            entities[found >= 0] = self.entities[found[found >= 0]]
            self._found[rows] = entities
        return entities

    @cached_property
    def _all(self) -> Flags:
        return np.ones(len(self.keys), np.bool_)
