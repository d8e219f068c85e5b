"""When two inputs are the same: their compared values are equal once normalised."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, repeat

import numpy as np
import pyarrow.compute as pc

from likewise_engine.definition import Column, Comparison, Definition
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.tokenise import MOST_CHARACTERS

Input = frozenset[tuple[str, str]]
"""Each column that is compared and not blank, with its normalised value."""


class Sieve:
    """Tells most values from those of some inputs, by a flag for each hash. The values themselves would be large."""

    _SIZE = 1 << 20

    def __init__(self) -> None:
        self._flags = np.zeros(self._SIZE, np.bool_)

    def _places(self, values: Iterable[tuple[str, str]]) -> Ints:
        return np.fromiter(map(hash, values), np.int64) % self._SIZE

    def add(self, inputs: Iterable[Input]) -> None:
        self._flags[self._places(chain.from_iterable(inputs))] = True

    def passes(self, name: str, texts: Sequence[str]) -> Flags:
        """A blank passes too."""
        return self._flags[self._places(zip(repeat(name), texts))] | ~np.fromiter(map(bool, texts), np.bool_)


@lru_cache(256)
def _plan(column: Column, delimiters: str | None) -> Plan:
    return Plan(Comparison(columns=(column,), delimiters=delimiters))


class Normaliser:
    def __init__(self, definition: Definition) -> None:
        self._columns, self._delimiters = {column.name: column for column in definition.columns}, definition.delimiters
        self._plans: dict[str, Plan] = {}

    def _plan(self, name: str) -> Plan:
        """A column that the index only stores is read as an exact one: without delimiters, it is one word."""
        if name not in self._plans:
            column = self._columns.get(name) or Column(name=name, match="exact")
            plain = Column(name=name, ignore=tuple(sorted(column.ignored)))
            self._plans[name] = _plan(plain, "" if column.match == "exact" else self._delimiters)
        return self._plans[name]

    def texts(self, table: Table, name: str) -> list[str]:
        return self._plan(name).texts(table, 0)

    def inputs(self, table: Table, names: Sequence[str]) -> list[Input]:
        columns = [[(name, text) if text else None for text in self.texts(table, name)] for name in names]
        return [frozenset(filter(None, row)) for row in zip(*columns, strict=True)]

    def likely(self, table: Table, rows: Ints, names: Sequence[str], decided: Sieve) -> tuple[list[int], list[Input]]:
        """Those of the rows whose every value is blank or may be a `decided` one, and their inputs.

        Most rows drop out at the first column, so the others are hardly read.
        """
        for name in names:
            column = table.take(rows, [name])
            if len(column.cells.data) > MOST_CHARACTERS:
                # An exact lookup takes longer values than can be normalised, or have been decided.
                lengths = pc.utf8_length(column.to_arrow().column(0)).fill_null(0).to_numpy()
                short = np.flatnonzero(lengths <= MOST_CHARACTERS)
                rows, column = rows[short], column.take(short)
            rows = rows[decided.passes(name, self.texts(column, name))]
            if not len(rows):
                return [], []
        return rows.tolist(), self.inputs(table.take(rows, names), names)
