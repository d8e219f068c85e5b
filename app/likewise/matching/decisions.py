"""What an index's decisions come to for each input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from msgspec import Struct

from likewise.matching.decision_inputs import Input, Normaliser
from likewise_engine.definition import Definition
from likewise_engine.tables.table import Table

Key = dict[str, Any]
"""A key by its columns' names, so that it stands for no other row once the index has another key."""

_ROWS_AT_ONCE = 1 << 14


class Decision(Struct, frozen=True):
    """Stored as JSON, which every later version must read."""

    row: dict[str, Any]
    """The compared values as they were given, so that they can be normalised anew."""
    chosen: Key | None
    rejected: list[Key]
    floor: float | None
    """After "none of these": the least similarity of a row that may be offered."""
    by: str | None
    at: datetime


@dataclass(frozen=True, eq=False)
class Verdict:
    chosen: Key | None
    rejected: Sequence[Key]
    floor: float

    @classmethod
    def of(cls, decisions: Iterable[Decision]) -> "Verdict":
        """Rejections add up. Where two decisions disagree, the later one holds."""
        chosen: Key | None = None
        rejected: list[Key] = []
        floor = 0.0
        for decision in decisions:
            if decision.chosen:
                chosen = decision.chosen
            elif decision.floor is not None or chosen in decision.rejected:
                chosen = None
            rejected += decision.rejected
            floor = max(floor, decision.floor or 0)
        return cls(chosen, rejected, floor)


class Verdicts:
    """Lookups read this without a lock: a change only ever replaces a whole verdict."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self._normaliser = definition, Normaliser(definition)
        self._decisions: dict[Input, dict[int, Decision]] = {}
        self._verdicts: dict[Input, Verdict] = {}
        self._values: dict[str, set[str]] = {}

    def inputs(self, rows: Sequence[dict[str, Any]]) -> list[Input]:
        table = Table.from_rows(rows)
        return self._normaliser.inputs(table, table.names) if table.names else [frozenset()] * len(rows)

    def add(self, decisions: dict[int, Decision]) -> None:
        inputs = self.inputs([decision.row for decision in decisions.values()])
        for (number, decision), given in zip(decisions.items(), inputs, strict=True):
            self._decisions.setdefault(given, {})[number] = decision
            for name, text in given:
                self._values.setdefault(name, set()).add(text)
        # A new definition may leave nothing of an input, and blanks never match.
        self._verdicts |= {given: Verdict.of(self._decisions[given].values()) for given in set(inputs) if given}

    def remove(self, number: int, decision: Decision) -> None:
        (given,) = self.inputs([decision.row])
        del self._decisions[given][number]
        if given and self._decisions[given]:
            self._verdicts[given] = Verdict.of(self._decisions[given].values())
        else:
            self._verdicts.pop(given, None)

    def find(self, queries: Table, names: Sequence[str]) -> dict[Verdict, list[int]]:
        """The rows that each verdict is about."""
        found: dict[Verdict, list[int]] = {}
        for start in range(0, len(queries), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(queries)))
            for row, given in zip(*self._normaliser.likely(queries, rows, names, self._values), strict=True):
                if verdict := self._verdicts.get(given):
                    found.setdefault(verdict, []).append(row)
        return found
