"""The network of `likewise_engine.model.network` on whole batches, with its gradients and the loop that fits it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from likewise_engine.model.candidate_features import STANDING
from likewise_engine.model.network import WEIGHTS
from likewise_engine.model.simd_layer import WIDTH
from likewise_engine.model.table_profile import CROWDING
from likewise_engine.runtime.arrays import Floats, Ints, Records
from training.examples import Examples

Parameters = dict[str, Floats]
_LISTS = 64
_RATE, _DECAY = 4e-3, 0.05
_RANKING = 2.0
_SETTING_NOISE = 0.07
"""A table's profile is one point for all its rows; without noise the network would learn tables by it."""


class Batch(NamedTuple):
    """Lists from sets with one number of columns. `settings` has one entry for each rival."""

    sizes: Ints
    evidence: Floats
    settings: Floats
    standing: Floats
    copies: Floats
    targets: Floats


def forward(parameters: Parameters, batch: Batch) -> tuple[Floats, Callable[[Floats], Parameters]]:
    """The rivals' log odds, and a function from the loss's slope in them to its slope in the parameters."""
    p, (rivals, columns, _) = parameters, batch.evidence.shape
    evidence, settings = batch.evidence.reshape(rivals * columns, -1), batch.settings.reshape(rivals * columns, -1)
    first = np.maximum(evidence @ p["evidence"] + settings @ p["setting"] + p["first_bias"], 0)
    second = np.maximum(first @ p["second"] + p["second_bias"], 0).reshape(rivals, columns, WIDTH)
    most = second.max(axis=1)
    pooled = np.hstack([second.sum(axis=1), most, batch.standing, batch.settings[:, 0, -CROWDING:]])
    head = np.maximum(pooled @ p["head"] + p["head_bias"], 0)

    def backward(slope: Floats) -> Parameters:
        at_head = slope[:, None] * p["out"] * (head > 0)
        at_pooled = at_head @ p["head"][: -STANDING - CROWDING].T
        at_second = (at_pooled[:, None, :WIDTH] + at_pooled[:, None, WIDTH:] * (second == most[:, None])) * (second > 0)
        at_second = at_second.reshape(-1, WIDTH)
        at_first = at_second @ p["second"].T * (first > 0)
        return {
            "evidence": evidence.T @ at_first,
            "setting": settings.T @ at_first,
            "first_bias": at_first.sum(axis=0),
            "second": first.T @ at_second,
            "second_bias": at_second.sum(axis=0),
            "head": pooled.T @ at_head,
            "head_bias": at_head.sum(axis=0),
            "out": slope @ head,
            "out_bias": slope.sum(keepdims=True),
        }

    return head @ p["out"] + p["out_bias"], backward


def loss_and_slope(odds: Floats, batch: Batch) -> tuple[float, Floats]:
    """The cross-entropy of a softmax over each list and "none of these", whose log odds are 0.

    The same without "none of these" is added for the lists that have a right rival. It leaves the odds calibrated, and
    teaches the order of rivals that are all doubtful.
    """
    starts = np.cumsum(batch.sizes) - batch.sizes
    odds = odds + np.log(batch.copies)
    lead = np.maximum.reduceat(odds, starts)
    rivals = lead + np.log(np.add.reduceat(np.exp(odds - np.repeat(lead, batch.sizes)), starts))
    total, ranked = np.logaddexp(rivals, 0), _RANKING * np.add.reduceat(batch.targets, starts)
    loss = total.sum() + ranked @ rivals - (1 + _RANKING) * odds @ batch.targets
    slope = np.exp(odds - np.repeat(rivals, batch.sizes)) * np.repeat(np.exp(rivals - total) + ranked, batch.sizes)
    return float(loss) / len(starts), (slope - (1 + _RANKING) * batch.targets) / len(starts)


class _Pool:
    """The lists of all sets with one number of columns."""

    def __init__(self, sets: Sequence[Examples], shares: Sequence[float]) -> None:
        self.examples = Examples(*map(np.concatenate, zip(*sets, strict=True)))
        self.settings = np.stack([examples.settings for examples in sets])
        counts = [len(examples.sizes) for examples in sets]
        self.sets = np.repeat(np.arange(len(sets)), counts)
        self.bounds = np.cumsum(np.repeat(np.divide(shares, counts), counts))
        self.starts = np.cumsum(self.examples.sizes) - self.examples.sizes

    def draw(self, rng: np.random.Generator) -> Batch:
        lists, examples = np.searchsorted(self.bounds, rng.random(_LISTS) * self.bounds[-1]), self.examples
        sizes = examples.sizes[lists]
        rivals = np.repeat(self.starts[lists] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        noise = rng.standard_normal((_LISTS, *self.settings.shape[1:]), np.float32) * np.float32(_SETTING_NOISE)
        noise[:, :, -CROWDING:] = noise[:, :1, -CROWDING:]
        settings = np.repeat(self.settings[self.sets[lists]] + noise, sizes, axis=0)
        rest = (array[rivals] for array in (examples.standing, examples.copies, examples.targets))
        return Batch(sizes, examples.evidence[rivals].astype(np.float32), settings, *rest)


def batches(sets: Sequence[Examples], shares: Sequence[float], rng: np.random.Generator) -> Iterator[Batch]:
    """Draw lists without end, from each set by its share."""
    widths = defaultdict(list)
    for at, examples in enumerate(sets):
        widths[len(examples.settings)].append(at)
    pools = [_Pool([sets[at] for at in group], [shares[at] for at in group]) for group in widths.values()]
    totals = np.array([pool.bounds[-1] for pool in pools])
    while True:
        for at in rng.choice(len(pools), 1000, p=totals / totals.sum()):
            yield pools[at].draw(rng)


def fit(source: Iterator[Batch], steps: int, rng: np.random.Generator, report: Callable[[str], None]) -> Records:
    """AdamW, with a rate that falls to nothing."""
    weights = np.zeros(1, WEIGHTS)
    parameters: Parameters = {name: weights[name][0] for name in WEIGHTS.names or ()}
    for name, values in parameters.items():
        if not name.endswith("bias"):
            values[:] = rng.normal(0, np.sqrt(1 / len(values)), values.shape)
    means, squares = ({name: np.zeros_like(values) for name, values in parameters.items()} for _ in range(2))
    losses = []
    for step in range(1, steps + 1):
        slopes = []
        # Several batches, since each has only tables of one width.
        for batch in (next(source), next(source), next(source)):
            odds, backward = forward(parameters, batch)
            loss, slope = loss_and_slope(odds, batch)
            slopes.append(backward(slope))
            losses.append(loss)
        rate = _RATE * min(step / 200, 1 - step / steps)
        for name, values in parameters.items():
            mean = (slopes[0][name] + slopes[1][name] + slopes[2][name]) / 3
            means[name] += 0.1 * (mean - means[name])
            squares[name] += 0.01 * (mean * mean - squares[name])
            values -= rate * (means[name] / (np.sqrt(squares[name] / (1 - 0.99**step)) + 1e-6) + _DECAY * values)
        if step % max(steps // 5, 1) == 0:
            report(f"step {step}: loss {np.mean(losses):.4f}")
            losses.clear()
    return weights
