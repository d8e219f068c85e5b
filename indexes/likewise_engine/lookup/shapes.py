"""An input that has one value for several columns, such as a whole name for the first and the last name."""

from collections.abc import Sequence

import numpy as np

from likewise_engine.runtime.arrays import Ints, Records
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.kinds import ADDRESS, FORMATTED, ORGANISATION, PERSON, PLAIN

Spread = tuple[tuple[str, ...], ...]
"""Each such value's columns, in the order in which it has their parts."""


def joined_columns(plan: Plan, spread: Sequence[Sequence[str]]) -> tuple[Records, Ints | None]:
    """The columns' settings for it, and for each column the one whose similarity it takes.

    The reference's texts are put together, and compared with the value in the first of their columns. A date, a
    telephone number or the like is compared by itself, if the value is one.
    """
    if not any(len(names) > 1 for names in spread):
        return plan.columns, None
    settings, sources = plan.columns.copy(), np.arange(len(plan.names))
    for names in (names for names in spread if len(names) > 1):
        columns = [plan.names.index(name) for name in names]
        formatted = [column for column in columns if plan.readings[column].kind in FORMATTED]
        settings["only_parsed"][formatted] = True
        parts = [column for column in columns if column not in formatted and column not in plan.textbook]
        if len(parts) > 1:
            settings["then"][parts[:-1]], settings["joined"][parts[1:]], sources[parts] = parts[1:], True, parts[0]
            kinds = settings["kind"][parts].tolist()
            settings["kind"][parts[0]] = next(
                (kind for kind in (ADDRESS, ORGANISATION, PERSON) if kind in kinds), PLAIN
            )
            settings["weight"][parts[0]] = settings["weight"][parts].sum()
    return settings, sources
