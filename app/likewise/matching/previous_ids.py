"""The options `previous` and `next_entity`: a batch's groups keep the ids of an earlier run."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.options import HIGHEST_ENTITY, Grouping
from likewise.tables.frame import flags, whole
from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.lasting_ids import NO_ID, carry_ids, key_order
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

_WHOLE = r"^0*(\d{1,19})(?:\.0*)?$"
"""A data frame turns a column of integers with blanks into 17.0."""


@dataclass(frozen=True)
class PreviousIds:
    ids: Ints
    next_entity: int

    @classmethod
    def read(cls, rows: Table, options: Grouping) -> "PreviousIds":
        ids = _ids(rows, options.previous) if options.previous else np.full(len(rows), NO_ID, np.int64)
        highest = int(ids.max(initial=NO_ID))
        first = max(highest, 0) + 1 if options.next_entity is None else options.next_entity
        if first <= highest:
            raise InvalidInput(
                f"`next_entity` is {first}, but row {ids.argmax() + 1} has the id {highest}, so an id might be given "
                "out twice. Use the `next_entity` of the latest run's answer."
            )
        if first + len(rows) > HIGHEST_ENTITY:
            raise InvalidInput(f"New ids from {first} on would not fit into 64 bits. Use lower ones.")
        return cls(ids, first)

    def carried(self, groups: Groups, keys: Table) -> tuple[Ints, int]:
        """Each row's entity, and the next id to give out."""
        order, entities = key_order(keys, keys.names), np.empty(len(keys), np.int64)
        carried = carry_ids(groups.representative[order], self.ids[order], self.next_entity)
        entities[order] = carried.entities
        return entities, carried.next_entity


def _ids(rows: Table, name: str) -> Ints:
    texts = pc.utf8_trim_whitespace(whole(rows.select([name]).to_arrow().column(0)))
    is_whole = pc.match_substring_regex(texts, _WHOLE)
    numbers = pc.replace_substring_regex(pc.if_else(is_whole, texts, "0"), _WHOLE, r"\1").cast(pa.uint64())
    ids = numbers.fill_null(0).to_numpy()
    fits = flags(is_whole) & (ids <= HIGHEST_ENTITY)
    for row in np.flatnonzero(flags(pc.not_equal(texts, "")) & ~fits)[:1]:
        raise InvalidInput(
            f"Row {row + 1} has no id in {name!r}. `previous` takes whole numbers from 0 to {HIGHEST_ENTITY}, and a "
            "blank for a new row."
        )
    return np.where(fits, ids.astype(np.int64), NO_ID)
