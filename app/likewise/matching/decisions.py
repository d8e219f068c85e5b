"""Decisions, and which of them are about an input."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct

from likewise.matching.decision_inputs import Input, Normaliser
from likewise.tables.frame import STRING, all_bytes
from likewise_engine.definition import Definition
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.shapes import Spread
from likewise_engine.runtime.arrays import Flags, Hashes, Ints, distinct, ranges
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.tables.table import Table

Key = dict[str, Any]
"""A key by its columns' names. When the index gets another `key`, the row's values in those columns are added."""

_ROWS_AT_ONCE = 1 << 13
DECISIONS_AT_ONCE = 1 << 10


class Decision(Struct, frozen=True, omit_defaults=True, gc=False):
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


class _Subject(Struct, gc=False):
    """What a decision is about. The rest of it takes as long again to decode."""

    row: dict[str, Any]
    on: tuple[str, ...] = ()
    defined: tuple[str, ...] = ()


_ENCODER = msgspec.json.Encoder(decimal_format="number")
encode, encode_lines = _ENCODER.encode, _ENCODER.encode_lines
_decode = msgspec.json.Decoder(Decision, float_hook=Decimal).decode
_decode_subject = msgspec.json.Decoder(_Subject, float_hook=Decimal).decode


def stored_part(decisions: Sequence[Decision]) -> pa.Array:
    return pa.array(encode_lines(decisions).splitlines(), pa.large_binary()).view(STRING)


class Decisions:
    """By their ids, the oldest first. They are held as they are stored, since objects are several times as large.

    They never change, so readers need no lock and no copy.
    """

    def __init__(self, ids: Sequence[int] | Ints = (), parts: Sequence[pa.Array] = ()) -> None:
        self.ids: Ints = np.asarray(ids, np.int64)
        self.stored = pa.chunked_array(parts, STRING)

    def get(self, number: int) -> Decision | None:
        return self._take(ids)[0] if self.has(ids := np.array([number]))[0] else None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def last(self) -> int:
        """The highest id, or 0."""
        return int(self.ids[-1]) if len(self) else 0

    def has(self, ids: Sequence[int] | Ints) -> Flags:
        return self.ids.searchsorted(ids) < self.ids.searchsorted(ids, "right")

    def then(self, later: "Decisions") -> "Decisions":
        if not later:
            return self
        parts, new = self.stored.chunks, later.stored.chunks
        if parts and len(parts[-1]) < DECISIONS_AT_ONCE:
            new[0] = pa.concat_arrays([parts.pop(), new[0]])
        return Decisions(np.concatenate([self.ids, later.ids]), parts + new)

    def where(self, kept: Flags) -> "Decisions":
        return self if kept.all() else Decisions(self.ids[kept], self.stored.filter(kept).chunks)

    def _take(self, ids: Ints) -> list[Decision]:
        # Arrow's `take` would first join all parts.
        places = self.ids.searchsorted(ids)
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        return [_decode(text) for run in runs for text in self.stored.slice(run[0], len(run)).to_pylist()]

    def in_parts(self, ids: Ints | None = None) -> Iterator[dict[int, Decision]]:
        """Those with these of their ids in this order, or all."""
        ids = self.ids if ids is None else ids
        for at in range(0, len(ids), DECISIONS_AT_ONCE):
            part = ids[at : at + DECISIONS_AT_ONCE]
            yield dict(zip(part.tolist(), self._take(part), strict=True))

    def whole(self) -> dict[int, Decision]:
        return {number: each for part in self.in_parts() for number, each in part.items()}

    def having(self, *fields: str) -> dict[int, Decision]:
        """Those that have one of these fields. Most lack them, and are stored without their names."""
        parts = self.stored.chunks
        likely = [any(name.encode() in text for name in fields) for text in map(all_bytes, parts)]
        ids = self.ids[np.repeat(np.array(likely, np.bool_), np.array(list(map(len, parts)), np.int64))]
        decoded = (each for part in self.in_parts(ids) for each in part.items())
        return {number: each for number, each in decoded if any(getattr(each, name) for name in fields)}


class Fit(Enum):
    """How an input that equals a decision's in the columns that are still compared does in those that no longer are."""

    SAME = auto()
    UNKNOWN = auto()
    DIFFERENT = auto()


