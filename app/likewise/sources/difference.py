"""From what was read to the least change that makes an index equal to it."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from likewise.databases.errors import Unusable
from likewise.limits.caps import Limits
from likewise.matching.reference import check_compared
from likewise.options import IndexDefinition
from likewise.state.store import Change
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Flags, Ints, distinct
from likewise_engine.tables.keys import check_keys, hash_rows
from likewise_engine.tables.table import Table

_ROWS_AT_ONCE = 100_000


def check_rows(rows: Table, definition: IndexDefinition, limits: Limits) -> None:
    """These errors reach the log and the status, so unlike those for pushed rows they quote no key."""
    key = ", ".join(map(repr, definition.key_names))
    try:
        check_keys(rows, definition.key_names)
    except InvalidInput:
        if not hash_rows(rows, definition.key_names).all():
            raise Unusable(f"A row of the source has a null or blank key ({key}). Give it one.") from None
        raise Unusable(
            f"The source has a repeated key ({key}); surrounding spaces do not count. "
            "Remove the repeats, or choose another `key`."
        ) from None
    check_compared(rows, definition.columns, limits)


def whole_difference(index: Index, rows: Table) -> Change:
    """`rows` are all that the index is to have."""
    found = index.find(rows)
    return _change(index, rows, found, np.flatnonzero(index.live))


def logged_difference(index: Index, rows: Table, keys: Table) -> Change | None:
    """`rows` are all that have the `keys` now. None if only the whole source can tell what they mean."""
    key = index.definition.key
    if not hash_rows(keys, key).all():
        return None
    logged, found = index.find(keys), index.find(rows)
    touched = distinct(logged[logged >= 0])
    # The database may tell two keys apart that are one here, such as "a" and "a ". The row at hand is then another.
    if not np.isin(touched, logged[_same(index, keys, logged, key)]).all():
        return None
    return _change(index, rows, found, touched)


def _change(index: Index, rows: Table, found: Ints, replaced: Ints) -> Change:
    upserts = rows.take(np.flatnonzero(~_same(index, rows, found, rows.names)))
    return Change(upserts, index.take(replaced[~np.isin(replaced, found)], index.definition.key))


def _same(index: Index, rows: Table, found: Ints, names: Sequence[str]) -> Flags:
    """Whether each row is, byte for byte, the index's row that was found for it."""
    same = found >= 0
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        new, old = rows.slice(span.start, span.stop), index.take(found[span], names)
        same[span] &= (new.kinds == old.kinds).all(axis=1)
        for left, right in zip(new.to_arrow().columns, old.to_arrow().columns, strict=True):
            same[span] &= pc.equal(left, right).fill_null(True).to_numpy()
    return same
