"""Whether further terms add to a linear model."""

import numpy as np
from scipy import special

from fairdice.maths.solving import solved

_ROUNDING = 1e-9


def adds_nothing(known: np.ndarray, further: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(outputs,) the p-values of F tests, of whether `further` adds to `known`. 0 where the rows are too few to say."""
    errors = []
    ranks = []
    for terms in (known, np.hstack([known, further])):
        weights, rank = solved(terms, y)
        errors.append(np.sum((y - terms @ weights) ** 2, axis=0) + _ROUNDING * np.sum(y**2, axis=0) + 1e-300)
        ranks.append(rank)
    if (free := len(y) - ranks[1]) < ranks[1]:
        return np.zeros(y.shape[1])
    added = max(ranks[1] - ranks[0], 1)
    return special.fdtrc(added, free, np.maximum(errors[0] / errors[1] - 1, 0) * free / added)
