"""An immutable set of rows with everything that leads to them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from likewise_engine.definition import Definition
from likewise_engine.knowledge.wordlists import PLACEHOLDERS, parse
from likewise_engine.runtime.arrays import Flags, Hashes, Ids, Ints, Smalls
from likewise_engine.segments.build import index_rows
from likewise_engine.segments.forms import Forms
from likewise_engine.tables.keys import check_keys, hash_rows
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan

_SYMBOLS = r"[^\pL\pN]*"
_PLACEHOLDERS = "|".join(
    word.replace(".", " ").replace(" ", _SYMBOLS) for words in parse(PLACEHOLDERS) for word in words
)
_NO_ENTITY = rf"(?i)^(?:{_SYMBOLS}(?:{_PLACEHOLDERS})?{_SYMBOLS}|\s*-1\s*)$"
"""Such as N/A, (unknown) or ?, and the -1 that warehouses and clustering tools give what has no entity."""


@dataclass(frozen=True, eq=False)
class Segment:
    table: Table
    keys: Ids
    """Postings from keys to rows."""
    row_entities: Hashes
    """Each row's entity, as a hash or a crosswalk's id, and 0 where it has none; empty when the index has none."""
    forms: Forms
    members: Smalls
    bounds: Smalls
    form_of: Smalls
    live: Flags
    derived: dict[Any, Any] = field(default_factory=dict)
    """What was computed from the rows on first use. It stays true when rows die."""

    @classmethod
    def build(cls, definition: Definition, plan: Plan, table: Table, main: "Segment | None" = None) -> "Segment":
        keys = check_keys(table, definition.key)
        entities = entity_hashes(table, definition.entity) if definition.entity else None
        forms, members, bounds = index_rows(plan, table, definition.key, entities, main.forms if main else None)
        form_of = np.empty(len(table), np.int32)
        form_of[members] = np.repeat(np.arange(len(forms.alive), dtype=np.int32), forms.alive)
        entities = np.empty(0, np.uint64) if entities is None else entities
        return cls(table, keys, entities, forms, members, bounds, form_of, np.ones(len(table), np.bool_))

    @property
    def firsts(self) -> Smalls:
        """A row of each form, which may be dead."""
        if "firsts" not in self.derived:
            self.derived["firsts"] = self.members[self.bounds[:-1]]
        firsts: Smalls = self.derived["firsts"]
        return firsts

    def without(self, rows: Ints) -> "Segment":
        """The same segment with these distinct live rows dead."""
        if not len(rows):
            return self
        live, alive = self.live.copy(), self.forms.alive.copy()
        live[rows] = False
        np.subtract.at(alive, self.form_of[rows], 1)
        left = replace(self, live=live, forms=self.forms._replace(alive=alive))
        if len(self.row_entities) and self._has_mixed_form(rows):
            return left.with_entities(self.row_entities)
        return left

    def _has_mixed_form(self, rows: Ints) -> bool:
        forms = self.form_of[rows]
        return bool(((self.forms.entities[forms] == 0) & (self.forms.alive[forms] > 1)).any())

    def with_entities(self, entities: Hashes) -> "Segment":
        """Rows that read the same may be given several entities. Their form then has none, so they stay rivals."""
        forms, own = self.form_of[self.live], entities[self.live]
        of_forms = np.zeros(len(self.forms.alive), np.uint64)
        of_forms[forms] = own
        of_forms[forms[of_forms[forms] != own]] = 0
        return replace(self, row_entities=entities, forms=self.forms._replace(entities=of_forms))

    def live_rows(self) -> Table:
        return self.table if self.live.all() else self.table.take(np.flatnonzero(self.live))


def entity_hashes(table: Table, name: str) -> Hashes:
    """0 for a blank and for a placeholder, which would make strangers aliases."""
    hashes = hash_rows(table, [name])
    if hashes.any():
        values = table.select([name]).to_arrow().column(0)
        hashes[pc.match_substring_regex(values, _NO_ENTITY).fill_null(True).to_numpy()] = 0
    return hashes
