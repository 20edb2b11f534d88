"""Ridge and logistic regression. Each returns (1 + D, outputs) weights, of which the first are the intercepts."""

import numpy as np
from scipy import optimize, special

_PENALTIES = np.geomspace(1e-3, 1e6, 10)
_LOGISTIC_STEPS = 50  # a rough fit only earns less weight in a stack


def ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each output gets the penalty with the least leave-one-out error, in closed form (Allen, 1974)."""
    if len(x) < 3:
        return np.vstack([y.mean(axis=0), np.zeros((x.shape[1], y.shape[1]))])
    mean = x.mean(axis=0, dtype=float)
    left = y - y.mean(axis=0)
    centred = x - mean
    variances, axes = np.linalg.eigh(centred.T @ centred)  # LAPACK's SVD can fail to converge on one-hot columns
    along = centred @ axes
    inverses = 1 / (variances + _PENALTIES[:, None])
    slopes = inverses[:, :, None] * (along.T @ left)
    leverages = 1 / len(x) + inverses @ (along**2).T
    errors = [(1 - own) ** -2 @ (left - along @ fit) ** 2 for own, fit in zip(leverages, slopes, strict=True)]
    best = axes @ slopes[np.argmin(errors, axis=0), :, np.arange(y.shape[1])].T
    return np.vstack([y.mean(axis=0) - mean @ best, best])


def logistic(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The logits of the one-hot `y`, with a standard normal prior on each slope."""
    terms = np.column_stack([np.ones(len(x)), x])
    labels = np.ascontiguousarray(y.T)  # NumPy sums slowly along a short last axis
    start = np.vstack([np.log(y.mean(axis=0) + 1e-12), np.zeros((x.shape[1], y.shape[1]))])
    sloped = np.arange(len(start))[:, None] > 0

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        logs = special.log_softmax(weights.T @ terms.T, axis=0)
        value = np.sum(sloped * weights**2) / 2 - np.vdot(labels, logs)
        return value / len(x), (((np.exp(logs) - labels) @ terms).T + sloped * weights).ravel() / len(x)

    options = {"maxiter": _LOGISTIC_STEPS, "gtol": 1e-4}
    return optimize.minimize(loss, start.ravel(), method="L-BFGS-B", jac=True, options=options).x.reshape(start.shape)
