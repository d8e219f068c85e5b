"""Decisions, and which of them are about an input."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from likewise.matching.decision_inputs import Input, Normaliser
from likewise_engine.definition import Definition
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.shapes import Spread
from likewise_engine.tables.table import Table

Key = dict[str, Any]
"""A key by its columns' names. When the index gets another `key`, the row's values in those columns are added."""

_ROWS_AT_ONCE = 1 << 14


class Decision(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON, which every later version must read. Those of 0.2.0 lack the fields that have defaults."""

    row: dict[str, Any]
    """The compared values as they were given, so that they can be normalised anew."""
    chosen: Key | None
    rejected: list[Key]
    floor: float | None
    """After "none of these": the least similarity of a row that may be offered."""
    by: str | None
    at: datetime
    on: tuple[str, ...] = ()
    """The columns of the lookups that it is for."""
    defined: tuple[str, ...] = ()
    """The columns that the index compared when it was made."""
    seen: list[list[str]] = []
    """For each of `keys`, a digest of its row's value in each of those."""
    together: list[Key] = []
    apart: list[Key] = []
    """A decision with one of these two is about the index's entities. It has no input, and names no other row."""
    spread: Spread = ()
    """The columns of `row` that have one value of the input between them."""
    retry_key: str | None = None

    @property
    def keys(self) -> list[Key]:
        return [self.chosen, *self.rejected] if self.chosen else self.rejected or self.together or self.apart


class Fit(Enum):
    """How an input that equals a decision's in the columns that are still compared does in those that no longer are."""

    SAME = auto()
    UNKNOWN = auto()
    DIFFERENT = auto()


class _Redefinition(NamedTuple):
    """What has happened to the index's columns since some decisions were made."""

    added: frozenset[str]
    removed: frozenset[str]


class _ByInput:
    """Lookups read this without a lock: a change only ever replaces all of an input's decisions."""

    def __init__(self) -> None:
        self.decisions: dict[Input, dict[int, tuple[Decision, Input]]] = {}
        self._values: dict[str, set[str]] = {}

    def add(self, new: dict[Input, dict[int, tuple[Decision, Input]]]) -> None:
        for given, decisions in new.items():
            for name, text in given:
                self._values.setdefault(name, set()).add(text)
            self.decisions[given] = self.decisions.get(given, {}) | decisions

    def remove(self, given: Input, number: int) -> None:
        self.decisions[given] = {each: kept for each, kept in self.decisions[given].items() if each != number}

    def find(self, normaliser: Normaliser, queries: Table, names: Sequence[str]) -> Iterator[tuple[int, Input]]:
        """The rows that have decisions, and their inputs."""
        for start in range(0, len(queries) if names else 0, _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(queries)))
            for row, given in zip(*normaliser.likely(queries, rows, names, self._values), strict=True):
                # Blanks never match.
                if given and self.decisions.get(given):
                    yield row, given


class Verdicts:
    """An index's decisions, ready for the lookups of one definition."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self._normaliser = definition, Normaliser(definition)
        self._filed: dict[tuple[_Redefinition, bool], _ByInput] = {}
        """Under their whole input, and with True, under what is still compared of it."""
        self.former: tuple[str, ...] = ()
        """Columns that are no longer compared. Queries that have them are told apart better."""
        self.correction: Correction | None = None
        """What has been learnt from them, for all other inputs."""

    def inputs(self, rows: Sequence[dict[str, Any]]) -> list[Input]:
        table = Table.from_rows(rows)
        return self._normaliser.inputs(table, table.names) if table.names else [frozenset()] * len(rows)

    def _places(self, decision: Decision, whole: Input) -> Iterator[tuple[tuple[_Redefinition, bool], Input]]:
        if not decision.row:
            return
        now = frozenset(self.definition.names)
        then = frozenset(decision.defined or now)
        change = _Redefinition(now - then - set(decision.on), (then - now).intersection(decision.on))
        yield (change, False), whole
        if change.removed:
            yield (change, True), frozenset(value for value in whole if value[0] not in change.removed)

    def add(self, decisions: dict[int, Decision]) -> None:
        new: dict[tuple[_Redefinition, bool], dict[Input, dict[int, tuple[Decision, Input]]]] = {}
        inputs = self.inputs([decision.row for decision in decisions.values()])
        for (number, decision), whole in zip(decisions.items(), inputs, strict=True):
            for place, given in self._places(decision, whole):
                new.setdefault(place, {}).setdefault(given, {})[number] = decision, whole
        self._filed = {place: _ByInput() for place in new} | self._filed
        for place, by_input in new.items():
            self._filed[place].add(by_input)
        self.former = tuple({name: None for change, _ in self._filed for name in sorted(change.removed)})

    def remove(self, number: int, decision: Decision) -> None:
        for place, given in self._places(decision, *self.inputs([decision.row])):
            self._filed[place].remove(given, number)

    def following(self, number: int, decision: Decision) -> int | None:
        """The next decision about the same input."""
        if not decision.row:
            return None
        place, given = next(self._places(decision, *self.inputs([decision.row])))
        return min((other for other in self._filed[place].decisions[given] if other > number), default=None)

    def find(self, queries: Table, names: Sequence[str]) -> list[tuple[list[int], list[tuple[Decision, Fit]]]]:
        """Each set of equal rows that has decisions, and those from the oldest on. `names` are the compared columns."""
        hits: dict[int, list[tuple[_ByInput, Input, _Redefinition]]] = {}
        for (change, is_partial), filed in self._filed.items():
            if not (is_partial and change.removed <= set(names)):
                kept = [name for name in names if name not in change.added and name not in change.removed]
                shown = () if is_partial else [name for name in change.removed if name in queries.names]
                for row, given in filed.find(self._normaliser, queries, [*kept, *shown]):
                    hits.setdefault(row, []).append((filed, given, change))
        equal: dict[Input, list[int]] = {}
        if hits:
            read = list(dict.fromkeys([*names, *(name for name in self.former if name in queries.names)]))
            inputs = self._normaliser.inputs(queries.take(np.array(list(hits)), read), read)
            for row, whole in zip(hits, inputs, strict=True):
                equal.setdefault(whole, []).append(row)
        return [(rows, _fitting(whole, hits[rows[0]])) for whole, rows in equal.items()]


def _fitting(whole: Input, hits: Sequence[tuple[_ByInput, Input, _Redefinition]]) -> list[tuple[Decision, Fit]]:
    found = {}
    for filed, given, change in hits:
        shown = {value for value in whole if value[0] in change.removed}
        for number, (decision, decided) in filed.decisions[given].items():
            own = {value for value in decided if value[0] in change.removed}
            found[number] = decision, Fit.SAME if shown == own else Fit.UNKNOWN if shown < own else Fit.DIFFERENT
    return [found[number] for number in sorted(found)]
