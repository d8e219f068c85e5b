"""When two inputs are the same: their compared values are equal once normalised."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS, Column, Comparison, Definition
from likewise_engine.lookup.hash_inputs import hash_inputs
from likewise_engine.runtime.arrays import Hashes
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan

Input = frozenset[tuple[str, str]]
"""Each column that is compared and not blank, with its normalised value."""

_MOST_PREPARED = 64


@lru_cache(256)
def _plan(columns: tuple[Column, ...], delimiters: str | None) -> Plan:
    return Plan(Comparison(columns=columns, delimiters=delimiters))


class Normaliser:
    def __init__(self, definition: Definition) -> None:
        self._columns, self._delimiters = {column.name: column for column in definition.columns}, definition.delimiters
        self._prepared: dict[tuple[str, ...], list[tuple[Plan, Hashes]]] = {}

    def _plans(self, names: Sequence[str]) -> list[tuple[Plan, Hashes]]:
        """As few as read these columns, each with a seed for each name.

        A column that the index only stores is read as an exact one: without delimiters, it is one word.
        """
        if (plans := self._prepared.get(key := tuple(names))) is None:
            alike: dict[str | None, list[Column]] = {}
            for name in dict.fromkeys(names):
                column = self._columns.get(name) or Column(name=name, match="exact")
                plain = Column(name=name, ignore=tuple(sorted(column.ignored)))
                alike.setdefault("" if column.match == "exact" else self._delimiters, []).append(plain)
            made = [
                _plan(tuple(columns[at : at + MOST_COMPARED_COLUMNS]), delimiters)
                for delimiters, columns in alike.items()
                for at in range(0, len(columns), MOST_COMPARED_COLUMNS)
            ]
            plans = [(plan, np.array(list(map(hash, plan.names))).view(np.uint64)) for plan in made]
            if len(self._prepared) < _MOST_PREPARED:
                self._prepared[key] = plans
        return plans

    def texts(self, table: Table, name: str) -> list[str]:
        ((plan, _),) = self._plans([name])
        return plan.texts(table, 0)

    def inputs(self, table: Table, names: Sequence[str]) -> list[Input]:
        columns = [[(name, text) if text else None for text in self.texts(table, name)] for name in names]
        return [frozenset(filter(None, row)) for row in zip(*columns, strict=True)]

    def hashes(self, table: Table, names: Sequence[str]) -> Hashes:
        """Within a process, equal inputs have equal ones. 0 is for a row that is blank, or too long to be decided."""
        return hash_inputs(self._plans(names), table)

    def check_lengths(self, table: Table) -> None:
        for plan, _ in self._plans(table.names):
            plan.check_lengths(table, 0, len(table))
