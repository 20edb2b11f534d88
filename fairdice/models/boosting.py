"""Gradient boosting (Friedman, 2001) of trees that all outputs share, so that one tree a round serves many labels."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.maths.arrays import sums_by
from fairdice.models.decision_trees import Split, count_leaves, leaf_of
from fairdice.models.regression_trees import Grower

_PATIENCE = 5


class Boosting(NamedTuple):
    rate: float
    leaves: int
    rounds: int
    least_rows: int


class Boosted(NamedTuple):
    trees: list[Split | None]
    """The first has one leaf."""
    values: list[np.ndarray]
    """(leaves, outputs) of each."""


def boosted(
    bins: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    settings: Boosting,
    labelled: bool = False,
    counts: np.ndarray | None = None,
) -> Boosted:
    """For (D, N) bins and (N, outputs) targets, stopped when the `held` rows gain no more.

    If `labelled`, `y` is one-hot, the scores are its logits, and each leaf takes a Newton step on the cross-entropy.
    Each row may stand for its (N,) `counts` of rows.
    """
    order = np.argsort(held, kind="stable")  # so that both kinds of rows are slices
    used = slice(np.count_nonzero(~held))
    checked = slice(used.stop, None)
    bins = bins.take(order, axis=1).astype(np.int16)
    y = y[order]
    counts = np.ones(len(y)) if counts is None else counts[order]
    weights = counts[used, None]
    grower = Grower(bins[:, used], settings.least_rows)
    mean = np.average(y, axis=0, weights=counts)[None]
    found = Boosted([None], [np.log(mean + 1e-12) if labelled else mean])
    scores = np.repeat(found.values[0], len(y), axis=0)
    losses: list[float] = []
    for number in range(settings.rounds):
        fitted = special.softmax(scores[used], axis=1) if labelled else scores[used]
        left = y[used] - fitted
        tree = grower.grow(left, settings.leaves, weights[:, 0]).trees[-1]
        leaf = leaf_of(tree, bins)
        count = count_leaves(tree)
        own = leaf[used]
        curvature = labelled + sums_by(own, weights * fitted * (1 - fitted) if labelled else weights, count)
        found.trees.append(tree)
        found.values.append(settings.rate * sums_by(own, weights * left, count) / curvature)
        scores += found.values[-1].take(leaf, axis=0)
        guess = scores[checked]
        misses = -y[checked] * special.log_softmax(guess, axis=1) if labelled else (y[checked] - guess) ** 2
        losses.append(np.sum(counts[checked] @ misses))
        if number - np.argmin(losses) >= _PATIENCE:
            break
    kept = np.argmin(losses) + 2
    return Boosted(found.trees[:kept], found.values[:kept])
