"""Fitting a correction to people's answers, and finding out whether it is better than none.

The model is the lookup's own softmax over the rivals and "none of these". Each weight has a normal prior around 0,
so that a few answers change little. Sums are numpy's own and not BLAS's, whose order depends on the number of threads.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from likewise_engine.index import Index
from likewise_engine.lookup.correction import GENERAL, MOST_CHANGE, Correction
from likewise_engine.lookup.decided_lists import Decided, DecidedList, decided_lists
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Ints

_FEWEST = 10
"""Doubtful inputs. Fewer cannot show that anything has been learnt."""
_FOLDS = 5
_MISTAKES = 0.1
"""The share of answers that is taken to be wrong. No single one can then pull a weight far."""
_GENERAL_SPREAD, _EVIDENCE_SPREAD, _WORD_SPREAD = (2.0, 0.3, 1.0), 1.2, 1.0
"""The priors' standard deviations. They were chosen on 17 labelled sets that the network had not seen."""
_MOST_WORDS = 256
_FEWEST_REJECTIONS, _LEAST_REJECTED = 3, 0.05
"""With fewer, people may be passing over the rows that have no match."""
_RARE_SHAPE = 0.1
"""An input gets no correction if it fills a column, or leaves one blank, as under this share of the decided ones do."""
_MOST_STEPS, _REMEMBERED_STEPS, _ENOUGH = 60, 8, 1e-3


class _Lists(NamedTuple):
    """All lists' rivals, one after the other. The features are scaled so that each weight's prior is the standard."""

    starts: Ints
    owners: Ints
    odds: Doubles
    possible: Flags
    may_be_none: Flags
    features: Floats

    def change(self, weights: Doubles) -> Doubles:
        change: Doubles = np.einsum("rf,f->r", self.features, weights.astype(np.float32)).astype(np.float64)
        return change

    def likelihoods(self, change: Doubles) -> tuple[Doubles, Doubles]:
        """The logarithm for each list's answer, and its slope in each rival's log odds."""
        shares = np.exp(np.clip(self.odds + change, -50, 50))
        totals = 1 + np.add.reduceat(shares, self.starts)
        right = (self.may_be_none + np.add.reduceat(shares * self.possible, self.starts)) / totals
        told = (1 - 2 * _MISTAKES) * right + _MISTAKES
        slopes = shares * (self.possible - right[self.owners]) * ((1 - 2 * _MISTAKES) / told / totals)[self.owners]
        return np.log(told), slopes

    def loss(self, used: Flags, weights: Doubles) -> tuple[float, Doubles]:
        likelihoods, slopes = self.likelihoods(self.change(weights))
        slope = np.einsum("rf,r->f", self.features, (slopes * used[self.owners]).astype(np.float32))
        return float(_dot(weights, weights) / 2 - likelihoods[used].sum()), weights - slope

    def fit(self, used: Flags) -> Doubles:
        return _minimise(partial(self.loss, used), np.zeros(self.features.shape[1]))


def learn(index: Index, decided: Sequence[Decided]) -> Correction | None:
    """None unless it predicts answers that it was not fitted to better than the network alone."""
    found = list(decided_lists(index, decided))
    real = [each for each in found if not each.is_imagined]
    if len(real) < _FEWEST:
        return None
    # Confirmations alone would teach that every doubtful row is right.
    rejections = sum(not each.is_confirmed for each in real)
    is_one_sided = rejections < max(_FEWEST_REJECTIONS, _LEAST_REJECTED * len(real))
    used = found if is_one_sided else real
    lists, as_correction = _tabulated(used)
    gains = _gains(used, lists)
    if gains.sum() <= gains.std() * np.sqrt(len(gains)):
        return None
    # Nobody knows how many inputs lack their row, so imagined lists may hold a gain back, but not be the gain.
    if is_one_sided and gains[[each.is_confirmed for each in used]].sum() <= 0:
        return None
    return as_correction(lists.fit(np.ones(len(used), np.bool_)))


