"""A ridge function: a piecewise linear curve along one direction of whitened inputs.

Terms are (T, N), with a row for each.
"""

from typing import NamedTuple

import numpy as np

from fairdice.models.least_squares import inverse_root

KNOTS = np.linspace(0.01, 0.99, 12)  # quantiles
_STEPS = 6
_BLUR = 0.1  # standard deviations, over which a curve's slope is measured
_RIDGE = 1e-3


class Gain(NamedTuple):
    size: float
    """The fall in squared error, in units of the noise at the rows that cause it (White, 1980)."""
    outputs: np.ndarray
    """(K,) the weighted sum of the outputs that gains most."""


def hats(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms that interpolate between some quantiles of an (N,) index, and those quantiles."""
    knots = np.unique(np.quantile(index, KNOTS))
    numbers = np.arange(len(knots))
    return np.maximum(1 - np.abs(np.interp(index, knots, numbers) - numbers[:, None]), 0), knots


def _root(terms: np.ndarray) -> np.ndarray:
    """R, for which R terms are orthonormal."""
    return inverse_root(terms @ terms.T + _RIDGE * np.eye(len(terms)))


def _weights(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    root = _root(terms)
    return root.T @ (root @ (terms @ y))


class Ridges:
    """Of (N, D) `z`, fitted jointly with the `known` terms."""

    def __init__(self, z: np.ndarray, known: np.ndarray) -> None:
        self._z = z
        self._known = _root(known) @ known

    def beyond(self, terms: np.ndarray) -> np.ndarray:
        """What the known terms leave of these."""
        return terms - (terms @ self._known.T) @ self._known

    def gain(self, direction: np.ndarray, left: np.ndarray) -> Gain:
        """On (N, K) outputs that lie `beyond` the known terms."""
        terms = self.beyond(hats(self._z @ direction)[0])
        root = _root(terms)
        moments = root @ (terms @ left)
        outputs = np.linalg.eigh(moments.T @ moments)[1][:, -1]
        products = (moments @ outputs @ root @ terms) * (left @ outputs)
        return Gain(products.sum() ** 2 / (products @ products + 1e-300), outputs)

    def refined(self, direction: np.ndarray, left: np.ndarray) -> np.ndarray:
        """The nearby unit direction that fits such an (N,) output best, by Gauss-Newton steps that halve on a miss."""
        best = direction
        least = np.inf
        for _ in range(_STEPS):
            direction = direction / np.linalg.norm(direction)
            index = self._z @ direction
            terms, knots = hats(index)
            terms = self.beyond(terms)
            heights = _weights(terms, left)
            errors = left - heights @ terms
            if errors @ errors >= least:
                direction = (direction + best) / 2
                continue
            best = direction
            least = errors @ errors
            above, below = (np.interp(index + side, knots, heights) for side in (_BLUR, -_BLUR))
            turns = self.beyond((self._z.T - np.outer(direction, index)) * (above - below) / (2 * _BLUR))
            step = _weights(np.vstack([turns, terms]), errors)[: len(turns)]
            direction = direction + step - (step @ direction) * direction
        return best
