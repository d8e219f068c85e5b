"""How far a search goes. The figures were measured on generated tables of a thousand to ten million rows."""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Records

_SMALL, _LARGE = 20_000, 500_000
"""Between so many forms a search gradually stops sooner, as postings outgrow the processor's caches."""
MANY_COLUMNS = 3
_MOST_PAIRED = 2_000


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
    loose_worth: float
    loose_votes: float
    covered_rivals: int

    def record(self) -> Records:
        return np.array([self], EFFORT)


EFFORT = np.dtype(list(Effort.__annotations__.items()))
_QUICK = Effort(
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
    loose_worth=0.3,
    loose_votes=0.65,
    covered_rivals=0,
)
_WIDE = _QUICK._replace(corrected_rivals=4, least_reach=0.8, least_votes=0.73, word_budget=900, far_corrections=6)
_EVERY_PAIR = _QUICK._replace(varied_rows=20_000, anchors=20, least_reach=0.0)
_THOROUGH = _EVERY_PAIR._replace(
    thorough=True,
    sure=0.8,
    sure_weight=2.0,
    enough_as_typed=4.0,
    pair_budget=300,
    gram_budget=2500,
    varied_words=10,
    typed_rivals=6,
    loose_rivals=10,
    least_worth=0.15,
    least_votes=0.35,
    loose_worth=0.1,
    loose_votes=0.3,
    covered_rivals=8,
    word_budget=3000,
)
_EVERY_TIER = _THOROUGH._replace(sure=1.1, enough=10.0, enough_as_typed=10.0)
PROFILING = _EVERY_PAIR.record()


def _between(small: Effort, large: Effort, forms: int) -> Effort:
    """Budgets change by their ratio, so that no answer changes abruptly with one more row."""
    way = min(max(math.log(max(forms, 1) / _SMALL) / math.log(_LARGE / _SMALL), 0), 1)

    def blend(low: float, high: float) -> float:
        value = low ** (1 - way) * high**way if low and high else low + (high - low) * way
        return round(value) if isinstance(low, int) else value

    return Effort(small.thorough, *map(blend, small[1:], large[1:]))  # type: ignore[arg-type]


def effort_for(forms: int, columns: int, textbook: bool) -> Records:
    if textbook:
        # The tiers rank by another measure than the one that will decide, so they must bring more.
        return _EVERY_TIER._replace(least_worth=0.0, loose_worth=0.0, loose_rivals=12).record()
    # With few columns, pairs of words find less, and a row that is still in doubt needs the whole loose tier.
    large = (
        _WIDE if columns >= MANY_COLUMNS else _EVERY_PAIR._replace(loose_rivals=8, loose_votes=0.45, covered_rivals=4)
    )
    small = _THOROUGH if columns < MANY_COLUMNS else _THOROUGH._replace(thorough=False, covered_rivals=4)
    effort = _between(small, large, forms)
    # A pair of words has as many more forms as the table has.
    return effort._replace(pair_budget=min(max(effort.pair_budget, forms // 5_000), _MOST_PAIRED)).record()


def grouping_effort(forms: int, wide: bool) -> Records:
    """A row may have many duplicates, so finding one is no reason to stop."""
    small = _EVERY_TIER._replace(typed_rivals=12, doubted_rows=6, thorough=not wide, covered_rivals=0 if wide else 3)
    small = small._replace(word_budget=1500, loose_rivals=6 if wide else 10)
    large = _EVERY_PAIR._replace(sure=0.8, typed_rivals=8, least_votes=0.45, loose_votes=0.3, loose_worth=0.1)
    if wide:
        large = large._replace(
            anchors=5,
            doubted_rows=6,
            varied_rows=300,
            least_reach=0.4,
            least_votes=0.4,
            typed_rivals=5,
            loose_worth=0.3,
        )
    # Each form is an input too, so a batch gets large sooner than an index does.
    return _between(small, large, 8 * forms).record()
