"""f-divergences, through the conjugate f*(y) = max over w >= 0 of w y - f(w) and the w that attains it."""

from fairdice.maths.arrays import Array, namespace

# Past this y the KL conjugate goes on as a straight line, so that an early step cannot overflow.
# No optimum lies there: it would give a row 5e8 times its share of the log.
_KL_KNEE = 20.0


def weight(y: Array, divergence: str) -> Array:
    """w = max(0, (f')^-1(y)), which is also the derivative of `conjugate`."""
    xp = namespace(y)
    if divergence == "soft_chi":
        return xp.where(y < 0, xp.exp(xp.minimum(y, 0)), y + 1)
    if divergence == "chi":
        return xp.maximum(0, y + 1)
    if divergence == "kl":
        return xp.exp(xp.minimum(y, _KL_KNEE))
    raise ValueError(f"Unknown divergence {divergence!r}")


def conjugate(y: Array, divergence: str) -> Array:
    """f*(y), elementwise."""
    xp = namespace(y)
    if divergence == "soft_chi":
        return xp.where(y < 0, xp.expm1(xp.minimum(y, 0)), y + y**2 / 2)
    if divergence == "chi":
        return xp.where(y < -1, -0.5, y + y**2 / 2)
    if divergence == "kl":
        return xp.expm1(xp.minimum(y, _KL_KNEE)) + xp.exp(_KL_KNEE) * xp.maximum(y - _KL_KNEE, 0)
    raise ValueError(f"Unknown divergence {divergence!r}")


def weight_slope(y: Array, divergence: str) -> Array:
    """The derivative of `weight`."""
    w = weight(y, divergence)
    return {"soft_chi": namespace(y).minimum(w, 1), "chi": 1.0 * (w > 0), "kl": w}[divergence]
