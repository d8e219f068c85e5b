"""Turning input into the rows that an index stores."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa

from likewise.limits import claims
from likewise.limits.caps import Limits
from likewise.limits.estimates import for_build
from likewise.options import GENERATED_KEY, ColumnMap, Reference
from likewise.tables.column_names import adopt, locate
from likewise_engine.definition import Column
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table


def expected_names(definition: Reference) -> list[str]:
    """The columns that input for this definition must have."""
    return [name for name in definition.named if not (definition.generates_keys and name == GENERATED_KEY)]


def stored_rows(
    table: Table,
    has_header: bool,
    definition: Reference,
    limits: Limits,
    stored: Sequence[str] = (),
    mapping: ColumnMap | None = None,
) -> Table:
    """The columns to store, under the index's names. `stored` are those that the index has already."""
    needed = expected_names(definition)
    known = list(dict.fromkeys([*definition.named, *stored]))
    rows = adopt(table, locate(table, needed, known, mapping, has_header))
    named = set(definition.named)
    kept = [name for name in rows.names if definition.include is None or name in named]
    rows = rows.select(list(dict.fromkeys([*kept, *needed])))
    check_compared(rows, definition.columns, limits)
    return rows


def check_compared(rows: Table, columns: Sequence[Column], limits: Limits, positions: Ints | None = None) -> None:
    """`positions` say where the rows are in the input, if they are only some of it."""
    limits.check("compared_columns", len(columns))
    if len(rows.cells.data) <= limits.compared_characters:
        return
    fuzzy = {column.name for column in columns if column.match == "fuzzy"}
    data, offsets, _, width = rows.cells
    cells = np.flatnonzero(np.diff(offsets) > limits.compared_characters)
    for cell in cells[np.array([name in fuzzy for name in rows.names])[cells % width]]:
        characters = len(data[offsets[cell] : offsets[cell + 1]].tobytes().decode())
        row = cell // width if positions is None else positions[cell // width]
        place = f"Row {row + 1}, column {rows.names[cell % width]!r} is too long. "
        limits.check("compared_characters", characters, place)


def building(rows: Table, columns: Sequence[Column]) -> AbstractContextManager[None]:
    """Hold this while an index is built, and commit only after it: it may refuse on entering and on leaving."""
    return claims.building(for_build(rows, columns))


def key_table(keys: Ints) -> Table:
    return Table.from_arrow(pa.table({GENERATED_KEY: keys}))


def with_keys(rows: Table, keys: Ints) -> Table:
    return key_table(keys).beside(rows.select([name for name in rows.names if name != GENERATED_KEY]))
