"""The generalised Gini welfare (Weymark, 1981): W(k) = sum_j g_j x_(j), with x = k / p sorted upward and g falling.

Max-min is g = (1, 0, ..., 0). W is the sum over j of (g_j - g_(j+1)) times the sum of the j least entries, and that is
the most of j t - sum_i max(t - x_i, 0) over a threshold t (Ogryczak and Sliwinski, 2003). The dual rounds that max off
to a softplus of width tau. Its theta is x / tau.
"""

from dataclasses import dataclass

import numpy as np

from fairdice.maths.arrays import Array, namespace, sigmoid
from fairdice.welfare.welfare import Dual, Linearised, Welfare

_MARGIN = 10  # a threshold lies within this of theta's range


@dataclass(frozen=True)
class Gini(Welfare):
    weights: tuple[float, ...] | None = None
    """g. Unless given, each is half of the one before (Siddique et al., 2020)."""

    @property
    def _falling(self) -> np.ndarray:
        return np.array(self.weights or 0.5 ** np.arange(len(self.preference)))

    @property
    def _width(self) -> Array:
        return self.smoothing * (self.sizes / self.preference).mean()

    def of(self, k: np.ndarray) -> np.ndarray:
        return np.sort(k / self.preference, axis=-1) @ self._falling

    def slope(self, k: np.ndarray) -> np.ndarray:
        return self._falling[(k / self.preference).argsort(axis=-1).argsort(axis=-1)] / self.preference

    def point(self, k: Array) -> Array:
        x = k / self.preference
        return (x - x.mean()) / self._width

    def first_point(self, k: Array) -> Array:
        return 0 * k

    def _below(self, theta: Array) -> tuple[np.ndarray, Array]:
        """For each of the J places where g falls: by how much, and (J, K) the logits of lying below its threshold."""
        xp = namespace(theta)
        drops = -np.diff(self._falling)
        counts = 1 + np.flatnonzero(drops > 1e-12 * self._falling[0])

        def excess(thresholds: Array) -> Array:
            return sigmoid(thresholds[:, None] - theta[None]).sum(axis=1) - counts

        low = xp.full(len(counts), theta.min() - _MARGIN)
        width = theta.max() - theta.min() + 2 * _MARGIN
        for _ in range(30 if xp is np else 16):
            width = width / 2
            low = xp.where(excess(low + width) < 0, low + width, low)
        # A last Newton step gives the thresholds their derivative in theta.
        shares = sigmoid(low[:, None] - theta[None])
        thresholds = low - excess(low) / ((shares * (1 - shares)).sum(axis=1) + 1e-6)
        return drops[counts - 1], thresholds[:, None] - theta[None]

    def dual_at(self, theta: Array) -> Dual:
        xp = namespace(theta)
        drops, logits = self._below(theta)
        entropy = xp.logaddexp(0, -xp.abs(logits)) + xp.abs(logits) * sigmoid(-xp.abs(logits))
        mu = (drops @ sigmoid(logits) + self._falling[-1]) / self.preference
        return Dual(mu, -self._width * drops @ entropy.sum(axis=1))

    def linearised(self, theta: np.ndarray) -> Linearised:
        drops, logits = self._below(theta)
        spread = sigmoid(logits) * sigmoid(-logits)
        slope = spread.T * (drops / (spread.sum(axis=1) + 1e-300)) @ spread - np.diag(drops @ spread)
        scale = self._width * self.preference
        return Linearised(scale * theta, scale, slope / self.preference[:, None])


class MaxMin(Gini):
    """The return of the worst-off (Rawls, 1971)."""

    @property
    def _falling(self) -> np.ndarray:
        return np.eye(len(self.preference))[0]
