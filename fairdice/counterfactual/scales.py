"""Fitting the size of the noise, and telling from held-out individuals whether it varies at all."""

import numpy as np

from fairdice.models.features import Features, Regressor, linear
from fairdice.models.fitting import fold_positions, one_standard_error
from fairdice.models.least_squares import LeastSquares

_FOLDS = 5
_ITERATIONS = 12
_MOST_TERMS = 300
_LARGEST_STEP = 30.0  # so that one outlier cannot throw the iteration


def _fit_log_variance(terms: np.ndarray, squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(F, outputs) by Gaussian likelihood. Fisher scoring for it is least squares with one fixed design."""
    solve = LeastSquares(terms, np.zeros(len(terms)), 1, weight)
    weights = np.zeros((terms.shape[1], squares.shape[1]))
    weights[0] = np.log(np.average(squares, axis=0, weights=weight) + 1e-30)
    for _ in range(_ITERATIONS):
        fitted = np.clip(terms @ weights, weights[0] - 20, weights[0] + 20)
        change = solve(fitted + np.minimum(squares * np.exp(-fitted), _LARGEST_STEP) - 1)[0] - weights
        weights += change / np.maximum(1, np.abs(terms @ change).max(axis=0) / 3)
    return weights


class Scales:
    """For each output, one of a series of nested models of log sigma^2.

    It starts as a constant. Then come the level, bounded effects of the inputs, slopes, and each level's own slopes.
    """

    def __init__(self, x: np.ndarray, levels: int) -> None:
        """`x` is the one-hot level, then the inputs."""
        own = range(1, levels + 1)
        others = range(levels + 1, x.shape[1] + 1)
        blocks = [[(0, i) for i in part] for part in ([0], own, np.add(others, x.shape[1]), others)]
        blocks += [[(i, j) for i in own for j in others]] if levels * len(others) <= _MOST_TERMS else []
        blocks = [block for block in blocks if block]
        self._features: Features = linear(x).replace(terms=np.concatenate(blocks).astype(np.int32))
        self._terms = self._features(x)
        self._sizes = np.cumsum([len(block) for block in blocks])

    def choose(self, squares: np.ndarray, person: np.ndarray, seed: int, forced: bool) -> np.ndarray:
        """(outputs,) how many terms each gets, by cross-validated likelihood. `forced` rules out a constant."""
        fold = (fold_positions(person, seed) * _FOLDS).astype(int)
        sizes = self._sizes[int(forced) :]
        losses = np.zeros((len(sizes), *squares.shape))
        for position, size in enumerate(sizes):
            for held in (fold == number for number in np.unique(fold)):
                fitted = self._terms[held, :size] @ _fit_log_variance(self._terms[:, :size], squares, ~held)
                losses[position, held] = fitted + squares[held] * np.exp(np.minimum(-fitted, 100))
        return sizes[[one_standard_error(losses[:, :, output], person) for output in range(squares.shape[1])]]

    def fit(self, squares: np.ndarray, sizes: np.ndarray, weight: np.ndarray) -> Regressor | None:
        if (sizes == 1).all():
            return None
        weights = np.zeros((sizes.max(), len(sizes)))
        for size in np.unique(sizes[sizes > 1]):
            weights[:size, sizes == size] = _fit_log_variance(self._terms[:, :size], squares[:, sizes == size], weight)
        return Regressor(self._features.replace(terms=self._features.terms[: len(weights)]), weights[None])
