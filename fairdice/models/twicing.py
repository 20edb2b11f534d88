"""A second, less cautious fit to the errors that a stack leaves in its own rows: twicing (Tukey, 1977).

A stack shrinks, since that predicts best. But a doubly robust score's bias is the product of two stacks' errors, and
what both shrank does not cancel. Noise that they do not share costs the score only a little variance.
"""

from typing import NamedTuple

import numpy as np
from scipy import spatial

from fairdice.maths.arrays import one_hot, row_keys, sums_by
from fairdice.models.decision_trees import Binned
from fairdice.models.directions import main_outputs
from fairdice.models.least_squares import LeastSquares
from fairdice.models.regression_trees import Grower
from fairdice.models.score_tests import no_effect_chances
from fairdice.models.stacking import CrossFit

SHOWN = 0.5
"""Of a missed pattern, as a rule, by neighbours: they lie across its edges, and the stack fitted them."""
_NEIGHBOURS = 10
_MOST_ENTRIES = 6
_FIT_WEIGHT = 0.5  # beside all the entries together
_WEIGHING_ROWS = 2000
_THRESHOLDS = 15
_LEAVES = 32
_SLACK = 1.0  # a neighbour may be this much farther than the nearest, which is far quicker
_LEVEL = 0.02  # of the test, for each output


class Twiced(NamedTuple):
    """Each row's come from the rows of the other folds."""

    linear: np.ndarray
    """(N, heads, outputs) by least squares. NaN where the stack does not predict."""
    nearby: np.ndarray
    """(N, outputs) what that leaves among the row's nearest neighbours. It does not depend on the row's own head."""


def twiced(model: CrossFit, terms: np.ndarray) -> Twiced:
    """Least squares takes the head and the (N, F) `terms`."""
    rows = model.rows
    design = np.hstack([terms, one_hot(rows.head, rows.heads)])
    commonest = np.full(len(terms), np.bincount(rows.head).argmax())
    found = Twiced(np.full((len(terms), rows.heads, rows.y.shape[1]), np.nan), np.zeros(rows.y.shape))
    for held, fitted, inputs, predict in model.folds():
        if not fitted.any():
            found.linear[held] = 0
            continue
        fit = predict(inputs, commonest)
        left = rows.y[fitted] - (fit[fitted] if rows.heads == 1 else predict(inputs[fitted], rows.head[fitted]))
        weights = LeastSquares(design[fitted], 0 * rows.head[fitted], 1)(left)[0]
        slopes, levels = np.split(weights, [terms.shape[1]])
        found.linear[held] = (terms[held] @ slopes)[:, None] + levels
        if (outputs := main_outputs(fit)).size:
            found.nearby[held] = _nearby(_places(inputs, outputs), left - design[fitted] @ weights, fitted, held)
    return found


def confounding_part(nearby: np.ndarray, surprises: np.ndarray, person: np.ndarray) -> np.ndarray:
    """(N, K) the pattern in the outcomes' `nearby` errors, if the decisions' model missed it too, and else 0.

    A row's (N, A) `surprises`, its action less what was expected, then go with the errors of other people in like
    states. That tests a part of the score's bias (after Liu, Mukherjee and Robins, 2020).
    """
    chances = no_effect_chances(np.zeros((len(nearby), 1)), surprises, nearby.T[:, :, None], person)
    return nearby / SHOWN * (chances < _LEVEL)


def _nearby(places: np.ndarray, left: np.ndarray, fitted: np.ndarray, held: np.ndarray) -> np.ndarray:
    """For the `held` rows, from the errors that are `left` in the `fitted` ones. Rows in one place count together."""
    keys = row_keys(places[fitted])
    _, firsts, cell, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    ranks = range(1, min(_NEIGHBOURS, len(counts)) + 1)
    nearest = spatial.KDTree(places[fitted][firsts]).query(places[held], ranks, _SLACK)[1]
    needed = np.cumsum(counts[nearest], axis=1) - counts[nearest] < _NEIGHBOURS
    sums = np.einsum("nj,njk->nk", needed, sums_by(cell, left, len(counts))[nearest])
    return sums / np.sum(needed * counts[nearest], axis=1, keepdims=True)


def _places(x: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Rows are near if their standardised `fit` is, and so are their ranks in the entries that it depends on most."""
    some = np.random.default_rng(0).permutation(len(x))[:_WEIGHING_ROWS]
    bins = Binned(x[some].astype(np.float32), np.zeros(x.shape[1]), _THRESHOLDS).bins
    explained = Grower(bins).grow(fit[some], _LEAVES).explained
    places = list(_FIT_WEIGHT * fit.T / np.sqrt(fit.shape[1]))
    for entry in np.argsort(-explained, kind="stable")[: min(_MOST_ENTRIES, np.count_nonzero(explained))]:
        _, value, counts = np.unique(x[:, entry], return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts)[value]
        places.append(ranks / ranks.std() * np.sqrt(explained[entry] / explained.sum()))
    return np.transpose(places)
