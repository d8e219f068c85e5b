"""The network's kernel against the code that trains it, and that code's gradients against differences."""

import numpy as np
import pytest

from likewise_engine.model.candidate_features import STANDING, fill_standing
from likewise_engine.model.network import WEIGHTS, Judge, aligned, settings_of
from likewise_engine.model.table_profile import CROWDING, Profile, Trait
from likewise_engine.retrieval.search import Rivals
from likewise_engine.runtime.jit import for_python
from likewise_engine.similarity.pair_features import EVIDENCE
from training.network import Batch, forward, loss_and_slope


def example(columns):
    rng, weights, sizes = np.random.default_rng(columns), np.zeros(1, WEIGHTS), np.array([3, 1, 4])
    for name in WEIGHTS.names:
        weights[name] = rng.normal(0, 0.15, weights[name].shape)
    profile = Profile(rng.random((columns, len(Trait)), np.float32), rng.random(CROWDING, np.float32), None)
    judge, entities = Judge.of(aligned(np.tile(weights, 2)), profile, np.ones(columns)), np.empty(0, np.uint64)
    evidence, standing = 0.9 * rng.random((8, columns, EVIDENCE), np.float32), np.empty((8, STANDING), np.float32)
    rivals = Rivals(np.array([0, 3, 4, 8]), sizes, np.arange(8), np.ones((8, columns)), evidence)
    for_python(fill_standing)(rivals.offsets, sizes, evidence, judge.shares, entities, standing)
    settings = np.broadcast_to(settings_of(profile), (8, *settings_of(profile).shape))
    batch = Batch(sizes, evidence, settings, standing, np.arange(1.0, 9), np.array([0, 1, 0, 0, 0.5, 0, 0.5, 0]))
    parameters = {name: weights[name][0].astype(np.float64) for name in WEIGHTS.names}
    return parameters, batch, judge.log_odds(rivals, entities)


@pytest.mark.parametrize("columns", [1, 2, 7])
def test_the_kernel_computes_the_trained_network(columns):
    parameters, batch, odds = example(columns)
    assert odds == pytest.approx(forward(parameters, batch)[0], abs=1e-4)


@pytest.mark.parametrize("columns", [1, 3])
def test_gradients_agree_with_differences(columns):
    (parameters, batch, _), rng, step = example(columns), np.random.default_rng(0), 1e-7
    odds, backward = forward(parameters, batch)
    slopes = backward(loss_and_slope(odds, batch)[1])
    for name, values in parameters.items():
        way = rng.normal(size=values.shape)
        up, down = (
            loss_and_slope(forward(parameters | {name: values + by * way}, batch)[0], batch)[0] for by in (step, -step)
        )
        assert (slopes[name] * way).sum() == pytest.approx((up - down) / (2 * step), rel=1e-4, abs=1e-7), name
