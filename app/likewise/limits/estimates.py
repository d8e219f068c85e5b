"""About how many bytes each stage of a call takes at its peak. docs/limits.md has the measurements."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from likewise_engine.definition import Column

if TYPE_CHECKING:
    # The settings import this module, and must be read before the kernels look for their cache.
    from likewise_engine.tables.table import Table

CELL_OVERHEAD = 9
"""What a table spends on a cell beside its text, even on a null one."""
READING = 3
"""While a table is read, it exists so many times: in parts, as columns and as rows."""
PYTHON_VALUE = 80
"""A decoded value, and its place in a list or a dictionary."""
OPTION_VALUE = 400
"""The same, and what pydantic makes of it or has to say about it."""
GROUPED_FORM = 500
"""The pairs of one distinct row with its neighbours."""
RESOLVED_ROW = 200
"""Its old and its new entity, and the orders that lead from one to the other."""
LISTED_EVENT = 64


def for_build(rows: "Table", columns: Sequence[Column]) -> int:
    offsets, width = rows.cells.offsets, len(rows.names)
    compared = rows.positions([column.name for column in columns])
    text = sum(int((offsets[at + 1 :: width] - offsets[at:-1:width]).sum()) for at in compared[compared >= 0])
    return 100 * len(rows) + 12 * text


def for_candidate(columns: int, explained: bool) -> int:
    return 80 + 16 * columns + 500 * columns * explained
