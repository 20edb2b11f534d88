"""Fitted Q evaluation. With Q linear in its features, a round is W <- b + gamma M W, which is solved or repeated."""

import contextlib
from typing import NamedTuple

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.arrays import one_hot
from fairdice.models.bellman import Solution, settle, value_bounds
from fairdice.models.features import Features
from fairdice.models.fitting import Rows
from fairdice.models.least_squares import LeastSquares

_TIME_BINS = 20


class Values(NamedTuple):
    """Each (groups, K), and NaN where the estimate diverged."""

    returns: np.ndarray
    """Undiscounted, over as many steps as the log follows individuals for."""
    within_log: np.ndarray
    """The same, discounted."""
    first_states: np.ndarray
    """Discounted, for ever."""
    all_states: np.ndarray


class _Fitted(NamedTuple):
    terms: np.ndarray  # (N, F) at each complete step
    expected: np.ndarray  # (R, A F) at each state, times the policy's probability of each action
    ridge: float


def follow_up(dataset: Dataset) -> np.ndarray:
    """(E, H) the chance that each individual would be followed for 1 to H steps, were their episode never to end.

    It is known where the episode was cut off. After a real end it comes from the Kaplan-Meier estimate.
    """
    lengths, longest = dataset.lengths, dataset.lengths.max()
    cut = np.bincount(lengths[~dataset.terminated], minlength=longest + 1)[1:]
    longer = dataset.episodes - np.cumsum(np.bincount(lengths)[1:])
    hazard = np.append((cut / np.maximum(cut + longer, 1))[:-1], 1)
    chance, steps = hazard * np.append(1, np.cumprod(1 - hazard)[:-1]), np.arange(1, longest + 1)
    odds = np.where(dataset.terminated[:, None], chance * (steps >= lengths[:, None]), steps == lengths[:, None])
    return odds / odds.sum(axis=1, keepdims=True)


class Fqe:
    def __init__(
        self, dataset: Dataset, line: Timeline, x: np.ndarray, probabilities: np.ndarray, gamma: float, seed: int
    ) -> None:
        """`x` and the policy's `probabilities` have a row for each state of the timeline."""
        self._line, self._x, self._probabilities, self._gamma = line, x, probabilities, gamma
        complete, self._follow_up, self._episode = dataset.complete, follow_up(dataset), line.episode
        self._at, self._goes_on = line.steps[complete], ~dataset.terminals[complete]
        self._actions, self._rewards = dataset.actions[complete], dataset.rewards[complete].astype(np.float64)
        # If even the longest episodes really end, the log may record a time limit that way. Then time is state.
        longest, time = dataset.lengths.max(), np.arange(len(x)) - line.starts[self._episode]
        bins = min(longest, _TIME_BINS) if dataset.terminated[dataset.lengths == longest].all() else 1
        self._time = one_hot(np.minimum(time, longest - 1) * bins // longest, bins)[:, 1:]
        self._mix = 1 / np.maximum(self._rewards.std(axis=0), 1e-12)[:, None]
        rows = Rows(
            x[self._at], self._actions, probabilities.shape[1], self._rewards @ self._mix, self._episode[self._at]
        )
        # A policy drifts to states that the log seldom shows, where a cubic extrapolates badly.
        self.model, solution = settle(rows, self._solve, "auto", seed, without="cubic")
        self._fitted, self.diverged = solution.result, solution.diverged

    def _operator(self, fitted: _Fitted, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms, expected, ridge = fitted
        fit = LeastSquares(terms, self._actions, self._probabilities.shape[1], weight[self._episode[self._at]], ridge)
        following = expected[self._at + self._goes_on] * self._goes_on[:, None]
        return fit(self._rewards).reshape(expected.shape[1], -1), fit(following).reshape(expected.shape[1], -1)

    def _for_ever(self, b: np.ndarray, step: np.ndarray) -> np.ndarray:
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.solve(np.eye(len(step)) - self._gamma * step, b)
        return np.full(b.shape, np.nan)

    def _solve(self, features: Features, ridge: float) -> Solution:
        terms = np.hstack([features(self._x), self._time])
        expected = (self._probabilities[:, :, None] * terms[:, None]).reshape(len(terms), -1)
        fitted = _Fitted(terms[self._at], expected, ridge)
        b, step = self._operator(fitted, np.ones(len(self._follow_up)))
        values = expected[self._at + self._goes_on] @ self._for_ever(b, step)
        low, high = value_bounds(self._rewards, 1 / (1 - self._gamma))
        diverged = self._gamma * np.abs(np.linalg.eigvals(step)).max() >= 1 or not (np.abs(values) <= high).all()
        targets = self._rewards + self._gamma * self._goes_on[:, None] * np.clip(np.nan_to_num(values), low, high)
        return Solution(targets @ self._mix, bool(diverged), fitted)

    def values(self, weight: np.ndarray, members: np.ndarray) -> Values:
        """With (E,) weights on the individuals, for each group of (groups, E) `members`."""
        b, step = self._operator(self._fitted, weight)
        shares = members * weight / (members @ weight)[:, None]
        firsts, longest = self._fitted.expected[self._line.starts[:-1]], self._follow_up.shape[1]
        # From the longest follow-up down, so that each step is one product for all groups.
        by_length = np.stack([(self._follow_up * share[:, None]).T @ firsts for share in shares], axis=1)
        within = []
        for discount in (1.0, self._gamma):
            carried = np.zeros(by_length.shape[1:])
            for still_followed in np.cumsum(by_length[::-1], axis=0):
                carried = still_followed + discount * carried @ step
            within.append(self._checked(carried @ b, longest))
        for_ever, horizon = self._for_ever(b, step), 1 / (1 - self._gamma)
        everywhere = (
            shares[:, self._episode] @ self._fitted.expected / shares[:, self._episode].sum(axis=1, keepdims=True)
        )
        return Values(*within, *(self._checked(x @ for_ever, horizon) for x in (shares @ firsts, everywhere)))

    def _checked(self, values: np.ndarray, horizon: float) -> np.ndarray:
        sound = (np.abs(values) <= value_bounds(self._rewards, horizon)[1]) & (not self.diverged)
        return np.where(sound, values, np.nan)
