"""The networks: a shared trunk with a critic's or a policy's head."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from fairdice.maths.distributions import Categorical, Gaussian, TanhGaussian

LOG_STD_RANGE = (-5.0, 2.0)
_CONVOLUTIONS = ((16, 4, 4), (32, 3, 2), (32, 3, 2))  # channels, kernel, stride


class Trunk(nn.Module):
    """ReLU layers with layer norm after each activation. (B, H, W, C) images pass through convolutions first."""

    hidden_dim: int
    num_layers: int
    layer_norm: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if x.ndim == 4:
            for channels, kernel, stride in _CONVOLUTIONS:
                x = nn.relu(nn.Conv(channels, (kernel, kernel), stride)(x))
        x = x.reshape(len(x), -1)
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
    def __call__(self, observation: jax.Array) -> Categorical | Gaussian | TanhGaussian:
        features = Trunk(self.hidden_dim, self.num_layers, self.layer_norm)(observation)
        mean = nn.Dense(self.action_size, kernel_init=nn.initializers.zeros, name="head")(features)
        if self.discrete:
            return Categorical(mean)
        spread = nn.Dense(self.action_size, kernel_init=nn.initializers.zeros, name="log_std")
        log_std = spread(features if self.state_dependent_std else jnp.zeros((len(features), 1)))
        log_std = jnp.clip(log_std, *LOG_STD_RANGE) + jnp.log(self.temperature)
        return TanhGaussian(Gaussian(mean, log_std)) if self.squash else Gaussian(jnp.tanh(mean), log_std)
