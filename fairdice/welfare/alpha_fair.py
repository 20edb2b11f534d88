"""The alpha-fair welfare (Mo and Walrand, 2000): u(k) = k^(1 - alpha) / (1 - alpha), and log k at alpha = 1.

Alpha 0 is the sum, 1 is Nash welfare, and a large one nears max-min.
"""

import chex
import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.separable import Separable

TANGENT_BELOW = 0.01  # of the sizes


class AlphaFair(Separable):
    """Near 0 and below, u goes on along its tangent, so that any return has a welfare."""

    positive_only = True

    def _curved_part(self, k: Array) -> Array:
        xp = namespace(k)
        return xp.maximum(k, TANGENT_BELOW * xp.asarray(self.sizes))

    def utility(self, k: np.ndarray) -> np.ndarray:
        above = self._curved_part(k)
        curved = namespace(above).log(above) if self.alpha == 1 else above ** (1 - self.alpha) / (1 - self.alpha)
        return curved + (k - above) * above**-self.alpha

    def slope(self, k: np.ndarray) -> np.ndarray:
        return self.preference * self._curved_part(k) ** -self.alpha

    def log_marginal(self, k: Array) -> Array:
        return -self.alpha * namespace(k).log(self._curved_part(k))

    def utility_conjugate(self, log_m: Array) -> Array:
        xp = namespace(log_m)
        alpha = self.alpha
        chex.assert_rank([log_m, xp.asarray(alpha)], [1, 0])
        # A branch that `where` discards still has its gradient taken, so it must be finite at alpha = 0 and 1.
        safe = xp.where((alpha == 0) | (alpha == 1), 2.0, alpha)
        power = (safe - 1) / safe
        general = -xp.exp(power * log_m) / power
        return xp.where(alpha == 0, 0.0, xp.where(alpha == 1, -log_m - 1, general))

    def best_returns(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = m ** (-1 / self.alpha)
        return k, -k / (self.alpha * m)
