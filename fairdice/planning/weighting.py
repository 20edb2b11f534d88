"""FairDICE's weights from learned expectations, at the beta that held-out episodes favour. See docs/auto.md."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.maths import divergence, occupancy
from fairdice.maths.social import Welfare
from fairdice.planning.expectations import Expectations
from fairdice.planning.table import Table
from fairdice.planning.values import surprises
from fairdice.regression.directions import components
from fairdice.regression.fitting import HELD_SHARE, lots
from fairdice.regression.support import LEAST_SUPPORT

_BETAS = 2.0 ** np.arange(3, -13, -1)  # times the spread of the expected advantages
_DIVERGENCE, _TOLERANCE = "soft_chi", 1e-4
_SOLVED_ROWS, _FEWEST_EPISODES, _CELLS_AT_ONCE, _CONCENTRATED = 20_000, 8, 500_000, 0.2
_MOST_ODDS, _STATE_WEIGHTS = 100.0, (0.1, 10.0)
_ENOUGH, _STALLED, _NEGLIGIBLE = 0.98, 0.002, 1e-4


class Weighting(NamedTuple):
    weights: np.ndarray  # (N,)
    beta: float
    """0 if no gain showed. The weights are then all 1."""
    mu: np.ndarray
    gain: float
    """In welfare, on held-out episodes."""
    error: float
    reached: np.ndarray
    """(K,) the mean reward that the weights promise."""


class _Solution(NamedTuple):
    beta: float
    mu: np.ndarray
    reached: np.ndarray
    advantage: np.ndarray
    """(heads, F) coefficients of e / beta."""
    effective_share: float


class _Problem:
    """The dual program of a table. Rewards are kept as their few principal components, since objectives may be many."""

    def __init__(self, table: Table, welfare: Welfare, gamma: float, history: bool, choices: int, seed: int) -> None:
        self.welfare, self.mean, self._seed = welfare, table.reward.mean(axis=0, dtype=np.float64), seed
        self.scale = float(np.abs(table.reward).mean(axis=0) @ welfare.slope(self.mean)) + 1e-30
        """The welfare of one usual step."""
        parts, self.back = components(table.reward)
        self.delta = surprises(table, parts, gamma, history, seed)
        self.expectations = Expectations(table, self._telling(), gamma, choices, seed)

    def _telling(self) -> np.ndarray:
        """The main directions of the surprises as welfare weighs them, which are what the features must predict."""
        weighed = self.back * self.welfare.slope(self.mean)
        variances, directions = np.linalg.eigh(weighed.T @ np.atleast_2d(np.cov(self.delta.T)) @ weighed)
        kept = np.flatnonzero(variances >= 1e-3 * variances.max())[-8:]
        return self.delta @ (weighed @ directions[:, kept])

    def path(self, used: np.ndarray, betas: np.ndarray | None = None) -> Iterator[_Solution]:
        """From the `used` rows, the optimum at falling betas, for as long as it can be found."""
        welfare, states, counted = self.welfare, self.expectations.flow.shape[1], self.welfare.preference > 0
        fitted = self.expectations.fit(self.delta, used)
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(used))[:_SOLVED_ROWS]
        expected = self.expectations.predict(fitted, rows)
        # Where states recur, equal rows are solved for once.
        marks = expected @ np.random.default_rng(0).normal(size=expected.shape[1])
        _, distinct, counts = np.unique(marks.astype(np.float32), return_index=True, return_counts=True)
        (flow, delta), share = np.split(expected[distinct], [states], axis=1), counts / len(rows)
        # Feature 0's flow has the same mean under all feasible weights. With it, weights of 1 earn the log's own mean.
        level = (self.mean - share @ delta @ self.back) / (share @ flow[:, 0])
        reward, slope = delta @ self.back + np.outer(flow[:, 0], level), welfare.slope(self.mean)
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
            nu, mu = basis @ optimum.dual[: basis.shape[1]], np.zeros(len(counted))
            mu[counted] = optimum.mu
            nu[0] += level @ mu
            advantage = fitted @ np.append(nu, self.back @ mu)
            used = share * optimum.weight
            yield _Solution(beta, mu, used @ reward, advantage / beta, used.sum() ** 2 / (used @ optimum.weight))

    def useful_path(self) -> list[_Solution]:
        """From every row, until a smaller beta promises no more."""
        found, before = [], 0.0
        for solution in self.path(np.ones(len(self.delta), bool)):
            found.append(solution)
            gain = float(self.welfare(solution.reached) - self.welfare(self.mean))
            if gain < (1 + _STALLED) * before:
                break
            before = gain
        return found


def _weight(advantages: np.ndarray) -> np.ndarray:
    return divergence.weight(advantages, _DIVERGENCE)


def _held_out_gains(problem: _Problem, table: Table, betas: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each beta's gain in welfare and its standard error, from episodes that its weights were not fitted to.

    The mean reward changes by E[(w(s, a) - E[w(s, .) | s]) delta]. So a weight earns nothing for picking out good
    states, only for picking among the actions that the practice might have taken there.
    """
    model, fold = problem.expectations, (lots(table.episode, seed) / HELD_SHARE).astype(int)
    (chances, others), changes, lengths = model.alternatives, [], []
    # Learned features have seen every fold but the first.
    for number in np.unique(fold) if model.model != "neural" else [0]:
        path, rows = [s.advantage for s in problem.path(fold != number, betas)], np.flatnonzero(fold == number)
        if not path:
            continue
        coefficients = np.stack(path + path[-1:] * (len(betas) - len(path)), axis=2)
        usual = [
            np.einsum("nm,nmb->nb", chances[part], _weight(model.predict_each(coefficients, part, others)))
            for part in np.array_split(rows, 1 + len(rows) * chances.shape[1] // _CELLS_AT_ONCE)
        ]
        excess = _weight(model.predict(coefficients, rows)) - np.concatenate(usual)
        firsts = np.flatnonzero(np.diff(table.episode[rows], prepend=-1))
        changes.append([np.add.reduceat(column[:, None] * problem.delta[rows], firsts) for column in excess.T])
        lengths.append(np.diff(firsts, append=len(rows)))
    if sum(map(len, lengths)) < 2:
        return np.zeros(len(betas)), np.zeros(len(betas))
    change = np.concatenate(changes, axis=1) @ problem.back / np.concatenate(lengths).mean()  # (betas, E, K)
    reached, welfare = problem.mean + change.mean(axis=1), problem.welfare
    # Near the optimum welfare is flat, so the doubt is whether the policy moves the right way at all.
    along = np.einsum("bek,bk->be", change, welfare.slope((problem.mean + reached) / 2))
    count = change.shape[1]
    error = along.std(axis=1, ddof=1) / np.sqrt(count) * special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)
    return welfare(reached) - welfare(problem.mean), error


