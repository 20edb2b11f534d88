"""Action distributions over a batch. `log_prob` is always (B,)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

# Logged actions often lie on a bound, where atanh is infinite.
_INSIDE = 1 - 1e-5

Options = tuple[jax.Array | None, jax.Array, jax.Array]
"""What an expectation runs over: (B, M, A) drawn actions or None for every choice, their chances and log densities."""


class Categorical(NamedTuple):
    logits: jax.Array  # (B, A)

    def log_prob(self, action: jax.Array) -> jax.Array:
        chex.assert_shape(action, self.logits.shape[:1])
        return jnp.take_along_axis(jax.nn.log_softmax(self.logits), action[:, None], axis=1)[:, 0]

    def options(self, key: jax.Array, count: int) -> Options:
        return None, jax.nn.softmax(self.logits), jax.nn.log_softmax(self.logits)


class Gaussian(NamedTuple):
    """Independent normal coordinates."""

    mean: jax.Array  # (B, A)
    log_std: jax.Array  # (B, A)

    def log_prob(self, action: jax.Array) -> jax.Array:
        chex.assert_rank(action, 2)
        chex.assert_equal_shape([action, self.mean, self.log_std])
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return jnp.sum(-0.5 * z**2 - self.log_std - 0.5 * jnp.log(2 * jnp.pi), axis=1)

    def centre(self) -> jax.Array:
        return self.mean

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        noise = jax.random.normal(key, (len(self.mean), count, self.mean.shape[1]))
        return self.mean[:, None] + jnp.exp(self.log_std)[:, None] * noise

    def options(self, key: jax.Array, count: int) -> Options:
        actions = self.draw(key, count)
        return _equally_likely(jnp.clip(actions, -1, 1), jax.vmap(self.log_prob, 1, 1)(actions))


class TanhGaussian(NamedTuple):
    """The tanh of a `Gaussian`."""

    base: Gaussian

    def log_prob(self, action: jax.Array) -> jax.Array:
        inside = jnp.clip(action, -_INSIDE, _INSIDE)
        return self.base.log_prob(jnp.arctanh(inside)) - jnp.sum(jnp.log1p(-(inside**2)), axis=1)

    def centre(self) -> jax.Array:
        return jnp.tanh(self.base.mean)

    def options(self, key: jax.Array, count: int) -> Options:
        actions = jnp.tanh(self.base.draw(key, count))
        return _equally_likely(actions, jax.vmap(self.log_prob, 1, 1)(actions))


Distribution = Categorical | Gaussian | TanhGaussian


def _equally_likely(actions: jax.Array, log_prob: jax.Array) -> Options:
    return actions, jnp.full(log_prob.shape, 1 / log_prob.shape[1]), log_prob
