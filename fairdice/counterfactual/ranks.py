"""Noise that no smooth family describes, such as flare-ups that one level has more often.

Noise must have one law at every level. Where the fitted noise clearly has not, each cell's empirical quantiles are
mapped onto those of all the cells together. A cell is a level, perhaps with an action or a step.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from fairdice.maths.arrays import Array, distinct_rows, namespace
from fairdice.networks.saved import Saved, static

_MOST_KNOTS = 64
_ROWS_PER_KNOT = 10
_FALSE_ALARMS = 0.001
_ROUNDING = 1e-4
_MOST_SETTINGS = 20
_FEWEST_ROWS = 10


class Ranks(Saved):
    """Rows come in equal blocks, one for each draw."""

    kind = "ranks"
    codes: Array
    """(C, Z) each cell's values of the `inputs`."""
    quantiles: Array
    """(draws, C, Q) rising."""
    shared: Array
    """(Q,) rising."""
    inputs: tuple[int, ...] = static()

    def to_shared(self, x: Array, noise: Array) -> Array:
        return _mapped(noise, self._own(x), self.shared[None])

    def from_shared(self, x: Array, noise: Array) -> Array:
        return _mapped(noise, self.shared[None], self._own(x))

    def _own(self, x: Array) -> Array:
        """(n, Q) the quantiles of each row's cell. One that was never fitted has the shared ones."""
        draws, cells, knots = self.quantiles.shape
        gaps = x[:, np.array(self.inputs)][:, None] - self.codes[None]
        member = 1.0 * (namespace(x).abs(gaps).sum(axis=2) < _ROUNDING)
        shifts = member.reshape(draws, -1, cells) @ (self.quantiles - self.shared[None, None])
        return self.shared[None] + shifts.reshape(-1, knots)


def _mapped(noise: Array, source: Array, target: Array) -> Array:
    """(n, 1) along straight lines between the knots, and with slope 1 beyond them."""
    xp = namespace(noise)
    passed = xp.clip((noise - source[:, :-1]) / xp.maximum(source[:, 1:] - source[:, :-1], 1e-6), 0, 1)
    within = (passed * (target[:, 1:] - target[:, :-1])).sum(axis=1, keepdims=True)
    return target[:, :1] + within + xp.minimum(noise - source[:, :1], 0) + xp.maximum(noise - source[:, -1:], 0)


def telling_inputs(x: np.ndarray, noise: np.ndarray, codes: int, settings: Sequence[range]) -> tuple[int, ...]:
    """Those of the (N, D) inputs that make the cells. None do unless the levels' (N,) `noise` is unlike.

    The first `codes` stand for the level. Each of the `settings`, such as the action, joins if the levels differ within
    it, beyond what their own quantiles explain.
    """
    level = distinct_rows(x[:, :codes])
    ranks = np.empty(len(x))
    for own in np.unique(level):
        ranks[level == own] = (noise[level == own].argsort().argsort() + 0.5) / np.sum(level == own)
    further = [entry for own in settings if own and _unlike(ranks, level, distinct_rows(x[:, own])) for entry in own]
    return (*range(codes), *further) if further or _unlike(noise, level, 0 * level) else ()


def _unlike(noise: np.ndarray, level: np.ndarray, setting: np.ndarray) -> bool:
    """Whether in some setting, some level's noise differs from the others', by Kolmogorov and Smirnov's test."""
    if (count := setting.max() + 1) > _MOST_SETTINGS:
        return False
    for rows in (setting == own for own in range(count)):
        member = level[rows][np.argsort(noise[rows]), None] == np.unique(level[rows])
        if member.shape[1] < 2:
            continue
        own = member.sum(axis=0)
        others = len(member) - own
        gaps = np.abs(member.cumsum(axis=0) / own - (~member).cumsum(axis=0) / others).max(axis=0)
        if special.kolmogorov(gaps * np.sqrt(own * others / len(member))).min() < _FALSE_ALARMS / (count * len(own)):
            return True
    return False


def fit_ranks(x: np.ndarray, inputs: tuple[int, ...], noise: np.ndarray, weights: np.ndarray) -> Ranks:
    """From (draws, N) `noise` and `weights`. A cell with too few rows keeps its noise."""
    codes, cell = np.unique(x[:, inputs], axis=0, return_inverse=True)
    count = int(np.clip(np.median(np.bincount(cell)) // _ROWS_PER_KNOT, 2, _MOST_KNOTS))
    shares = (np.arange(count) + 0.5) / count

    def quantiles(draw: int, rows: np.ndarray) -> np.ndarray:
        return np.quantile(noise[draw, rows], shares, weights=weights[draw, rows], method="inverted_cdf")

    shared = quantiles(0, cell >= 0)
    members = (cell == np.arange(len(codes))[:, None]) & (weights[0] > 0)
    each = [
        [quantiles(draw, rows) if rows.sum() >= _FEWEST_ROWS else shared for rows in members]
        for draw in range(len(noise))
    ]
    return Ranks(codes, np.array(each), shared, inputs)
