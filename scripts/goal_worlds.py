"""Random finite tasks with noisy rewards and two groups of people, and their exact optimum under any goal."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import fairdice
from fairdice.data.task import Levels
from fairdice.maths.arrays import Array

STATES = 20
ACTIONS = 4
GOING_ON = 0.9
GROUP_SHARES = np.array([0.7, 0.3])


class Goal(NamedTuple):
    flags: dict[str, object]
    welfare: Callable[[cp.Expression], cp.Expression]
    """Of (K,) returns, or of the groups' on the first objective."""
    floor: float | None = None
    """On the last objective."""
    budget: float | None = None
    """Of action 0."""


def own_welfare(returns: Array) -> Array:
    return (returns**0.5).sum() + returns.sum() ** 0.5


class World:
    """A group keeps to its own half of the states. An episode ends by chance, or else after `horizon` steps."""

    def __init__(self, seed: int, horizon: int | None = None) -> None:
        rng = np.random.default_rng([seed, 18])
        self.horizon = horizon
        self.group = np.arange(STATES) // (STATES // 2)
        odds = rng.gamma(0.3, size=(STATES, ACTIONS, STATES)) * (self.group[:, None, None] == self.group)
        self.moves = odds / odds.sum(axis=2, keepdims=True)
        self.reward = rng.beta(0.6, 0.9, (STATES, ACTIONS, 3)) * rng.uniform(0.6, 1.4, 3)
        self.reward[:, 0] += 0.25
        self.habit = rng.dirichlet(np.full(ACTIONS, 3), STATES)
        self.start = GROUP_SHARES[self.group] / (STATES // 2)
        self._rng = rng

    def log(self, rows: int, noise: float = 0.5) -> fairdice.Dataset:
        rng = self._rng
        count = round(rows / (self.horizon or 1 / (1 - GOING_ON)))
        lengths = np.full(count, self.horizon) if self.horizon else rng.geometric(1 - GOING_ON, count)
        states = [rng.choice(STATES, count, p=self.start)]
        actions = []
        for _ in range(lengths.max()):
            actions.append((self.habit[states[-1]].cumsum(axis=1) > rng.random((count, 1))).argmax(axis=1))
            states.append((self.moves[states[-1], actions[-1]].cumsum(axis=1) > rng.random((count, 1))).argmax(axis=1))
        live = np.arange(lengths.max()) < lengths[:, None]
        state, following, action = (np.transpose(part)[live] for part in (states[:-1], states[1:], actions))
        last = np.isin(np.arange(len(state)) + 1, lengths.cumsum())
        data = fairdice.Dataset.from_arrays(
            observations=np.eye(STATES)[state],
            next_observations=np.eye(STATES)[following],
            actions=action,
            rewards=self.reward[state, action] + noise * rng.normal(size=(len(state), 3)),
            **{"timeouts" if self.horizon else "terminals": last},
        )
        task = data.task.replace(sensitive=(Levels("group", (0, 1)),))
        return data.replace(task=task, groups=self.group[states[0], None])

    def visits(self, policy: np.ndarray) -> np.ndarray:
        """(S, A) in one episode."""
        chain = np.einsum("sa,sat->st", policy, self.moves)
        if self.horizon:
            states = sum(self.start @ np.linalg.matrix_power(chain, time) for time in range(self.horizon))
        else:
            states = self.start @ np.linalg.inv(np.eye(STATES) - GOING_ON * chain)
        return states[:, None] * policy

    def returns(self, visits: Array, by_group: bool = False) -> Array:
        """From NumPy's or cvxpy's (S, A) visits."""
        by_groups = self.reward[:, :, :1] * (np.eye(2)[self.group] / GROUP_SHARES)[:, None]
        return visits.flatten(order="C") @ (by_groups if by_group else self.reward).reshape(STATES * ACTIONS, -1)

    def best(self, goal: Goal) -> np.ndarray:
        """The visits of the best policy. With a horizon, it may depend on the step."""
        flow = self.moves.reshape(-1, STATES)
        steps = [cp.Variable((STATES, ACTIONS), nonneg=True) for _ in range(self.horizon or 1)]
        arrivals = [own.flatten(order="C") @ flow for own in steps]
        arriving = [self.start, *arrivals[:-1]] if self.horizon else [self.start + GOING_ON * arrivals[0]]
        limits = [cp.sum(own, axis=1) == inflow for own, inflow in zip(steps, arriving, strict=True)]
        visits = sum(steps)
        limits += [self.returns(visits)[-1] >= goal.floor] if goal.floor else []
        limits += [cp.sum(visits[:, 0]) <= goal.budget * cp.sum(visits)] if goal.budget else []
        cp.Problem(cp.Maximize(goal.welfare(self.returns(visits, "fair_across" in goal.flags))), limits).solve()
        return visits.value

    def goals(self) -> dict[str, Goal]:
        """The floor lies halfway from what Nash welfare gives the last objective to the most that it can get."""

        def nash(k: cp.Expression) -> cp.Expression:
            return cp.sum(cp.log(k))

        def gini(k: cp.Expression) -> cp.Expression:
            return 2 * cp.min(k) + cp.sum_smallest(k, 2) + cp.sum(k)

        floor = np.mean([self.returns(self.best(Goal({}, own)))[-1] for own in (nash, lambda k: k[-1])])
        groups = {"fair_across": "group", "welfare": "maxmin", "objectives": "0"}
        return {
            "Nash welfare": Goal({}, nash),
            "max-min": Goal({"welfare": "maxmin"}, cp.min),
            "Gini 4,2,1": Goal({"welfare": "gini", "gini_weights": (4, 2, 1)}, gini),
            "alpha 10": Goal({"alpha": 10}, lambda k: cp.pnorm(k, -9)),
            "own welfare": Goal({"welfare": "goal_worlds:own_welfare"}, lambda k: cp.sum(k**0.5) + cp.sum(k) ** 0.5),
            "floor": Goal({"floor": f"2={floor}"}, nash, floor=floor),
            "budget": Goal({"budget": "0=0.15"}, nash, budget=0.15),
            "max-min across groups, budget": Goal(groups | {"budget": "0=0.15"}, cp.min, budget=0.15),
        }
