"""The learners' losses (docs/methods.md). A per-sample scalar is (B,), a reward (B, K)."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from fairdice.maths import divergence
from fairdice.maths.intervals import effective_size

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


def saturated_distance(output: jax.Array, action: jax.Array, knee: float, weight: jax.Array) -> jax.Array:
    """E[w distance] to (B, A) actions in [-1, 1], rounded off below `knee`. Past a logged bound it is none."""
    chex.assert_rank([action, weight], [2, 1])
    chex.assert_equal_shape_prefix([action, weight], 1)
    chex.assert_equal_shape([output, action])
    error = output - action
    error = jnp.where((jnp.abs(action) > 0.9999) & (error * action > 0), 0, error)
    return jnp.mean(jax.lax.stop_gradient(weight) * (jnp.sqrt(jnp.mean(error**2, axis=1) + knee**2) - knee))


def scaled_gaussian_nll(error: jax.Array, deviation: jax.Array, known: jax.Array, knee: float) -> jax.Array:
    """The likelihood loss of the `known` (B, D) errors, each times its deviation (Seitzer et al., 2022).

    Unscaled, it would neglect the means that are hardest to predict. Beyond `knee` deviations it is linear
    (Huber, 1964), since one surprise where the deviation is tiny can otherwise wreck a network.
    """
    chex.assert_rank(error, 2)
    chex.assert_equal_shape([error, deviation, known])
    z = jnp.abs(error / deviation)
    surprise = jnp.where(z < knee, z**2 / 2, knee * (z - knee / 2))  # optax's loses its gradient at a large knee
    return jnp.mean(known * jax.lax.stop_gradient(deviation) * (surprise + jnp.log(deviation)))


def weighted_squares(error: jax.Array, weight: jax.Array) -> jax.Array:
    """E[w |error|^2] for (B, K) errors, with no gradient through w."""
    chex.assert_rank([error, weight], [2, 1])
    chex.assert_equal_shape_prefix([error, weight], 1)
    return jnp.mean(jax.lax.stop_gradient(weight) * jnp.sum(error**2, axis=1))


def conservative_gap(rivals: jax.Array, logged: jax.Array, temperature: ArrayLike) -> jax.Array:
    """CQL's penalty: how far the soft maximum of (B, M) values lies above the (B,) logged actions'."""
    chex.assert_rank([rivals, logged], [2, 1])
    chex.assert_equal_shape_prefix([rivals, logged], 1)
    return jnp.mean(temperature * jax.nn.logsumexp(rivals / temperature, axis=1) - logged)


def soft_improvement(log_prob: jax.Array, q: jax.Array, temperature: ArrayLike, every_action: bool) -> jax.Array:
    """Draws pi towards exp(q / temperature), from (B, M) values at every action or at actions drawn from pi.

    The first is a cross-entropy, whose gradient does not vanish for an action that pi has given up.
    """
    chex.assert_rank(q, 2)
    chex.assert_equal_shape([log_prob, q])
    if every_action:
        return -jnp.mean(jnp.sum(jax.nn.softmax(q / temperature) * log_prob, axis=1))
    return jnp.mean(temperature * log_prob - q)


def effective_share(weight: jax.Array) -> jax.Array:
    """(sum w)^2 / (n sum w^2): 1 for equal weights, 1 / n for a single row, 0 for none."""
    chex.assert_rank(weight, 1)
    return effective_size(weight) / len(weight)
