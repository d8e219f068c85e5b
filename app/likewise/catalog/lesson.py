"""What an index has learnt, as the processes that serve it hand it to each other.

It is only a cache. Another version, other weights or another definition pass it over, and learn from the decisions.
"""

import hashlib
import io
from typing import Self

import msgspec
import numpy as np

from likewise_engine.lookup.correction import Correction
from likewise_engine.model.network import load_weights
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.jit import source_stamp


def stamp(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def model_stamp(weights: Records | None) -> str:
    """The same wherever an index gives the same log odds."""
    digest = hashlib.blake2b((load_weights("lookup") if weights is None else weights).tobytes()).hexdigest()
    return stamp(source_stamp(), digest)


class Lesson(msgspec.Struct, frozen=True):
    fits: str = ""
    """A stamp of the model and the definition."""
    basis: str = ""
    """A stamp of the build and the decisions."""
    decisions: int = 0
    arrays: bytes = b""
    """Empty if the decisions have taught nothing that proves better."""

    @classmethod
    def of(cls, fits: str, basis: str, decisions: int, correction: Correction | None) -> Self:
        file = io.BytesIO()
        for array in correction or ():
            np.save(file, array)
        return cls(fits, basis, decisions, file.getvalue())

    def correction(self) -> Correction | None:
        file = io.BytesIO(self.arrays)
        return Correction._make(np.load(file) for _ in Correction._fields) if self.arrays else None
