"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradients.

In the same time it fits a smooth function about twice as closely as Adam, and a balancing robot needs that.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from fairdice.networks.fitting import Params, Tree

_MOMENTUM = 0.95
_SQUARES = 0.99
_COVARIANCE = 0.95
_MEASURES = 10  # of the covariances, between two rotations
_WARMUP_STEPS = 100
_WEIGHT_DECAY = 0.01
_LONGEST_STEP = 3.0
_WIDEST = 1024


class _Moments(NamedTuple):
    momentum: jax.Array
    square: jax.Array
    """Both are of the gradient in the `bases`."""
    covariances: tuple[jax.Array, ...]
    """Of a matrix's rows and of its columns. Other parameters have none, and get plain Adam."""
    bases: tuple[jax.Array, ...]


class Soap(NamedTuple, Generic[Tree]):
    params: Tree
    moments: list[_Moments]
    steps: jax.Array

    @classmethod
    def start(cls, params: Tree) -> "Soap[Tree]":
        moments = []
        for path, leaf in jax.tree.leaves_with_path(params):
            sides = (
                leaf.shape if jax.tree_util.keystr(path).endswith("['kernel']") and max(leaf.shape) <= _WIDEST else ()
            )
            covariances = tuple(jnp.zeros((n, n)) for n in sides)
            bases = tuple(map(jnp.eye, sides))
            moments.append(_Moments(jnp.zeros_like(leaf), jnp.zeros_like(leaf), covariances, bases))
        return cls(params, moments, jnp.zeros((), jnp.int32))

    def step(self, gradient: Tree, rate: ArrayLike, total_steps: int, rotate_every: int) -> "Soap[Tree]":
        """One step, at a rate that warms up and then falls to zero on a cosine."""
        gradients = jax.tree.leaves(gradient)
        count = self.steps + 1
        warmup = min(_WARMUP_STEPS, total_steps // 10)
        rate = rate * optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup, total_steps + 1)(count)
        in_period = self.steps % rotate_every
        measuring = in_period % max(1, rotate_every // _MEASURES) == 0
        moments = _when(measuring, lambda each: list(map(_measured, each, gradients)), self.moments)
        moments = _when(in_period == 0, lambda each: list(map(_in_new_bases, each)), moments)
        values = []
        for index, (value, old) in enumerate(zip(jax.tree.leaves(self.params), moments, strict=True)):
            g = _rotated(gradients[index], old.bases)
            momentum = _MOMENTUM * old.momentum + (1 - _MOMENTUM) * g
            square = _SQUARES * old.square + (1 - _SQUARES) * g**2
            size = jnp.sqrt(square / (1 - _SQUARES**count)) + 1e-12
            direction = jnp.clip(momentum / (1 - _MOMENTUM**count) / size, -_LONGEST_STEP, _LONGEST_STEP)
            values.append(value - rate * (_unrotated(direction, old.bases) + _WEIGHT_DECAY * value))
            moments[index] = old._replace(momentum=momentum, square=square)
        return Soap(jax.tree.unflatten(jax.tree.structure(gradient), values), moments, count)


def _measured(old: _Moments, g: jax.Array) -> _Moments:
    if not old.covariances:
        return old
    rows, columns = old.covariances
    return old._replace(covariances=(_COVARIANCE * rows + g @ g.T, _COVARIANCE * columns + g.T @ g))


def _in_new_bases(old: _Moments) -> _Moments:
    bases = tuple(jnp.linalg.eigh(matrix)[1] for matrix in old.covariances)
    return old._replace(momentum=_rotated(_unrotated(old.momentum, old.bases), bases), bases=bases)


def _rotated(matrix: jax.Array, bases: Sequence[jax.Array]) -> jax.Array:
    return bases[0].T @ matrix @ bases[1] if bases else matrix


def _unrotated(matrix: jax.Array, bases: Sequence[jax.Array]) -> jax.Array:
    return bases[0] @ matrix @ bases[1].T if bases else matrix


def _when(due: jax.Array, change: Callable[[Tree], Tree], value: Tree) -> Tree:
    """A loop of one round or none. Under `vmap`, `lax.cond` alone would pay for the change at every step."""

    def once(carry: tuple[jax.Array, Tree]) -> tuple[jax.Array, Tree]:
        # Without the inner condition, XLA may move the change out of the loop.
        return jnp.asarray(False), jax.lax.cond(carry[0], change, lambda same: same, carry[1])

    return jax.lax.while_loop(lambda carry: carry[0], once, (due, value))[1]


@functools.partial(jax.jit, static_argnums=(0, 1))
def start_members(network: nn.Module, inputs: int, keys: jax.Array) -> Soap[Params]:
    """A fresh fit for each of the `keys`. Its arrays lead with the member."""
    return jax.vmap(lambda key: Soap[Params].start(network.init(key, jnp.zeros((1, inputs)))))(keys)
