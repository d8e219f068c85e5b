"""Checking what people have decided, and remembering it."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from likewise.catalog.catalog import Catalog
from likewise.catalog.decision_store import as_keys
from likewise.limits.caps import Limits
from likewise.matching.decided_rows import anchored, find_keys
from likewise.matching.decisions import Decision, Key, Verdicts
from likewise.matching.operations import about
from likewise.matching.search import search, spread_of
from likewise.options import ColumnMap, FuzzyLookup, WithMap
from likewise.state.store import Record
from likewise.tables.column_names import known_name, locate, pick
from likewise_engine.definition import ExactOptions, Model, Name
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints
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


def remember(catalog: Catalog, name: str, options: Decide, limits: Limits) -> dict[int, Decision]:
    """All or nothing."""
    with catalog.writing(name):
        entry = catalog.get(name)
        index, now, decisions = entry.index, datetime.now(UTC).replace(microsecond=0), []
        on = tuple(dict.fromkeys(known_name(column, index.names) for column in options.on or index.definition.names))
        limits.check("compared_columns", len(on))
        spread_of(index, options.map, on)
        reader, retried = Verdicts(index.definition), _retried(catalog, entry.record, options)
        made = {each.retry_key for each in retried.values()}
        for number, new in enumerate(options.decisions, 1):
            if new.retry_key in made:
                continue
            with about(f"Decision {number}"):
                if new.row is None:
                    entry.resolving()
                    decisions.append(_constraint(index, new, now))
                    continue
                found = locate(Table.from_rows([new.row]), on, index.names, options.map, has_header=False)
                row = {name: _value(new.row, found[name]) for name in on if name in found}
                if not reader.inputs([row])[0]:
                    raise InvalidInput(
                        f"The row is blank in {', '.join(map(repr, on))}. Give a value, or name other columns in `on`."
                    )
                decisions.append(_decision(index, on, options.map, row, new, now))
        return retried | catalog.decisions.add(entry.record, anchored(decisions, index))


def _retried(catalog: Catalog, record: Record, options: Decide) -> dict[int, Decision]:
    keys = {new.retry_key for new in options.decisions} - {None}
    return {n: each for n, each in catalog.decisions.listed(record).items() if each.retry_key in keys} if keys else {}


def _value(row: dict[str, Any], inputs: tuple[str, ...]) -> object:
    return _exact(row[inputs[0]]) if len(inputs) == 1 else pick(Table.from_rows([row]), {"": inputs}).values()[0]


def _exact(value: object) -> object:
    """A number as it will come back from the store."""
    return Decimal(str(value)) if isinstance(value, float) else value


def _decision(
    index: Index, on: tuple[str, ...], mapping: ColumnMap | None, row: dict[str, Any], new: NewDecision, now: datetime
) -> Decision:
    chosen, floor = None, None
    # A rejected row may have been deleted meanwhile, and may come back.
    rejected = [_key(index, value) for value in new.is_not]
    rows = find_keys(index, rejected)
    rejected = [key for key, at in zip(rejected, rows, strict=True) if at < 0]
    if new.chosen is not None:
        found = find_keys(index, [_key(index, new.chosen)])
        if found[0] < 0:
            raise InvalidInput("The index has no row with the key in `is`. Use a candidate's `key`.")
        if found[0] in rows:
            raise InvalidInput("The key in `is` is also in `is_not`. Keep one.")
        (chosen,) = as_keys(index.take(found, index.definition.key))
    if new.none:
        closest, floor = _closest(index, Table.from_rows([row]), on, mapping)
        rows = np.concatenate([rows, closest])
    rejected = [*as_keys(index.take(np.unique(rows[rows >= 0]), index.definition.key)), *rejected]
    return Decision(
        row, chosen, rejected, floor, new.by, now, on, spread=spread_of(index, mapping, on), retry_key=new.retry_key
    )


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
    values = value if isinstance(value, list) else [value]
    if len(values) != len(names) or any(part is None or isinstance(part, list | dict) for part in values):
        shape = "a text or a number" if len(names) == 1 else f"a list of {len(names)} values"
        raise InvalidInput(f"A key of this index ({', '.join(names)}) is {shape}. Use a candidate's `key`.")
    return dict(zip(names, map(_exact, values), strict=True))


def _closest(index: Index, query: Table, on: tuple[str, ...], mapping: ColumnMap | None) -> tuple[Ints, float]:
    """The rows that are most like the input, and a similarity that only a later, closer row can have.

    Rejecting only the candidates that a person saw would bring up the next ones, and perhaps as a `match`.
    """
    kind = FuzzyLookup if set(on) <= set(index.definition.names) else ExactOptions
    for limit in (_FEW, _MOST_REJECTED):
        more: dict[str, Any] = {"ignore_case": True} if kind is ExactOptions else {"map": mapping}
        found = search(index, query, kind(on=on, limit=limit, **more))
        best = float(found.similarity.max(initial=0))
        close = found.rows[found.similarity >= best - _DRIFT]
        if len(close) < limit:
            break
    return close, min(round(best + 0.0001, 4), 1.0)
