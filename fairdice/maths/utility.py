"""Concave utilities u(k) of one objective's normalised return, through their conjugates u*(mu) = max_k u(k) - mu k.

Both take log mu, which is what learners train. `alpha` may be traced.
"""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def alpha_fair_conjugate(log_mu: jax.Array, alpha: ArrayLike) -> jax.Array:
    """u* of k^(1 - alpha) / (1 - alpha), and of log k at alpha = 1. Zero at alpha = 0, where mu is fixed. (K,)."""
    chex.assert_rank([log_mu, jnp.asarray(alpha)], [1, 0])
    # A branch that `where` discards still has its gradient taken, so it must be finite at alpha = 0 and 1.
    safe = jnp.where((alpha == 0) | (alpha == 1), 2.0, alpha)
    power = (safe - 1) / safe
    general = -jnp.exp(power * log_mu) / power
    return jnp.where(alpha == 0, 0.0, jnp.where(alpha == 1, -log_mu - 1, general))


def piecewise_conjugate(log_mu: jax.Array) -> jax.Array:
    """u* of the utility that is log k for k >= 1 and 1/2 - (k - 2)^2 / 2 below. (K,).

    The best k is 1 / mu for mu <= 1 and 2 - mu above.
    """
    chex.assert_rank(log_mu, 1)
    mu = jnp.exp(log_mu)
    return jnp.where(log_mu <= 0, -log_mu - 1, 0.5 + mu**2 / 2 - 2 * mu)
