"""What the attention agents compute: incident rates from censored counts, and the best allocations for them."""

import collections

import numpy as np
from scipy import special

_RATES = np.concatenate([[0], np.geomspace(0.01, 50, 400)])
_BURN_IN = 25
_INTERVAL = 10
_WINDOW = 100
_LARGEST_COUNT = 49


def _at_least(rates: np.ndarray, units: int) -> np.ndarray:
    """(..., units) P(Y >= 1) to P(Y >= units) for a Poisson Y."""
    return special.gammainc(np.arange(1, units + 1), rates[..., None])


class Estimates:
    """Maximum likelihood, on a grid 2% apart, from recent counts. One that used all its units is only a lower bound."""

    def __init__(self, count: int, sites: int, units: int) -> None:
        self.rates = np.zeros((count, sites))
        self._steps = 0
        self._units = units
        self._recent: collections.deque[tuple[np.ndarray, np.ndarray]] = collections.deque(maxlen=_WINDOW)
        terms = np.column_stack([_RATES, _at_least(_RATES, units)])
        self._log_likelihood = np.column_stack([-_RATES, np.log(np.maximum(terms, 1e-300))]).T

    def observe(self, found: np.ndarray, placed: np.ndarray) -> bool:
        """Take one step's counts. Returns whether the rates were fitted again."""
        self._recent.append((found, placed))
        self._steps += 1
        if self._steps < _BURN_IN or self._steps % _INTERVAL:
            return False
        found, placed = (np.array(part) for part in zip(*self._recent, strict=True))
        exact = found < placed
        bounded = [(~exact & (placed == units)).sum(axis=0) for units in range(1, self._units + 1)]
        evidence = np.stack([exact.sum(axis=0), (found * exact).sum(axis=0), *bounded], axis=2)
        self.rates = _RATES[(evidence @ self._log_likelihood).argmax(axis=2)]  # no evidence gives 0
        return True


def greedy_choices(rates: np.ndarray, allocations: np.ndarray, alpha: float) -> np.ndarray:
    """(n, M) true for the allocations with the most expected finds, among those whose discovery gap is within `alpha`.

    Where none is within it, those with the least gap count.
    """
    units = allocations[0].sum()
    counts = np.arange(_LARGEST_COUNT + 1)
    distinct, which = np.unique(rates, return_inverse=True)
    chances = np.exp(special.xlogy(counts, distinct[:, None]) - distinct[:, None] - special.gammaln(counts + 1))
    placed = np.arange(units + 1)
    shares = chances @ np.where(
        counts[:, None] > 0, np.minimum(placed, counts[:, None]) / np.maximum(counts, 1)[:, None], placed > 0
    )
    finds = np.cumsum(np.column_stack([np.zeros(len(distinct)), _at_least(distinct, units)]), axis=1)
    own = which.reshape(len(rates), 1, -1), allocations[None]
    gaps = np.ptp(shares[own], axis=2)
    expected = np.where(gaps <= np.maximum(alpha, gaps.min(axis=1, keepdims=True)) + 1e-12, finds[own].sum(axis=2), -1)
    return expected >= expected.max(axis=1, keepdims=True) - 1e-12
