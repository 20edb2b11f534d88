"""Whether an action changes an outcome, for everyone alike or by some column of the state.

If it does not, the action less its chance is uncorrelated with the outcome's errors, whatever function of the state
weighs the two. Each group of the additive model's slopes and parabolas gives a score test of that.
"""

import numpy as np
from scipy import sparse, special

from fairdice.models.directions import main_directions
from fairdice.models.splines import spline_basis

_MOST_PRODUCTS = 10**9  # rows times terms times contrasts times outcomes
_LEAST_VARIANCE = 1e-4  # of a contrast between actions, beside the first one's


def no_effect_chances(x: np.ndarray, surprises: np.ndarray, errors: np.ndarray, person: np.ndarray) -> np.ndarray:
    """(C,) p-values for (C, N, K) `errors`, from (N, A) `surprises`. The rows of a `person` may go together.

    Bonferroni's correction gives half of the level to an effect on everyone alike, and shares the rest among columns.
    """
    contrasts = surprises @ main_directions(surprises, surprises.shape[1], _LEAST_VARIANCE, standardise=False)[1]
    basis = spline_basis(x, np.arange(x.shape[1]))
    groups = np.unique(basis.groups[: len(basis.features.terms)], return_inverse=True)[1]
    rows = min(len(x), _MOST_PRODUCTS // max(len(groups) * contrasts.shape[1] * errors[:, 0].size, 1))
    terms = basis.features.replace(layers=())(x[:rows])
    terms[:, 1:] -= terms[:, 1:].mean(axis=0)
    shares = np.append(0.5, np.full(groups.max(), 0.5 / max(groups.max(), 1)))

    def chance(own: np.ndarray) -> float:
        squares = np.zeros(len(groups))
        freedom = np.zeros(len(groups))
        for weights in contrasts[:rows].T * own[:rows]:
            sums = sparse.csr_array((weights, (person[:rows], np.arange(rows)))) @ terms
            variance = np.square(sums).sum(axis=0)  # from each person's own sum, so one outlier shows nothing
            squares += sums.sum(axis=0) ** 2 / (variance + 1e-300)
            freedom += variance > 0
        chances = special.chdtrc(np.maximum(np.bincount(groups, freedom), 1), np.bincount(groups, squares))
        return np.min(chances / shares)

    return np.minimum([min(map(chance, own.T)) * own.shape[1] for own in errors], 1)
