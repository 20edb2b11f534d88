"""Training a small network on a table, stopped early on held-out individuals."""

import functools
import itertools
from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.models.features import Layers, network_outputs
from fairdice.networks.fitting import Fit

_WIDTHS = (64, 32)
_BATCH = 128
_RATE = 1e-2
_DECAY = 1e-4
_STEPS_PER_CHECK = 50
_CHECKED_ROWS = 4096
_EPOCHS = 30
_FEWEST_STEPS = 1500
_MOST_STEPS = 15_000

Layer = tuple[np.ndarray, np.ndarray]
_Progress = tuple[Fit[Layers], Layers, jax.Array]
"""The fit, and the best layers so far with their loss."""


def _loss(layers: Layers, rows: Sequence[jax.Array], classify: bool) -> jax.Array:
    x, head, y = rows
    chex.assert_rank([x, head, y], [2, 1, 2])
    outputs = network_outputs(layers, x).reshape(len(x), -1, y.shape[1])
    own = jnp.take_along_axis(outputs, head[:, None, None], axis=1)[:, 0]
    chex.assert_equal_shape([own, y])
    return jnp.mean(optax.softmax_cross_entropy(own, y) if classify else (own - y) ** 2)


@functools.partial(jax.jit, static_argnames="classify")
def _train(
    layers: Layers,
    rows: Sequence[jax.Array],
    count: int,
    checked: Sequence[jax.Array],
    steps: int,
    seed: int,
    classify: bool,
) -> Layers:
    """The layers at the check with the least held-out loss. Only the first `count` of `rows` are real."""

    def update(step: jax.Array, fit: Fit[Layers]) -> Fit[Layers]:
        index = jax.random.randint(jax.random.fold_in(jax.random.key(seed), step), (_BATCH,), 0, count)
        gradient = jax.grad(_loss)(fit.params, [part[index] for part in rows], classify)
        gradient = [(dw + _DECAY * w, db) for (dw, db), (w, _) in zip(gradient, fit.params, strict=True)]
        return fit.step(gradient, _RATE * (1 + jnp.cos(jnp.pi * step / steps)) / 2)

    def check(number: jax.Array, carry: _Progress) -> _Progress:
        fit, best, least = carry
        fit = jax.lax.fori_loop(number * _STEPS_PER_CHECK, (number + 1) * _STEPS_PER_CHECK, update, fit)
        loss = _loss(fit.params, checked, classify)
        best = jax.tree.map(lambda new, old: jnp.where(loss < least, new, old), fit.params, best)
        return fit, best, jnp.fmin(loss, least)

    return jax.lax.fori_loop(0, steps // _STEPS_PER_CHECK, check, (Fit.start(layers), layers, jnp.inf))[1]


def train_network(
    x: np.ndarray, head: np.ndarray, y: np.ndarray, held: np.ndarray, seed: int, classify: bool = False
) -> list[Layer]:
    """Layers that map standardised `x` to `y` for each head: by squared error, or to logits of a one-hot `y`."""
    rng = np.random.default_rng(seed)
    sizes = (x.shape[1], *_WIDTHS)
    layers = [
        (rng.normal(size=(a, b)) / np.sqrt(max(a, 1)), rng.normal(size=b) / 2) for a, b in itertools.pairwise(sizes)
    ]
    bias = np.tile(np.log(y.mean(axis=0) + 0.1 / len(y)) if classify else np.zeros(y.shape[1]), head.max() + 1)
    layers.append((np.zeros((sizes[-1], len(bias))), bias))
    training = np.flatnonzero(~held if (~held).any() else held)

    def take(index: np.ndarray) -> tuple[np.ndarray, ...]:
        return x[index].astype(np.float32), head[index].astype(np.int32), y[index].astype(np.float32)

    trained = _train(
        jax.tree.map(lambda part: part.astype(np.float32), layers),
        take(np.resize(training, 2 ** int(np.ceil(np.log2(len(training)))))),  # few shapes, so few compilations
        len(training),
        take(np.resize(rng.permutation(np.flatnonzero(held) if held.any() else training), _CHECKED_ROWS)),
        int(np.clip(_EPOCHS * len(training) // _BATCH, _FEWEST_STEPS, _MOST_STEPS)),
        np.uint32(seed),
        classify,
    )
    return [(np.asarray(weights, np.float64), np.asarray(bias, np.float64)) for weights, bias in trained]
