"""Candidates for rollouts to judge: the policies of DICE reweighting, at a few betas."""

import functools

import numpy as np

from fairdice.actors.rules import Reweighted
from fairdice.base.errors import TrainingError
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import Fitted, Solver
from fairdice.learners.auto.reweight import beta_path
from fairdice.learners.auto.reweight.transitions import MOST_COLUMNS, read_transitions
from fairdice.learners.shared.welfares import step_welfare
from fairdice.models.features import Regressor
from fairdice.welfare.welfare import Welfare


class DiceModel:
    def __init__(self, problem: DiscreteProblem) -> None:
        config = problem.config
        self._problem = problem
        log = read_transitions(problem.store, config.weighed_rows, config.state_components)
        self._dual = beta_path.Problem(log, step_welfare(problem.store, config), config, problem.seed)
        self._latest: tuple[Welfare, list[beta_path.Solution]] | None = None

    def solvers(self) -> dict[str, Solver]:
        """For each of `dice_shares`, the solution whose weights have the nearest effective sample share."""
        own_states = self._problem.x.shape[1] <= MOST_COLUMNS  # a rule cannot act on principal components
        shares = self._problem.config.dice_shares if own_states and self._path(self._problem.aim) else ()
        return {f"DICE reweighting, {share:.0%} of rows": functools.partial(self._solve, share) for share in shares}

    def _path(self, welfare: Welfare) -> list[beta_path.Solution]:
        if self._latest is None or self._latest[0] is not welfare:
            per_step = welfare.replace(unit=welfare.unit / self._problem.store.mean_length)
            self._latest = welfare, self._dual.under(per_step).useful_path()
        return self._latest[1]

    def _solve(self, share: float, welfare: Welfare) -> Fitted:
        if not (path := self._path(welfare)):
            raise TrainingError("DICE reweighting did not converge at a point of the front. Leave --front_points out.")
        solution = min(path, key=lambda own: abs(np.log(own.effective_share / share)))
        model = self._dual.expectations
        rule = Reweighted(Regressor(model.features, solution.advantage[:, :, None]), model.leverage)
        steps = self._problem.store.mean_length
        promised = self._problem.logged + steps * (solution.reached - self._dual.mean)
        return self._problem.fitted(rule, promised, solution.mu / steps, solution.beta)
