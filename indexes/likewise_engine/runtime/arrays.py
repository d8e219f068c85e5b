"""The types of the arrays that kernels take.

A kernel is compiled ahead for the types that its annotations name, so those must be exact: an array has one dimension
and can be written unless its type says otherwise, and records come with their dtype, as in `Annotated[Records, ROW]`.
"""

from typing import Annotated, Any, TypeVar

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
Hash = Annotated[Any, np.dtype(np.uint64)]
"""A `np.uint64`. Mixed with a signed number it would become a float, so its constants are `np.uint64` too."""

READ_ONLY = "read-only"
ConstBytes = Annotated[Bytes, READ_ONLY]
ConstInts = Annotated[Ints, READ_ONLY]
Flags2D = Annotated[Flags, 2]
Ids2D = Annotated[Ids, 2]
Smalls2D = Annotated[Smalls, 2]
Smalls3D = Annotated[Smalls, 3]
Ints2D = Annotated[Ints, 2]
Hashes2D = Annotated[Hashes, 2]
Floats2D = Annotated[Floats, 2]
Floats3D = Annotated[Floats, 3]
Doubles2D = Annotated[Doubles, 2]
_Each = TypeVar("_Each")
_Number = TypeVar("_Number", bound=np.integer[Any])
Three = Annotated[tuple[_Each, ...], 3]
"""One for each of an index's segments."""


def distinct(values: NDArray[_Number]) -> NDArray[_Number]:
    """`np.unique`, which since NumPy 2.3 fills a hash table, and then takes a hundred times as long as sorting."""
    ordered, new = np.sort(values), np.ones(len(values), np.bool_)
    new[1:] = ordered[1:] != ordered[:-1]
    return ordered[new]


def among(values: NDArray[_Number], others: NDArray[_Number]) -> Flags:
    """`np.isin` for hashes, on which it calls `np.unique`."""
    if not len(others):
        return np.zeros(values.shape, np.bool_)
    ordered = np.sort(others)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """The numbers of each range, one range after the other."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
