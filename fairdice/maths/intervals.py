"""95% confidence intervals."""

from collections.abc import Callable

import numpy as np
from scipy import special

_RESAMPLES = 1000
_RESAMPLED_ROWS = 2000


def mean_interval(samples: np.ndarray) -> np.ndarray:
    """Student's t interval for the mean over the first axis, as (..., 2). NaN for fewer than two samples."""
    count = len(samples)
    if count < 2:
        return np.full((*samples.shape[1:], 2), np.nan)
    with np.errstate(invalid="ignore"):
        half = special.stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
        return np.stack([samples.mean(axis=0) - half, samples.mean(axis=0) + half], axis=-1)


def interval_of_means(samples: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A percentile bootstrap interval, (2,), for a statistic of the mean of (n, K) samples.

    Above 2,000 samples the resampled means are drawn from their normal limit, which costs the same at any n.
    """
    count, rng = len(samples), np.random.default_rng(0)
    if count < 2:
        return np.full(2, np.nan)
    if count <= _RESAMPLED_ROWS:
        means = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES) @ samples / count
    else:
        covariance = np.atleast_2d(np.cov(samples, rowvar=False)) / count
        means = rng.multivariate_normal(samples.mean(axis=0), covariance, _RESAMPLES, check_valid="ignore")
    return np.quantile(statistic(means), [0.025, 0.975], method="inverted_cdf")
