"""Concave utilities u(k) of one objective's normalised return, through their conjugates u*(mu) = max_k u(k) - mu k.

Both take log mu, which is what learners train. `alpha` may be traced.
"""

import chex

from fairdice.maths.arrays import Array, namespace


def alpha_fair_conjugate(log_mu: Array, alpha: Array) -> Array:
    """u* of k^(1 - alpha) / (1 - alpha), and of log k at alpha = 1. Zero at alpha = 0, where mu is fixed. (K,)."""
    xp = namespace(log_mu)
    chex.assert_rank([log_mu, xp.asarray(alpha)], [1, 0])
    # A branch that `where` discards still has its gradient taken, so it must be finite at alpha = 0 and 1.
    safe = xp.where((alpha == 0) | (alpha == 1), 2.0, alpha)
    power = (safe - 1) / safe
    general = -xp.exp(power * log_mu) / power
    return xp.where(alpha == 0, 0.0, xp.where(alpha == 1, -log_mu - 1, general))


def piecewise_conjugate(log_mu: Array) -> Array:
    """u* of the utility that is log k for k >= 1 and 1/2 - (k - 2)^2 / 2 below. (K,).

    The best k is 1 / mu for mu <= 1 and 2 - mu above.
    """
    xp = namespace(log_mu)
    chex.assert_rank(log_mu, 1)
    mu = xp.exp(log_mu)
    return xp.where(log_mu <= 0, -log_mu - 1, 0.5 + mu**2 / 2 - 2 * mu)


def conjugate(log_mu: Array, alpha: Array, kind: str) -> Array:
    """u* for `--u_nonlinearity`."""
    return alpha_fair_conjugate(log_mu, alpha) if kind == "log" else piecewise_conjugate(log_mu)


def best_return(mu: Array, alpha: float, kind: str) -> tuple[Array, Array]:
    """The k that attains u*(mu), which is minus its derivative, and the derivative of that k. For alpha above 0."""
    xp = namespace(mu)
    k = mu ** (-1 / alpha)
    quadratic = (mu > 1) & (kind != "log")
    return xp.where(quadratic, 2 - mu, k), xp.where(quadratic, -1, -k / (alpha * mu))