def _trusted(gains: np.ndarray, errors: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The path until its weights are concentrated and its evidence has halved. Later gains rest on a few heavy rows."""
    evidence = gains / (errors + 1e-300)
    wild = np.flatnonzero((shares < _CONCENTRATED) & (evidence < np.maximum.accumulate(evidence) / 2))
    end = max(1, wild[0]) if len(wild) else None
    return gains[:end], errors[:end]


def cloning_weights(model: Expectations, table: Table, advantage: np.ndarray, greedy: bool) -> np.ndarray:
    """(N,) weights with w's odds between the actions of a state. States count by w too, but within bounds.

    `greedy` keeps only the best of the actions that the log shows in a state.
    """
    (chances, others), rows = model.alternatives, np.arange(len(table.x))
    each = model.predict_each(advantage, rows, others)[:, :, 0]
    if greedy:
        best = np.where(chances * chances.shape[1] >= LEAST_SUPPORT, each, -np.inf).argmax(axis=1)
        return (table.action == best) / chances[rows, table.action].clip(1 / _MOST_ODDS)
    usual = np.sum(chances * _weight(each), axis=1) + 1e-200
    odds = np.minimum(_weight(model.predict(advantage)[:, 0]) / usual, _MOST_ODDS)
    return odds * np.clip(usual / usual.mean(), *_STATE_WEIGHTS)


def weigh_rows(
    table: Table, welfare: Welfare, gamma: float, choices: int, history: bool, greedy: bool, evidence: float, seed: int
) -> Weighting:
    """The largest beta that keeps nearly all of the best held-out gain, if some gain exceeds `evidence` errors."""
    mean = table.reward.mean(axis=0, dtype=np.float64)
    cloning = Weighting(np.ones(len(table.x)), 0.0, welfare.slope(mean), 0.0, 0.0, mean)
    if len(table.starts) <= _FEWEST_EPISODES:
        return cloning
    problem = _Problem(table, welfare, gamma, history, choices, seed)
    if not (path := problem.useful_path()):
        return cloning
    gains, errors = _held_out_gains(problem, table, np.array([solution.beta for solution in path]), seed)
    gains, errors = _trusted(gains, errors, np.array([solution.effective_share for solution in path]))
    shown = gains - evidence * errors > _NEGLIGIBLE * problem.scale
    if not shown.any():
        best = int((gains - errors).argmax())
        return cloning._replace(gain=gains[best], error=errors[best], reached=path[-1].reached)
    chosen = int(np.argmax(gains >= _ENOUGH * gains[(gains - errors).argmax()]))
    solution = path[chosen]
    weights = cloning_weights(problem.expectations, table, solution.advantage[:, :, None], greedy and choices > 0)
    return Weighting(weights, solution.beta, solution.mu, gains[chosen], errors[chosen], solution.reached)
