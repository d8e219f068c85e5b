"""How good matches and groups are, on rows whose right answers are known."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW
from likewise_engine.runtime.arrays import Bytes, Doubles, Flags, Ints, distinct

_BANDS = 10
_STEPS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
"""The values of `accept` that grouping is tried with."""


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


@dataclass(frozen=True)
class GroupQuality:
    """The shares are of pairs of rows, and the calibration is that of the rows that are not alone."""

    rows: int
    entities: int
    groups: int
    precision: float | None
    recall: float | None
    f1: float | None
    wrongly_merged: int
    """The rows that are not of their group's most common entity."""
    calibration_error: float | None
    bands: list[Band]
    wanted_precision: float
    accept: Threshold | None


def _share(count: float, total: float) -> float | None:
    return round(float(count / total), 4) if total else None


def assess(decisions: Bytes, confidence: Doubles, right: Flags, untied: Flags, findable: int, wanted: float) -> Quality:
    """The arrays tell of each input row's best candidate. `untied` marks those that only confidence can hold back."""
    matched, (error, bands) = decisions == MATCH, _calibration(confidence, right)
    return Quality(
        rows=len(decisions),
        findable=findable,
        top1=_share(right.sum(), findable),
        precision=_share(right[matched].sum(), matched.sum()),
        recall=_share(right[matched].sum(), findable),
        recall_with_review=_share(right[decisions != NO_MATCH].sum(), findable),
        review_share=_share((decisions == REVIEW).sum(), len(decisions)),
        calibration_error=error,
        bands=bands,
        wanted_precision=wanted,
        accept=_threshold(confidence[untied], right[untied], findable, wanted),
    )


def _threshold(confidence: Doubles, right: Flags, findable: int, wanted: float) -> Threshold | None:
    levels, level = np.unique(-confidence, return_inverse=True)
    accepted, correct = np.cumsum(np.bincount(level)), np.cumsum(np.bincount(level, right))
    for at in np.flatnonzero(correct >= wanted * accepted - 1e-9)[-1:]:
        share = float(correct[at] / accepted[at])
        least = _at_least(share, int(accepted[at]))
        return Threshold(abs(float(levels[at])), round(share, 4), least, _share(correct[at], findable))
    return None


def _at_least(share: float, count: int) -> float:
    z = 1.645
    spread = z * math.sqrt(share * (1 - share) / count + (z / count / 2) ** 2)
    return round((share + z * z / count / 2 - spread) / (1 + z * z / count), 4)


def _calibration(confidence: Doubles, right: Flags) -> tuple[float | None, list[Band]]:
    band = np.minimum((confidence * _BANDS).astype(np.int64), _BANDS - 1)
    rows, claimed, earned = (np.bincount(band, weights, _BANDS) for weights in (None, confidence, right))
    return _share(np.abs(claimed - earned).sum(), len(right)), [
        Band(at / _BANDS, int(count), round(float(claimed[at] / count), 4), round(float(earned[at] / count), 4))
        for at, count in enumerate(rows)
        if count
    ]


def _others(labels: Ints) -> Ints:
    """For each row, how many others have its label. The sum counts each pair twice."""
    _, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[which] - 1


def assess_groups(
    groups: Ints, confidence: Doubles, entities: Ints, regroup: Callable[[float], Ints], wanted: float
) -> GroupQuality:
    """Groups and entities are labels below 2**31. `regroup` gives the groups for another `accept`."""
    mates, right, true = _others(groups), _others(groups << 32 | entities), int(_others(entities).sum())
    most = np.zeros(groups.max(initial=0) + 1, np.int64)
    np.maximum.at(most, groups, right + 1)
    error, bands = _calibration(confidence[mates > 0], (2 * right >= mates)[mates > 0])
    return GroupQuality(
        rows=len(groups),
        entities=len(distinct(entities)),
        groups=int(np.count_nonzero(most)),
        precision=_share(right.sum(), mates.sum()),
        recall=_share(right.sum(), true),
        f1=_share(2 * right.sum(), mates.sum() + true),
        wrongly_merged=len(groups) - int(most.sum()),
        calibration_error=error,
        bands=bands,
        wanted_precision=wanted,
        accept=_group_threshold(entities, regroup, true, wanted),
    )


def _group_threshold(entities: Ints, regroup: Callable[[float], Ints], true: int, wanted: float) -> Threshold | None:
    """Raising `accept` only splits groups, so halving finds it with few runs."""

    @cache
    def counts(step: float) -> tuple[int, int, int]:
        groups = regroup(step)
        merges = len(groups) - len(distinct(groups))
        return int(_others(groups).sum()), int(_others(groups << 32 | entities).sum()), merges

    steps = _STEPS[bisect_left(_STEPS, True, key=lambda step: counts(step)[1] >= wanted * counts(step)[0] - 1e-9) :]
    if not steps or not counts(steps[0])[0]:
        return None
    # Of the steps that give these same groups, the highest is the safest on other rows.
    step = steps[bisect_left(steps, True, key=lambda step: counts(step) != counts(steps[0])) - 1]
    claimed, right, merges = counts(step)
    # A large group's pairs stand or fall together, so only its merges count as trials.
    return Threshold(step, round(right / claimed, 4), _at_least(right / claimed, merges), _share(right, true))
