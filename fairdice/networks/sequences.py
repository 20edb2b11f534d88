"""The networks of the preference-conditioned baselines. Each maps a window of recent steps to actions."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from fairdice.networks.modules import encode


class Window(NamedTuple):
    """The last T steps of B episodes, oldest first. Steps before an episode began are padding."""

    observation: jax.Array  # (B, T, ...)
    action: jax.Array  # (B, T, A), one-hot if discrete; the newest is not yet known when acting
    goal: jax.Array  # (B, T, K) standardised: what is still to be earned
    step: jax.Array  # (B, T) from 0
    real: jax.Array  # (B, T) false for padding
    preference: jax.Array  # (B, K) standardised


def _with_preference(tokens: jax.Array, window: Window) -> jax.Array:
    """Appends the preference to each step, and zeroes the padding."""
    preference = jnp.repeat(window.preference[:, None], tokens.shape[1], axis=1)
    return jnp.where(window.real[:, :, None], jnp.concatenate([tokens, preference], axis=2), 0)


def _observations(window: Window) -> jax.Array:
    count, length, *shape = window.observation.shape
    return encode(window.observation.reshape(count * length, *shape)).reshape(count, length, -1)


class WindowMlp(nn.Module):
    """The flattened window to the newest step's action, (B, 1, outputs)."""

    width: int
    layers: int
    outputs: int
    dropout: float
    sees_goal: bool

    @nn.compact
    def __call__(self, window: Window, training: bool = False) -> jax.Array:
        parts = [_observations(window), *([window.goal] if self.sees_goal else [])]
        x = _with_preference(jnp.concatenate(parts, axis=2), window).reshape(len(window.real), 1, -1)
        for _ in range(self.layers):
            x = nn.Dropout(self.dropout, deterministic=not training)(nn.relu(nn.Dense(self.width)(x)))
        return nn.Dense(self.outputs)(x)


class DecisionTransformer(nn.Module):
    """A GPT-2 over (goal, observation, action) tokens. An action is read at its observation. (B, T, outputs)."""

    width: int
    layers: int
    outputs: int
    dropout: float
    heads: int
    horizon: int

    @nn.compact
    def __call__(self, window: Window, training: bool = False) -> jax.Array:
        def drop(x: jax.Array) -> jax.Array:
            return nn.Dropout(self.dropout, deterministic=not training)(x)

        time = nn.Embed(self.horizon, self.width, embedding_init=nn.initializers.normal(0.02))(
            jnp.minimum(window.step, self.horizon - 1)
        )
        parts = (window.goal, _observations(window), window.action)
        tokens = jnp.stack([nn.Dense(self.width)(_with_preference(part, window)) + time for part in parts], axis=2)
        x = drop(nn.LayerNorm()(tokens.reshape(len(tokens), -1, self.width)))
        position = jnp.arange(x.shape[1])
        real = jnp.repeat(window.real, 3, axis=1)
        visible = (position[:, None] >= position[None])[None, None] & real[:, None, None]
        for _ in range(self.layers):
            attention = nn.MultiHeadDotProductAttention(
                self.heads, dropout_rate=self.dropout, deterministic=not training
            )
            x = x + drop(attention(nn.LayerNorm()(x), mask=visible))
            x = x + drop(nn.Dense(self.width)(nn.relu(nn.Dense(4 * self.width)(nn.LayerNorm()(x)))))
        return nn.Dense(self.outputs)(nn.LayerNorm()(x[:, 1::3]))
