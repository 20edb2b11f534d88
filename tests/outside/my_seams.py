"""A welfare, a measure, an estimator and a model, written outside the package. Each needs one line in a registry."""

import numpy as np
from scipy.spatial import KDTree

from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.arrays import namespace
from fairdice.ope.estimator import Estimate, means_of
from fairdice.welfare.separable import Separable


class Exponential(Separable):
    """u(k) = (1 - exp(-alpha k)) / alpha. Adding a constant to every return changes no choice."""

    def utility(self, k):
        return -np.expm1(-self.alpha * k) / self.alpha

    def log_marginal(self, k):
        return -self.alpha * k

    def utility_conjugate(self, log_m):
        xp = namespace(log_m)
        return (1 + xp.exp(log_m) * (log_m - 1)) / xp.where(self.alpha == 0, 1, self.alpha)

    def best_returns(self, m):
        return -np.log(m) / self.alpha, -1 / (self.alpha * m)


def worst_off(outcomes, terms, task):
    return outcomes.returns[..., task.counted].min(axis=-1)


class InversePropensity:
    """For episodes of one step: the mean of pi / b times the reward."""

    discrete = True

    def fit(self, target, part, terms):
        data = part.data
        ratio = target.probabilities[part.line.steps, data.actions] / part.log.propensities[part.rows]
        returns = ratio[:, None] * data.rewards
        scores = Outcomes(returns, data.lengths, returns @ objective_weights(terms, data.task))
        return Estimate(means_of(scores), model="none")


class Neighbours:
    """The mean of the five nearest rows with the same head."""

    def suits(self, rows):
        return len(rows.x) >= 50

    def fit(self, rows, seed):
        tree = KDTree(np.column_stack([rows.x, 1e6 * rows.head]))
        return lambda x, head: rows.y[tree.query(np.column_stack([x, 1e6 * head]), 5)[1]].mean(axis=1)
