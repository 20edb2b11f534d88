"""Candidates for several steps among states that do not recur: the policies of DICE reweighting, at a few betas."""

import numpy as np

from fairdice.actors.rules import Reweighted
from fairdice.learners.auto.compare.problem import Fitted, Problem
from fairdice.learners.auto.reweight import beta_path
from fairdice.learners.auto.reweight.transitions import read_transitions
from fairdice.learners.auto.welfares import step_welfare
from fairdice.models.features import Regressor


class DiceModel:
    def __init__(self, problem: Problem, episodes: np.ndarray) -> None:
        """From the `episodes` that an (E,) mask marks."""
        config = problem.config
        self._problem = problem
        log = read_transitions(problem.store, config.weighed_rows, config.state_components)
        self._log = log.select(episodes[problem.data.episode_of[log.rows]])
        self._dual = beta_path.Problem(self._log, step_welfare(problem.store, config, log.reward), config, problem.seed)

    def td_errors(self) -> np.ndarray:
        """(N, K) the behaviour policy's, at the steps of the problem's `log`. 0 where no successor is known."""
        data = self._problem.data
        found = np.zeros(data.rewards.shape)
        found[self._log.rows] = self._dual.delta @ self._dual.back
        return found[self._problem.rows]

    def solve(self) -> dict[str, Fitted]:
        """For each of `dice_shares`, the solution whose weights have the nearest effective sample share."""
        path = self._dual.useful_path()
        found = {}
        for share in self._problem.config.dice_shares if path else ():
            solution = min(path, key=lambda own: abs(np.log(own.effective_share / share)))
            advantage = Regressor(self._dual.expectations.features, solution.advantage[:, :, None])
            found[f"DICE reweighting, {share:.0%} of rows"] = self._problem.fitted(
                Reweighted(advantage), beta=solution.beta
            )
        return found
