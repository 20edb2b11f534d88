"""Sums along a Markov chain."""

import numpy as np
from scipy import sparse

_MOST_DENSE = 1000
_MOST_SWEEPS = 20_000
_TOLERANCE = 1e-9


def discounted_sum(step: sparse.sparray, paid: np.ndarray) -> np.ndarray:
    """sum_t step^t paid, for an (S, S) `step` that is a contraction."""
    if len(paid) <= _MOST_DENSE:
        return np.linalg.solve(np.eye(len(paid)) - step.toarray(), paid)
    total = paid.copy()
    for _ in range(_MOST_SWEEPS):
        paid = step @ paid
        total += paid
        if (np.abs(paid).max(axis=0) <= _TOLERANCE * np.abs(total).max(axis=0)).all():
            break
    return total
