"""Regimens: clusters of a log's continuous actions, by k-means.

Each action is measured from its usual value in that state, unless its own values cluster more tightly. If its least
value is common, as no dose at all is, that lies far from every other.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster import vq

from fairdice.actors.effects import Effects, Stack
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.mean_doses import mean_doses
from fairdice.models.fitting import Rows

_CLUSTERED_ROWS = 3000
_STARTS = 5
_HABITS = 3  # clusters of one action, by which its two origins are compared
_LEAST_SPREAD = 1e-3  # of doses in [-1, 1]
_COMMON = 0.1  # of the rows
_APART = 3.0  # standard deviations


class Clusters(NamedTuple):
    regimen: np.ndarray
    """(N,) each row's."""
    centres: np.ndarray
    """A row for each regimen."""
    doses: Effects
    exact: np.ndarray
    """Both as the actor `Regimens` holds them."""
    misses: np.ndarray
    """(N, A) each row's doses, less what its regimen gives in that state."""
    squares: np.ndarray
    """(N,) their squared length, in standard deviations."""


def clustered(rows: Rows, config: AutoConfig, seed: int) -> Clusters:
    """For shuffled `rows`, whose `y` are the (N, A) doses."""
    assert config.regimens
    doses = rows.y
    usual = mean_doses(rows, config, seed)
    follows = np.array([_tighter(own - mean, own) for own, mean in zip(doses.T, usual.fitted.T, strict=True)])
    left = doses - follows * usual.fitted
    spread = np.maximum(left.std(axis=0), _LEAST_SPREAD)
    none = doses == doses.min(axis=0)
    none &= none.mean(axis=0) >= _COMMON
    points = np.hstack([np.where(none, left.mean(axis=0), left) / spread, _APART * none])
    centres = _centres(points, config.regimens)[0]
    taken, regimen = np.unique(vq.vq(points, centres)[0], return_inverse=True)
    own = mean_doses(rows._replace(head=regimen, heads=len(taken), y=left), config, seed)
    exact = np.array([_majority(doses[regimen == number]) for number in range(len(taken))])
    misses = np.where(np.isnan(exact[regimen]), left - own.fitted, doses - exact[regimen])
    model = Stack((usual.model, own.model), np.array([follows, np.ones(len(follows))]))
    return Clusters(regimen, centres[taken], model, exact, misses, np.sum((misses / spread) ** 2, axis=1))


def _majority(doses: np.ndarray) -> np.ndarray:
    """(A,) the value that most of the (n, A) `doses` have, or else NaN."""
    median = np.median(doses, axis=0)
    return np.where(np.mean(doses == median, axis=0) > 0.5, median, np.nan)


def _tighter(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether the first of two shuffled (N,) samples lies closer to a few centres."""
    return _centres(one[:, None], _HABITS)[1] < _centres(other[:, None], _HABITS)[1]


def _centres(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Up to `count` of them by k-means, for shuffled (N, A) `points`, and those points' mean distance from them."""
    points = points[:_CLUSTERED_ROWS]
    distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    starts = np.resize(distinct, (_STARTS, count, points.shape[1]))
    return min((vq.kmeans(points, start) for start in starts), key=lambda found: found[1])
