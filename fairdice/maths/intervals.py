"""95% confidence intervals, and the resampling behind them."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from scipy import special

from fairdice.maths.arrays import Array, namespace, sums_by

_RESAMPLES = 1000
_RESAMPLED_ROWS = 2000
_WEIGHTS_AT_ONCE = 10**7


def interval(draws: np.ndarray, kind: Literal["samples", "resamples"] = "samples", level: float = 0.95) -> np.ndarray:
    """Student's t interval around the mean over the first axis, as (..., 2). NaN for fewer than two draws.

    The mean of `samples` sharpens as there are more. `resamples` are each an estimate from the whole data, so their
    spread is its standard error already.
    """
    count = len(draws)
    if count < 2:
        return np.full((*draws.shape[1:], 2), np.nan)
    with np.errstate(invalid="ignore"):
        half = t_factor(count, level) * draws.std(axis=0, ddof=1) / np.sqrt(count if kind == "samples" else 1)
        return np.stack([draws.mean(axis=0) - half, draws.mean(axis=0) + half], axis=-1)


def t_factor(count: float | np.ndarray, level: float = 0.95) -> np.ndarray:
    """How many standard errors an interval reaches on each side, if they are estimated from `count` draws."""
    return special.stdtrit(count - 1, (1 + level) / 2)


def standard_error(samples: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis. It is widened for few samples, so that a normal z is Student's t at 95%."""
    count = len(samples)
    return samples.std(axis=0, ddof=1) / np.sqrt(count) * (t_factor(count) / special.ndtri(0.975))


def resample(units: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """`count` Bayesian bootstrap weights (Rubin, 1981), in blocks of (R, E). Episodes of one unit share theirs."""
    rng = np.random.default_rng([seed, 4])
    block = max(1, _WEIGHTS_AT_ONCE // len(units))
    for done in range(0, count, block):
        yield rng.exponential(size=(min(block, count - done), units.max() + 1))[:, units]


def effective_size(weights: Array, counts: Array = 1) -> Array:
    """How many equal weights would give as precise a mean, along the last axis (Kish, 1965).

    Each weight stands for `counts` rows. If those are shares of the rows, so is the result.
    """
    xp = namespace(weights)
    relative = weights / xp.maximum(xp.abs(weights).max(axis=-1, keepdims=True), 1e-37)  # squares may overflow
    return xp.sum(counts * relative, axis=-1) ** 2 / xp.maximum(xp.sum(counts * relative**2, axis=-1), 1e-37)


def interval_of_means(samples: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A percentile bootstrap interval, (2,), for a statistic of the mean of (n, K) samples.

    Above 2,000 samples the resampled means are drawn from their normal limit, which costs the same at any n.
    """
    count = len(samples)
    if count < 2:
        return np.full(2, np.nan)
    if count <= _RESAMPLED_ROWS:
        weights = np.vstack(list(resample(np.arange(count), _RESAMPLES, 0)))
        means = weights @ samples / weights.sum(axis=1, keepdims=True)
    else:
        covariance = np.atleast_2d(np.cov(samples, rowvar=False)) / count
        rng = np.random.default_rng(0)
        means = rng.multivariate_normal(samples.mean(axis=0), covariance, _RESAMPLES, check_valid="ignore")
    return np.quantile(statistic(means), [0.025, 0.975], method="inverted_cdf")


def by_unit(samples: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """A sample for each cluster, with the mean of the (E, K) `samples` and the spread that clusters give it."""
    if units is None:
        return samples
    mean = samples.mean(axis=0)
    count = units.max() + 1
    with np.errstate(invalid="ignore"):
        return mean + sums_by(units, samples - mean, count) * count / len(samples)
