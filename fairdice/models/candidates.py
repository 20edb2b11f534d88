"""Models of an outcome or a choice from a table's columns. `stacking.py` weighs all that `MODELS` lists."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from fairdice.maths.arrays import distinct_rows, one_hot, row_keys, sums_by
from fairdice.models.boosting import Boosting, boosted
from fairdice.models.decision_trees import Binned
from fairdice.models.features import linear
from fairdice.models.fitting import Rows, fold_positions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.linear_models import logistic, ridge

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n, D) inputs and (n,) heads to (n, outputs)."""

_FEW_OUTPUTS = 8
_TREE_HEADS = 64
_FEWEST_ROWS = 100
_MOST_TERMS = 400
_BASIS_ROWS = 20_000
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles
_FARTHEST = 4.0  # standard deviations
_THRESHOLDS = 31
_FINE_THRESHOLDS = 511  # a dose can follow a protocol closely, and what is missed at its steps passes for a trial
_BOOSTING = Boosting(rate=0.3, leaves=8, rounds=100, least_rows=20)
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
            return _logistic(rows)
        scale = linear(rows.x).standardise
        z = scale(rows.x)
        shared = ridge(np.hstack([z, one_hot(rows.head, rows.heads)]), rows.y)
        weights = np.stack([np.vstack([shared[:1] + own, shared[1 : 1 + z.shape[1]]]) for own in shared[-rows.heads :]])
        for head in np.flatnonzero(np.bincount(rows.head) > z.shape[1] + 1):
            own = rows.head == head
            weights[head] += ridge(z[own], rows.y[own] - weights[head, 0] - z[own] @ weights[head, 1:])

        def predict(x: np.ndarray, heads: np.ndarray) -> np.ndarray:
            z = scale(x)
            found = np.empty((len(x), rows.y.shape[1]))
            for head in np.unique(heads):
                found[heads == head] = weights[head, 0] + z[heads == head] @ weights[head, 1:]
            return np.clip(found, rows.y.min(axis=0), rows.y.max(axis=0))

        return predict


def _logistic(rows: Rows) -> Predictor:
    x = _with_heads(rows.x, rows.head, rows.heads)
    scale = linear(x).standardise
    weights = logistic(scale(x), rows.y)
    return lambda x, head: special.softmax(weights[:1] + scale(_with_heads(x, head, rows.heads)) @ weights[1:], axis=1)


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
        chances = _logistic(rows._replace(x=terms @ weights, heads=1))
        return lambda x, head: chances(basis(x, head) @ weights, head)


def _basis(rows: Rows) -> Predictor:
    """A constant, the heads and the columns; then each further kind of term that there is room for."""
    scale = linear(rows.x).standardise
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


class BoostedTrees:
    """Gradient boosting, stopped when held-out people gain no more."""

    def suits(self, rows: Rows) -> bool:
        narrow = rows.heads <= _TREE_HEADS and (rows.labelled or rows.y.shape[1] <= _FEW_OUTPUTS)
        return narrow and len(rows.x) >= _FEWEST_ROWS and bool(np.ptp(rows.x, axis=0).any())

    def fit(self, rows: Rows, seed: int) -> Predictor:
        held = fold_positions(rows.person, seed) < _STOPPING_SHARE
        if held.all():
            return Mean().fit(rows, seed)
        x = _with_heads(rows.x, rows.head, rows.heads).astype(np.float32)
        binned = Binned(x, np.zeros(x.shape[1]), _THRESHOLDS if rows.labelled or rows.heads > 1 else _FINE_THRESHOLDS)
        spread = 1 if rows.labelled else rows.y.std(axis=0) + 1e-30
        trees, values = boosted(binned.bins, rows.y / spread, held, _BOOSTING, rows.labelled)
        model = binned.as_arrays(trees, [spread * own[:, None] for own in values])

        def predict(x: np.ndarray, head: np.ndarray) -> np.ndarray:
            scores = model.every_head(_with_heads(x, head, rows.heads).astype(np.float32))[:, 0]
            return special.softmax(scores, axis=1) if rows.labelled else scores

        return predict


MODELS: dict[str, Model] = {
    "mean": Mean(),
    "cells": Cells(),
    "linear": Linear(),
    "sparse basis": SparseBasis(),
    "boosted trees": BoostedTrees(),
}
