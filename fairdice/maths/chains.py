"""Sums along a Markov chain."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import bicgstab

_MOST_DENSE = 1000
_MOST_SWEEPS = 20_000
_TOLERANCE = 1e-9
_STATES_PER_COLUMN = 150  # from which iterating is quicker than factorising
_MOST_ITERATIONS = 60
_RESIDUAL = 1e-12


def discounted_sum(step: sparse.sparray, paid: np.ndarray) -> np.ndarray:
    """sum_t step^t paid, for an (S, S) `step` that is a contraction."""
    system = sparse.eye_array(len(paid)) - step
    if len(paid) >= _STATES_PER_COLUMN * paid[0].size and (found := _iterated(system, paid)) is not None:
        return found
    if len(paid) <= _MOST_DENSE:
        return linalg.lu_solve(linalg.lu_factor(system.toarray(order="F"), overwrite_a=True), paid)
    total = paid.copy()
    for _ in range(_MOST_SWEEPS):
        paid = step @ paid
        total += paid
        if (np.abs(paid).max(axis=0) <= _TOLERANCE * np.abs(total).max(axis=0)).all():
            break
    return total


def _iterated(system: sparse.sparray, paid: np.ndarray) -> np.ndarray | None:
    """By BiCGSTAB (van der Vorst, 1992), which needs few products if the chain mixes. None if it does not settle."""
    columns = []
    for column in paid.reshape(len(paid), -1).T:
        with np.errstate(all="ignore"):
            found = bicgstab(system, column, rtol=_RESIDUAL / 10, maxiter=_MOST_ITERATIONS)[0]
            if not np.linalg.norm(system @ found - column) <= _RESIDUAL * np.linalg.norm(column):
                return None
        columns.append(found)
    return np.column_stack(columns).reshape(paid.shape)
