"""What the operations give, before it has a format."""

from dataclasses import dataclass

import numpy as np

from app.frame import Frame
from indexes.index import Index
from indexes.jit import Doubles, Ints
from indexes.matches import Matches
from indexes.table import Table


@dataclass(slots=True)
class Found:
    rows: Table | Frame
    """The input as it came."""
    index: Index
    matches: Matches
    stale: bool = False


@dataclass(slots=True)
class Grouped:
    rows: Table | Frame
    """The input as it came."""
    keys: Table
    clean: Table
    """For each row, its group's values."""
    representatives: Ints
    scores: Doubles

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.representatives == np.arange(len(self.rows))))
