"""Running kernels as plain Python, under NUMBA_DISABLE_JIT=1, so that a debugger can step through them.

Compiled code widens each number that it reads, cuts each one that it writes, and has a record's fields as attributes.
These views of a kernel's arguments do the same.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np


def _read(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_read, value))
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, np.floating):
        return np.float64(value)
    return value.item() if isinstance(value, np.generic) and not isinstance(value, np.uint64) else value


class _Array(np.ndarray[Any, Any]):
    def __getitem__(self, at: Any) -> Any:
        return _read(super().__getitem__(int(at) if isinstance(at, bool) else at))

    def __setitem__(self, at: Any, value: Any) -> None:
        super().__setitem__(at, np.asarray(value).astype(self.dtype))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


class _Record:
    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getattr__(self, name: str) -> Any:
        return _read(self._fields[name])

    def __setattr__(self, name: str, value: Any) -> None:
        self._fields[name] = np.asarray(value).astype(self._fields.dtype[name])


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: object) -> Any:
        # Hashes overflow on purpose.
        with np.errstate(all="ignore"):
            return function(*_read(arguments))

    return call
