"""A hash of what an input reads as, by which the few rows that may have been decided are told from all others."""

import numpy as np

from likewise_engine.runtime.arrays import Flags, Hashes
from likewise_engine.runtime.intrinsics import extend, mix
from likewise_engine.runtime.jit import fixed_kernel
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import Rows, two_rows


def hash_inputs(plans: list[tuple[Plan, Hashes]], table: Table) -> Hashes:
    """The sum of a hash for each cell that is not blank, or 0 for a row that is too long to read.

    Each plan comes with a seed for each of its columns.
    """
    hashes, too_long = np.zeros(len(table), np.uint64), np.zeros(len(table), np.bool_)
    for plan, seeds in plans:
        _add_hashes(plan.reader(table), seeds, two_rows(), hashes, too_long)
    return hashes


@fixed_kernel
def _add_hashes(reader: Reader, seeds: Hashes, rows: Rows, hashes: Hashes, too_long: Flags) -> None:
    row = rows[0]
    for number in range(len(hashes)):
        if too_long[number] or read_row(reader, number, row) >= 0:
            hashes[number], too_long[number] = 0, True
            continue
        for column in range(len(seeds)):
            start, stop, text = row.start[row.first[column]], row.start[row.first[column + 1]], seeds[column]
            for at in range(start, stop):
                text = extend(text, row.chars[at])
            if start < stop:
                hashes[number] += mix(text)
