"""Checking what people have decided, and remembering it."""

from collections.abc import Callable, Sequence, Set
from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import Annotated, Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from msgspec import Raw
from pydantic import ConfigDict, Field, SkipValidation, TypeAdapter, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from likewise.catalog.catalog import Catalog
from likewise.catalog.decision_store import as_keys
from likewise.catalog.entry import Entry
from likewise.errors import ServiceError, explain
from likewise.formats.json_reader import decode_items
from likewise.limits.caps import Limits
from likewise.matching.decided_rows import anchored, digests, find_keys
from likewise.matching.decision_inputs import Normaliser
from likewise.matching.decisions import DECISIONS_AT_ONCE, Decision, Decisions, Key, stored_part
from likewise.matching.operations import about
from likewise.matching.search import search, spread_of
from likewise.options import ColumnMap, FuzzyLookup, WithMap
from likewise.tables.column_names import Inputs, known_name, locate, pick
from likewise_engine.definition import ExactOptions, Name
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Hashes, Ints, distinct
from likewise_engine.tables.table import Table

_DRIFT = 0.1
"""Similarities move a little with each build, so the rows this close below the best are rejected by their keys."""
_FEW, _MOST_REJECTED = 20, 1000
_MOST_KEYS, _MOST_DECISIONS = 1000, 100_000


# A model would be three objects for each decision, and take three times as long.
@dataclass(slots=True, config=ConfigDict(extra="forbid"))
class NewDecision:
    """What one input is or is not, or which rows are one entity or are not. A key of several columns is a list."""

    row: dict[str, Any] | None = Field(None, description="The input, as a lookup takes it.")
    chosen: Any = Field(None, alias="is", description="The key of the row that it is.")
    is_not: tuple[Any, ...] = Field((), max_length=_MOST_REJECTED, description="The keys of rows that it is not.")
    none: bool = Field(False, description="It is none of the rows that the index has now.")
    together: tuple[Any, ...] | None = Field(
        None, min_length=2, max_length=_MOST_KEYS, description="In place of an input: the keys of one entity's rows."
    )
    apart: tuple[Any, ...] | None = Field(
        None, min_length=2, max_length=_MOST_KEYS, description="The same for rows of which no two are one entity."
    )
    by: str | None = Field(None, max_length=200, description="Who decided.")
    retry_key: str | None = Field(
        None, min_length=1, max_length=64, description="If a stored decision has it, that is given and none is made."
    )

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        of_input = self.chosen is not None or bool(self.is_not) or self.none
        if self.together or self.apart:
            if of_input or self.row is not None or (self.together and self.apart):
                raise ValueError("give `together` or `apart` alone, in a decision of its own")
        elif self.row is None:
            raise ValueError("give `row`, `together` or `apart`")
        elif not of_input:
            raise ValueError("give `is`, `is_not` or `none`")
        if self.chosen is not None and self.none:
            raise ValueError("give either `is` or `none`")
        return self


_read_decisions = TypeAdapter(list[NewDecision]).validate_python


class Decide(WithMap):
    """Decisions to remember."""

    spreads: ClassVar[bool] = True
    decisions: SkipValidation[Annotated[tuple[NewDecision, ...], Field(max_length=_MOST_DECISIONS)]]
    """They come undecoded, and are read a part at a time: the memory of so many objects would not come back."""
    on: tuple[Name, ...] | None = Field(
        None, min_length=1, description="As in the lookups that they are for. Default: the index's `columns`."
    )


def remember(
    catalog: Catalog, name: str, options: Decide, limits: Limits, show: Callable[[Index, list[Decision]], None]
) -> tuple[Decisions, Ints]:
    """All or nothing. Gives those that were stored before, by their `retry_key`, and the ids of the new ones.

    `show` gets the new ones a part at a time and before any is stored, while they are objects.
    """
    given = cast(Sequence[Raw] | str, options.decisions)
    if isinstance(given, str) or len(given) > _MOST_DECISIONS:
        raise InvalidInput(f"The option 'decisions' must be a list in the body, of at most {_MOST_DECISIONS:,} items.")
    with catalog.writing(name):
        entry = catalog.get(name)
        index = entry.index
        on = tuple(dict.fromkeys(known_name(column, index.names) for column in options.on or index.definition.names))
        limits.check("compared_columns", len(on))
        checker = _Checker(entry, on, options.map, catalog.decisions.retry_keys(entry.record))
        parts, hashes = [], [np.empty(0, np.uint64)]
        for at in range(0, len(given), DECISIONS_AT_ONCE):
            for checked in checker.numbered(given[at : at + DECISIONS_AT_ONCE], at + 1):
                show(index, checked.decisions)
                parts.append(stored_part(checked.decisions))
                hashes.append(checked.hashes)
        retried = catalog.decisions.retried(entry.record, checker.retried)
        return retried, catalog.decisions.add(entry.record, index, parts, np.concatenate(hashes))


