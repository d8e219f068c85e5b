"""Counting and cutting a JSON list without decoding it."""

import numpy as np

from likewise_engine.runtime.arrays import Bytes, ConstBytes, Ints
from likewise_engine.runtime.jit import kernel

_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


def split_list(data: Bytes, every: int) -> tuple[int, list[int]]:
    """The number of items of a valid list, and the positions of its brackets and of every so many of its commas."""
    data = data.view()
    data.flags.writeable = False
    cuts = np.zeros(len(data) // (2 * every) + 2, np.int64)
    commas = _commas(data, every, cuts)
    is_empty = not commas and data[1:-1].max(initial=0) <= ord(" ")
    return 0 if is_empty else commas + 1, [*cuts[: commas // every + 1].tolist(), len(data) - 1]


@kernel
def _commas(data: ConstBytes, every: int, cuts: Ints) -> int:
    count = depth = at = 0
    while at < len(data):
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte == _COMMA and depth == 1:
            count += 1
            if count % every == 0:
                cuts[count // every] = at
        else:
            depth += (byte == _OPEN_LIST) + (byte == _OPEN_OBJECT) - (byte == _CLOSE_LIST) - (byte == _CLOSE_OBJECT)
        at += 1
    return count
