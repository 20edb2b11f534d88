"""Models of an outcome or a choice from a table's columns. `stacking.py` weighs all that `MODELS` lists."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from fairdice.maths.arrays import distinct_rows, one_hot, row_keys, sums_by
from fairdice.models.additive import additive
from fairdice.models.boosting import Boosting, boosted
from fairdice.models.decision_trees import Binned
from fairdice.models.features import linear
from fairdice.models.fitting import Rows, fold_positions
from fairdice.models.linear_models import logistic, ridge
from fairdice.models.protocols import protocol_tree
from fairdice.models.support import action_probabilities

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n, D) inputs and (n,) heads to (n, outputs)."""

_FEW_OUTPUTS = 8
_MOST_HEADS = 64
_FEWEST_ROWS = 100
_ADDITIVE_ROWS = 20_000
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


class AdditiveModel:
    """A function that all heads share, and a shrunken one for each. For labels it gives a logistic model's inputs."""

    def suits(self, rows: Rows) -> bool:
        return rows.y.shape[1] <= _FEW_OUTPUTS and _worth_bending(rows)

    def fit(self, rows: Rows, seed: int) -> Predictor:
        rows = rows.select(np.random.default_rng(seed).permutation(len(rows.x))[:_ADDITIVE_ROWS])
        y = rows.y[:, 1:] if rows.labelled and rows.y.shape[1] == 2 else rows.y

        def multipliers(head: np.ndarray) -> np.ndarray:
            return _with_heads(np.ones((len(head), 1)), head, rows.heads)

        own = multipliers(rows.head)
        model = additive(rows.x, y, own, kinds=1 * (np.arange(own.shape[1]) > 0))
        if not rows.labelled:
            return lambda x, head: np.clip(model(x, multipliers(head)), y.min(axis=0), y.max(axis=0))
        chances = _logistic(rows._replace(x=model(rows.x, own), heads=1))
        return lambda x, head: chances(model(x, multipliers(head)), head)


def _worth_bending(rows: Rows) -> bool:
    return rows.heads <= _MOST_HEADS and len(rows.x) >= _FEWEST_ROWS and bool(np.ptp(rows.x, axis=0).any())


class BoostedTrees:
    """Gradient boosting, stopped when held-out people gain no more."""

    def suits(self, rows: Rows) -> bool:
        return (rows.labelled or rows.y.shape[1] <= _FEW_OUTPUTS) and _worth_bending(rows)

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


class OneTree:
    """One tree, for labels."""

    def suits(self, rows: Rows) -> bool:
        return rows.labelled and _worth_bending(rows)

    def fit(self, rows: Rows, seed: int) -> Predictor:
        tree = protocol_tree(_with_heads(rows.x, rows.head, rows.heads), rows.y)
        return lambda x, head: action_probabilities(tree, _with_heads(x, head, rows.heads).astype(np.float32))


MODELS: dict[str, Model] = {
    "mean": Mean(),
    "cells": Cells(),
    "linear": Linear(),
    "additive": AdditiveModel(),
    "boosted trees": BoostedTrees(),
    "tree": OneTree(),
}