class _Redefinition(NamedTuple):
    """What has happened to the index's columns since some decisions were made."""

    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()


@lru_cache(256)
def _redefinition(names: tuple[str, ...], defined: tuple[str, ...], on: tuple[str, ...]) -> _Redefinition:
    now, then = frozenset(names), frozenset(defined or names)
    return _Redefinition(now - then - set(on), (then - now).intersection(on))


_Place = tuple[_Redefinition, bool]
"""Decisions are filed under their whole input, and with True, under what is still compared of it."""
_NO_INPUT: Input = frozenset()
_NO_HASHES: Hashes = np.empty(0, np.uint64)


def _only(given: Input, names: frozenset[str]) -> Input:
    return frozenset(value for value in given if value[0] in names) if names else _NO_INPUT


class _Filed(NamedTuple):
    """Decisions' ids in the order of their inputs' hashes. A hash only says which inputs are worth comparing."""

    hashes: Hashes = _NO_HASHES
    ids: Ints = np.empty(0, np.int64)

    def with_more(self, parts: Sequence["_Filed"]) -> "_Filed":
        hashes, ids = map(np.concatenate, zip(*parts, strict=True))
        # Blanks never match.
        order = np.argsort(hashes)[np.count_nonzero(hashes == 0) :]
        places = self.hashes.searchsorted(hashes[order])
        return _Filed(np.insert(self.hashes, places, hashes[order]), np.insert(self.ids, places, ids[order]))

    def among(self, decisions: Decisions) -> "_Filed":
        kept = np.isin(self.ids, decisions.ids)
        return _Filed(self.hashes[kept], self.ids[kept])

    def ids_with(self, hashes: Hashes) -> Ints:
        """For distinct hashes."""
        starts = self.hashes.searchsorted(hashes)
        return np.sort(self.ids[ranges(starts, self.hashes.searchsorted(hashes, "right") - starts)])


class _Hit(NamedTuple):
    number: int
    decision: Decision
    removed: frozenset[str]
    """Its columns that are no longer compared."""
    former: Input
    """Its input in those."""