class _Checked(NamedTuple):
    decisions: list[Decision]
    hashes: Hashes
    """Of their inputs; 0 for one that has none."""


class _Rejection(NamedTuple):
    rows: list[int]
    absent: list[Key]
    """A rejected row may have been deleted meanwhile, and may come back."""
    floor: float | None


class _Checker:
    """Each call of the engine costs as much as a hundred decisions in it, so many are checked at once."""

    def __init__(
        self, entry: Entry, on: tuple[str, ...], mapping: ColumnMap | None, retry_keys: Set[str | None]
    ) -> None:
        self._retry_keys, self.retried = retry_keys, set[str | None]()
        """Those of the stored decisions, and which of them have come again."""
        self._numbers: dict[str, int] = {}
        """The first decision of the request with each `retry_key`. Halving reads it again, and must not skip it."""
        self._entry, self._index, self._on, self._mapping = entry, entry.index, on, mapping
        self._spread, self._normaliser = spread_of(entry.index, mapping, on), Normaliser(entry.index.definition)
        self._now = datetime.now(UTC).replace(microsecond=0)
        self._located: dict[tuple[object, ...], Inputs | None] = {}
        """None where a row is kept as it is."""

    def numbered(self, given: Sequence[Raw], first: int) -> list[_Checked]:
        """An error names the first faulty decision, which is found by halving."""
        if not (half := len(given) // 2):
            with about(f"Decision {first}"):
                return [self._checked(self._new(given, first))]
        try:
            return [self._checked(self._new(given, first))]
        except (InvalidInput, ServiceError):
            return self.numbered(given[:half], first) + self.numbered(given[half:], first + half)

    def _new(self, given: Sequence[Raw], first: int) -> list[NewDecision]:
        try:
            read = _read_decisions(decode_items(given, "It must be an object"))
        except ValidationError as error:
            raise InvalidInput(explain(error, "field", [], within=1)) from None
        self.retried |= {new.retry_key for new in read} & self._retry_keys
        return [
            new
            for number, new in enumerate(read, first)
            if not new.retry_key
            or (new.retry_key not in self.retried and self._numbers.setdefault(new.retry_key, number) == number)
        ]

    def _checked(self, given: Sequence[NewDecision]) -> _Checked:
        places, hashes = [at for at, new in enumerate(given) if new.row is not None], np.zeros(len(given), np.uint64)
        decisions, hashes[places] = self._of_inputs([given[at] for at in places])
        of_inputs = iter(decisions)
        return _Checked([self._constraint(new) if new.row is None else next(of_inputs) for new in given], hashes)

    def _constraint(self, new: NewDecision) -> Decision:
        self._entry.resolving()
        return anchored([_constraint(self._index, new, self._now)], self._index)[0]

    def _row(self, given: dict[str, Any]) -> dict[str, Any]:
        # Which field is which column depends only on the names, and on which of them are null.
        if (shape := (*given, *map(type, given.values()))) not in self._located:
            found = locate(Table.from_rows([given]), self._on, self._index.names, self._mapping, has_header=False)
            found = {name: found[name] for name in self._on if name in found}
            is_plain = list(found.items()) == [(name, (name,)) for name in given]
            self._located[shape] = None if is_plain else found
        located = self._located[shape]
        return given if located is None else {name: _value(given, inputs) for name, inputs in located.items()}

    def _of_inputs(self, given: Sequence[NewDecision]) -> _Checked:
        index, on, rows = self._index, self._on, [self._row(new.row or {}) for new in given]
        table = Table.from_rows(rows, on)
        if not (hashes := self._normaliser.hashes(table, on)).all():
            self._normaliser.check_lengths(table)
            raise InvalidInput(
                f"The row is blank in {', '.join(map(repr, on))}. Give a value, or name other columns in `on`."
            )
        chosen = find_keys(index, [_key(index, new.chosen) for new in given if new.chosen is not None]).tolist()
        if -1 in chosen:
            raise InvalidInput("The index has no row with the key in `is`. Use a candidate's `key`.")
        rejecting = [at for at, new in enumerate(given) if new.is_not or new.none]
        found = self._rejections([given[at] for at in rejecting], [rows[at] for at in rejecting])
        rejections, chosen_rows = dict(zip(rejecting, found, strict=True)), iter(chosen)
        named = np.array([*{-1, *chosen, *(row for each in found for row in each.rows)}])
        key_of = dict(zip(named.tolist(), as_keys(index.take(named, index.definition.key)), strict=True))
        defined, decisions = index.definition.names, []
        seen_of = dict(zip(named.tolist(), digests(index, named, defined), strict=True))
        for at, (row, new) in enumerate(zip(rows, given, strict=True)):
            key, rejected, floor, seen = None, [], None, []
            if new.chosen is not None:
                key, seen = key_of[chosen_row := next(chosen_rows)], [seen_of[chosen_row]]
            if rejection := rejections.get(at):
                if key and chosen_row in rejection.rows:
                    raise InvalidInput("The key in `is` is also in `is_not`. Keep one.")
                rejected, floor = [key_of[each] for each in rejection.rows] + rejection.absent, rejection.floor
                seen += [seen_of[each] for each in rejection.rows] + [seen_of[-1]] * len(rejection.absent)
            made = new.by, self._now, on, defined, seen
            decisions.append(Decision(row, key, rejected, floor, *made, spread=self._spread, retry_key=new.retry_key))
        return _Checked(decisions, hashes)

    def _rejections(self, given: Sequence[NewDecision], rows: Sequence[dict[str, Any]]) -> list[_Rejection]:
        index, is_not = self._index, [[_key(self._index, value) for value in new.is_not] for new in given]
        named = iter(find_keys(index, [key for keys in is_not for key in keys]).tolist())
        unknown = [row for row, new in zip(rows, given, strict=True) if new.none]
        closest, rejections = iter(_closest(index, unknown, self._on, self._mapping)), []
        for new, keys in zip(given, is_not, strict=True):
            own, (close, floor) = list(islice(named, len(keys))), next(closest) if new.none else ([], None)
            absent = [key for key, at in zip(keys, own, strict=True) if at < 0]
            rejections.append(_Rejection(sorted({*own, *close} - {-1}), absent, floor))
        return rejections


def _value(row: dict[str, Any], inputs: tuple[str, ...]) -> object:
    return row[inputs[0]] if len(inputs) == 1 else pick(Table.from_rows([row]), {"": inputs}).values()[0]


def _constraint(index: Index, new: NewDecision, now: datetime) -> Decision:
    field, given = ("together", new.together) if new.together else ("apart", new.apart or ())
    rows = find_keys(index, [_key(index, value) for value in given])
    if rows.min() < 0:
        raise InvalidInput(
            f"The index has no row with key number {rows.argmin() + 1} in `{field}`. Use a member's `key`."
        )
    if len(distinct(rows)) < len(rows):
        raise InvalidInput(f"`{field}` names a row twice. List each once.")
    keys = as_keys(index.take(rows, index.definition.key))
    together, apart = (keys, []) if new.together else ([], keys)
    return Decision({}, None, [], None, new.by, now, together=together, apart=apart, retry_key=new.retry_key)


def _key(index: Index, value: object) -> Key:
    names = index.definition.key
    if len(names) == 1 and type(value) in (str, int):
        return {names[0]: value}
    values = value if isinstance(value, list) else [value]
    if len(values) != len(names) or any(part is None or isinstance(part, list | dict) for part in values):
        shape = "a text or a number" if len(names) == 1 else f"a list of {len(names)} values"
        raise InvalidInput(f"A key of this index ({', '.join(names)}) is {shape}. Use a candidate's `key`.")
    return dict(zip(names, values, strict=True))


def _closest(
    index: Index, rows: Sequence[dict[str, Any]], on: tuple[str, ...], mapping: ColumnMap | None, limit: int = _FEW
) -> list[tuple[list[int], float]]:
    """For each input, the rows that are most like it, and a similarity that only a later, closer row can have.

    Rejecting only the candidates that a person saw would bring up the next ones, and perhaps as a `match`.
    """
    if not rows:
        return []
    kind = FuzzyLookup if set(on) <= set(index.definition.names) else ExactOptions
    more: dict[str, Any] = {"ignore_case": True} if kind is ExactOptions else {"map": mapping}
    found, closest = search(index, Table.from_rows(rows, on), kind(on=on, limit=limit, **more)), []
    for row, (start, stop) in zip(rows, pairwise(found.offsets.tolist()), strict=True):
        best = float(found.similarity[start:stop].max(initial=0))
        close = found.rows[start:stop][found.similarity[start:stop] >= best - _DRIFT].tolist()
        if limit == _FEW and len(close) >= limit:
            closest += _closest(index, [row], on, mapping, _MOST_REJECTED)
        else:
            closest.append((close, min(round(best + 0.0001, 4), 1.0)))
    return closest
