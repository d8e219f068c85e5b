"""The network of `likewise_engine.model.network` in JAX, and the loop that fits it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from likewise_engine.model.network import MOST_SUMMED, WEIGHTS
from likewise_engine.runtime.arrays import Records
from training.batches import Batch
from training.directions import signs
from training.examples import STEPS

Parameters = dict[str, jax.Array]
_RATE = 5e-3
_RANKING = 1.0
_SIGNED_START = 0.3
"""Weights of one sign add up where others cancel, so they start smaller."""


class Recipe(NamedTuple):
    monotone: bool
    decay: float


_FREE = Recipe(False, 0.06)
RECIPES = {"lookup": (_FREE,), "group": (Recipe(True, 0.3), Recipe(True, 0.2), _FREE)}
"""For one network after another. Monotone ones rank better on unfamiliar tables, but a lookup then accepts less."""


def forward(p: Parameters, batch: Batch) -> jax.Array:
    """The candidates' log odds."""
    first = jax.nn.relu(batch.evidence / STEPS @ p["evidence"] + batch.settings @ p["setting"] + p["first_bias"])
    second = jax.nn.relu(first @ p["second"] + p["second_bias"])
    summed, most = (
        pool(second, batch.rivals, len(batch.lists), True) for pool in (jax.ops.segment_sum, jax.ops.segment_max)
    )
    summed *= jnp.minimum(MOST_SUMMED / batch.widths, 1)[:, None]
    pooled = jnp.hstack([summed, jnp.maximum(most, 0), batch.standing, batch.crowding])
    return jax.nn.relu(pooled @ p["head"] + p["head_bias"]) @ p["out"] + p["out_bias"]


def loss(p: Parameters, batch: Batch) -> jax.Array:
    """The cross-entropy of a softmax over each list and "none of these", whose log odds are 0.

    The same without "none of these" is added for the lists that have a right candidate. It leaves the odds
    calibrated, and teaches the order of candidates that are all doubtful.
    """
    size = len(batch.lists)
    by_list = partial(jax.ops.segment_sum, segment_ids=batch.lists, num_segments=size, indices_are_sorted=True)
    odds, used = forward(p, batch) + jnp.log(batch.copies), jnp.arange(size) <= (batch.lists % (size - 1)).max()
    lead = jnp.maximum(jax.lax.stop_gradient(jax.ops.segment_max(odds, batch.lists, size, True)), -1e3)
    shares = by_list(jnp.exp(odds - lead[batch.lists]))
    rivals = lead + jnp.log(jnp.where(used, shares, 1))
    each = (
        jax.nn.softplus(rivals)
        + _RANKING * by_list(batch.targets) * rivals
        - (1 + _RANKING) * by_list(odds * batch.targets)
    )
    return jnp.sum(each * used) / jnp.sum(used)


def fit(
    source: Iterator[Batch], recipe: Recipe, steps: int, rng: np.random.Generator, report: Callable[[str], None]
) -> Records:
    """AdamW, with a rate that falls to nothing."""
    weights = np.zeros(1, WEIGHTS)
    for name in WEIGHTS.names or ():
        if not name.endswith("bias"):
            weights[name] = rng.normal(0, np.sqrt(1 / weights[name].shape[1]), weights[name].shape)
    for name, sign in signs().items() if recipe.monotone else ():
        weights[name] = np.where(sign, _SIGNED_START * sign * np.abs(weights[name]), weights[name])
    parameters = {name: jnp.asarray(weights[name][0]) for name in WEIGHTS.names or ()}
    state, losses = _optimiser(recipe, steps).init(parameters), []
    for step in range(1, steps + 1):
        parameters, state, value = _step(parameters, state, next(source), recipe, steps)
        losses.append(float(value))
        if step % max(steps // 2, 1) == 0:
            report(f"step {step}: loss {np.mean(losses[-500:]):.4f}")
    for name, values in parameters.items():
        weights[name] = values
    return weights


def _optimiser(recipe: Recipe, steps: int) -> Any:
    rate = optax.warmup_cosine_decay_schedule(0, _RATE, min(200, steps // 4), steps)
    return optax.chain(optax.clip_by_global_norm(2), optax.adamw(rate, b2=0.99, weight_decay=recipe.decay))


@partial(jax.jit, static_argnums=(3, 4))
def _step(
    parameters: Parameters, state: Any, batch: Batch, recipe: Recipe, steps: int
) -> tuple[Parameters, Any, jax.Array]:
    value, slopes = jax.value_and_grad(loss)(parameters, batch)
    updates, state = _optimiser(recipe, steps).update(slopes, state, parameters)
    parameters = optax.apply_updates(parameters, updates)
    for name, sign in signs().items() if recipe.monotone else ():
        parameters[name] = jnp.where(parameters[name] * sign < 0, 0, parameters[name])
    return parameters, state, value
