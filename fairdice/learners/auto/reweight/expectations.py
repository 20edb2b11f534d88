"""Expectations given a state and an action, as least squares on features that held-out episodes choose."""

import functools

import numpy as np

from fairdice.learners.auto.reweight.table import Table
from fairdice.models.features import linear
from fairdice.models.fitting import Rows, fit_classifier, rank_models
from fairdice.models.least_squares import LeastSquares, predictions
from fairdice.models.support import action_probabilities

_MOST_WEIGHTS = 800
_MOST_FEATURES = 200
_DRAWS = 4
_VISITS = 5


class Expectations:
    def __init__(self, table: Table, telling: np.ndarray, gamma: float, choices: int, seed: int) -> None:
        """The features are those that best predict (N, ...) `telling`. `choices` is 0 for continuous actions."""
        self._table = table
        self._choices = choices
        self._seed = seed
        self._head, self._heads = (table.action, choices) if choices else (np.zeros(len(table.x), int), 1)
        x = table.x if choices else np.hstack([table.x, table.action])
        planned = None if table.planned is None else table.planned[np.arange(len(x)), table.action, None]
        if planned is not None:
            telling = telling - planned @ np.linalg.lstsq(planned, telling)[0]
        rows = Rows(x, self._head, self._heads, telling, table.episode)
        self.model, self._features = next(
            iter(rank_models(rows, seed, min(_MOST_FEATURES, _MOST_WEIGHTS // self._heads)).items())
        )
        self._terms = self._features(x)
        marks = np.float32(x @ np.random.default_rng(0).normal(size=x.shape[1]))
        self._recurring = _VISITS * len(np.unique(marks)) <= len(x)
        of_states = self._features if choices else linear(table.x)
        self.flow = gamma * ~table.terminal[:, None] * of_states(table.next_x)
        """(N, S) gamma (1 - terminal) psi(s') - psi(s), for the features psi that nu is linear in."""
        self.flow -= self._terms if choices else of_states(table.x)
        if planned is not None:
            self._unit = planned.std() + 1e-30
            self._terms = np.hstack([self._terms, planned / self._unit])

    def fit(self, delta: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(heads, F, S + P) coefficients of the flow and of (N, P) surprises, from the `used` rows.

        Where an action was never seen, it gets its state's average. Unless states recur, what the surprises seem to
        depend on is shrunk by how little evidence there is for it. The weights would otherwise pick out lucky rows.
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
        return found

    @functools.cached_property
    def alternatives(self) -> tuple[np.ndarray, np.ndarray | None]:
        """What else the logged practice might have done at each row: (N, M) chances, and any (N, M, A) actions."""
        table = self._table
        seed = self._seed
        if self._choices:
            practice = fit_classifier(table.x, table.action, self._choices, table.episode, seed)
            return action_probabilities(practice, table.x), None
        rows = Rows(table.x, self._head, 1, table.action, table.episode)
        terms = next(iter(rank_models(rows, seed, _MOST_FEATURES).values()))(table.x)
        usual = predictions(terms, LeastSquares(terms, self._head, 1)(table.action), self._head)
        others = np.random.default_rng(seed).integers(len(usual), size=(len(usual), _DRAWS))
        return np.full(others.shape, 1 / _DRAWS), np.clip(usual[:, None] + (table.action - usual)[others], -1, 1)

    def predict_each(self, coefficients: np.ndarray, rows: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        """(n, M, outputs) at every alternative."""
        if actions is None:
            terms = self._terms[rows]
            found = []
            for action, weights in enumerate(coefficients):
                if self._table.planned is not None:
                    terms[:, -1] = self._table.planned[rows, action] / self._unit
                found.append(terms @ weights)
            return np.stack(found, axis=1)
        inputs = (np.hstack([self._table.x[rows], actions[rows, draw]]) for draw in range(_DRAWS))
        return np.stack([self._features(x) @ coefficients[0] for x in inputs], axis=1)
