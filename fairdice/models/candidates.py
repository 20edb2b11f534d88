"""Models of an outcome or a choice from a table's columns. `stacking.py` weighs all that `MODELS` lists."""

import warnings
from collections.abc import Callable
from typing import Protocol

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from fairdice.maths.arrays import distinct_rows, one_hot, row_keys, sums_by
from fairdice.models.fitting import Rows, fold_positions
from fairdice.models.least_squares import LeastSquares

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n, D) inputs and (n,) heads to (n, outputs)."""

_PENALTIES = np.geomspace(1e-3, 1e6, 10)
_FEW_OUTPUTS = 8  # some models are fitted to each output apart
_TREE_HEADS = 64
_FEWEST_ROWS = 100
_MOST_TERMS = 400
_BASIS_ROWS = 20_000
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles
_FARTHEST = 4.0  # standard deviations
_FOREST_ROWS = 4000
_STOPPING_SHARE = 0.2


class Model(Protocol):
    def suits(self, rows: Rows) -> bool:
        """Whether it is worth fitting to rows like these."""

    def fit(self, rows: Rows, seed: int) -> Predictor:
        """The mean of `y` given `x` and the head. If the rows are `labelled`, that is each label's chance."""


class Mean:
    """The same for every row."""

    def suits(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, seed: int) -> Predictor:
        mean = rows.y.mean(axis=0)
        return lambda x, head: np.tile(mean, (len(x), 1))


class Cells:
    """The mean of the rows with the same inputs and head, where such rows recur."""

    def suits(self, rows: Rows) -> bool:
        return bool(2 * distinct_rows(rows.x).max() < len(rows.x))

    def fit(self, rows: Rows, seed: int) -> Predictor:
        keys, cell = np.unique(row_keys(np.column_stack([rows.x, rows.head])), return_inverse=True)
        mean = rows.y.mean(axis=0)
        means = sums_by(cell, rows.y, len(keys)) / np.bincount(cell)[:, None]

        def predict(x: np.ndarray, head: np.ndarray) -> np.ndarray:
            asked = row_keys(np.column_stack([x, head]))
            place = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
            return np.where((keys[place] == asked)[:, None], means[place], mean)

        return predict


class Linear:
    """Logistic regression for labels. Else ridge regression: slopes that all heads share, then each one's own."""

    def suits(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, seed: int) -> Predictor:
        if rows.labelled:
            return _logistic(rows, seed)
        scale = StandardScaler().fit(rows.x).transform
        z = scale(rows.x)
        shared = _ridge(np.hstack([z, one_hot(rows.head, rows.heads)]), rows.y)
        weights = np.stack([np.vstack([shared[:1] + own, shared[1 : 1 + z.shape[1]]]) for own in shared[-rows.heads :]])
        for head in np.flatnonzero(np.bincount(rows.head) > z.shape[1] + 1):
            own = rows.head == head
            weights[head] += _ridge(z[own], rows.y[own] - weights[head, 0] - z[own] @ weights[head, 1:])

        def predict(x: np.ndarray, heads: np.ndarray) -> np.ndarray:
            z = scale(x)
            found = np.empty((len(x), rows.y.shape[1]))
            for head in np.unique(heads):
                found[heads == head] = weights[head, 0] + z[heads == head] @ weights[head, 1:]
            return np.clip(found, rows.y.min(axis=0), rows.y.max(axis=0))

        return predict


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(1 + D, outputs) the intercept and the slopes, with each output's penalty chosen by leaving one out."""
    if len(x) < 3:
        return np.vstack([y.mean(axis=0), np.zeros((x.shape[1], y.shape[1]))])
    fit = RidgeCV(_PENALTIES, alpha_per_target=True).fit(x, y)
    return np.vstack([fit.intercept_, np.atleast_2d(fit.coef_).T])


def _logistic(rows: Rows, seed: int) -> Predictor:
    labels = rows.y.argmax(axis=1)
    if len(shown := np.unique(labels)) == 1:
        return Mean().fit(rows, seed)
    scale = StandardScaler().fit(_with_heads(rows.x, rows.head, rows.heads)).transform
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough fit only earns less weight in the stack
        warnings.filterwarnings("ignore", "The number of unique classes")
        fit = LogisticRegression(max_iter=50).fit(scale(_with_heads(rows.x, rows.head, rows.heads)), labels)
    spread = one_hot(shown, rows.y.shape[1])
    return lambda x, head: fit.predict_proba(scale(_with_heads(x, head, rows.heads))) @ spread


def _with_heads(x: np.ndarray, head: np.ndarray, heads: int) -> np.ndarray:
    return np.hstack([x, one_hot(head, heads)]) if heads > 1 else x


