"""Checking what people have decided, and remembering it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from likewise.catalog.catalog import Catalog
from likewise.catalog.decision_store import as_keys
from likewise.catalog.entry import Entry
from likewise.errors import ServiceError
from likewise.limits.caps import Limits
from likewise.matching.decided_rows import anchored, find_keys
from likewise.matching.decisions import DECISIONS_AT_ONCE, Decision, Decisions, Key, Verdicts, encode
from likewise.matching.operations import about
from likewise.matching.search import search, spread_of
from likewise.options import ColumnMap, FuzzyLookup, WithMap
from likewise.tables.column_names import Inputs, known_name, locate, pick
from likewise_engine.definition import ExactOptions, Model, Name
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.tables.table import Table

_DRIFT = 0.1
"""Similarities move a little with each build, so the rows this close below the best are rejected by their keys."""
_FEW, _MOST_REJECTED = 20, 1000
_MOST_KEYS = 1000


class NewDecision(Model):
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


class Decide(WithMap):
    """Decisions to remember."""

    spreads: ClassVar[bool] = True
    decisions: tuple[NewDecision, ...] = Field(max_length=100_000)
    on: tuple[Name, ...] | None = Field(
        None, min_length=1, description="As in the lookups that they are for. Default: the index's `columns`."
    )


def remember(catalog: Catalog, name: str, options: Decide, limits: Limits) -> Decisions:
    """All or nothing."""
    with catalog.writing(name):
        entry = catalog.get(name)
        index, decisions = entry.index, list[bytes]()
        on = tuple(dict.fromkeys(known_name(column, index.names) for column in options.on or index.definition.names))
        limits.check("compared_columns", len(on))
        checker = _Checker(entry, on, options.map)
        retried = catalog.decisions.retried(entry.record, {new.retry_key for new in options.decisions})
        made = {each.retry_key for each in retried.values()}
        given = [(number, new) for number, new in enumerate(options.decisions, 1) if new.retry_key not in made]
        for start in range(0, len(given), DECISIONS_AT_ONCE):
            decisions += map(encode, checker.numbered(given[start : start + DECISIONS_AT_ONCE]))
        return Decisions(retried.stored | catalog.decisions.add(entry.record, decisions).stored)


class _Checker:
    """Each call of the engine costs as much as a hundred decisions in it, so many are checked at once."""

    def __init__(self, entry: Entry, on: tuple[str, ...], mapping: ColumnMap | None) -> None:
        self._entry, self._index, self._on, self._mapping = entry, entry.index, on, mapping
        self._spread, self._reader = spread_of(entry.index, mapping, on), Verdicts(entry.index.definition)
        self._now = datetime.now(UTC).replace(microsecond=0)
        self._located: dict[tuple[object, ...], Inputs] = {}

    def numbered(self, given: Sequence[tuple[int, NewDecision]]) -> list[Decision]:
        """An error names the first faulty decision, which is found by halving."""
        decisions, half = [new for _, new in given], len(given) // 2
        if not half:
            with about(f"Decision {given[0][0]}"):
                return self._checked(decisions)
        try:
            return self._checked(decisions)
        except (InvalidInput, ServiceError):
            return self.numbered(given[:half]) + self.numbered(given[half:])

    def _checked(self, given: Sequence[NewDecision]) -> list[Decision]:
        of_inputs = iter(self._of_inputs([new for new in given if new.row is not None]))
        return anchored([self._constraint(new) if new.row is None else next(of_inputs) for new in given], self._index)

    def _constraint(self, new: NewDecision) -> Decision:
        self._entry.resolving()
        return _constraint(self._index, new, self._now)

    def _row(self, given: dict[str, Any]) -> dict[str, Any]:
        # Which field is which column depends only on the names, and on which of them are null.
        shape = (*given, *[value is None for value in given.values()])
        if (found := self._located.get(shape)) is None:
            found = locate(Table.from_rows([given]), self._on, self._index.names, self._mapping, has_header=False)
            found = self._located[shape] = {name: found[name] for name in self._on if name in found}
        return {name: _value(given, inputs) for name, inputs in found.items()}

    def _of_inputs(self, given: Sequence[NewDecision]) -> list[Decision]:
        index, on, rows = self._index, self._on, [self._row(new.row or {}) for new in given]
        if not all(self._reader.inputs(rows)):
            raise InvalidInput(
                f"The row is blank in {', '.join(map(repr, on))}. Give a value, or name other columns in `on`."
            )
        is_not = [[_key(index, value) for value in new.is_not] for new in given]
        rejected_rows = iter(find_keys(index, [key for keys in is_not for key in keys]).tolist())
        chosen_rows = find_keys(index, [_key(index, new.chosen) for new in given if new.chosen is not None]).tolist()
        if -1 in chosen_rows:
            raise InvalidInput("The index has no row with the key in `is`. Use a candidate's `key`.")
        closest = iter(
            _closest(index, [row for row, new in zip(rows, given, strict=True) if new.none], on, self._mapping)
        )
        chosen, found = iter(chosen_rows), []
        for new, keys in zip(given, is_not, strict=True):
            own = list(islice(rejected_rows, len(keys)))
            if (chosen_row := None if new.chosen is None else next(chosen)) in own:
                raise InvalidInput("The key in `is` is also in `is_not`. Keep one.")
            close, floor = next(closest) if new.none else ([], None)
            # A rejected row may have been deleted meanwhile, and may come back.
            absent = [key for key, at in zip(keys, own, strict=True) if at < 0]
            found.append((chosen_row, sorted({*own, *close} - {-1}), absent, floor))
        named = sorted({*chosen_rows, *(row for _, rejected, _, _ in found for row in rejected)})
        key_of = dict(zip(named, as_keys(index.take(np.array(named, np.int64), index.definition.key)), strict=True))
        return [
            Decision(
                row,
                None if chosen_row is None else key_of[chosen_row],
                [key_of[each] for each in rejected] + absent,
                floor,
                new.by,
                self._now,
                on,
                spread=self._spread,
                retry_key=new.retry_key,
            )
            for row, new, (chosen_row, rejected, absent, floor) in zip(rows, given, found, strict=True)
        ]


def _value(row: dict[str, Any], inputs: tuple[str, ...]) -> object:
    return _exact(row[inputs[0]]) if len(inputs) == 1 else pick(Table.from_rows([row]), {"": inputs}).values()[0]


def _exact(value: object) -> object:
    """A number as it will come back from the store."""
    return Decimal(str(value)) if isinstance(value, float) else value


def _constraint(index: Index, new: NewDecision, now: datetime) -> Decision:
    field, given = ("together", new.together) if new.together else ("apart", new.apart or ())
    rows = find_keys(index, [_key(index, value) for value in given])
    if rows.min() < 0:
        raise InvalidInput(
            f"The index has no row with key number {rows.argmin() + 1} in `{field}`. Use a member's `key`."
        )
    if len(np.unique(rows)) < len(rows):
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
    return dict(zip(names, map(_exact, values), strict=True))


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
