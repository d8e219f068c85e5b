"""How steadily a table's near neighbours share each word, from -1 to 1.

The word that names a thing is in all of its rows, while "new" or "black" comes and goes. A number counts also with
each word beside it, as a *designation*, since 7 says little and 7D says all.
The table holds, by a word's
hash, 24 further bits of that hash above the value.
"""

import numpy as np

from likewise_engine.knowledge.traits import NUMERIC
from likewise_engine.runtime.arrays import Doubles, Hash, Hashes, Ids, Ints, Record
from likewise_engine.runtime.intrinsics import ZERO, i64, mix, u64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.text.tokenise import AFTER_BREAK

_SLOTS = 1 << 16
NO_STEADINESS: Ids = np.zeros(1, np.uint32)


@inner
def steadiness_of(table: Ids, text: Hash) -> float:
    key = mix(text)
    entry = i64(table[i64(key >> u64(32)) & (len(table) - 1)])
    return ((entry & 0xFF) - 128) / 127 if entry >> 8 == i64(key & u64(0xFFFFFF)) else 0.0


@inner
def designation(row: Record, word: int) -> Hash:
    """The hash of a word that is not its cell's first together with the one before, or 0 if they are no designation."""
    if row.gap[word] == AFTER_BREAK or not (row.traits[word] | row.traits[word - 1]) & NUMERIC:
        return ZERO
    return mix(row.hash[word - 1]) + row.hash[word]


@inner
def has_designation(row: Record, column: int, other: Record, word: int) -> bool:
    """Whether a cell has the other row's designation that ends at this word."""
    found = False
    for at in range(row.first[column] + 1, row.first[column + 1]):
        found |= row.hash[at] == other.hash[word] and row.hash[at - 1] == other.hash[word - 1]
    return found


def file_steadiness(hashes: Hashes, values: Doubles) -> Ids:
    """Of two words for one slot, the earlier is kept."""
    table = np.zeros(_SLOTS, np.uint32)
    _file(table, hashes, np.round(values * 127).astype(np.int64) + 128)
    return table


@kernel
def _file(table: Ids, hashes: Hashes, values: Ints) -> None:
    for at in range(len(hashes) - 1, -1, -1):
        key = mix(hashes[at])
        table[i64(key >> u64(32)) & (len(table) - 1)] = i64(key & u64(0xFFFFFF)) << 8 | values[at]
