"""Repairing UTF-8 that was read in a Western code page, before it is compared. Stored values stay as they are."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise_engine.runtime.arrays import Flags
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.tables.table import Cells, Table
from likewise_engine.tables.utf8 import decode

_HIGH = np.array(
    sorted({ord(each) for page in ("cp1252", "cp1250") for each in bytes(range(0x80, 0xA0)).decode(page, "ignore")})
)


@inner
def is_garbled(before: int, point: int) -> bool:
    """Whether two characters could be the first two bytes of another."""
    if not 0xC2 <= before <= 0xEF or point < 0x80:
        return False
    found = point <= 0xBF
    for high in _HIGH:
        found |= point == high
    return bool(found)


@kernel
def _find_garbled(cells: Cells, column: int, found: Flags) -> None:
    for row in range(len(found)):
        cell, point = row * cells.width + column, 0
        at = i64(cells.offsets[cell])
        while at < cells.offsets[cell + 1] and not found[row]:
            before = point
            point, at = decode(cells.data, at)
            found[row] = is_garbled(before, point)


def repaired(table: Table, names: Sequence[str]) -> Table:
    """The table with these columns repaired, where ftfy finds that they need it."""
    changed = {}
    for column in (table.names.index(name) for name in names if name in table.names):
        found = np.zeros(len(table), np.bool_)
        _find_garbled(table.cells, column, found)
        if found.any():
            # It takes a tenth of a second to import, and few tables need it.
            from ftfy import fix_encoding

            texts = table.take(np.flatnonzero(found), [table.names[column]]).to_arrow().column(0).to_pylist()
            fixed = {text: fix_encoding(text) for text in set(texts)}
            changed[column] = found, pa.array([fixed[text] for text in texts], pa.large_string())
    if not changed:
        return table
    columns = table.to_arrow().columns
    for column, (found, texts) in changed.items():
        columns[column] = pc.replace_with_mask(columns[column].combine_chunks(), pa.array(found), texts)
    return Table.from_arrow(pa.table(columns, names=list(table.names)), table.kinds)
