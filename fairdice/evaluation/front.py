"""A preference-conditioned policy over a grid of preferences."""

import warnings

import numpy as np

from fairdice.base.files import plain
from fairdice.data.task import Measuring, Task
from fairdice.evaluation.measures import on_declared_scale
from fairdice.evaluation.results import Front
from fairdice.maths.fronts import hypervolume, sparsity
from fairdice.welfare.indices import nash_welfare


def score_front(grid: np.ndarray, returns: np.ndarray, lengths: np.ndarray, task: Task) -> Front:
    """From the (E, K) returns of equally many episodes at each of the (P, counted) preferences, in their order."""
    from scipy import stats

    points = returns.reshape(len(grid), -1, returns.shape[1]).mean(axis=1)
    scaled = on_declared_scale(returns, lengths, task).reshape(len(grid), -1, grid.shape[1])
    own = points[:, task.counted]
    measuring = Measuring() if task.compared_groups else task.measuring
    costs = np.multiply(measuring.cost_reference or 0, measuring.unit or 1)
    reference = np.array([value or 0 for value in measuring.reference] or 0) + costs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a constant return has no correlation
        correlations = [stats.spearmanr(weight, earned)[0] for weight, earned in zip(grid.T, own.T, strict=True)]
    return plain(
        Front(
            preferences=grid.tolist(),
            episodes=scaled.shape[1],
            mean_return=points.tolist(),
            nsw=nash_welfare(scaled).mean(axis=1).tolist(),
            nsw_of_mean=nash_welfare(scaled.mean(axis=1)).tolist(),
            hypervolume=hypervolume(own - reference),
            sparsity=sparsity(own - reference),
            rank_correlation=correlations,
        )
    )
