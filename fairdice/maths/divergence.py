"""f-divergences, through the conjugate f*(y) = max over w >= 0 of w y - f(w) and the w that attains it."""

import jax
import jax.numpy as jnp

# Past this y the KL conjugate goes on as a straight line, so that an early step cannot overflow.
# No optimum lies there: it would give a row 5e8 times its share of the log.
_KL_KNEE = 20.0


def weight(y: jax.Array, divergence: str) -> jax.Array:
    """w = max(0, (f')^-1(y)), which is also the derivative of `conjugate`."""
    if divergence == "soft_chi":
        return jnp.where(y < 0, jnp.exp(jnp.minimum(y, 0)), y + 1)
    if divergence == "chi":
        return jnp.maximum(0, y + 1)
    if divergence == "kl":
        return jnp.exp(jnp.minimum(y, _KL_KNEE))
    raise ValueError(f"Unknown divergence {divergence!r}")


def conjugate(y: jax.Array, divergence: str) -> jax.Array:
    """f*(y), elementwise."""
    if divergence == "soft_chi":
        return jnp.where(y < 0, jnp.expm1(jnp.minimum(y, 0)), y + y**2 / 2)
    if divergence == "chi":
        return jnp.where(y < -1, -0.5, y + y**2 / 2)
    if divergence == "kl":
        return jnp.expm1(jnp.minimum(y, _KL_KNEE)) + jnp.exp(_KL_KNEE) * jnp.maximum(y - _KL_KNEE, 0)
    raise ValueError(f"Unknown divergence {divergence!r}")
