"""The terms of the DICE objective (docs/methods.md). A per-sample scalar is (B,), a reward (B, K)."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from fairdice.maths import divergence

GRADIENT_LIMIT = 5.0


def residual(reward: jax.Array, mu: jax.Array, nu: jax.Array, next_nu: jax.Array, discount: jax.Array) -> jax.Array:
    """e = mu . r + discount nu(s') - nu(s), where discount is gamma (1 - terminal). (B,)."""
    chex.assert_rank([nu, next_nu, discount, mu], 1)
    chex.assert_equal_shape([nu, next_nu, discount])
    chex.assert_shape(reward, nu.shape + mu.shape)
    return reward @ mu + discount * next_nu - nu


def dual(e: jax.Array, first_nu: jax.Array, start_weight: ArrayLike, beta: ArrayLike, kind: str) -> jax.Array:
    """start_weight E_p0[nu] + beta E_D[f*(e / beta)]: the dual without its utility term."""
    chex.assert_rank([e, first_nu], 1)
    return start_weight * jnp.mean(first_nu) + beta * jnp.mean(divergence.conjugate(e / beta, kind))


def gradient_penalty(gradient: jax.Array) -> jax.Array:
    """mean(max(0, |g| - 5)^2) over the rows of a (B, D) gradient."""
    chex.assert_rank(gradient, 2)
    # Raising the square to the limit first keeps the root's derivative finite at a zero gradient.
    norm = jnp.sqrt(jnp.maximum(jnp.sum(gradient**2, axis=1), GRADIENT_LIMIT**2))
    return jnp.mean((norm - GRADIENT_LIMIT) ** 2)


def policy_weights(e: jax.Array, beta: ArrayLike, kind: str, loss_kind: str) -> jax.Array:
    """The weight of each row in the policy's loss. (B,).

    `fixed-fairdice` is the released code's: it subtracts the batch's largest e, then rescales to mean 1.
    `wrong-broadcast` multiplied those, as (B, 1), by (B,) log-probabilities. Every row then gets their mean, 1.
    """
    chex.assert_rank(e, 1)
    if loss_kind == "exact":
        return divergence.weight(e / beta, kind)
    if loss_kind == "fixed-fairdice":
        shifted = divergence.weight((e - jnp.max(e)) / beta, kind)
        return shifted / jnp.mean(shifted)
    if loss_kind in ("wrong-broadcast", "behaviour-cloning"):
        return jnp.ones_like(e)
    raise ValueError(f"Unknown loss kind {loss_kind!r}")


def weighted_nll(log_prob: jax.Array, weight: jax.Array) -> jax.Array:
    """-E[w log pi(a | s)], with no gradient through w."""
    chex.assert_rank([log_prob, weight], 1)
    chex.assert_equal_shape([log_prob, weight])
    return -jnp.mean(jax.lax.stop_gradient(weight) * log_prob)


def imitation(outputs: jax.Array, action: jax.Array, real: jax.Array, discrete: bool) -> jax.Array:
    """The mean over (B, T) `real` steps of the cross-entropy of a one-hot action, or of the squared error of tanh."""
    chex.assert_rank([outputs, real], [3, 2])
    chex.assert_equal_shape([outputs, action])
    chex.assert_equal_shape_prefix([outputs, real], 2)
    if discrete:
        return jnp.mean(-jnp.sum(action * jax.nn.log_softmax(outputs), axis=2), where=real)
    return jnp.mean(jnp.mean((jnp.tanh(outputs) - action) ** 2, axis=2), where=real)


def effective_share(weight: jax.Array) -> jax.Array:
    """(sum w)^2 / (n sum w^2): 1 for equal weights, 1 / n for a single row, 0 for none."""
    chex.assert_rank(weight, 1)
    relative = weight / jnp.maximum(jnp.max(weight), jnp.finfo(weight.dtype).tiny)
    return jnp.sum(relative) ** 2 / (len(weight) * jnp.maximum(jnp.sum(relative**2), 1))
