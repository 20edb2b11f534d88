"""What the R-learner (Nie and Wager, 2021) explains: each outcome, less what is usual in its state.

The noise of money, counts and rare events differs widely between states, and so do their effects. Measured in units of
that noise, every row counts alike.
"""

import numpy as np

from fairdice.actors.effects import Effects, Noise
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Problem
from fairdice.models.additive import additive_regressor

_LEAST_NOISE = np.array(1 / 3)  # of the usual size


class Residuals:
    """At the N steps of a problem's `log`, left = sum_m multiplier_m f_m(x) + noise. A model's heads are the f_m."""

    def __init__(
        self,
        problem: Problem,
        x: np.ndarray,
        multipliers: np.ndarray,
        left: np.ndarray,
        errors: np.ndarray | None = None,
    ) -> None:
        """The noise is measured on (N, K) `errors` that hold no effects, if there are such."""
        self.x = x
        self.multipliers = multipliers
        """(N, M) what the action was, less what was to be expected."""
        self.left = left  # (N, K)
        rows = problem.shuffled_rows(np.ones(problem.data.episodes, bool))[:MOST_FITTED_ROWS]
        sizes = np.abs((left if errors is None else errors)[rows])
        self.noise_model = Noise(additive_regressor(x[rows], sizes / (sizes.mean(axis=0) + 1e-300)), _LEAST_NOISE)
        self.noise = self.noise_model(x)
        self.scaled = left / self.noise

    def explained(self, model: Effects, rows: np.ndarray) -> np.ndarray:
        """(n, K) the part of `left` that a model puts down to the action, at some rows."""
        return np.einsum("nm,nmk->nk", self.multipliers[rows], model.every_head(self.x[rows]))
