"""Regressions on the few columns that matter, among many that may not."""

import numpy as np
import scipy.linalg

from fairdice.models.directions import NEGLIGIBLE_SHARE, main_directions
from fairdice.models.features import Features, Regressor, linear
from fairdice.models.least_squares import LeastSquares

_MOST_SLOPES = 300


def screening_ranks(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(D,) from 0, by how much of `y` a parabola in each column explains: independence screening (Fan et al., 2011)."""
    z = linear(x).standardise(x)
    squares = z**2
    bend = squares - squares.mean(axis=0) - z * np.mean(z * squares, axis=0)
    left = y - y.mean(axis=0)
    explained = sum(np.sum((own.T @ left) ** 2, axis=1) / (1 + np.sum(own**2, axis=0)) for own in (z, bend))
    return np.argsort(np.argsort(-explained, kind="stable"))


def shrunken(features: Features, x: np.ndarray, y: np.ndarray) -> Regressor:
    """For (N, heads, outputs) `y`. Each slope is shrunk by how little evidence there is for it, and no intercept is."""
    weights = LeastSquares(features(x), np.zeros(len(x)), 1).sparse(y.reshape(len(y), -1))[0]
    return Regressor(features, weights.reshape(-1, *y.shape[1:]).swapaxes(0, 1))


def component_slopes(x: np.ndarray, y: np.ndarray, multipliers: np.ndarray) -> Regressor:
    """The linear f_m in y = constant + sum_m multiplier_m f_m(x) + noise, with a head for each of (N, M) `multipliers`.

    Slopes are shrunk along each principal component, and not each column. So they can follow a sum of many columns, or
    a small difference between two, that no column shows by itself.
    """
    count = multipliers.shape[1]
    rank = screening_ranks(x, (multipliers[:, :, None] * y[:, None]).reshape(len(x), -1))
    features = linear(x, rank < _MOST_SLOPES // count)
    terms = features(x)
    basis = scipy.linalg.block_diag(1, main_directions(terms[:, 1:], terms.shape[1], NEGLIGIBLE_SHARE)[1])
    design = np.column_stack(
        [np.ones(len(x)), (multipliers[:, :, None] * (terms @ basis)[:, None]).reshape(len(x), -1)]
    )
    groups = np.append(0, 1 + np.tile(np.arange(basis.shape[1]), count))
    weights = LeastSquares(design, np.zeros(len(x)), 1).sparse(y, groups)[0, 1:]
    return Regressor(features, basis @ weights.reshape(count, -1, y.shape[1]))
