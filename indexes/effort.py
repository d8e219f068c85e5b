"""How far a search goes. The figures were measured on generated tables of a thousand to a million rows."""

from typing import NamedTuple

import numpy as np

from indexes.jit import Records

SMALL = 30_000
"""Up to so many forms, postings stay in the processor's caches and every tier is cheap."""


class Effort(NamedTuple):
    thorough: bool
    """Look for resembling words even when a word is known or has a correction."""
    sure: float
    """A similarity at which later tiers are left out, if the words that agree are also unlikely to do so by chance."""
    pair_budget: int
    word_budget: int
    gram_budget: int
    varied_words: int
    corrections: int
    far_corrections: int
    paired_terms: int
    typed_rivals: int
    corrected_rivals: int
    loose_rivals: int
    least_votes: float
    """As a share of the leader's votes."""

    def record(self) -> Records:
        return np.array([self], [(name, kind) for name, kind in Effort.__annotations__.items()])


QUICK = Effort(False, 0.8, 150, 1000, 600, 6, 4, 8, 24, 4, 6, 6, 0.6)
THOROUGH = Effort(True, 0.97, 300, 2500, 600, 10, 4, 6, 20, 6, 6, 12, 0.3)
PROFILING = QUICK.record()


def effort_for(forms: int, textbook: bool) -> Records:
    if textbook:
        # The tiers rank by another measure than the one that will decide, so they must bring more.
        return THOROUGH._replace(sure=2.0, corrected_rivals=16, loose_rivals=24).record()
    return (THOROUGH if forms <= SMALL else QUICK).record()


def grouping_effort(forms: int) -> Records:
    """A row may have many duplicates, so finding one is no reason to stop."""
    if forms <= SMALL:
        return THOROUGH._replace(sure=2.0, typed_rivals=12).record()
    return QUICK._replace(typed_rivals=8).record()