def _gains(used: Sequence[DecidedList], lists: _Lists) -> Doubles:
    """For each list, how much likelier its answer is by a correction that was fitted without its input."""
    fold_of = {given: at % _FOLDS for at, given in enumerate(sorted({each.input for each in used}))}
    folds, change = np.array([fold_of[each.input] for each in used]), np.zeros(len(lists.odds))
    before = lists.likelihoods(change)[0]
    for fold in range(_FOLDS):
        np.copyto(change, lists.change(lists.fit(folds != fold)), where=folds[lists.owners] == fold)
    return lists.likelihoods(np.clip(change, -MOST_CHANGE, MOST_CHANGE))[0] - before


def _tabulated(used: Sequence[DecidedList]) -> tuple[_Lists, Callable[[Doubles], Correction]]:
    """The lists, and what turns weights for their features into a correction."""
    sizes = np.array([len(each.odds) for each in used])
    starts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(used)), sizes)
    odds = np.concatenate([each.odds for each in used])
    evidence = np.concatenate([each.evidence for each in used])
    filled = np.mean([each.filled for each in used if not each.is_imagined], axis=0)
    varied = np.ptp(evidence, axis=0) > 0
    # Measured from the usual likely rival, a feature's weight says nothing about all rivals at once.
    shares = np.exp(np.minimum(odds, 50))
    shares /= 1 + np.add.reduceat(shares, starts)[owners]
    usual = np.average(evidence[:, varied], axis=0, weights=shares).astype(np.float32)
    spread = np.float32(_EVIDENCE_SPREAD / np.sqrt(filled.sum()))

    unshared = [words for each in used for words in each.words]
    counts = Counter(
        word for each in used if not each.is_imagined for word in np.unique(np.concatenate(each.words)).tolist()
    )
    words = np.array(sorted(word for word, count in counts.most_common(_MOST_WORDS) if count > 1), np.uint64)
    listed, rivals = np.concatenate(unshared), np.repeat(np.arange(len(odds)), list(map(len, unshared)))
    lacking, known = np.zeros((len(odds), len(words)), np.float32), np.isin(listed, words)
    lacking[rivals[known], np.searchsorted(words, listed[known])] = _WORD_SPREAD

    def as_correction(weights: Doubles) -> Correction:
        general, by_feature, by_word = np.split(weights, [GENERAL, GENERAL + len(usual)])
        general, by_column = general * _GENERAL_SPREAD, np.zeros(varied.shape, np.float32)
        by_column[varied] = by_feature * spread
        general[0] -= _dot(by_feature * spread, usual.astype(np.float64))
        shapes = np.array([(1 - share, share) for share in filled]) >= _RARE_SHAPE
        return Correction(general, by_column, words, by_word * _WORD_SPREAD, shapes)

    general = np.concatenate([each.general for each in used]) * _GENERAL_SPREAD
    features = np.hstack([general, (evidence[:, varied] - usual) * spread, lacking], dtype=np.float32)
    possible, may_be_none = np.concatenate([each.possible for each in used]), [each.may_be_none for each in used]
    return _Lists(starts, owners, odds, possible, np.array(may_be_none), features), as_correction


def _dot(left: Doubles, right: Doubles) -> float:
    return float((left * right).sum())


def _minimise(loss: Callable[[Doubles], tuple[float, Doubles]], point: Doubles) -> Doubles:
    """L-BFGS, with steps that are halved until they lead downhill. SciPy would be a large library to need for it."""
    (value, slope), steps = loss(point), list[tuple[Doubles, Doubles]]()
    for _ in range(_MOST_STEPS):
        direction, shares = -slope, []
        for step, turn in reversed(steps):
            shares.append(_dot(step, direction) / _dot(step, turn))
            direction = direction - shares[-1] * turn
        direction *= (
            _dot(*steps[-1]) / _dot(steps[-1][1], steps[-1][1]) if steps else 1 / (1 + _dot(slope, slope) ** 0.5)
        )
        for step, turn in steps:
            direction += (shares.pop() - _dot(turn, direction) / _dot(step, turn)) * step
        for _ in range(20):
            lower, new_slope = loss(point + direction)
            if lower < value:
                break
            direction /= 2
        else:
            break
        if _dot(direction, new_slope - slope) > 0:
            steps = [*steps[1 - _REMEMBERED_STEPS :], (direction, new_slope - slope)]
        point, slope, gain, value = point + direction, new_slope, value - lower, lower
        if gain < _ENOUGH:
            break
    return point
