"""A snapshot of a reference table, and how changes lead to the next one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain
from math import isqrt
from typing import Any

import numpy as np

from likewise_engine.definition import Definition, Kind
from likewise_engine.model.table_profile import Profile, measure
from likewise_engine.runtime.arrays import Flags, Ints, Records, distinct
from likewise_engine.segments.crosswalk import Crosswalk
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.keys import check_keys, find_rows
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan, plan_for
from likewise_engine.text.recognise import recognise

_MOST_RECENT = 2048
"""Every write builds the recent segment anew, so it stays small and overflows into the middle one."""
_ALWAYS_REBUILT = 256
_BACKLOG_SHARE, _MOST_BACKLOG = 0.1, 200_000


class Index:
    """Three segments: the main one, a middle one and the latest changes. Row numbers run through all three."""

    def __init__(
        self,
        definition: Definition,
        plan: Plan,
        segments: Sequence[Segment],
        profile: Profile,
        weights: Records | None = None,
        crosswalk: Crosswalk | None = None,
    ) -> None:
        self.definition, self.segments, self.profile = definition, tuple(segments), profile
        self.weights = weights
        """What `load_weights` gave for its lookups, or None for the shipped ones."""
        self.plan, self.crosswalk = plan, crosswalk
        self.has_entities = any(len(segment.row_entities) for segment in segments)
        """Whether rows may be aliases, by the column `entity` or by the crosswalk."""
        self.bases = tuple(accumulate((len(segment.table) for segment in segments), initial=0))
        stored = tuple(dict.fromkeys(chain.from_iterable(segment.table.names for segment in segments)))
        self.names = (*(name for name in definition.key if name not in stored), *stored)
        self.derived: dict[Any, Any] = {}
        """What lookups prepare once for this snapshot."""

    @classmethod
    def build(cls, definition: Definition, rows: Table, weights: Records | None = None) -> "Index":
        plan = plan_for(definition, recognise(definition, rows))
        main = Segment.build(definition, plan, rows)
        return cls.of(definition, plan, main, measure(plan, main.forms), weights)

    @classmethod
    def of(
        cls,
        definition: Definition,
        plan: Plan,
        main: Segment,
        profile: Profile,
        weights: Records | None = None,
        crosswalk: Crosswalk | None = None,
    ) -> "Index":
        empty = Segment.build(definition, plan, Table.from_rows([]))
        return cls(definition, plan, (main, empty, empty), profile, weights, crosswalk)

    def with_crosswalk(self, crosswalk: Crosswalk) -> "Index":
        """The same rows and postings, with the crosswalk's entities. Later changes get theirs from it too."""
        main, *others = (segment.with_entities(crosswalk.entities_of(segment.table)) for segment in self.segments)
        main = replace(main, derived={key: each for key, each in main.derived.copy().items() if key[0] != "profile"})
        # Aliases are no neighbours. As at a build, the profile does not depend on which rows have died since.
        built = main.forms._replace(alive=np.diff(main.bounds), entities=main.row_entities[main.firsts])
        return Index(self.definition, self.plan, (main, *others), measure(self.plan, built), self.weights, crosswalk)

    @property
    def kinds(self) -> dict[str, Kind]:
        """As which kind each compared column is read, until the next full build."""
        return {name: reading.kind for name, reading in zip(self.plan.names, self.plan.readings, strict=True)}

    @property
    def live(self) -> Flags:
        """For each row number, whether that row has been neither deleted nor replaced."""
        return np.concatenate([segment.live for segment in self.segments])

    def __len__(self) -> int:
        return self._size

    @cached_property
    def _size(self) -> int:
        return sum(int(np.count_nonzero(segment.live)) for segment in self.segments)

    @property
    def backlog(self) -> int:
        """How many rows have been added to the main segment or have died in it."""
        main = self.segments[0]
        return self.bases[-1] - int(np.count_nonzero(main.live))

    @property
    def wants_rebuild(self) -> bool:
        return self.backlog > min(_BACKLOG_SHARE * self.bases[1], _MOST_BACKLOG)

    def is_outgrown_by(self, upserts: int) -> bool:
        """Rarity that was learnt from a small part of the rows says little, and a new build costs little more."""
        return self.bases[1] <= 2 * upserts

    def changed(self, upserts: Table | None = None, deletes: Table | None = None) -> "Index":
        """The index without the keys in `deletes`, and then with `upserts` in place of the rows with their keys."""
        upserts = Table.from_rows([]) if upserts is None else upserts
        self._check(upserts)
        gone = distinct(np.concatenate([self.find(keys) for keys in (upserts, deletes) if keys is not None]))
        main, middle, recent = (
            segment.without(gone[(gone >= start) & (gone < stop)] - start)
            for segment, start, stop in zip(self.segments, self.bases, self.bases[1:], strict=False)
        )
        if self.bases[1] <= _ALWAYS_REBUILT or self.is_outgrown_by(len(upserts)):
            rows = Table.concat([main.live_rows(), middle.live_rows(), recent.live_rows(), upserts])
            built = Index.build(self.definition, rows, self.weights)
            return built.with_crosswalk(self.crosswalk) if self.crosswalk else built
        if len(upserts):
            latest = Table.concat([recent.live_rows(), upserts])
            # Writes of this size cost least, with the overflows, when the recent segment grows to the square root.
            if len(latest) > max(_MOST_RECENT, isqrt(2 * len(middle.table) * len(upserts))):
                middle = self._segment(Table.concat([middle.live_rows(), latest]))
                latest = Table.from_rows([])
            recent = self._segment(latest)
        return Index(self.definition, self.plan, (main, middle, recent), self.profile, self.weights, self.crosswalk)

    def _segment(self, rows: Table) -> Segment:
        segment = Segment.build(self.definition, self.plan, rows, self.segments[0])
        return segment.with_entities(self.crosswalk.entities_of(rows)) if self.crosswalk else segment

    def _check(self, upserts: Table) -> None:
        """Refuse bad rows by their own numbers, before they are mixed with others."""
        check_keys(upserts, self.definition.key)
        self.plan.check_lengths(upserts, 0, len(upserts))

    def rows(self) -> Table:
        return Table.concat([segment.live_rows() for segment in self.segments])

    def find(self, keys: Table) -> Ints:
        """The row number for each key, or -1."""
        found = np.full(len(keys), -1, np.int64)
        for segment, base in zip(self.segments, self.bases, strict=False):
            rows = find_rows(segment.table, segment.keys, segment.live, keys, self.definition.key)
            np.copyto(found, rows + base, where=rows >= 0)
        return found

    def entities(self, rows: Ints) -> Ints:
        """The crosswalk's id for each of these rows; 0 if it has none, and for -1."""
        main = self.segments[0].row_entities.view(np.int64)
        found: Ints = main.take(rows, mode="clip") * (rows >= 0) if len(main) else np.zeros(len(rows), np.int64)
        for segment, start, stop in zip(self.segments[1:], self.bases[1:], self.bases[2:], strict=False):
            if start < stop:
                own = (rows >= start) & (rows < stop)
                found[own] = segment.row_entities[rows[own] - start]
        return found

    def take(self, rows: Ints, names: Sequence[str] | None = None) -> Table:
        """These rows; -1 gives nulls."""
        names = self.names if names is None else names
        if self.bases[1] == self.bases[-1] or rows.max(initial=0) < self.bases[1]:
            return self.segments[0].table.take(rows, names)
        levels = np.searchsorted(self.bases[1:-1], rows, side="right")
        parts = [s.table.take(rows[levels == at] - self.bases[at], names) for at, s in enumerate(self.segments)]
        return Table.concat(parts).take(np.argsort(np.argsort(levels, kind="stable")), names)
