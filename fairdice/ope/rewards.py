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

from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import one_hot
from fairdice.maths.sums import sums_so_far
from fairdice.models.features import linear
from fairdice.models.fitting import Rows
from fairdice.models.inputs import fold_units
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


def expected_rewards(
    data: Dataset, x: np.ndarray, behaviour: np.ndarray | None, wanted: np.ndarray, seed: int
) -> ExpectedRewards:
    """From (N, D) inputs, for at least the `wanted` rows. `behaviour` is (N, A), unless the propensities are known.

    An outcome that only the last step measures is learned from that step alone. The others' zeros would drown it.
    """
    rewards = data.rewards.astype(np.float64)
    rows = Rows(x, data.actions, data.task.actions.size, rewards, fold_units(data))
    so_far = None
    if behaviour is not None:
        so_far = sums_so_far(one_hot(rows.head, rows.heads) - behaviour, data.episode_starts)
    last = data.times == data.times.max()
    final = (rewards[~last] == rewards[:1]).all(axis=0) & (data.episodes / 2 <= last.sum() < len(data))
    found = ExpectedRewards(np.repeat(rewards[:, None], rows.heads, axis=1), np.zeros(rewards.shape))
    for outcomes, steps, needed in ((~final, np.ones(len(data), bool), wanted), (final, last, last)):
        if outcomes.any():
            own = rows._replace(y=rewards[:, outcomes]).select(steps)
            expected, missed = _fitted(own, None if so_far is None else so_far[steps], needed[steps], seed)
            found.expected[np.ix_(steps, np.arange(rows.heads), outcomes)] = expected
            found.missed[np.ix_(steps, outcomes)] = missed
    return found


def _fitted(rows: Rows, surprises: np.ndarray | None, wanted: np.ndarray, seed: int) -> ExpectedRewards:
    """The (N, A) `surprises` are summed over all the decisions that led to a reward."""
    model = CrossFit(rows, seed, wanted=wanted)
    stacked = np.stack([model.at(action) for action in range(rows.heads)], axis=1)
    if surprises is None:
        return ExpectedRewards(stacked, np.zeros(rows.y.shape))
    rank = screening_ranks(rows.x, one_hot(rows.head, rows.heads))
    confounders = linear(rows.x, rank < min(len(rows.x) // _ROWS_PER_CONFOUNDER, _MOST_CONFOUNDERS))
    by_least_squares, nearby = twiced(model, confounders(rows.x))
    missed = confounding_part(nearby, surprises, rows.person)
    return ExpectedRewards(stacked + by_least_squares + missed[:, None], missed)
