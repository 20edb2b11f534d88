"""Training a small network on a table, stopped early on held-out individuals."""

import functools
import itertools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.maths.arrays import Array
from fairdice.models.features import Layers, network_outputs
from fairdice.networks.fitting import Fit

_WIDTHS = (64, 32)
_WIDTH_STEP = 16
_BATCH = 128
_RATE = 1e-2
_DECAY = 1e-4
_STEPS_PER_CHECK = 50
_CHECKED_ROWS = 4096
_EPOCHS = 30
FEWEST_STEPS = 1500
_MOST_STEPS = 15_000

Layer = tuple[np.ndarray, np.ndarray]


class _Rows(NamedTuple):
    x: Array  # (..., D)
    y: Array  # (..., outputs)
    counted: Array
    """Like `y`: true for the outputs of the row's own head."""


def _loss(layers: Layers, rows: _Rows, classify: bool) -> jax.Array:
    outputs = network_outputs(layers, rows.x)
    chex.assert_rank(outputs, 2)
    chex.assert_equal_shape([outputs, rows.y, rows.counted])
    if classify:
        return optax.softmax_cross_entropy(outputs, rows.y, where=rows.counted).mean()
    return jnp.mean((outputs - rows.y) ** 2, where=rows.counted)


@functools.partial(jax.jit, static_argnames="classify")
def _train(fit: Fit[Layers], batches: _Rows, rates: Array, checked: _Rows, classify: bool) -> tuple[Fit[Layers], Array]:
    """An update on each batch, and then the loss on the `checked` rows."""

    def update(fit: Fit[Layers], step: tuple[_Rows, Array]) -> tuple[Fit[Layers], None]:
        batch, rate = step
        gradient = jax.grad(_loss)(fit.params, batch, classify)
        gradient = [(dw + _DECAY * w, db) for (dw, db), (w, _) in zip(gradient, fit.params, strict=True)]
        return fit.step(gradient, rate), None

    fit = jax.lax.scan(update, fit, (batches, rates))[0]
    return fit, _loss(fit.params, checked, classify)


@jax.jit
def _draw(seed: Array, steps: Array, count: int) -> jax.Array:
    """(steps, B) rows among `count`."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), steps)
    return jax.vmap(lambda key: jax.random.randint(key, (_BATCH,), 0, count))(keys)


_start = jax.jit(Fit.start)


def _padded(array: np.ndarray, axes: int = 1) -> np.ndarray:
    """With zeros along its last `axes`, so that most tables share one compiled program."""
    widths = [(0, -size % _WIDTH_STEP if axis >= array.ndim - axes else 0) for axis, size in enumerate(array.shape)]
    return np.pad(array.astype(np.float32), widths)


def first_layers(rng: np.random.Generator, sizes: tuple[int, ...], bias: np.ndarray) -> list[Layer]:
    """An untrained network whose output is `bias`. `sizes` are the inputs and then the hidden widths."""
    hidden = [
        (rng.normal(size=(a, b)) / np.sqrt(max(a, 1)), rng.normal(size=b) / 2) for a, b in itertools.pairwise(sizes)
    ]
    return [*hidden, (np.zeros((sizes[-1], len(bias))), bias)]


def train_network(
    x: np.ndarray,
    head: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    seed: int,
    classify: bool = False,
    fewest_steps: int = FEWEST_STEPS,
    paced: bool = False,
) -> list[Layer]:
    """Layers that map standardised `x` to `y` for each head: by squared error, or to the logits of chances `y`.

    They are those of the check with the least loss on the `held` rows. A small table is passed over many times between
    two checks, and may be learned by heart before the first. If `paced`, the rate is divided by those passes.
    """
    rng = np.random.default_rng(seed)
    heads = head.max() + 1
    bias = np.tile(np.log(y.mean(axis=0) + 0.1 / len(y)) if classify else np.zeros(y.shape[1]), heads)
    layers = first_layers(rng, (x.shape[1], *_WIDTHS), bias)
    training = np.flatnonzero(~held if (~held).any() else held)
    inputs = _padded(x)
    counted = _padded(np.eye(heads).repeat(y.shape[1], axis=1)) > 0

    def take(index: np.ndarray) -> _Rows:
        targets = _padded(np.tile(y.take(index, axis=0), heads))
        return _Rows(inputs.take(index, axis=0), targets, counted.take(head[index], axis=0))

    checked = take(np.resize(rng.permutation(np.flatnonzero(held) if held.any() else training), _CHECKED_ROWS))
    checked = jax.device_put(checked)
    total = int(np.clip(_EPOCHS * len(training) // _BATCH, fewest_steps, _MOST_STEPS))
    rate = _RATE / max(1, paced * _STEPS_PER_CHECK * _BATCH / len(training))
    fit = _start([(_padded(weights, 2), _padded(bias)) for weights, bias in layers])
    best = fit.params
    least = np.inf
    for steps in np.arange(total - total % _STEPS_PER_CHECK).reshape(-1, _STEPS_PER_CHECK):
        batches = take(training[np.asarray(_draw(np.uint32(seed), steps, len(training)))])
        fit, loss = _train(fit, batches, rate * (1 + np.cos(np.pi * steps / total)) / 2, checked, classify)
        if float(loss) < least:
            best = fit.params
            least = float(loss)
    return [
        (
            np.asarray(weights, np.float64)[: len(first), : first.shape[1]],
            np.asarray(bias, np.float64)[: first.shape[1]],
        )
        for (weights, bias), (first, _) in zip(best, layers, strict=True)
    ]
