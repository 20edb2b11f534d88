"""Parameters with their Adam state, stepped at a learning rate that may be traced."""

import functools
from typing import Generic, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.typing import VariableDict
from jax.typing import ArrayLike

_ADAM = optax.scale_by_adam()

Params = VariableDict
"""A Flax module's."""
Tree = TypeVar("Tree")
"""Any pytree of arrays."""


class Fit(NamedTuple, Generic[Tree]):
    params: Tree
    adam: optax.ScaleByAdamState

    @classmethod
    def start(cls, params: Tree) -> "Fit[Tree]":
        return cls(params, _ADAM.init(params))  # type: ignore[arg-type]

    def step(
        self, gradient: Tree, rate: ArrayLike, decay_steps: int | None = None, weight_decay: ArrayLike | None = None
    ) -> "Fit[Tree]":
        """One Adam or AdamW step. With `decay_steps`, the rate falls to zero over that many steps on a cosine."""
        if decay_steps:
            rate = rate * optax.cosine_decay_schedule(1.0, decay_steps)(self.adam.count)
        direction, adam = _ADAM.update(gradient, self.adam)
        if weight_decay is not None:
            direction = jax.tree.map(lambda change, value: change + weight_decay * value, direction, self.params)
        return Fit(jax.tree.map(lambda value, change: value - rate * change, self.params, direction), adam)  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=(0, 1))
def initialise(network: nn.Module, input_shape: tuple[int, ...], key: jax.Array) -> Fit[Params]:
    """A fresh `Fit` of a network whose inputs are (B, *input_shape)."""
    return Fit.start(network.init(key, jnp.zeros((1, *input_shape))))
