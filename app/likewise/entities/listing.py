"""The latest resolution's entities, with their rows as they are now. A member that was deleted since is left out."""

from dataclasses import dataclass

import numpy as np

from likewise.catalog.entry import Entry
from likewise.errors import NotFound
from likewise.matching.survival import rules_for
from likewise.options import EntityListing
from likewise_engine.runtime.arrays import Doubles, Ints
from likewise_engine.tables.table import Table


@dataclass(frozen=True)
class Entities:
    """Some that follow each other in a resolution."""

    span: slice
    ids: Ints
    starts: Ints
    """Where in `rows` each one's members start."""
    sizes: Ints
    confidence: Doubles
    """The least of each one's members."""
    first_rows: Ints
    """The row of each one's first member that is left."""
    rows: Ints
    """Each member's in the index, or -1."""
    member_confidence: Doubles

    @classmethod
    def of(cls, entry: Entry, span: slice) -> "Entities":
        _, resolution = entry.resolving()
        bounds = resolution.bounds[span.start : span.stop + 1]
        rows = entry.index.find(resolution.crosswalk.keys.slice(bounds[0], bounds[-1]))
        starts, live, own = bounds[:-1] - bounds[0], rows >= 0, resolution.confidence[bounds[0] : bounds[-1]]
        sizes = np.add.reduceat(live, starts, dtype=np.int64)
        least = np.minimum.reduceat(np.where(live, own, 1), starts)
        firsts = np.append(rows[live], -1)[np.cumsum(sizes) - sizes]
        return cls(span, resolution.ids[span], starts, sizes, least, firsts, rows, own)

    def listed(self, options: EntityListing) -> Ints:
        """The positions of those that the options ask for, in their order."""
        kept = np.flatnonzero(self.sizes >= options.min_size)
        if options.order == "entity":
            return kept
        return kept[np.argsort(-self.sizes[kept] if options.order == "size" else self.confidence[kept], kind="stable")]

    def clean(self, entry: Entry, positions: Ints) -> Table:
        """Where the member whose value survived has been deleted, the first that is left stands in."""
        survivors, names, firsts = entry.resolving()[1].survivors, clean_names(entry), self.first_rows[positions]
        columns = [entry.index.take(firsts, [name for name in names if name not in survivors])]
        for name in names:
            if name in survivors:
                rows = self.rows[self.starts[positions] + survivors[name][self.span][positions].astype(np.int64)]
                columns.append(entry.index.take(np.where(rows >= 0, rows, firsts), [name]))
        return columns[0].beside(*columns[1:]).select(names)


def clean_names(entry: Entry) -> list[str]:
    return list(rules_for(entry.resolving()[0].survive, entry.record.definition.names, entry.index.names))


def all_entities(entry: Entry) -> Entities:
    if "entities" not in entry.index.derived:
        entry.index.derived["entities"] = Entities.of(entry, slice(0, len(entry.resolving()[1].ids)))
    found: Entities = entry.index.derived["entities"]
    return found


def one_entity(entry: Entry, number: int) -> Entities:
    """An id that was merged away gives its survivor."""
    resolution = entry.resolving()[1]
    if not 0 < number < entry.record.next_entity:
        raise NotFound(f"The index {entry.record.name!r} has never had this entity. GET …/entities lists them.")
    at = resolution.position(number)
    if at is None or not (found := Entities.of(entry, slice(at, at + 1))).sizes[0]:
        raise NotFound(f"The entity {number} is retired: all its rows have been deleted.")
    return found
