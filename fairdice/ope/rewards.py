"""The model of a step's rewards that doubly robust scores use.

Such a score's bias is this model's error times that of the propensities. Unless those are known, two things keep the
errors from going together.

- Both models shrink many small effects, such as those of a category's levels. So the entries that go most with the
  action are not shrunk here, as in double selection (Belloni et al., 2014).
- Both may miss the same pattern, such as a map of places. If a test shows that, the errors of a row's neighbours join
  the model.
"""

from typing import NamedTuple

import numpy as np

from fairdice.maths.arrays import one_hot
from fairdice.models.features import linear
from fairdice.models.fitting import Rows
from fairdice.models.screening import screening_ranks
from fairdice.models.stacking import CrossFit
from fairdice.models.twicing import confounding_part, twiced

_ROWS_PER_CONFOUNDER = 10
_MOST_CONFOUNDERS = 300


class ExpectedRewards(NamedTuple):
    expected: np.ndarray
    """(N, A, K)."""
    missed: np.ndarray
    """(N, K) the part of those that only a row's neighbours showed."""


def expected_rewards(rows: Rows, behaviour: np.ndarray | None, wanted: np.ndarray, seed: int) -> ExpectedRewards:
    """For at least the `wanted` rows, whose heads are their actions. `behaviour` is (N, A), unless it is known."""
    model = CrossFit(rows, seed, wanted=wanted)
    stacked = np.stack([model.at(action) for action in range(rows.heads)], axis=1)
    if behaviour is None:
        return ExpectedRewards(stacked, np.zeros(rows.y.shape))
    taken = one_hot(rows.head, rows.heads)
    rank = screening_ranks(rows.x, taken)
    confounders = linear(rows.x, rank < min(len(taken) // _ROWS_PER_CONFOUNDER, _MOST_CONFOUNDERS))
    by_least_squares, nearby = twiced(model, confounders(rows.x))
    missed = confounding_part(nearby, taken - behaviour, rows.person)
    return ExpectedRewards(stacked + by_least_squares + missed[:, None], missed)
