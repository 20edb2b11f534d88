"""Episodes that merely stop, in a log that marks no real end at all, though they look as if they really ended."""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import one_hot

UNMARKED_ENDS = (
    "Episodes stop after unequal lengths with no end marked, and their last steps clearly differ from the others. If "
    "they really end there, pass --terminal_column or --episode_end terminal. Else most learners skip those steps."
)
_CLEAR = 4.0  # standard errors
_MOST_ROWS = 100_000


def unmarked_ends(dataset: Dataset) -> np.ndarray:
    """(E,) those that stop early with no next state, if stopping goes with the step's reward or action. Else none.

    A cut-off that is mere chance goes with neither. Each step is compared with others of the same number.
    """
    early = ~dataset.complete[dataset.last_rows] & (dataset.lengths < dataset.lengths.max())
    if dataset.terminated.any() or dataset.task.censored or not early.any():
        return np.zeros(dataset.episodes, bool)
    stops = np.zeros(len(dataset))
    stops[dataset.last_rows[early]] = 1
    rows = slice(_MOST_ROWS)
    space = dataset.task.actions
    actions = one_hot(dataset.actions[rows], space.size) if space.discrete else dataset.actions[rows]
    times = dataset.times[rows]

    def within_steps(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(times, values) / np.maximum(np.bincount(times), 1))[times]

    surprise = within_steps(stops[rows])
    products = [surprise * within_steps(own) for own in np.hstack([dataset.rewards[rows], actions]).T.astype(float)]
    return early & any(abs(own.sum()) > _CLEAR * np.linalg.norm(own) + 1e-6 for own in products)
