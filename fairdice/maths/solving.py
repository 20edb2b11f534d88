"""Least squares among columns that may repeat each other."""

from typing import NamedTuple

import numpy as np
import scipy.linalg


class Solved(NamedTuple):
    weights: np.ndarray
    """The shortest of those that fit best."""
    rank: int


def solved(terms: np.ndarray, y: np.ndarray, rounding: float | None = None) -> Solved:
    """By a pivoted QR. The SVD behind NumPy's `lstsq` and `pinv` can fail to converge on one-hot columns.

    A direction counts as none if it is below the share `rounding` of the largest. The default is NumPy's.
    """
    if not terms.size or not y.size:
        return Solved(np.zeros((terms.shape[1], *y.shape[1:])), 0)
    rounding = rounding or np.finfo(float).eps * max(terms.shape)
    weights, _, rank, _ = scipy.linalg.lstsq(terms.astype(float), y, rounding, lapack_driver="gelsy")
    return Solved(weights, rank)


def residuals(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What that fit leaves of `y`."""
    return y - terms @ solved(terms, y).weights
