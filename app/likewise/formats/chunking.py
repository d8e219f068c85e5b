"""Cutting an answer into parts, so that it does not count twice in memory and other requests run in between."""

from collections.abc import Iterator, Sequence

import numpy as np

from likewise.limits.claims import need_for_answer
from likewise_engine.runtime.arrays import Ints

_BYTES_AT_ONCE = 1 << 22
_COPIES = 6
"""Of a part, on its way from stored rows to bytes."""


def spans(sizes: Ints, names: Sequence[str], most: int = 1 << 15) -> Iterator[slice]:
    """`sizes` are each line's bytes, and `names` may be written on each. Even an empty table has one part."""
    ends, start = np.cumsum(sizes + sum(map(len, names))), 0
    if not len(ends):
        yield slice(0, 0)
    while start < len(ends):
        before = int(ends[start - 1]) if start else 0
        stop = min(max(int(np.searchsorted(ends, before + _BYTES_AT_ONCE)), start + 1), start + most)
        need_for_answer("writing", _COPIES * (int(ends[stop - 1]) - before))
        yield slice(start, stop)
        start = stop
