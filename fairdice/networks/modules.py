"""The networks: a shared trunk with a critic's or a policy's head."""

import functools
import itertools
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp

from fairdice.maths.distributions import Categorical, Distribution, Gaussian, TanhGaussian
from fairdice.networks.fitting import Params

LOG_STD_RANGE = (-5.0, 2.0)
_CONVOLUTIONS = ((16, 4, 4), (32, 3, 2), (32, 3, 2))  # channels, kernel, stride
_WIDTHS = (32, 64, 128)
_NUMBERS_PER_WEIGHT = 40  # of the log, for each in a hidden layer


def patches(x: jax.Array, kernel: int, stride: int) -> jax.Array:
    """(B, H, W, C) to (B, H / stride, W / stride, kernel^2 C), padded with zeros below and to the right.

    A dense layer on these is a convolution. Inside a loop on a CPU it is five times as fast as XLA's own.
    """
    rows, columns = (-(-size // stride) for size in x.shape[1:3])
    tall = (rows - 1) * stride + 1
    wide = (columns - 1) * stride + 1
    x = jnp.pad(x, ((0, 0), (0, tall + kernel - 1 - x.shape[1]), (0, wide + kernel - 1 - x.shape[2]), (0, 0)))
    if kernel == stride:
        return x.reshape(len(x), rows, kernel, columns, -1).swapaxes(2, 3).reshape(len(x), rows, columns, -1)
    offsets = itertools.product(range(kernel), repeat=2)
    return jnp.concatenate([x[:, i : i + tall : stride, j : j + wide : stride] for i, j in offsets], axis=3)


def encode(x: jax.Array) -> jax.Array:
    """(B, features) from observations, inside a compact module. (B, H, W, C) images pass through convolutions."""
    if x.ndim == 4:
        for channels, kernel, stride in _CONVOLUTIONS:
            x = nn.relu(nn.Dense(channels)(patches(x, kernel, stride)))
    return x.reshape(len(x), -1)


class Trunk(nn.Module):
    """ReLU layers with layer norm after each activation."""

    hidden_dim: int
    num_layers: int
    layer_norm: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = encode(x)
        for _ in range(self.num_layers):
            x = nn.relu(nn.Dense(self.hidden_dim)(x))
            if self.layer_norm:
                x = nn.LayerNorm()(x)
        return x


class Critic(nn.Module):
    """Observations to one value each, (B,). It starts at zero."""

    hidden_dim: int
    num_layers: int
    layer_norm: bool

    @nn.compact
    def __call__(self, observation: jax.Array) -> jax.Array:
        features = Trunk(self.hidden_dim, self.num_layers, self.layer_norm)(observation)
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(features)[:, 0]


class PolicyNetwork(nn.Module):
    """Observations to a distribution over `action_size` choices, or over that many numbers in [-1, 1]."""

    hidden_dim: int
    num_layers: int
    layer_norm: bool
    action_size: int
    discrete: bool
    squash: bool = False
    temperature: float = 1.0
    state_dependent_std: bool = True

    @nn.compact
    def __call__(self, observation: jax.Array) -> Distribution:
        features = Trunk(self.hidden_dim, self.num_layers, self.layer_norm)(observation)
        mean = nn.Dense(self.action_size, kernel_init=nn.initializers.zeros, name="head")(features)
        if self.discrete:
            return Categorical(mean)
        spread = nn.Dense(self.action_size, kernel_init=nn.initializers.zeros, name="log_std")
        log_std = spread(features if self.state_dependent_std else jnp.zeros((len(features), 1)))
        log_std = jnp.clip(log_std, *LOG_STD_RANGE) + jnp.log(self.temperature)
        return TanhGaussian(Gaussian(mean, log_std)) if self.squash else Gaussian(jnp.tanh(mean), log_std)


def action_distribution(network: PolicyNetwork, params: Params, observation: jax.Array) -> Distribution:
    return cast(Distribution, network.apply(params, observation))


@jax.custom_vjp
def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    return x @ weights


def _product_gradients(factors: tuple[jax.Array, jax.Array], outer: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA would fold the transposition of `x` into the product, for which a CPU has only a slower kernel."""
    x, weights = factors
    return outer @ weights.T, jax.lax.optimization_barrier(x.T) @ outer


_product.defvjp(lambda x, weights: (x @ weights, (x, weights)), _product_gradients)
_Dense = functools.partial(nn.Dense, dot_general=lambda x, weights, *_, **__: _product(x, weights))


class Smooth(nn.Module):
    """SiLU layers, for a function that must be fitted closely. It starts at zero."""

    hidden_dim: int
    num_layers: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(self.num_layers):
            x = nn.silu(_Dense(self.hidden_dim)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(x)


def width_for(numbers: int) -> int:
    """Of the hidden layers of a network that learns from a log of so many numbers."""
    return next((width for width in _WIDTHS if width**2 * _NUMBERS_PER_WEIGHT >= numbers), _WIDTHS[-1])
