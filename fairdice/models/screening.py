"""Regressions on the few columns that matter, among many that may not."""

from typing import NamedTuple

import numpy as np

from fairdice.models.features import Features, Regressor, linear, polynomial
from fairdice.models.least_squares import LeastSquares

_CURVED_COLUMNS = 8


class Screened(NamedTuple):
    linear: Features
    quadratic: Features | None


def screened(x: np.ndarray, y: np.ndarray, most: int) -> Screened:
    """At `most` so many features each, of the columns that explain the most of (N, outputs) `y` by themselves."""
    rank = screening_ranks(x, y)
    return Screened(linear(x, rank < most), polynomial(x, 2, most, bends=True, used=rank < _CURVED_COLUMNS))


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
