"""FairDICE solved exactly on learned expectations, along a path of falling betas. See docs/auto.md."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.learners.auto.reweight.expectations import Expectations
from fairdice.learners.auto.reweight.slow import slow_entries
from fairdice.learners.auto.reweight.table import Table
from fairdice.learners.auto.reweight.values import surprises
from fairdice.learners.shared import occupancy
from fairdice.maths import divergence
from fairdice.maths.social import Welfare
from fairdice.models.directions import components

_BETAS = 2.0 ** np.arange(3, -13, -1)  # times the spread of the expected advantages
_DIVERGENCE = "soft_chi"
_TOLERANCE = 1e-4
_STALLED = 0.002
_SOLVED_ROWS = 20_000
_CELLS_AT_ONCE = 500_000


class Solution(NamedTuple):
    beta: float
    mu: np.ndarray
    reached: np.ndarray
    advantage: np.ndarray
    """(heads, F) coefficients of e / beta."""
    effective_share: float


class Problem:
    """The dual program of a table. Rewards are kept as their few principal components, since objectives may be many."""

    def __init__(self, table: Table, welfare: Welfare, config: AutoConfig, choices: int, seed: int) -> None:
        self.welfare = welfare
        self.mean = table.reward.mean(axis=0, dtype=np.float64)
        self._seed = seed
        self.scale = float(np.abs(table.reward).mean(axis=0) @ welfare.slope(self.mean)) + 1e-30
        """The welfare of one usual step."""
        parts, self.back = components(table.reward)
        self.slow = slow_entries(table) if config.guard_slow else np.zeros(table.x.shape[1], bool)
        self.delta = surprises(table, parts, config, self.slow, seed)
        self.expectations = Expectations(table, self._telling(), config.gamma, choices, seed)

    def _telling(self) -> np.ndarray:
        """The main directions of the surprises as welfare weighs them, which are what the features must predict."""
        weighed = self.back * self.welfare.slope(self.mean)
        variances, directions = np.linalg.eigh(weighed.T @ np.atleast_2d(np.cov(self.delta.T)) @ weighed)
        kept = np.flatnonzero(variances >= 1e-3 * variances.max())[-8:]
        return self.delta @ (weighed @ directions[:, kept])

    def path(self, used: np.ndarray, betas: np.ndarray | None = None) -> Iterator[Solution]:
        """From the `used` rows, the optimum at falling betas, for as long as it can be found."""
        welfare = self.welfare
        states = self.expectations.flow.shape[1]
        counted = self.welfare.preference > 0
        fitted = self.expectations.fit(self.delta, used)
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(used))[:_SOLVED_ROWS]
        expected = self.expectations.predict(fitted, rows)
        # Where states recur, equal rows are solved for once.
        marks = expected @ np.random.default_rng(0).normal(size=expected.shape[1])
        _, distinct, counts = np.unique(marks.astype(np.float32), return_index=True, return_counts=True)
        flow, delta = np.split(expected[distinct], [states], axis=1)
        share = counts / len(rows)
        # Feature 0's flow has the same mean under all feasible weights. With it, weights of 1 earn the log's own mean.
        level = (self.mean - share @ delta @ self.back) / (share @ flow[:, 0])
        reward = delta @ self.back + np.outer(flow[:, 0], level)
        slope = welfare.slope(self.mean)
        variances, directions = np.linalg.eigh(flow.T * share @ flow)
        kept = variances > 1e-9 * variances.max()
        basis = directions[:, kept] / np.sqrt(variances[kept])
        flow = flow @ basis
        if betas is None:
            betas = _BETAS * max(np.sqrt(share @ (delta @ self.back @ slope) ** 2), 1e-4 * self.scale)
        own = welfare.preference[counted], welfare.alpha, welfare.utility, _DIVERGENCE
        program = occupancy.Program(share, reward[:, counted], flow, -share @ flow, *own)
        optima = occupancy.solve_path(
            program, list(betas), slope[counted] / program.preference, [_TOLERANCE] * len(betas)
        )
        for beta, optimum in zip(betas, optima, strict=True):
            if not optimum.converged:
                return
            nu = basis @ optimum.dual[: basis.shape[1]]
            mu = np.zeros(len(counted))
            mu[counted] = optimum.mu
            nu[0] += level @ mu
            advantage = fitted @ np.append(nu, self.back @ mu)
            used = share * optimum.weight
            yield Solution(beta, mu, used @ reward, advantage / beta, used.sum() ** 2 / (used @ optimum.weight))

    def useful_path(self) -> list[Solution]:
        """From every row, until a smaller beta promises no more."""
        found = []
        before = 0.0
        for solution in self.path(np.ones(len(self.delta), bool)):
            found.append(solution)
            gain = float(self.welfare(solution.reached) - self.welfare(self.mean))
            if gain < (1 + _STALLED) * before:
                break
            before = gain
        return found


def weight_of(advantages: np.ndarray) -> np.ndarray:
    return divergence.weight(advantages, _DIVERGENCE)


def weights_at(model: Expectations, coefficients: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, betas) w at the logged actions, and its mean over what the practice might have done there."""
    chances, others = model.alternatives
    usual = [
        np.einsum("nm,nmb->nb", chances[part], weight_of(model.predict_each(coefficients, part, others)))
        for part in np.array_split(rows, 1 + len(rows) * chances.shape[1] // _CELLS_AT_ONCE)
    ]
    return weight_of(model.predict(coefficients, rows)), np.concatenate(usual)
