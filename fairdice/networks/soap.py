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
_MEASURE_EVERY = 4
_ROTATE_EVERY = 40
_WARMUP_STEPS = 100
_WEIGHT_DECAY = 0.01
_LONGEST_STEP = 3.0
_WIDEST = 1024


class _Moments(NamedTuple):
    mean: jax.Array
    square: jax.Array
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

    def step(self, gradient: Tree, rate: ArrayLike, total_steps: int) -> "Soap[Tree]":
        """One step, at a rate that warms up and then falls to zero on a cosine."""
        gradients = jax.tree.leaves(gradient)
        count = self.steps + 1
        warmup = min(_WARMUP_STEPS, total_steps // 10)
        rate = rate * optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup, total_steps + 1)(count)

        def measure(covariances: list[tuple[jax.Array, ...]]) -> list[tuple[jax.Array, ...]]:
            return [
                (_COVARIANCE * own[0] + g @ g.T, _COVARIANCE * own[1] + g.T @ g) if own else ()
                for own, g in zip(covariances, gradients, strict=True)
            ]

        covariances = _when(count % _MEASURE_EVERY == 1, measure, [m.covariances for m in self.moments])
        bases = _when(
            count % _ROTATE_EVERY == 1,
            lambda _: jax.tree.map(lambda matrix: jnp.linalg.eigh(matrix)[1], covariances),
            [m.bases for m in self.moments],
        )
        values = []
        moments = []
        parts = zip(jax.tree.leaves(self.params), gradients, self.moments, covariances, bases, strict=True)
        for value, g, old, own, basis in parts:
            mean = _MOMENTUM * old.mean + (1 - _MOMENTUM) * g
            square = _SQUARES * old.square + (1 - _SQUARES) * _rotated(g, basis) ** 2
            size = jnp.sqrt(square / (1 - _SQUARES**count)) + 1e-12
            direction = jnp.clip(_rotated(mean, basis) / (1 - _MOMENTUM**count) / size, -_LONGEST_STEP, _LONGEST_STEP)
            values.append(value - rate * (_rotated(direction, [side.T for side in basis]) + _WEIGHT_DECAY * value))
            moments.append(_Moments(mean, square, own, basis))
        return Soap(jax.tree.unflatten(jax.tree.structure(gradient), values), moments, count)


def _rotated(matrix: jax.Array, bases: Sequence[jax.Array]) -> jax.Array:
    return bases[0].T @ matrix @ bases[1] if bases else matrix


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
