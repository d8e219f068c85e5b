"""How far a search goes. The figures were measured on generated tables of a thousand to a million rows."""

from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Records

SMALL = 30_000
"""Up to so many forms, postings stay in the processor's caches and every tier is cheap."""


class Effort(NamedTuple):
    thorough: bool
    """Look for resembling words even when a word is known or has a correction."""
    sure: float
    sure_weight: float
    """Later tiers are left out at similarity `sure`, if the equal words have this weight. 1 singles out a row."""
    enough: float
    """The loose tier is left out when the known words of a row of several columns have this weight."""
    enough_as_typed: float
    """The same for the corrections."""
    doubted_rows: int
    """The corrections are never left out for a word that fewer rows have. In a batch, misspellings repeat."""
    pair_budget: int
    word_budget: int
    gram_budget: int
    varied_words: int
    varied_rows: int
    """A word that more rows have is corrected only in the loose tier."""
    corrections: int
    far_corrections: int
    paired_terms: int
    anchors: int
    """Each pair has one of the first so many terms."""
    typed_rivals: int
    corrected_rivals: int
    loose_rivals: int
    least_worth: float
    """A form needs this share of the input's whole worth in votes, unless it leads."""
    least_reach: float
    """Long lists of pairs are left out unless they could give this share of the leader's votes."""
    least_votes: float
    """As a share of the leader's votes."""

    def record(self) -> Records:
        return np.array([self], [(name, kind) for name, kind in Effort.__annotations__.items()])


QUICK = Effort(
    thorough=False,
    sure=0.75,
    sure_weight=1.25,
    enough=1.5,
    enough_as_typed=2.7,
    doubted_rows=0,
    varied_rows=20,
    anchors=5,
    least_reach=0.65,
    pair_budget=150,
    word_budget=1500,
    gram_budget=600,
    varied_words=6,
    corrections=4,
    far_corrections=8,
    paired_terms=20,
    typed_rivals=4,
    corrected_rivals=6,
    loose_rivals=6,
    least_worth=0.3,
    least_votes=0.65,
)
_EVERY_PAIR = QUICK._replace(varied_rows=1 << 30, anchors=20, least_reach=0.0)
THOROUGH = _EVERY_PAIR._replace(
    thorough=True,
    sure=0.8,
    sure_weight=2.0,
    enough_as_typed=4.0,
    pair_budget=300,
    gram_budget=2500,
    varied_words=10,
    typed_rivals=6,
    loose_rivals=14,
    least_worth=0.15,
    least_votes=0.35,
)
_EVERY_TIER = THOROUGH._replace(sure=2.0, enough=np.inf, enough_as_typed=np.inf)
PROFILING = _EVERY_PAIR.record()


def effort_for(forms: int, textbook: bool) -> Records:
    if textbook:
        # The tiers rank by another measure than the one that will decide, so they must bring more.
        return _EVERY_TIER._replace(least_worth=0.0, loose_rivals=12).record()
    return (THOROUGH if forms <= SMALL else QUICK).record()


def is_easy_batch(forms: int, columns: int) -> bool:
    """Whether a batch is large, and its rows have columns enough for pairs of words to find their duplicates."""
    return forms > SMALL and columns >= 3


def grouping_effort(forms: int, columns: int) -> Records:
    """A row may have many duplicates, so finding one is no reason to stop."""
    if forms <= SMALL:
        return _EVERY_TIER._replace(typed_rivals=12).record()
    if is_easy_batch(forms, columns):
        return QUICK._replace(sure=0.8, typed_rivals=8, least_votes=0.45, doubted_rows=6).record()
    return _EVERY_PAIR._replace(sure=0.8, typed_rivals=8, least_votes=0.45).record()
