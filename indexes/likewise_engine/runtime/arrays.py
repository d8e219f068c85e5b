"""The types of the arrays that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ids = NDArray[np.uint32]
Smalls = NDArray[np.int32]
Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Records = NDArray[Any]
Record = Any
"""One element of a structured array. A kernel receives it as a single pointer."""
Hash = Any
"""A `np.uint64`. Mixed with a signed number it would become a float, so its constants are `np.uint64` too."""


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """The numbers of each range, one range after the other."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
