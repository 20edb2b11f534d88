"""FairDICE solved exactly on learned expectations, along a path of falling betas.

    maximise W(k + E_D[(w - 1) E[delta | s, a]]) - beta E_D[c f(w)]   subject to   E_D[(w - 1) E[flow | s, a]] = 0

k is the log's mean reward. w = 1 is feasible, so a large beta clones the log, with terminals too.

c(s) is the state's leverage over the log's mean, and at least 1. Where the log is thin, wild actions would otherwise be
the cheapest way to balance the features' flows, and they can trap the policy there. So it keeps nearer the log in such
states, as in baseline bootstrapping (Laroche et al., 2019). The solver gets c as a row's share, and each term over c.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.reweight.expectations import Expectations, state_means
from fairdice.learners.auto.reweight.real_returns import follows_long, real_advantages
from fairdice.learners.auto.reweight.slow_states import slow_entries
from fairdice.learners.auto.reweight.td_errors import td_errors
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.learners.shared import occupancy
from fairdice.maths import divergence
from fairdice.maths.intervals import effective_size
from fairdice.models.directions import components
from fairdice.welfare.welfare import Welfare

_DIVERGENCE = "soft_chi"
_MOST_TARGETS = 8
_CELLS_AT_ONCE = 500_000


class Solution(NamedTuple):
    beta: float
    mu: np.ndarray
    reached: np.ndarray
    """(K,) the mean reward that the weights promise."""
    advantage: np.ndarray
    """(heads, F) coefficients of e / beta."""
    effective_share: float


class Problem:
    """The dual program of a log. Rewards are kept as their few principal components, since objectives may be many."""

    def __init__(self, log: Transitions, welfare: Welfare, config: AutoConfig, seed: int) -> None:
        self.config = config
        self._seed = seed
        self.gamma = config.gamma
        self.mean = log.reward.mean(axis=0, dtype=np.float64)
        self.welfare = welfare.beside_log(self.mean)
        self.mu = welfare.stakes(self.mean)
        """At the log's own mean reward."""
        self.scale = float(np.abs(log.reward).mean(axis=0) @ self.mu) + 1e-30
        """The welfare of one usual step."""
        parts, self.back = components(log.reward)
        self.slow = slow_entries(log, config) if config.guard_slow else np.zeros(log.x.shape[1], bool)
        self.delta = td_errors(log, parts, config, self.slow, seed)
        if config.partial_out and not log.choices:
            self.delta -= state_means(log, self.delta, seed)
        self.expectations = Expectations(log, self._targets(), config, seed)
        self._rewards = parts
        checked = config.check_returns and follows_long(log)
        self.real = real_advantages(log, parts, config.gamma, seed) if checked else None
        """Like `delta`, but from the returns that followed."""

    def under(self, welfare: Welfare) -> Self:
        """The same expectations, for another welfare."""
        other = copy.copy(self)
        other.welfare = welfare.beside_log(self.mean)
        other.mu = welfare.stakes(self.mean)
        other.scale = self.scale * np.linalg.norm(other.mu) / np.linalg.norm(self.mu)
        return other

    def myopic(self) -> Self:
        """At gamma 0, where each state's actions are weighed by what they pay at once."""
        other = copy.copy(self)
        other.gamma = 0.0
        other.delta = self._rewards
        other.expectations = self.expectations.myopic()
        return other

    def _targets(self) -> np.ndarray:
        """The main directions of the TD errors as welfare weighs them, which are what the features must predict."""
        weighed = self.back * self.mu
        variances, directions = np.linalg.eigh(weighed.T @ np.atleast_2d(np.cov(self.delta.T)) @ weighed)
        kept = np.flatnonzero(variances >= 1e-3 * variances.max())[-_MOST_TARGETS:]
        return self.delta @ (weighed @ directions[:, kept])

    def path(self, used: np.ndarray, betas: np.ndarray | None = None) -> Iterator[Solution]:
        """From the `used` rows, the optimum at falling betas, for as long as it can be found."""
        counted = self.welfare.preference > 0
        fitted = self.expectations.fit(self.delta, used)
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(used))[: self.config.solved_rows]
        expected = self.expectations.predict(fitted, rows)
        # Where states recur, equal rows are solved for once.
        marks = expected @ np.random.default_rng(0).normal(size=expected.shape[1])
        _, distinct, counts = np.unique(marks.astype(np.float32), return_index=True, return_counts=True)
        flow, delta = np.split(expected[distinct], [self.expectations.flow.shape[1]], axis=1)
        usual = counts / len(rows)
        share = usual * self.expectations.thinness[rows[distinct]]
        # Feature 0's flow has the same mean under all feasible weights. With it, weights of 1 earn the log's own mean.
        level = (self.mean - share @ delta @ self.back) / (share @ flow[:, 0])
        reward = delta @ self.back + np.outer(flow[:, 0], level)
        basis = _whitening(flow, share)
        flow = flow @ basis
        if betas is None:
            first, last = self.config.beta_halvings
            spread = np.sqrt(share @ (delta @ self.back @ self.mu) ** 2)
            betas = 0.5 ** np.arange(first, last + 1) * max(spread, 1e-4 * self.scale)
        welfare = self.welfare.of_objectives(counted)
        program = occupancy.Program(share, reward[:, counted] / welfare.unit, flow, -share @ flow, welfare, _DIVERGENCE)
        optima = occupancy.solve_path(program, list(betas), welfare.first_point(welfare.measured(self.mean[counted])))
        for beta, optimum in zip(betas, optima, strict=True):
            if not optimum.converged:
                return
            nu = basis @ optimum.nu
            mu = np.zeros(len(counted))
            mu[counted] = optimum.mu / welfare.unit
            nu[0] += level @ mu
            advantage = fitted @ np.append(nu, self.back @ mu)
            reached = (share * optimum.weight) @ reward
            yield Solution(beta, mu, reached, advantage / beta, float(effective_size(optimum.weight, usual)))

    def useful_path(self) -> list[Solution]:
        """From every row, until a smaller beta promises no more. If none meets the constraints, the nearest."""
        found: list[Solution] = []
        before = 0.0 if self.welfare.allows(self.mean) else -np.inf
        for solution in self.path(np.ones(len(self.delta), bool)):
            found = [*(own for own in found if self.welfare.allows(own.reached)), solution]
            if not self.welfare.allows(solution.reached):
                continue
            gain = float(self.welfare.value(solution.reached) - self.welfare.value(self.mean))
            if gain < before + self.config.stalled_gain * max(before, 0):
                break
            before = gain
        return found


def _whitening(flow: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A basis in which the constraints are uncorrelated, without those that others imply."""
    variances, directions = np.linalg.eigh(flow.T * share @ flow)
    kept = variances > 1e-9 * variances.max()
    return directions[:, kept] / np.sqrt(variances[kept])


def weight_of(advantages: np.ndarray) -> np.ndarray:
    return divergence.weight(advantages, _DIVERGENCE)


def weights_at(model: Expectations, coefficients: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, betas) w at the logged actions, and its mean under the behaviour policy there."""
    chances = model.alternatives.chances
    usual = [
        np.einsum("nm,nmb->nb", chances[part], weight_of(model.predict_alternatives(coefficients, part)))
        for part in np.array_split(rows, 1 + len(rows) * chances.shape[1] // _CELLS_AT_ONCE)
    ]
    return weight_of(model.predict(coefficients, rows)), np.concatenate(usual)
