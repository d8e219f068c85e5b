"""The doubtful members of entities, as items of the queue. Like the entities, these hold keys and no other values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likewise.answers.json import keys_of
from likewise.catalog.decision_store import as_keys
from likewise.catalog.entry import Entry
from likewise.catalog.resolution import Resolution
from likewise.catalog.review_store import MEMBER, Check, NewItem, member_digest
from likewise.matching.apply_decisions import compare_rows
from likewise.matching.decided_rows import find_keys
from likewise.matching.decisions import encode
from likewise.options import FuzzyLookup
from likewise.reviews.items import Asked, decode, doubt
from likewise_engine.definition import Accept
from likewise_engine.lookup.matches import NO_MATCH, REVIEW, Matches
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.keys import find_rows
from likewise_engine.tables.table import Table

_SURE = Accept().confidence
"""What a lookup needs for a `match`."""


def doubtful_members(resolution: Resolution, most: int) -> list[NewItem]:
    """The most doubtful ones. Of two rows that are an entity, one is asked about."""
    confidence, bounds = resolution.confidence, resolution.bounds
    is_doubtful, pairs = confidence < _SURE, bounds[:-1][np.diff(bounds) == 2]
    is_doubtful[pairs] &= ~is_doubtful[pairs + 1]
    places = np.flatnonzero(is_doubtful)
    places = places[np.argsort(confidence[places], kind="stable")[:most]]
    keys, worths = as_keys(resolution.crosswalk.keys.take(places)), doubt(confidence[places]).tolist()
    return [
        NewItem(member_digest(key), encode(key).decode(), MEMBER, 1, worth)
        for key, worth in zip(keys, worths, strict=True)
    ]


@dataclass(frozen=True)
class AskedMembers(Asked):
    """Each one's candidates are the other members of its entity, the representative first."""

    keys: Table

    def members(self) -> list[Any]:
        return keys_of(self.keys)

    def checks(self) -> Iterator[Check]:
        """Only resolving raises a doubt. Between two of those, one ends when a member or all its fellows have gone."""
        for item, decision in zip(self.items, self.matches.decisions.tolist(), strict=True):
            yield Check(item, item.input, item.state if decision == REVIEW else "settled", -item.rank)


def ask_members(items: Sequence[Any], entry: Entry, limit: int) -> AskedMembers:
    index, keys = entry.index, [decode(item.data) for item in items]
    names, rows = index.definition.names, find_keys(index, keys)
    inputs, fellows, confidence = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    if entry.record.definition.resolve and (resolution := entry.resolution) and len(resolution.ids):
        places = _places(resolution, index.take(rows, index.definition.key))
        inputs, fellows = _fellows(entry, resolution, places, limit)
        confidence = resolution.confidence[places[inputs]]
    queries, options = index.take(rows, names), FuzzyLookup.model_validate({})
    similarity, by_column = compare_rows(index, queries.take(inputs), fellows, names, options)
    offsets = np.searchsorted(inputs, np.arange(len(items) + 1))
    decisions = np.where(np.diff(offsets), REVIEW, NO_MATCH).astype(np.uint8)
    matches = Matches(names, decisions, offsets, fellows, similarity, confidence, by_column)
    return AskedMembers(items, index, queries, options, matches, Table.from_rows(keys, index.definition.key))


def _places(resolution: Resolution, keys: Table) -> Ints:
    """Where each key is among the members, or -1."""
    crosswalk = resolution.crosswalk
    return find_rows(crosswalk.keys, crosswalk.postings, np.ones(len(crosswalk.keys), np.bool_), keys, crosswalk.key)


def _fellows(entry: Entry, resolution: Resolution, places: Ints, limit: int) -> tuple[Ints, Ints]:
    """Pairs of one of these members and a row of its entity. Some more are read, as some may be deleted."""
    entities = np.searchsorted(resolution.bounds, np.maximum(places, 0), side="right")
    starts, stops = resolution.bounds[entities - 1], resolution.bounds[entities]
    others = starts[:, None] + np.arange(2 * limit + 8)
    inputs, at = np.nonzero((others < stops[:, None]) & (others != places[:, None]) & (places >= 0)[:, None])
    rows = entry.index.find(resolution.crosswalk.keys.take(others[inputs, at]))
    inputs, rows = inputs[rows >= 0], rows[rows >= 0]
    kept = np.arange(len(inputs)) - np.searchsorted(inputs, inputs) < limit
    return inputs[kept], rows[kept]
