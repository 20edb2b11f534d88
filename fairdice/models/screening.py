"""Regressions on the few columns that matter, among many that may not."""

import numpy as np

from fairdice.models.features import Features, Regressor, linear
from fairdice.models.least_squares import LeastSquares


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
