"""Fitted Q evaluation (Le et al., 2019).

With Q linear in its features, a round is W <- b + gamma M W, which is solved or repeated.
"""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.diagnostics.stand_ins import STAND_IN, stand_ins
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.arrays import one_hot
from fairdice.models.bellman import Solution, settle, value_bounds
from fairdice.models.features import Features
from fairdice.models.fitting import Rows
from fairdice.models.least_squares import LeastSquares
from fairdice.ope.doubly_robust import DoublyRobust
from fairdice.ope.estimator import Estimate, Target
from fairdice.ope.log import Part

_TIMED_STEPS = 20
_RESAMPLES = 60


class _Fitted(NamedTuple):
    terms: np.ndarray  # (N, F) at each complete step
    expected: np.ndarray  # (R, A F) at each state, times the policy's probability of each action
    ridge: float


def follow_up(dataset: Dataset) -> np.ndarray:
    """(E, H) the chance that each individual would be followed for 1 to H steps, were their episode never to end.

    It is known where the episode was cut off. After a real end it comes from the Kaplan-Meier estimate.
    """
    lengths = dataset.lengths
    longest = dataset.lengths.max()
    cut = np.bincount(lengths[~dataset.terminated], minlength=longest + 1)[1:]
    longer = dataset.episodes - np.cumsum(np.bincount(lengths)[1:])
    hazard = np.append((cut / np.maximum(cut + longer, 1))[:-1], 1)
    chance = hazard * np.append(1, np.cumprod(1 - hazard)[:-1])
    steps = np.arange(1, longest + 1)
    odds = np.where(dataset.terminated[:, None], chance * (steps >= lengths[:, None]), steps == lengths[:, None])
    return odds / odds.sum(axis=1, keepdims=True)


class Fqe:
    discrete = True

    def fit(self, target: Target, part: Part, terms: Terms) -> Estimate:
        """The overlap is that of the doubly robust estimate, since a regression extrapolates without saying so."""
        assert target.probabilities is not None
        robust = DoublyRobust(endless=False).fit(target, part, terms)
        if not part.data.complete.any():
            return robust.refused(
                "FQE needs next states. If each decision ends its episode, pass --episode_end terminal."
            )
        if stand_ins(part.log.raw):
            return robust.refused(STAND_IN)
        x = target.with_memory(part.with_history)
        q = _LinearQ(part.data, part.line, x, target.probabilities, terms.gamma, part.log.seed)
        preference = objective_weights(terms, part.data.task)

        def means(weights: np.ndarray, members: np.ndarray) -> np.ndarray:
            return np.array([q.outcomes(weight, members, preference).stacked() for weight in weights])

        return dataclasses.replace(robust, means=means, model=q.model, resamples=_RESAMPLES)


class _LinearQ:
    def __init__(
        self, dataset: Dataset, line: Timeline, x: np.ndarray, probabilities: np.ndarray, gamma: float, seed: int
    ) -> None:
        """`x` and the policy's `probabilities` have a row for each state of the timeline."""
        self._line = line
        self._x = x
        self._probabilities = probabilities
        self._gamma = gamma
        self._follow_up = follow_up(dataset)
        self._episode = line.episode
        self._lengths = dataset.lengths
        # If even the longest episodes really end, the log may record a time limit that way. Then a short episode's
        # time is state. Over long ones the limit only ends the follow-up, and the last step shows nothing further.
        longest = dataset.lengths.max()
        time = np.arange(len(x)) - line.starts[self._episode]
        limited = dataset.terminated[dataset.lengths == longest].all()
        timed = limited and longest <= _TIMED_STEPS
        self._time = one_hot(np.minimum(time, longest - 1), longest if timed else 1)[:, 1:]
        self._cut_short = limited and not timed and (dataset.lengths == longest).sum() > 1
        complete = dataset.complete & ~(self._cut_short & (dataset.times + 1 == longest))
        self._at = line.steps[complete]
        self._goes_on = ~dataset.terminals[complete]
        self._actions = dataset.actions[complete]
        self._rewards = dataset.rewards[complete].astype(np.float64)
        self._mix = 1 / np.maximum(self._rewards.std(axis=0), 1e-12)[:, None]
        rows = Rows(
            x[self._at], self._actions, probabilities.shape[1], self._rewards @ self._mix, self._episode[self._at]
        )
        # A policy drifts to states that the log seldom shows, where a cubic extrapolates badly.
        self.model, solution = settle(rows, self._solve, "auto", seed, without="cubic")
        self._fitted = solution.result
        self.diverged = solution.diverged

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
        growth = np.abs(np.linalg.eigvals(step)).max()
        unstable = self._gamma * growth >= 1 or growth > 2 ** (1 / self._follow_up.shape[1])  # returns are undiscounted
        diverged = unstable or not (np.abs(values) <= high).all()
        targets = self._rewards + self._gamma * self._goes_on[:, None] * np.clip(np.nan_to_num(values), low, high)
        return Solution(targets @ self._mix, bool(diverged), fitted)

    def outcomes(self, weight: np.ndarray, members: np.ndarray, preference: np.ndarray) -> Outcomes:
        """With (E,) weights on the individuals, for each group of (G, E) `members`. NaN where it diverged."""
        b, step = self._operator(self._fitted, weight)
        shares = members * weight / np.maximum(members @ weight, 1e-300)[:, None]
        firsts = self._fitted.expected[self._line.starts[:-1]]
        longest = self._follow_up.shape[1]
        # From the longest follow-up down, so that each step is one product for all groups.
        by_length = np.stack([(self._follow_up * share[:, None]).T @ firsts for share in shares], axis=1)
        within = []
        for discount in (1.0, self._gamma):
            carried = np.zeros(by_length.shape[1:])
            for still_followed in np.cumsum(by_length[::-1], axis=0):
                carried = still_followed + discount * carried @ step
            within.append(self._checked(carried @ b, longest))
        for_ever = self._for_ever(b, step)
        horizon = 1 / (1 - self._gamma)
        by_state = shares[:, self._episode]
        everywhere = by_state @ self._fitted.expected / np.maximum(by_state.sum(axis=1, keepdims=True), 1e-300)
        endless = (self._checked(x @ for_ever, horizon) @ preference for x in (shares @ firsts, everywhere))
        found = Outcomes(within[0], shares @ self._lengths, within[1] @ preference, *endless)
        return found._replace(endless=found.discounted) if self._cut_short else found

    def _checked(self, values: np.ndarray, horizon: float) -> np.ndarray:
        sound = (np.abs(values) <= value_bounds(self._rewards, horizon)[1]) & (not self.diverged)
        return np.where(sound, values, np.nan)
