"""The alpha-fair welfare (Mo and Walrand, 2000): u(k) = k^(1 - alpha) / (1 - alpha), and log k at alpha = 1.

Alpha 0 is the sum, 1 is Nash welfare, and a large one nears max-min.
"""

import chex
import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.welfare import Welfare


class AlphaFair(Welfare):
    positive_only = True

    def utility(self, k: np.ndarray) -> np.ndarray:
        above = np.maximum(k, self.floor)
        curved = np.log(above) if self.alpha == 1 else above ** (1 - self.alpha) / (1 - self.alpha)
        return curved + (k - above) * above**-self.alpha

    def marginal(self, k: np.ndarray) -> np.ndarray:
        return np.maximum(k, self.floor) ** -self.alpha

    def log_marginal(self, k: Array) -> Array:
        return -self.alpha * namespace(k).log(k)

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
