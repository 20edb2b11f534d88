"""From a model of effects to a policy, at the prices that the welfare and the constraints set.

A policy's returns are the clone's, plus its actions' effects less the clone's, in the states that it meets. That is the
performance difference (Kakade and Langford, 2002). A budget's cost is known, and needs only those states.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from fairdice.actors.effects import Effects, Stack
from fairdice.actors.rules import Greedy, Partway, Tilted, best_actions, choosable
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.effects import for_everyone
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Fitted
from fairdice.models.support import least_support, restricted
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import TOLERANCE, Welfare

_JITTER = 1e-3
_MOST_ROUNDS = 6
_SLOPES = 0.25, 4  # the least and the most that a secant may have
_MOST_TILT = 1000


class Pricing:
    def __init__(self, problem: DiscreteProblem, model: Effects, rows: np.ndarray, cloned: np.ndarray) -> None:
        """Among some `rows` of the problem's `log`. `cloned` are the clone's (K,) returns."""
        budgets = problem.store.goal.budgets if problem.store.goal else np.zeros(len(cloned), bool)
        if budgets.any():
            model = Stack((model, for_everyone(problem, _budgets_left(problem))), 1.0 * np.array([~budgets, budgets]))
        self._problem = problem
        self._model = model
        self._rows = rows[:MOST_FITTED_ROWS]
        self._places = problem.log.line.steps[self._rows]
        self._budgets = budgets
        self._cloned = cloned
        self._start = ~budgets * cloned

    def _effects(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, A, K) the model's, and (n, 1, K) the clone's mean of those that are no budget's."""
        problem = self._problem
        effects = self._model.every_head(problem.states[self._places])
        chances = restricted(problem.chances, problem.allowed)[self._places]
        return effects, ~self._budgets * (chances[:, None] @ effects)

    def greedy(self, welfare: Welfare, share: float = 1) -> Fitted:
        """The best action in each state. A `share` below 1 is a step of conservative policy iteration."""
        problem = self._problem
        effects, usual = self._effects()
        gains = effects - usual
        least = np.array(least_support(problem.log.data.episodes))
        open_to = choosable(problem.chances, problem.allowed, least)[self._places]
        rng = np.random.default_rng(0)
        rules = []

        def solve(start: np.ndarray) -> Fitted:
            def best_response(mu: np.ndarray) -> Response[np.ndarray]:
                # The optimum's mu ties actions exactly, and a saved policy would part them by its own rounding.
                mu = mu / np.abs(mu).max() * (1 + _JITTER * rng.uniform(-1, 1, len(mu)))
                actions = best_actions(effects, mu[None], open_to)[:, 0]
                return Response(mu, start + gains[np.arange(len(gains)), actions].mean(axis=0))

            blend = best_blend(best_response, welfare, problem.logged, welfare.stakes(problem.logged))
            rules.append(Greedy(self._model, np.array([own.policy for own in blend.responses]), blend.chances, least))
            return problem.fitted(rules[-1], blend.returns, blend.mu)

        fit = self._settled(solve, gains, welfare)
        if share == 1:
            return fit
        promised = share * fit.promised + (1 - share) * self._cloned
        return problem.fitted(Partway(rules[-1], np.array(share)), promised, fit.mu)

    def nearest(self, welfare: Welfare, mu: np.ndarray) -> Fitted:
        """The least change to the clone, in KL divergence, that meets the constraints (Csiszar, 1975).

        It has no prices of its own, so a miss costs it those in `mu`.
        """
        problem = self._problem
        gains = np.subtract(*self._effects())
        slopes = welfare.slack(np.eye(len(mu))) - welfare.slack(0 * mu)  # (K, C)
        moved = gains @ slopes
        chances = restricted(problem.chances, choosable(problem.chances, problem.allowed))[self._places]
        with np.errstate(divide="ignore"):
            logits = np.log(chances)

        def solve(start: np.ndarray) -> Fitted:
            def returns(tilts: np.ndarray) -> np.ndarray:
                tilted = special.softmax(logits + moved @ tilts, axis=1)
                return start + np.einsum("na,nak->k", tilted, gains) / len(gains)

            def dual(tilts: np.ndarray) -> tuple[float, np.ndarray]:
                value = tilts @ welfare.slack(start) + special.logsumexp(logits + moved @ tilts, axis=1).mean()
                return value, welfare.slack(returns(tilts))

            tilts = optimize.minimize(dual, 0 * slopes[0], jac=True, bounds=optimize.Bounds(0, _MOST_TILT)).x
            return problem.fitted(Tilted(self._model, slopes @ tilts), returns(tilts), mu)

        return self._settled(solve, gains, welfare)

    def _settled(self, solve: Callable[[np.ndarray], Fitted], gains: np.ndarray, welfare: Welfare) -> Fitted:
        """`solve` adds a policy's mean `gains` in the log's states to a (K,) start. The policy meets other states.

        So each constraint's start moves, by the secant method, until it makes up for that.
        """
        problem = self._problem
        start = self._start
        fit = solve(start)
        limits = np.arange(len(start)) >= len(start) - welfare.constraints
        before = None
        for _ in range(_MOST_ROUNDS * (problem.projected and limits.any())):
            met = problem.advantages.occupancy(fit.decisions, self._rows)
            returns = self._start + np.einsum("n,na,nak->k", met, fit.decisions[self._places], gains)
            if np.abs(welfare.slack(returns) - welfare.slack(fit.promised)).max() < TOLERANCE:
                break
            now = np.array([returns, fit.promised - start])
            real, counted = np.ones(now.shape) if before is None else now - before
            slopes = np.divide(real, counted, out=np.ones(len(start)), where=limits & (real * counted > 0))
            start = start + (returns - fit.promised) / slopes.clip(*_SLOPES)
            fit = solve(start)
            before = now
        return fit


def _budgets_left(problem: DiscreteProblem) -> np.ndarray:
    """(A, K) each budget's entry of the returns, if every step took that action. The other entries mean nothing."""
    actions = np.arange(problem.store.task.actions.size)
    left = np.column_stack([limit.bound - (actions == limit.action) for limit in problem.limits])
    return problem.store.mean_length * np.pad(left, [(0, 0), (len(problem.logged) - len(problem.limits), 0)])
