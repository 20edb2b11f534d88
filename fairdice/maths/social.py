"""The welfare that a learner maximises, as a function of returns, and the best lottery between returns."""

from typing import Any, NamedTuple

import numpy as np

_MIXING_ROUNDS = 300


class Welfare(NamedTuple):
    """sum_i p_i u(k_i), with objectives on the last axis.

    Below `floor` an alpha-fair u goes on along its tangent, so that any return has a finite welfare.
    """

    alpha: float
    utility: str
    preference: Any  # (K,)
    floor: Any  # (K,)
    unit: float = 1.0
    """k is the returns divided by this."""

    def __call__(self, returns: np.ndarray) -> np.ndarray:
        k = returns / self.unit
        if self.alpha and self.utility != "log":
            return np.where(k >= 1, np.log(np.maximum(k, 1)), 0.5 - (k - 2) ** 2 / 2) @ self.preference
        above = np.maximum(k, self.floor)
        curved = np.log(above) if self.alpha == 1 else above ** (1 - self.alpha) / (1 - self.alpha)
        return (curved + (k - above) * above**-self.alpha) @ self.preference

    def slope(self, returns: np.ndarray) -> np.ndarray:
        """The gradient, which is mu at an optimum."""
        k = returns / self.unit
        if self.alpha and self.utility != "log":
            return self.preference * np.where(k >= 1, 1 / np.maximum(k, 1), 2 - k) / self.unit
        return self.preference * np.maximum(k, self.floor) ** -self.alpha / self.unit


def best_lottery(returns: np.ndarray, welfare: Welfare) -> np.ndarray:
    """(n,) chances for the rows of (n, K) returns that maximise the welfare of their mean, by Frank-Wolfe steps."""
    chances = 1.0 * (np.arange(len(returns)) == welfare(returns).argmax())
    lengths = np.append(0, np.geomspace(1e-4, 1, 60))
    for _ in range(_MIXING_ROUNDS):
        mean = chances @ returns
        best = (returns @ welfare.slope(mean)).argmax()
        if not (length := lengths[welfare(mean + np.outer(lengths, returns[best] - mean)).argmax()]):
            break
        chances *= 1 - length
        chances[best] += length
    return chances
