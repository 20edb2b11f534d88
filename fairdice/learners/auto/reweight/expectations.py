"""Expectations given a state and an action, as least squares on features that held-out episodes choose."""

import copy
import functools
from typing import NamedTuple, Self

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.maths.solving import residuals
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import Rows, best_features, fit_classifier
from fairdice.models.least_squares import LeastSquares, leverage_root, predictions, thinness
from fairdice.models.stacking import CrossFit
from fairdice.models.support import action_probabilities

_STACKED_ROWS = 20_000


class Alternatives(NamedTuple):
    """What the behaviour policy might have done at each of N rows."""

    chances: np.ndarray
    """(N, M): its propensities (Rosenbaum and Rubin, 1983), or equal shares for drawn actions."""
    actions: np.ndarray | None
    """(N, M, A) drawn continuous actions. None stands for every discrete one."""


def fit_behaviour(log: Transitions, seed: int) -> Regressor:
    """The logits of the logged discrete actions."""
    return fit_classifier(log.x, log.action, log.choices, log.episode, seed, paced=False)


def state_means(log: Transitions, y: np.ndarray, seed: int) -> np.ndarray:
    """(N, outputs) E[y | s], from stacked models that saw nothing of the row's episode."""
    seen = np.random.default_rng(seed).permutation(len(y)) < _STACKED_ROWS
    return CrossFit(Rows(log.x, np.zeros(len(y), int), 1, y.astype(np.float64), log.episode), seed, seen).fitted


class Expectations:
    def __init__(self, log: Transitions, targets: np.ndarray, config: AutoConfig, seed: int) -> None:
        """The features are those that best predict the (N, P) `targets`. A discrete action has a head of its own."""
        self._log = log
        self._config = config
        self._seed = seed
        self._head = log.action if log.choices else np.zeros(len(log.x), int)
        self._heads = log.choices or 1
        self._partial = config.partial_out and not log.choices
        self._origin = state_means(log, log.action, seed) if self._partial else np.zeros(log.action.shape)
        """What a continuous action is measured from."""
        x = log.x if log.choices else np.hstack([log.x, log.action - self._origin])
        shaped = None if log.shaped is None else log.shaped[np.arange(len(x)), log.action, None]
        if shaped is not None:
            targets = residuals(shaped, targets)
        rows = Rows(x, self._head, self._heads, targets, log.unit)
        most = min(config.max_features, config.max_coefficients // self._heads)
        self.model, self.features = best_features(rows, seed, most, sparse=self._partial)
        self._terms = self.features(x)
        marks = np.asarray(x @ np.random.default_rng(0).normal(size=x.shape[1]), np.float32)
        self._recurring = config.recurring_visits * len(np.unique(marks)) <= len(x)
        self._of_states = of_states = self.features if log.choices else linear(log.x)
        self.flow = config.gamma * ~log.terminal[:, None] * of_states(log.next_x)
        """(N, S) gamma (1 - terminal) psi(s') - psi(s), for the features psi that nu is linear in."""
        now = self._terms if log.choices else of_states(log.x)
        self.flow -= now
        self.leverage = leverage_root(now) if config.local_beta else None
        self.thinness = np.ones(len(x)) if self.leverage is None else thinness(now, self.leverage)
        """(N,) by which beta is multiplied in each row's state, and so every prediction divided."""
        if shaped is not None:
            self._unit = shaped.std() + 1e-30
            self._terms = np.hstack([self._terms, shaped / self._unit])

    def myopic(self) -> Self:
        """The same features, with the flow of gamma 0."""
        other = copy.copy(self)
        other.flow = -self._of_states(self._log.x)
        return other

    def fit(self, delta: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(heads, F, S + P) coefficients of the flow and of (N, P) TD errors, from the `used` rows.

        Where an action was never seen, it gets its state's average. Unless states recur, the TD errors' coefficients
        are shrunk by automatic relevance determination (MacKay, 1994). The weights would otherwise pick out lucky rows.
        """
        pooled = LeastSquares(self._terms, 0 * self._head, 1, used)
        own = LeastSquares(self._terms, self._head, self._heads, used) if self._heads > 1 else pooled

        def plain(targets: np.ndarray) -> np.ndarray:
            shared = pooled(targets)
            return shared + own(targets - self._terms @ shared[0])

        return np.concatenate([plain(self.flow), plain(delta) if self._recurring else own.sparse(delta)], axis=2)

    def predict(self, coefficients: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(n, outputs) at the logged actions."""
        terms = self._terms[rows]
        head = self._head[rows]
        found = np.empty((len(terms), coefficients.shape[2]))
        for own, weights in enumerate(coefficients):
            found[head == own] = terms[head == own] @ weights
        return found / self.thinness[rows, None]

    @functools.cached_property
    def behaviour(self) -> Regressor:
        return fit_behaviour(self._log, self._seed)

    @functools.cached_property
    def alternatives(self) -> Alternatives:
        """A continuous alternative is the usual action in that state, plus another row's deviation."""
        log = self._log
        if log.choices:
            return Alternatives(action_probabilities(self.behaviour, log.x), None)
        usual = self._origin
        if not self._partial:
            rows = Rows(log.x, self._head, 1, log.action, log.episode)
            terms = best_features(rows, self._seed, self._config.max_features)[1](log.x)
            usual = predictions(terms, LeastSquares(terms, self._head, 1)(log.action), self._head)
        draws = self._config.behaviour_draws
        others = np.random.default_rng(self._seed).integers(len(usual), size=(len(usual), draws))
        actions = np.clip(usual[:, None] + (log.action - usual)[others], -1, 1)
        return Alternatives(np.full(others.shape, 1 / draws), actions)

    def predict_alternatives(self, coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(n, M, outputs)."""
        actions = self.alternatives.actions
        thin = self.thinness[rows, None, None]
        if actions is not None:
            deviations = actions[rows].swapaxes(0, 1) - self._origin[rows]
            inputs = (np.hstack([self._log.x[rows], drawn]) for drawn in deviations)
            return np.stack([self.features(x) @ coefficients[0] for x in inputs], axis=1) / thin
        terms = self._terms[rows]
        found = []
        for action, weights in enumerate(coefficients):
            if self._log.shaped is not None:
                terms[:, -1] = self._log.shaped[rows, action] / self._unit
            found.append(terms @ weights)
        return np.stack(found, axis=1) / thin
