"""The best mixture under a welfare with corners or constraints, by cutting planes (Kelley, 1960).

A concave W lies below each of its tangents. The mixture that is best under the least of some tangents is a linear
program, whose dual gives mu. The tangent at its mean is added, until that changes nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from fairdice.base.errors import TrainingError
from fairdice.welfare.constrained import MOST_PRICE
from fairdice.welfare.welfare import Welfare

_NEGLIGIBLE = 1e-5  # of the weighted returns
_RETREATS = (0, 0.5, 0.9, 0.99, 1)


class Mixture(NamedTuple):
    chances: np.ndarray  # (n,)
    mu: np.ndarray
    """(K,) the weights under which it is best, with each constraint's multiplier."""


class Planes:
    def __init__(self, welfare: Welfare, first: np.ndarray) -> None:
        """`first` are any (K,) usual returns."""
        self._welfare = welfare
        self._points = [first]
        stakes = welfare.stakes(first)
        objectives = np.arange(len(first)) < len(first) - welfare.constraints
        self.worth = float((stakes * welfare.unit * np.maximum(welfare.sizes, 0))[objectives].sum()) + 1e-100
        """Of usual returns."""
        self._tie_break = welfare.tie_break * stakes * objectives / objectives.sum()

    def solve(self, returns: np.ndarray, penalties: np.ndarray) -> tuple[Mixture, bool]:
        """Among (n, K) returns with (n,) penalties, under the tangents so far; and whether those were enough."""
        welfare = self._welfare
        points = np.array(self._points)
        slopes = welfare.gradient(points)
        level = welfare.value(points[0])
        tangents = (welfare.value(points) - level - np.sum(slopes * points, axis=1))[:, None] + slopes @ returns.T
        count = welfare.constraints
        # The variables are the chances, the welfare over its worth, and how far each constraint is missed.
        rows = np.block(
            [
                [-tangents / self.worth, np.ones((len(points), 1)), np.zeros((len(points), count))],
                [-welfare.slack(returns).T, np.zeros((count, 1)), -np.eye(count)],
            ]
        )
        costs = np.concatenate([(penalties - returns @ self._tie_break) / self.worth, [-1], [MOST_PRICE] * count])
        is_chance = np.arange(len(costs)) < len(returns)
        bounds = [(0, None)] * len(returns) + [(None, None)] + [(0, None)] * count
        solved = optimize.linprog(costs, rows, np.zeros(len(rows)), 1.0 * is_chance[None], [1], bounds)
        if not solved.success:
            raise TrainingError(f"The best mixture was not found: {solved.message}")
        chances = np.maximum(solved.x[is_chance], 0)
        shares, prices = np.split(-solved.ineqlin.marginals, [len(points)])
        mu = shares @ slopes + self._tie_break
        if count:
            mu[-count:] = prices * self.worth / (welfare.sizes[-count:] * welfare.unit)
        mean = chances @ returns
        enough = solved.x[len(returns)] - (welfare.value(mean) - level) / self.worth <= _NEGLIGIBLE
        if not enough:
            self._points.append(self._with_tangent(mean))
        return Mixture(chances / chances.sum(), mu), bool(enough)

    def _with_tangent(self, returns: np.ndarray) -> np.ndarray:
        """`returns` or, where W or its slope is not finite, as a logarithm's at 0, a point on the way to the latest."""
        points = returns + np.outer(_RETREATS, self._points[-1] - returns)
        finite = np.isfinite(self._welfare.value(points)) & np.isfinite(self._welfare.gradient(points)).all(axis=1)
        return points[finite.argmax()]