class SparseBasis:
    """Smooth steps, squares and products of the columns, each kept as far as evidence favours it (MacKay, 1994)."""

    def suits(self, rows: Rows) -> bool:
        narrow = rows.x.shape[1] + rows.heads <= _MOST_TERMS and rows.y.shape[1] <= _FEW_OUTPUTS
        return narrow and len(rows.x) >= _FEWEST_ROWS and bool(np.ptp(rows.x, axis=0).any())

    def fit(self, rows: Rows, seed: int) -> Predictor:
        rows = rows.select(np.random.default_rng(seed).permutation(len(rows.x))[:_BASIS_ROWS])
        basis = _basis(rows)
        terms = basis(rows.x, rows.head)
        y = rows.y[:, 1:] if rows.labelled and rows.y.shape[1] == 2 else rows.y
        weights = LeastSquares(terms, 0 * rows.head, 1).sparse(y)[0]
        if not rows.labelled:
            return lambda x, head: np.clip(basis(x, head) @ weights, y.min(axis=0), y.max(axis=0))
        chances = _logistic(rows._replace(x=terms @ weights, heads=1), seed)
        return lambda x, head: chances(basis(x, head) @ weights, head)


def _basis(rows: Rows) -> Predictor:
    """A constant, the heads and the columns; then each further kind of term that there is room for."""
    scale = StandardScaler().fit(rows.x).transform
    z = scale(rows.x)
    graded = np.flatnonzero(((z > z.min(axis=0)) & (z < z.max(axis=0))).any(axis=0))
    knots = np.quantile(z[:, graded], _KNOTS, axis=0)
    first, second = np.triu_indices(z.shape[1], 1)
    room = _MOST_TERMS - rows.heads - z.shape[1]
    if not (bent := (bends := knots.size + len(graded)) <= room):
        bends = 0
    room -= bends
    if by_head := 1 < rows.heads <= room / (z.shape[1] + bends):
        room -= rows.heads * (z.shape[1] + bends)

    def terms(x: np.ndarray, head: np.ndarray) -> np.ndarray:
        z = np.clip(scale(x), -_FARTHEST, _FARTHEST)
        heads = one_hot(head, rows.heads)
        single = (
            np.hstack([z, z[:, graded] ** 2, *(np.tanh(2 * (z[:, graded] - knot)) for knot in knots)]) if bent else z
        )
        parts = [np.ones((len(x), 1)), heads[:, 1:], single]
        parts += [single * own[:, None] for own in heads.T] if by_head else []
        parts += [z[:, first] * z[:, second]] if len(first) <= room else []
        return np.hstack(parts)

    return terms


def _suits_trees(rows: Rows) -> bool:
    return len(rows.x) >= _FEWEST_ROWS and rows.heads <= _TREE_HEADS and bool(np.ptp(rows.x, axis=0).any())


class BoostedTrees:
    """Gradient boosting (Friedman, 2001), stopped when held-out people gain no more."""

    def suits(self, rows: Rows) -> bool:
        return _suits_trees(rows) and rows.y.shape[1] <= _FEW_OUTPUTS

    def fit(self, rows: Rows, seed: int) -> Predictor:
        x = _with_heads(rows.x, rows.head, rows.heads)
        held = fold_positions(rows.person, seed) < _STOPPING_SHARE
        shown = np.flatnonzero(rows.y[~held].any(axis=0))
        checked = held & rows.y[:, shown].any(axis=1) if rows.labelled else held
        if held.all() or not checked.any() or (rows.labelled and len(shown) < 2):
            return Mean().fit(rows, seed)
        kind = HistGradientBoostingClassifier if rows.labelled else HistGradientBoostingRegressor
        settings = {"learning_rate": 0.2, "max_leaf_nodes": 8, "max_bins": 63, "l2_regularization": 1.0}
        stopping = {"early_stopping": True, "n_iter_no_change": 5, "tol": 1e-4, "max_iter": 100}
        spread = np.ones(1) if rows.labelled else rows.y.std(axis=0) + 1e-30
        fits = [
            kind(**settings, **stopping, random_state=seed).fit(x[~held], y[~held], X_val=x[checked], y_val=y[checked])
            for y in ([rows.y.argmax(axis=1)] if rows.labelled else (rows.y / spread).T)
        ]

        def predict(x: np.ndarray, head: np.ndarray) -> np.ndarray:
            x = _with_heads(x, head, rows.heads)
            if rows.labelled:
                return fits[0].predict_proba(x) @ one_hot(shown, rows.y.shape[1])
            return np.column_stack([fit.predict(x) for fit in fits]) * spread

        return predict


class Forest:
    """A random forest (Breiman, 2001), for a choice among more labels than boosting has time for."""

    def suits(self, rows: Rows) -> bool:
        return _suits_trees(rows) and rows.labelled and rows.y.shape[1] > _FEW_OUTPUTS

    def fit(self, rows: Rows, seed: int) -> Predictor:
        drawn = min(len(rows.x), _FOREST_ROWS)
        fit = RandomForestRegressor(30, min_samples_leaf=20, max_features=0.33, max_samples=drawn, random_state=seed)
        fit.fit(_with_heads(rows.x, rows.head, rows.heads), rows.y)
        return lambda x, head: fit.predict(_with_heads(x, head, rows.heads))


MODELS: dict[str, Model] = {
    "mean": Mean(),
    "cells": Cells(),
    "linear": Linear(),
    "sparse basis": SparseBasis(),
    "boosted trees": BoostedTrees(),
    "forest": Forest(),
}