class Verdicts:
    """An index's decisions, ready for the lookups of one definition."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self._normaliser = definition, Normaliser(definition)
        self._names = definition.names
        self._held: tuple[Decisions, dict[_Place, _Filed]] = Decisions(), {}
        """Lookups read this without a lock, so it is only ever replaced."""
        self.former: tuple[str, ...] = ()
        """Columns that are no longer compared. Queries that have them are told apart better."""
        self.correction: Correction | None = None
        """What has been learnt from them, for all other inputs."""

    def inputs(self, rows: Sequence[dict[str, Any]]) -> list[Input]:
        table = Table.from_rows(rows)
        return self._normaliser.inputs(table, table.names) if table.names else [frozenset()] * len(rows)

    def hold(self, decisions: Decisions, hashes: Hashes = _NO_HASHES) -> None:
        """These in place of the earlier ones, of which some may be gone. New ones have higher ids.

        If the last ones have just been made under this definition, the `hashes` of their inputs spare reading them.
        """
        old, filed = self._held
        kept = int(decisions.ids.searchsorted(old.last, "right")) if old else 0
        if kept < len(old):
            filed = {place: each.among(decisions) for place, each in filed.items()}
        unread = decisions.stored[: len(decisions) - len(hashes)]
        new = {(_Redefinition(), False): [_Filed(hashes, decisions.ids[len(unread) :])]}
        for at in range(kept, len(unread), DECISIONS_AT_ONCE):
            subjects = list(map(_decode_subject, unread.slice(at, DECISIONS_AT_ONCE).to_pylist()))
            for place, each in self._filed(decisions.ids[at:], subjects):
                new.setdefault(place, []).append(each)
        filed = filed | {place: filed.get(place, _Filed()).with_more(parts) for place, parts in new.items()}
        filed = {place: each for place, each in filed.items() if len(each.ids)}
        self._held = decisions, filed
        self.former = tuple(sorted({name for change, _ in filed for name in change.removed}))

    def _filed(self, ids: Ints, subjects: list[_Subject]) -> Iterator[tuple[_Place, _Filed]]:
        alike: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}
        for at, each in enumerate(subjects):
            if each.row:
                alike.setdefault((each.defined, each.on), []).append(at)
        for made_on, own in alike.items():
            change, table = _redefinition(self._names, *made_on), Table.from_rows([subjects[at].row for at in own])
            yield (change, False), _Filed(self._normaliser.hashes(table, table.names), ids[own])
            if change.removed:
                kept = [name for name in table.names if name not in change.removed]
                yield (change, True), _Filed(self._normaliser.hashes(table, kept), ids[own])

    def following(self, number: int, decision: Decision) -> int | None:
        """The next decision about the same input."""
        if not decision.row:
            return None
        (decisions, filed), table = self._held, Table.from_rows([decision.row])
        place = _redefinition(self._names, decision.defined, decision.on), False
        found = self._hits(decisions, place, filed[place], table, table.names) if place in filed else []
        return min((hit.number for _, hits in found for hit in hits if hit.number > number), default=None)

    def _hits(
        self, decisions: Decisions, place: _Place, filed: _Filed, queries: Table, names: Sequence[str]
    ) -> list[tuple[int, Sequence[_Hit]]]:
        """The rows that have decisions in one place, and those."""

        def likely(start: int, stop: int) -> tuple[Ints, Hashes]:
            hashes = self._normaliser.hashes(queries.slice(start, stop), names)
            (rows,) = (filed.hashes.take(filed.hashes.searchsorted(hashes), mode="clip") == hashes).nonzero()
            return rows + start, hashes[rows]

        parts = in_parts(likely, len(queries), _ROWS_AT_ONCE, _ROWS_AT_ONCE)
        if not any(len(rows) for rows, _ in parts):
            return []
        (change, is_partial), (rows, hashes) = place, map(np.concatenate, zip(*parts, strict=True))
        by_input: dict[Input, list[_Hit]] = {}
        for part in decisions.in_parts(filed.ids_with(distinct(hashes))):
            for (number, each), whole in zip(part.items(), self.inputs([e.row for e in part.values()]), strict=True):
                former = _only(whole, change.removed)
                hit = _Hit(number, each, change.removed, former)
                by_input.setdefault(whole - former if is_partial else whole, []).append(hit)
        inputs = self._normaliser.inputs(queries.take(rows, names), names)
        return [(row, by_input[given]) for row, given in zip(rows.tolist(), inputs, strict=True) if given in by_input]

    def find(self, queries: Table, names: Sequence[str]) -> list[tuple[list[int], dict[int, tuple[Decision, Fit]]]]:
        """Each set of equal rows that has decisions, and those by id, the oldest first. `names` are compared."""
        (decisions, places), hits = self._held, dict[int, list[_Hit]]()
        for (change, is_partial), filed in places.items():
            if not (is_partial and change.removed <= set(names)):
                kept = [name for name in names if name not in change.added and name not in change.removed]
                shown = () if is_partial else [name for name in change.removed if name in queries.names]
                for row, own in self._hits(decisions, (change, is_partial), filed, queries, [*kept, *shown]):
                    hits.setdefault(row, []).extend(own)
        equal: dict[Input, list[int]] = {}
        if hits:
            read = list(dict.fromkeys([*names, *(name for name in self.former if name in queries.names)]))
            inputs = self._normaliser.inputs(queries.take(np.array(list(hits)), read), read)
            for row, whole in zip(hits, inputs, strict=True):
                equal.setdefault(whole, []).append(row)
        return [(rows, _fitting(whole, hits[rows[0]])) for whole, rows in equal.items()]


def _fitting(whole: Input, hits: Sequence[_Hit]) -> dict[int, tuple[Decision, Fit]]:
    found = {}
    for number, decision, removed, own in hits:
        shown = _only(whole, removed)
        found[number] = decision, Fit.SAME if shown == own else Fit.UNKNOWN if shown < own else Fit.DIFFERENT
    return {number: found[number] for number in sorted(found)}
