"""What the queue keeps of a doubtful row: its compared values, and the options that it was looked up with.

It keeps no candidates. They are found when the item is shown, so they are never outdated and hold no deleted row.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from likewise.catalog.entry import Entry
from likewise.catalog.review_store import Check, NewItem, input_digests
from likewise.formats.json_lines import object_parts
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.matching.decisions import Verdicts, encode
from likewise.matching.filters import between_of, check_filters, check_points, point_name
from likewise.matching.operations import find_matches
from likewise.matching.search import as_map, spread_in
from likewise.options import FilteredFuzzy, FuzzyLookup
from likewise.tables.frame import Frame, joined
from likewise_engine.definition import FuzzyOptions
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup.matches import REVIEW, Matches
from likewise_engine.runtime.arrays import Doubles, Ints
from likewise_engine.tables.table import Table

_KEPT = FilteredFuzzy.model_fields.keys() - {"limit", "explain", "exhaustive"}
_ITEM_BYTES, _TEXT_COPIES = 2000, 8
"""The memory that an item takes on its way to the store, as Python's objects."""
_LEAST_WORTH = 1e-3
"""So that items which teach nothing still come in the order of how many rows they stand for."""
decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


@dataclass(frozen=True)
class Doubtful:
    """One lookup's rows for `review`."""

    entry: Entry
    items: list[NewItem]

    @classmethod
    def of(cls, entry: Entry, queries: Table, options: FuzzyOptions, matches: Matches) -> "Doubtful":
        rows, index = np.flatnonzero(matches.decisions == REVIEW), entry.index
        compared = queries.take(rows, matches.columns)
        need("work", _ITEM_BYTES * len(rows) + _TEXT_COPIES * len(compared.cells.data), more=True)
        inputs = input_digests(index.definition, compared)
        seen, firsts = Counter(inputs), dict(zip(reversed(inputs), rows[::-1].tolist(), strict=True))
        rows = np.array([firsts[each] for each in seen], np.int64)
        kept = options.model_dump(mode="json", include=_KEPT, exclude_defaults=True)
        kept |= {"on": matches.columns, "spread": spread_in(index, options)}
        asked = encode(kept).decode()
        values = Frame.from_table(queries.take(rows, [*matches.columns, *map(point_name, between_of(options))]))
        data, worths = joined(*object_parts(values)).to_pylist(), worth_of(matches, rows).tolist()
        return cls(entry, list(map(NewItem, seen, data, repeat(asked), seen.values(), worths)))


@dataclass(frozen=True)
class Asked:
    """Stored items that have the same options, looked up in the index as it is now."""

    items: Sequence[Any]
    index: Index
    queries: Table
    options: FuzzyLookup
    matches: Matches

    def members(self) -> list[Any]:
        """Each item's key, if it is a row of the index."""
        return [None] * len(self.items)

    def checks(self) -> Iterator[Check]:
        inputs = input_digests(self.index.definition, self.queries)
        worths = worth_of(self.matches, np.arange(len(self.items))).tolist()
        for item, key, decision, worth in zip(self.items, inputs, self.matches.decisions.tolist(), worths, strict=True):
            yield Check(item, key, "waiting" if decision == REVIEW else "settled", worth)


def ask(items: Sequence[Any], index: Index, verdicts: Verdicts | None, limits: Limits, **shown: Any) -> Asked:
    """The items have the same options. `shown` are those that only say how much is told of each."""
    options = _options(index, msgspec.json.decode(items[0].options) | shown)
    names = [*(options.on or ()), *map(point_name, between_of(options))]
    queries = Table.from_rows([decode(item.data) for item in items], names)
    try:
        check_filters(index, options)
        check_points(index, queries, options, None)
    except InvalidInput:
        # The rows have lost what a filter reads, which must not keep the queue from opening.
        options = options.model_copy(update={"where": None, "between": None})
    matches = find_matches(index, verdicts, queries, options, limits)
    return Asked(items, index, queries.select(matches.columns), options, matches)


def _options(index: Index, stored: dict[str, Any]) -> FuzzyLookup:
    """The index may have had other columns when they were stored."""
    fuzzy = {column.name for column in index.definition.columns if column.match == "fuzzy"}
    on = [name for name in index.plan.names if name in stored["on"]] or index.plan.names
    spread = [[name for name in names if name in fuzzy] for names in stored.pop("spread")]
    return FuzzyLookup.model_validate(stored | {"on": on, "map": as_map(spread)})


def worth_of(matches: Matches, inputs: Ints) -> Doubles:
    """How much an answer about each of these inputs would teach."""
    worth, found = np.zeros(len(inputs)), np.diff(matches.offsets)[inputs] > 0
    best = matches.offsets[inputs[found]]
    # Which of several equal rows is meant says nothing about any other input.
    worth[found] = doubt(matches.confidence[best]) * (matches.similarity[best] < 1)
    return worth + _LEAST_WORTH


def doubt(confidence: Doubles) -> Doubles:
    """Of eight orders that were tried on 17 labelled sets, this one taught most in 25 and in 50 answers."""
    return confidence * (1 - confidence)
