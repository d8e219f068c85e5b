"""The network's kernel against the code that trains it."""

import numpy as np
import pytest

from likewise_engine.model.candidate_features import STANDING, fill_standing
from likewise_engine.model.network import WEIGHTS, Judge, aligned, load_weights, settings_of
from likewise_engine.model.table_profile import CROWDING, Profile, Trait
from likewise_engine.retrieval.search import Rivals
from likewise_engine.runtime.jit import for_python
from likewise_engine.similarity.pair_features import EVIDENCE, FIRST_CONFLICT, Cell
from training.batches import Batch
from training.directions import signs
from training.examples import STEPS
from training.network import RECIPES, forward


@pytest.mark.parametrize("width", [1, 2, 7, 20])
def test_the_kernel_computes_the_trained_network(width):
    rng, weights, sizes = np.random.default_rng(width), np.zeros(1, WEIGHTS), np.array([3, 1, 4])
    for name in WEIGHTS.names:
        weights[name] = rng.normal(0, 0.1, weights[name].shape)
    profile = Profile(rng.random((width, len(Trait)), np.float32), rng.random(CROWDING, np.float32), None, None)
    columns = np.rec.fromarrays(
        [np.ones(width), np.arange(width) % 10, np.zeros(width, bool)], names="weight,kind,exact"
    )
    judge, entities = Judge.of(aligned(np.tile(weights, 2)), profile, columns, False), np.empty(0, np.uint64)
    evidence, standing = 0.9 * rng.random((8, width, EVIDENCE), np.float32), np.empty((8, STANDING), np.float32)
    filled = (rng.random((8, width)) < 0.8) | (np.arange(width) == 0)
    evidence[:, :, Cell.INPUT_BLANK] = ~filled
    # They would veto the network.
    evidence[:, :, FIRST_CONFLICT:] = 0
    rivals = Rivals(np.array([0, 3, 4, 8]), sizes, np.arange(8), np.ones((8, width)), evidence)
    for_python(fill_standing)(rivals.offsets, sizes, evidence, judge.shares, entities, standing)
    owners, places = np.nonzero(filled)
    cells = evidence[filled] * STEPS, settings_of(profile, columns)[places], owners
    batch = Batch(*cells, filled.sum(axis=1), standing, np.tile(profile.crowding, (8, 1)), None, None, np.zeros(8))
    trained = np.asarray(forward({name: weights[name][0] for name in WEIGHTS.names}, batch))
    assert judge.log_odds(rivals, entities) == pytest.approx(trained, abs=1e-3)


def test_the_monotone_networks_never_count_agreement_against_a_pair():
    for network, recipe in zip(load_weights("group"), RECIPES["group"], strict=True):
        assert recipe.monotone == all((network[name] * sign >= 0).all() for name, sign in signs().items())
