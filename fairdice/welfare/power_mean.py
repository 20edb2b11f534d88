"""Alpha-fair welfare above alpha 1, on the scale of Nash welfare.

    W(k) = (sum_i p_i) log M(k),   M(k) = (sum_i p_i k_i^(1 - alpha) / sum_i p_i)^(1 / (1 - alpha))

M is the equally distributed equivalent (Atkinson, 1970). It ranks returns as the sum of utilities does, whose size
changes by powers of ten as the worst-off gains. It runs on the host only.
"""

import numpy as np
from scipy import special

from fairdice.welfare.alpha_fair import AlphaFair
from fairdice.welfare.welfare import Dual, Linearised, Welfare


class PowerMean(Welfare):
    """Its theta is log k."""

    positive_only = True

    @property
    def _nash(self) -> AlphaFair:
        return AlphaFair(1.0, self.preference, self.sizes)

    def _of_logs(self, logs: np.ndarray) -> np.ndarray:
        total = np.sum(self.preference)
        return total * special.logsumexp((1 - self.alpha) * logs, axis=-1, b=self.preference / total) / (1 - self.alpha)

    def _shares(self, logs: np.ndarray) -> np.ndarray:
        """The gradient in `logs`."""
        with np.errstate(divide="ignore"):
            return np.sum(self.preference) * special.softmax((1 - self.alpha) * logs + np.log(self.preference), axis=-1)

    def of(self, k: np.ndarray) -> np.ndarray:
        return self._of_logs(self._nash.utility(k))

    def slope(self, k: np.ndarray) -> np.ndarray:
        return self._shares(self._nash.utility(k)) * np.exp(-self.point(k))

    def stakes(self, returns: np.ndarray) -> np.ndarray:
        return self._nash.slope(self.measured(returns)) / self.unit

    def point(self, k: np.ndarray) -> np.ndarray:
        return -self._nash.log_marginal(k)

    def dual_at(self, theta: np.ndarray) -> Dual:
        return Dual(self._shares(theta) * np.exp(-theta), self._of_logs(theta) - np.sum(self.preference))

    def linearised(self, theta: np.ndarray) -> Linearised:
        k = np.exp(theta)
        shares = self._shares(theta)
        spread = np.diag(shares) - np.outer(shares, shares) / shares.sum()
        return Linearised(k, k, ((1 - self.alpha) * spread - np.diag(shares)) / k[:, None])
