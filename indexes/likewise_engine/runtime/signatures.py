"""A kernel's annotations as numba's types."""

from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from numba import from_dtype, types

from likewise_engine.runtime.arrays import READ_ONLY

_PLAIN = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}


def numba_type(annotation: Any) -> Any:
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    if hasattr(kind, "_fields"):
        return types.BaseTuple.from_types([numba_type(each) for each in kind.__annotations__.values()], kind)
    count = next((note for note in notes if isinstance(note, int)), 1)
    if get_origin(kind) is tuple:
        return types.UniTuple(numba_type(get_args(kind)[0]), count)
    dtypes = [note for note in notes if isinstance(note, np.dtype)]
    if kind is Any:
        return from_dtype(*dtypes)
    # `NDArray[T]` is `ndarray[shape, dtype[T]]`, or stays as it is written where numpy makes it a type alias.
    element = get_args(kind)[-1]
    (dtype,) = dtypes or map(np.dtype, get_args(element) or [element])
    return types.Array(from_dtype(dtype), count, "C", readonly=any(note is READ_ONLY for note in notes))


def argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    return tuple(numba_type(each) for name, each in function.__annotations__.items() if name != "return")
