"""Noise that no smooth family describes, such as flare-ups that one level has more often.

Noise must have one law at every level. Where the fitted noise clearly has not, each level's empirical quantiles are
mapped onto those of all the levels together.
"""

import numpy as np
from scipy import special

from fairdice.maths.arrays import Array, namespace
from fairdice.networks.saved import Saved

_MOST_KNOTS = 64
_ROWS_PER_KNOT = 10
_FALSE_ALARMS = 0.001


class Ranks(Saved):
    """Rows come in equal blocks, one for each draw. Their first inputs stand for the level."""

    kind = "ranks"
    codes: Array
    """(L, Z)."""
    quantiles: Array
    """(draws, L, Q) rising."""
    shared: Array
    """(Q,) rising."""

    def to_shared(self, x: Array, noise: Array) -> Array:
        return _mapped(noise, self._own(x), self.shared[None])

    def from_shared(self, x: Array, noise: Array) -> Array:
        return _mapped(noise, self.shared[None], self._own(x))

    def _own(self, x: Array) -> Array:
        """(n, Q) the quantiles of each row's level. One that was never fitted has the shared ones."""
        draws, levels, knots = self.quantiles.shape
        member = 1.0 * (namespace(x).abs(x[:, None, : self.codes.shape[1]] - self.codes[None]).sum(axis=2) < 0.5)
        shifts = member.reshape(draws, -1, levels) @ (self.quantiles - self.shared[None, None])
        return self.shared[None] + shifts.reshape(-1, knots)


def _mapped(noise: Array, source: Array, target: Array) -> Array:
    """(n, 1) along straight lines between the knots, and with slope 1 beyond them."""
    xp = namespace(noise)
    passed = xp.clip((noise - source[:, :-1]) / xp.maximum(source[:, 1:] - source[:, :-1], 1e-6), 0, 1)
    within = (passed * (target[:, 1:] - target[:, :-1])).sum(axis=1, keepdims=True)
    return target[:, :1] + within + xp.minimum(noise - source[:, :1], 0) + xp.maximum(noise - source[:, -1:], 0)


def unlike(noise: np.ndarray, level: np.ndarray) -> bool:
    """Whether some level's (N,) noise differs from the others', by Kolmogorov and Smirnov's test."""
    member = level[np.argsort(noise), None] == np.unique(level)
    if member.shape[1] < 2:
        return False
    own = member.sum(axis=0)
    others = len(noise) - own
    gaps = np.abs(member.cumsum(axis=0) / own - (~member).cumsum(axis=0) / others).max(axis=0)
    return bool(special.kolmogorov(gaps * np.sqrt(own * others / len(noise))).min() < _FALSE_ALARMS / len(own))


def fit_ranks(codes: np.ndarray, level: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> Ranks:
    """From (draws, N) `noise` and `weights`. A level with no weight keeps its noise."""
    count = int(np.clip(np.median(np.bincount(level)) // _ROWS_PER_KNOT, 2, _MOST_KNOTS))
    shares = (np.arange(count) + 0.5) / count

    def quantiles(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.quantile(values, shares, weights=weight, method="inverted_cdf")

    shared = quantiles(noise[0], weights[0])
    each = [
        [
            quantiles(own, weight * member) if weight @ member else shared
            for member in level == np.arange(len(codes))[:, None]
        ]
        for own, weight in zip(noise, weights, strict=True)
    ]
    return Ranks(codes, np.array(each), shared)
