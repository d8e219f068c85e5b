"""The answer to a lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from likewise_engine.runtime.arrays import Bytes, Doubles, Ints

MATCH, REVIEW, NO_MATCH = range(3)
DECISIONS = ("match", "review", "no_match")


class Pair(Struct):
    """Words that were taken for one another, as they read once normalised."""

    column: str
    input: str
    reference: str
    how: str


class Explanation(Struct, rename={"in_favour": "for"}):
    """Which words were paired, and what spoke for and against the candidate."""

    pairs: list[Pair]
    in_favour: list[str]
    against: list[str]


@dataclass(eq=False, slots=True)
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
    explanations: list[Explanation] | None = None
    """One for each candidate, if they were asked for."""

    @classmethod
    def concat(cls, parts: Sequence["Matches"]) -> "Matches":
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
        arrays = ("decisions", "rows", "similarity", "confidence", "column_similarity")
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
        told = None if parts[0].explanations is None else [each for part in parts for each in part.explanations or ()]
        return cls(columns=parts[0].columns, offsets=offsets, explanations=told, **joined)
