"""FairDICE's utility for returns that may be negative: log k for k >= 1, and 1/2 - (k - 2)^2 / 2 below."""

import chex
import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.separable import Separable


class Piecewise(Separable):
    """Its alpha is 1, or 0 for the plain sum."""

    def utility(self, k: np.ndarray) -> np.ndarray:
        return np.where(k >= 1, np.log(np.maximum(k, 1)), 0.5 - (k - 2) ** 2 / 2)

    def log_marginal(self, k: Array) -> Array:
        xp = namespace(k)
        return self.alpha * xp.log(xp.where(k >= 1, 1 / xp.maximum(k, 1), 2 - k))

    def utility_conjugate(self, log_m: Array) -> Array:
        xp = namespace(log_m)
        chex.assert_rank(log_m, 1)
        m = xp.exp(log_m)
        return xp.where(log_m <= 0, -log_m - 1, 0.5 + m**2 / 2 - 2 * m)

    def best_returns(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = 1 / m
        return np.where(m > 1, 2 - m, k), np.where(m > 1, -1, -k / m)
