"""A ridge function: a piecewise linear curve along one direction of whitened inputs.

Terms are (T, N), with a row for each.
"""

from typing import NamedTuple

import numpy as np

from fairdice.models.least_squares import inverse_root

KNOTS = 12
_OUTERMOST = 0.01  # the quantile of the first knot
_STEPS = 6
_BLUR = 0.1  # standard deviations, over which a curve's slope is measured
_RIDGE = 1e-3
_FARTHEST = 3.0  # standard deviations


class Gain(NamedTuple):
    size: float
    """The fall in squared error, in units of the noise at the rows that cause it (White, 1980)."""
    outputs: np.ndarray
    """(K,) the weighted sum of the outputs that gains most."""


def hats(index: np.ndarray, count: int = KNOTS) -> tuple[np.ndarray, np.ndarray]:
    """The terms that interpolate between up to `count` quantiles of an (N,) index, and those quantiles."""
    knots = np.unique(np.quantile(index, np.linspace(_OUTERMOST, 1 - _OUTERMOST, count)))
    numbers = np.arange(len(knots))
    return np.maximum(1 - np.abs(np.interp(index, knots, numbers) - numbers[:, None]), 0), knots


def _root(terms: np.ndarray) -> np.ndarray:
    """R, for which R terms are orthonormal."""
    return inverse_root(terms @ terms.T + _RIDGE * np.eye(len(terms)))


def _weights(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    root = _root(terms)
    return root.T @ (root @ (terms @ y))


def tamed(errors: np.ndarray) -> np.ndarray:
    """(N, K) held in bounds, so that no outlier passes for a pattern."""
    reach = _FARTHEST * errors.std(axis=0)
    return np.clip(errors, -reach, reach)


def beyond_curve(index: np.ndarray, y: np.ndarray, knots: int) -> np.ndarray:
    """What a curve in an (N,) index leaves of (N, K) `y`."""
    terms = hats(index, knots)[0]
    return y - terms.T @ _weights(terms, y)


class Ridges:
    """Of (N, D) `z`, fitted jointly with the `known` terms."""

    def __init__(self, z: np.ndarray, known: np.ndarray) -> None:
        self._z = z
        self._known = _root(known) @ known

    def _beyond(self, terms: np.ndarray) -> np.ndarray:
        """What the known terms leave of these."""
        return terms - (terms @ self._known.T) @ self._known

    def errors(self, y: np.ndarray) -> np.ndarray:
        """What they leave of (N, K) outputs, `tamed`."""
        return tamed(self._beyond(y.T).T)

    def gain(self, direction: np.ndarray, left: np.ndarray) -> Gain:
        """On the (N, K) `errors` that are `left`."""
        terms = self._beyond(hats(self._z @ direction)[0])
        root = _root(terms)
        moments = root @ (terms @ left)
        outputs = np.linalg.eigh(moments.T @ moments)[1][:, -1]
        products = (moments @ outputs @ root @ terms) * (left @ outputs)
        return Gain(products.sum() ** 2 / (products @ products + 1e-300), outputs)

    def refined(self, direction: np.ndarray, left: np.ndarray) -> np.ndarray:
        """The nearby unit direction that fits (N,) errors best, by Gauss-Newton steps that halve on a miss."""
        best = direction
        least = np.inf
        for _ in range(_STEPS):
            direction = direction / np.linalg.norm(direction)
            index = self._z @ direction
            terms, knots = hats(index)
            terms = self._beyond(terms)
            heights = _weights(terms, left)
            errors = left - heights @ terms
            if errors @ errors >= least:
                direction = (direction + best) / 2
                continue
            best = direction
            least = errors @ errors
            above, below = (np.interp(index + side, knots, heights) for side in (_BLUR, -_BLUR))
            turns = self._beyond((self._z.T - np.outer(direction, index)) * (above - below) / (2 * _BLUR))
            step = _weights(np.vstack([turns, terms]), errors)[: len(turns)]
            direction = direction + step - (step @ direction) * direction
        return best
