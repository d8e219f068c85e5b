"""Finding rows by their key, and refusing keys that are blank or repeated."""

from collections.abc import Sequence

import numpy as np

from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.runtime.arrays import Flags, Hashes, Ids, Ints
from likewise_engine.runtime.intrinsics import ZERO
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.tables.equality import hash_bytes, same_bytes, span
from likewise_engine.tables.postings import UNUSED, Builder, entry, find, item
from likewise_engine.tables.table import Cells, Table


def hash_rows(table: Table, names: Sequence[str]) -> Hashes:
    """A hash of each row's values in these columns; 0 where one is blank."""
    hashes, positions = np.zeros(len(table), np.uint64), table.positions(names)
    if positions.min() >= 0:
        _hash_rows(table.cells, positions, hashes)
    return hashes


def file_hashes(hashes: Hashes) -> Ids:
    """Postings from each hash but 0 to its rows."""
    builder = Builder(len(hashes), len(hashes))
    _entries(hashes, builder.head, builder.entries)
    return builder.finish()


def check_keys(rows: Table, key: Sequence[str]) -> Ids:
    """Gives the postings from keys to rows."""
    for name in key:
        if len(rows) and name not in rows.names:
            raise UnknownColumn(name, rows.names, "The key cannot be read: the table")
    hashes, label = hash_rows(rows, key), ", ".join(map(repr, key))
    if not hashes.all():
        raise InvalidInput(f"Row {np.argmin(hashes) + 1} has a blank key ({label}). Give every row a key of its own.")
    postings = file_hashes(hashes)
    ordered = np.sort(hashes)
    if (ordered[1:] == ordered[:-1]).any():
        firsts = find_rows(rows, postings, np.ones(len(rows), np.bool_), rows, key)
        for row in np.flatnonzero(firsts != np.arange(len(rows)))[:1]:
            raise InvalidInput(
                f"Row {row + 1} repeats the key of row {firsts[row] + 1} ({label}). Give every row a key of its own."
            )
    return postings


def find_rows(table: Table, postings: Ids, live: Flags, wanted: Table, key: Sequence[str]) -> Ints:
    """For each wanted key, the first live row that has it, or -1."""
    found = np.full(len(wanted), -1, np.int64)
    if len(table):
        hashes = hash_rows(wanted, key)
        _find_rows(
            table.cells, table.positions(key), postings, live, wanted.cells, wanted.positions(key), hashes, found
        )
    return found


@kernel
def _hash_rows(cells: Cells, positions: Ints, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        value = ZERO
        for position in positions:
            start, end = span(cells, row * cells.width + position)
            if start == end:
                value = ZERO
                break
            value = hash_bytes(value, cells.data, start, end)
        hashes[row] = value


@kernel
def _entries(hashes: Hashes, head: Ids, entries: Hashes) -> None:
    for row in range(len(hashes)):
        entries[row] = entry(head, hashes[row], row) if hashes[row] else UNUSED


@inner
def _same_key(cells: Cells, positions: Ints, row: int, wanted: Cells, wanted_positions: Ints, other: int) -> bool:
    for at in range(len(positions)):
        start, end = span(cells, row * cells.width + positions[at])
        other_start, other_end = span(wanted, other * wanted.width + wanted_positions[at])
        if not same_bytes(cells.data, start, end, wanted.data, other_start, other_end):
            return False
    return True


@kernel
def _find_rows(
    cells: Cells,
    positions: Ints,
    postings: Ids,
    live: Flags,
    wanted: Cells,
    wanted_positions: Ints,
    hashes: Hashes,
    found: Ints,
) -> None:
    for other in range(len(hashes)):
        start, stop = find(postings, hashes[other]) if hashes[other] else (0, 0)
        for at in range(start, stop):
            row = item(postings, at)
            if live[row] and _same_key(cells, positions, row, wanted, wanted_positions, other):
                found[other] = row
                break
