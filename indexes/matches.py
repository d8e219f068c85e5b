"""The answer to a lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indexes.jit import Bytes, Doubles, Ints

MATCH, REVIEW, NO_MATCH = range(3)
DECISIONS = ("match", "review", "no_match")


@dataclass(frozen=True, eq=False)
class Matches:
    """Input row `i` has `decisions[i]` and the candidates from `offsets[i]` to `offsets[i + 1]`, best first.

    Scores have four decimals, and thresholds were applied to those.
    """

    columns: tuple[str, ...]
    decisions: Bytes
    offsets: Ints
    rows: Ints
    """Row numbers for `take` on the index that answered."""
    similarity: Doubles
    confidence: Doubles
    column_similarity: Doubles
    """One row for each candidate and one column for each of `columns`; NaN where the input is blank."""

    @classmethod
    def concat(cls, parts: Sequence["Matches"]) -> "Matches":
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
        arrays = ("decisions", "rows", "similarity", "confidence", "column_similarity")
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
        return cls(columns=parts[0].columns, offsets=offsets, **joined)
