"""The option `survive`: the columns that its rules read, and the values that they choose."""

from collections.abc import Mapping

import numpy as np

from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import CELL_OVERHEAD, READING
from likewise_engine.definition import Survival
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.survivorship import clean_values
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

OTHERS = "*"
"""Every column that has no rule of its own."""


def ranking_columns(rules: Mapping[str, Survival]) -> list[str]:
    """Those by which rules rank a group's rows."""
    return [rule.column for rule in rules.values() if not isinstance(rule, str)]


def surviving(
    rows: Table, rules: Mapping[str, Survival], groups: Groups, limits: Limits, shown: Ints | None = None
) -> Table:
    """Each row that is `shown` gets its group's values, so one long value in a large group is a large table."""
    shown = np.arange(len(rows)) if shown is None else shown
    sizes, width, leaders = np.diff(rows.cells.offsets), len(rows.names), groups.representative[shown]
    size = CELL_OVERHEAD * len(shown) * len(rules)
    for at, rule in zip(rows.positions(list(rules)), rules.values(), strict=True):
        longest = np.zeros(len(rows), np.int64) if at < 0 else sizes[at::width].copy()
        if rule != "representative":
            np.maximum.at(longest, groups.representative, longest.copy())
        size += int(longest[leaders].sum())
    limits.check_answer(size)
    need("work", READING * size, more=True)
    return clean_values(rows, rules, groups, shown)
