"""The answer to a lookup."""

from dataclasses import dataclass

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
