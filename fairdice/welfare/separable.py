"""A welfare that sums a concave, rising utility: W(k) = sum_i p_i u(k_i). Then mu = p m with m = u'(k).

Its theta is log m.
"""

from abc import abstractmethod

import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.welfare import Dual, Linearised, Welfare


class Separable(Welfare):
    """A subclass gives u in four forms. `log_marginal` and `utility_conjugate` must run under `jit`, at any alpha."""

    @abstractmethod
    def utility(self, k: np.ndarray) -> np.ndarray:
        """u(k)."""

    @abstractmethod
    def log_marginal(self, k: Array) -> Array:
        """log u'(k), which is 0 at alpha = 0."""

    @abstractmethod
    def utility_conjugate(self, log_m: Array) -> Array:
        """u*(m) = max over k of u(k) - m k. At alpha = 0 it may be anything with a finite gradient."""

    @abstractmethod
    def best_returns(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The k that attains u*(m), and its derivative in m."""

    @property
    def scale_free(self) -> bool:
        return self.positive_only or not self.alpha

    def terms(self, k: np.ndarray) -> np.ndarray:
        """(..., K) p u(k)."""
        return (self.utility(k) if self.alpha else k) * self.preference

    def of(self, k: np.ndarray) -> np.ndarray:
        return (self.utility(k) if self.alpha else k) @ self.preference

    def slope(self, k: np.ndarray) -> np.ndarray:
        return self.preference * np.exp(self.log_marginal(k))

    def stakes(self, returns: np.ndarray) -> np.ndarray:
        return self.gradient(returns)

    def point(self, k: Array) -> Array:
        return self.log_marginal(k)

    def dual_at(self, theta: Array) -> Dual:
        xp = namespace(theta)
        preference = xp.asarray(self.preference)
        log_m = xp.where(self.alpha == 0, 0.0, theta)
        return Dual(preference * xp.exp(log_m), preference @ self.utility_conjugate(log_m))

    def linearised(self, theta: np.ndarray) -> Linearised:
        if not self.alpha:  # mu is fixed, and any k attains the conjugate
            return Linearised(theta, np.ones(len(theta)), np.zeros((len(theta), len(theta))))
        m = np.exp(theta)
        k, slope = self.best_returns(m)
        return Linearised(k, slope * m, np.diag(self.preference * m))

    def moved(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Along a straight line in m, in which the dual is convex."""
        return theta + (np.log1p(step) if self.alpha else step)

    def followed(self, theta: Array, k: Array, rate: Array) -> Array:
        return theta + rate * (self.log_marginal(k) - theta)
