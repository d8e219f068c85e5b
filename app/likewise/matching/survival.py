"""The option `survive`: the values that its rules choose."""

from collections.abc import Mapping, Sequence

import numpy as np

from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import CELL_OVERHEAD, READING
from likewise.options import OTHERS
from likewise.tables.column_names import find_name
from likewise_engine.definition import Survival
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.survivorship import clean_values
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table


def rules_for(
    survive: Mapping[str, Survival], compared: Sequence[str], others: Sequence[str] = ()
) -> dict[str, Survival]:
    """The columns that have a clean value, with their rules. `others` are those that `*` may name."""
    for_others = survive.get(OTHERS)
    rules: dict[str, Survival] = dict.fromkeys(compared, for_others or "representative")
    rules |= {find_name(name, compared) or name: rule for name, rule in survive.items() if name != OTHERS}
    return rules | {name: for_others for name in others if for_others and name not in rules}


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
