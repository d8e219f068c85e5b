"""The option `survive`: the values that its rules choose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import CELL_OVERHEAD, READING
from likewise.options import OTHERS
from likewise.tables.column_names import find_name
from likewise_engine.definition import Survival
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.survivorship import surviving_rows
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


@dataclass(frozen=True)
class Clean:
    """For each row that is shown, the rows that its group's values come from. They are copied only when asked for."""

    rows: Table
    names: tuple[str, ...]
    leaders: Ints
    chosen: Mapping[str, Ints]
    """For the columns whose rule may not choose the representative."""
    sizes: Ints
    """The bytes that each shown row's values take."""

    def table(self, span: slice = slice(None)) -> Table:
        plain = self.rows.take(self.leaders[span], [name for name in self.names if name not in self.chosen])
        others = (self.rows.take(best[span], [name]) for name, best in self.chosen.items())
        return plain.beside(*others).select(self.names)


def surviving(
    rows: Table, rules: Mapping[str, Survival], groups: Groups, limits: Limits, shown: Ints | None = None
) -> Clean:
    """Each row that is `shown` gets its group's values, so one long value in a large group is a large table."""
    shown, names = np.arange(len(rows)) if shown is None else shown, tuple(rules)
    _, offsets, _, width = rows.cells
    sizes, leaders = np.full(len(shown), CELL_OVERHEAD * len(names)), groups.representative[shown]
    need("work", READING * (overhead := int(sizes.sum())), more=True)
    chosen = dict(surviving_rows(rows, rules, groups, shown))
    for name, at in zip(names, rows.positions(names), strict=True):
        if at >= 0:
            sizes += (offsets[at + 1 :: width] - offsets[at:-1:width])[chosen.get(name, leaders)]
    limits.check_answer(size := int(sizes.sum()))
    need("work", READING * (size - overhead), more=True)
    return Clean(rows, names, leaders, chosen, sizes)
