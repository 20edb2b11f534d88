"""Gradient boosting (Friedman, 2001) of trees that all outputs share, so that one tree a round serves many labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.maths.arrays import one_hot, sums_by
from fairdice.models.decision_trees import Split, count_leaves, leaf_of
from fairdice.models.least_squares import LeastSquares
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
    """(leaves, ..., outputs) of each."""


Round = tuple[Split | None, np.ndarray, float]
"""A tree, its values, and then the loss on the held rows."""


def boosted(bins: np.ndarray, y: np.ndarray, held: np.ndarray, settings: Boosting, labelled: bool = False) -> Boosted:
    """For (D, N) bins and (N, outputs) targets, stopped when the `held` rows gain no more.

    If `labelled`, `y` is one-hot, the scores are its logits, and each leaf takes a Newton step on the cross-entropy.
    """
    order, used, checked = _held_last(held)
    bins = bins.take(order, axis=1).astype(np.int16)
    y = y[order]
    grower = Grower(bins[:, used], settings.least_rows)
    mean = y.mean(axis=0, keepdims=True)
    first = np.log(mean + 1e-12) if labelled else mean

    def rounds(scores: np.ndarray) -> Iterator[Round]:
        for _ in range(settings.rounds):
            fitted = special.softmax(scores[used], axis=1) if labelled else scores[used]
            left = y[used] - fitted
            tree = grower.grow(left, settings.leaves).trees[-1]
            leaf = leaf_of(tree, bins)
            count = count_leaves(tree)
            own = leaf[used]
            curvature = 1 + sums_by(own, fitted * (1 - fitted), count) if labelled else np.bincount(own)[:, None]
            values = settings.rate * sums_by(own, left, count) / curvature
            scores += values.take(leaf, axis=0)
            guess = scores[checked]
            misses = -y[checked] * special.log_softmax(guess, axis=1) if labelled else (y[checked] - guess) ** 2
            yield tree, values, misses.sum()

    return _stopped(first, rounds(np.repeat(first, len(y), axis=0)))


def boosted_slopes(
    bins: np.ndarray, y: np.ndarray, multipliers: np.ndarray, held: np.ndarray, settings: Boosting
) -> Boosted:
    """The same for y = sum_m multiplier_m f_m(x) + noise, with (N, M) `multipliers`. A leaf holds (M, outputs) values.

    Each leaf counts `least_rows` further rows that show no slope, so a multiplier that is rare there moves little.
    """
    design = np.column_stack([np.ones(len(y)), multipliers])
    first = LeastSquares(design, np.zeros(len(y)), 1).sparse(y, 1 * (np.arange(design.shape[1]) > 0))[:, 1:]
    order, used, checked = _held_last(held)
    bins = bins.take(order, axis=1).astype(np.int16)
    multipliers = multipliers[order]
    squares = multipliers[used] ** 2
    prior = settings.least_rows * squares.mean() + 1e-300
    scaled = multipliers[used] / np.sqrt(squares.mean(axis=0) + prior / 100)
    grower = Grower(bins[:, used], settings.least_rows)

    def rounds(left: np.ndarray) -> Iterator[Round]:
        for _ in range(settings.rounds):
            tree = grower.grow((scaled[:, :, None] * left[used, None]).reshape(len(scaled), -1), settings.leaves).trees[
                -1
            ]
            leaf = leaf_of(tree, bins)
            marks = one_hot(leaf[used], count_leaves(tree)).T
            pulls = (marks[:, None] * multipliers[used].T) @ left[used]
            values = settings.rate * pulls / (prior + marks @ squares)[:, :, None]
            left -= np.einsum("nm,nmk->nk", multipliers, values.take(leaf, axis=0))
            yield tree, values, np.sum(left[checked] ** 2)

    return _stopped(first, rounds(y[order] - multipliers @ first[0]))


def _held_last(held: np.ndarray) -> tuple[np.ndarray, slice, slice]:
    """An order of the rows, and in it the slices of those that are fitted and of those that are held."""
    count = np.count_nonzero(~held)
    return np.argsort(held, kind="stable"), slice(count), slice(count, None)


def _stopped(first: np.ndarray, rounds: Iterator[Round]) -> Boosted:
    found = Boosted([None], [first])
    losses: list[float] = []
    for tree, values, loss in rounds:
        found.trees.append(tree)
        found.values.append(values)
        losses.append(loss)
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    kept = np.argmin(losses) + 2
    return Boosted(found.trees[:kept], found.values[:kept])
