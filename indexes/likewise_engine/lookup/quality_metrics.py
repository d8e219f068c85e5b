"""How good a lookup's answers are, on rows whose right answers are known."""

import math
from dataclasses import dataclass

import numpy as np

from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW
from likewise_engine.runtime.arrays import Bytes, Doubles, Flags

_BANDS = 10


@dataclass(frozen=True)
class Band:
    """The rows whose best confidence is at least `start`, up to the next band's."""

    start: float
    rows: int
    confidence: float
    right: float


@dataclass(frozen=True)
class Threshold:
    """The lowest `accept` confidence that reaches a wanted precision on the sample."""

    confidence: float
    precision: float
    precision_at_least: float
    """With 95% certainty, given the sample's size (Wilson's bound)."""
    recall: float | None


@dataclass(frozen=True)
class Quality:
    """A share is None where there is nothing to take it of."""

    rows: int
    findable: int
    top1: float | None
    precision: float | None
    recall: float | None
    recall_with_review: float | None
    review_share: float | None
    calibration_error: float | None
    bands: list[Band]
    wanted_precision: float
    accept: Threshold | None


def _share(count: float, total: float) -> float | None:
    return round(float(count / total), 4) if total else None


def assess(decisions: Bytes, confidence: Doubles, right: Flags, untied: Flags, findable: int, wanted: float) -> Quality:
    """The arrays tell of each input row's best candidate. `untied` marks those that only confidence can hold back."""
    band = np.minimum((confidence * _BANDS).astype(np.int64), _BANDS - 1)
    rows, claimed, earned = (np.bincount(band, weights, _BANDS) for weights in (None, confidence, right))
    matched = decisions == MATCH
    return Quality(
        rows=len(decisions),
        findable=findable,
        top1=_share(right.sum(), findable),
        precision=_share(right[matched].sum(), matched.sum()),
        recall=_share(right[matched].sum(), findable),
        recall_with_review=_share(right[decisions != NO_MATCH].sum(), findable),
        review_share=_share((decisions == REVIEW).sum(), len(decisions)),
        calibration_error=_share(np.abs(claimed - earned).sum(), len(decisions)),
        bands=[
            Band(at / _BANDS, int(count), round(float(claimed[at] / count), 4), round(float(earned[at] / count), 4))
            for at, count in enumerate(rows)
            if count
        ],
        wanted_precision=wanted,
        accept=_threshold(confidence[untied], right[untied], findable, wanted),
    )


def _threshold(confidence: Doubles, right: Flags, findable: int, wanted: float) -> Threshold | None:
    levels, level = np.unique(-confidence, return_inverse=True)
    accepted, correct = np.cumsum(np.bincount(level)), np.cumsum(np.bincount(level, right))
    for at in np.flatnonzero(correct >= wanted * accepted - 1e-9)[-1:]:
        count, share, z = int(accepted[at]), float(correct[at] / accepted[at]), 1.645
        spread = z * math.sqrt(share * (1 - share) / count + (z / count / 2) ** 2)
        least = (share + z * z / count / 2 - spread) / (1 + z * z / count)
        return Threshold(abs(float(levels[at])), round(share, 4), round(least, 4), _share(correct[at], findable))
    return None
