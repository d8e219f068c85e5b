"""When two inputs are the same: their compared values are equal once normalised."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from likewise_engine.definition import Column, Comparison, Definition
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.tokenise import MOST_CHARACTERS

Input = frozenset[tuple[str, str]]
"""Each column that is compared and not blank, with its normalised value."""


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
        rows = zip(*(self.texts(table, name) for name in names), strict=True)
        return [frozenset((name, text) for name, text in zip(names, row, strict=True) if text) for row in rows]

    def likely(
        self, table: Table, rows: Ints, names: Sequence[str], decided: Mapping[str, set[str]]
    ) -> tuple[list[int], list[Input]]:
        """Those of the rows whose every value is blank or among its column's `decided` ones, and their inputs.

        Most rows drop out at the first column, so the others are hardly read.
        """
        for name in names:
            values, column = decided.get(name, ()), table.take(rows, [name])
            if len(column.cells.data) > MOST_CHARACTERS:
                # An exact lookup takes longer values than can be normalised, or have been decided.
                lengths = pc.utf8_length(column.to_arrow().column(0)).fill_null(0).to_numpy()
                short = np.flatnonzero(lengths <= MOST_CHARACTERS)
                rows, column = rows[short], column.take(short)
            rows = rows[[at for at, text in enumerate(self.texts(column, name)) if not text or text in values]]
            if not len(rows):
                return [], []
        return rows.tolist(), self.inputs(table.take(rows, names), names)
