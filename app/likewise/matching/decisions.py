"""Decisions, and which of them are about an input."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from likewise.matching.decision_inputs import Input, Normaliser, Sieve
from likewise_engine.definition import Definition
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.shapes import Spread
from likewise_engine.tables.table import Table

Key = dict[str, Any]
"""A key by its columns' names. When the index gets another `key`, the row's values in those columns are added."""

_ROWS_AT_ONCE = 1 << 14
DECISIONS_AT_ONCE = 1 << 10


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


encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(Decision, float_hook=Decimal).decode


class Decisions(Mapping[int, Decision]):
    """By their ids, the oldest first. Each is held as it is stored, since as objects it is several times as large."""

    def __init__(self, stored: dict[int, bytes]) -> None:
        self.stored = stored

    def __getitem__(self, number: int) -> Decision:
        return _decode(self.stored[number])

    def __iter__(self) -> Iterator[int]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def in_parts(self) -> Iterator[dict[int, Decision]]:
        stored = iter(self.stored.items())
        while part := {number: _decode(data) for number, data in islice(stored, DECISIONS_AT_ONCE)}:
            yield part


class Fit(Enum):
    """How an input that equals a decision's in the columns that are still compared does in those that no longer are."""

    SAME = auto()
    UNKNOWN = auto()
    DIFFERENT = auto()


class _Redefinition(NamedTuple):
    """What has happened to the index's columns since some decisions were made."""

    added: frozenset[str]
    removed: frozenset[str]


@lru_cache(256)
def _redefinition(names: tuple[str, ...], defined: tuple[str, ...], on: tuple[str, ...]) -> _Redefinition:
    now, then = frozenset(names), frozenset(defined or names)
    return _Redefinition(now - then - set(on), (then - now).intersection(on))


_Filed = tuple[int, bytes, Input]
"""A decision's id, its stored form, and its input in the columns that are no longer compared."""
_NO_INPUT: Input = frozenset()


def _only(given: Input, names: frozenset[str]) -> Input:
    return frozenset(value for value in given if value[0] in names) if names else _NO_INPUT


def _digest(given: Input) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(sorted(given)), digest_size=16).digest()


class _ByInput:
    """Lookups read this without a lock: a change only ever replaces all of an input's decisions."""

    def __init__(self) -> None:
        self._decisions: dict[bytes, tuple[_Filed, ...]] = {}
        self._values = Sieve()

    def __getitem__(self, given: Input) -> tuple[_Filed, ...]:
        return self._decisions.get(_digest(given), ())

    def add(self, new: dict[Input, list[_Filed]]) -> None:
        self._values.add(new)
        for given, decisions in new.items():
            digest = _digest(given)
            self._decisions[digest] = (*self._decisions.get(digest, ()), *decisions)

    def remove(self, given: Input, number: int) -> None:
        self._decisions[_digest(given)] = tuple(each for each in self[given] if each[0] != number)

    def find(self, normaliser: Normaliser, queries: Table, names: Sequence[str]) -> Iterator[tuple[int, Input]]:
        """The rows that have decisions, and their inputs."""
        for start in range(0, len(queries) if names else 0, _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(queries)))
            for row, given in zip(*normaliser.likely(queries, rows, names, self._values), strict=True):
                # Blanks never match.
                if given and self[given]:
                    yield row, given


class Verdicts:
    """An index's decisions, ready for the lookups of one definition."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self._normaliser = definition, Normaliser(definition)
        self._names = definition.names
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
        change = _redefinition(self._names, decision.defined, decision.on)
        yield (change, False), whole
        if change.removed:
            yield (change, True), frozenset(value for value in whole if value[0] not in change.removed)

    def add(self, decisions: Decisions) -> None:
        for part in decisions.in_parts():
            self._add(part, decisions.stored)

    def _add(self, decisions: dict[int, Decision], stored: Mapping[int, bytes]) -> None:
        new: dict[tuple[_Redefinition, bool], dict[Input, list[_Filed]]] = {}
        inputs = self.inputs([decision.row for decision in decisions.values()])
        for (number, decision), whole in zip(decisions.items(), inputs, strict=True):
            for place, given in self._places(decision, whole):
                filed = number, stored[number], _only(whole, place[0].removed)
                new.setdefault(place, {}).setdefault(given, []).append(filed)
        self._filed = {place: _ByInput() for place in new if place not in self._filed} | self._filed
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
        return min((other for other, _, _ in self._filed[place][given] if other > number), default=None)

    def find(self, queries: Table, names: Sequence[str]) -> list[tuple[list[int], dict[int, tuple[Decision, Fit]]]]:
        """Each set of equal rows that has decisions, and those by id, the oldest first. `names` are compared."""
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


def _fitting(whole: Input, hits: Sequence[tuple[_ByInput, Input, _Redefinition]]) -> dict[int, tuple[Decision, Fit]]:
    found = {}
    for filed, given, change in hits:
        shown = _only(whole, change.removed)
        for number, data, own in filed[given]:
            found[number] = _decode(data), Fit.SAME if shown == own else Fit.UNKNOWN if shown < own else Fit.DIFFERENT
    return {number: found[number] for number in sorted(found)}
