"""What an episode's other actions can show that its state does not. A model of single steps then misleads.

Each function takes a log's (N, A) `actions` as numbers, and the (n,) `rows` that are tried.
"""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import sums_by
from fairdice.maths.solving import residuals
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.features import linear

NOTABLE = 0.01
"""The share of an outcome's variance that is worth minding."""
_DECAYS = (0.0, 0.8, 0.95)
_HABIT_ENTRIES = 20
_CLEAR = 4.0  # standard errors


def fading_means(data: Dataset, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(n, C) of the earlier actions. They stand for a delay, or a wear that is not logged."""
    starts = data.episode_starts
    return np.hstack([(1 - own) * step_before(sums_so_far(actions, starts, own), starts)[rows] for own in _DECAYS])


def habits(data: Dataset, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(n, C) how far the episode's doses lie from the usual: squared, and times the state.

    That stands for an aim of its own, such as an occupant's wish, by which the rewards may be judged too.
    """
    x = data.observations[rows].astype(np.float64)
    episode = np.unique(data.episode_of[rows], return_inverse=True)[1]
    surprises = sums_by(episode, residuals(linear(x)(x), actions[rows]), episode.max() + 1)
    habit = (surprises / np.bincount(episode)[:, None])[episode]
    terms = linear(x, np.arange(x.shape[1]) < _HABIT_ENTRIES)(x)
    return np.hstack([habit**2, (habit[:, :, None] * terms[:, None]).reshape(len(x), -1)])


def switches_cost(data: Dataset, actions: np.ndarray, rows: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the rewards' (n, K) `errors` go with the squared change of action.

    A smooth practice pays little of that, so it counts by what a policy would pay that switches freely.
    """
    later = data.times[rows] > 0
    change = np.sum((actions[rows[later]] - actions[rows[later] - 1]) ** 2, axis=1)
    change -= change.mean()
    scores = change[:, None] * errors[later]
    clear = np.abs(scores.sum(axis=0)) > _CLEAR * np.linalg.norm(scores, axis=0)
    at_stake = 2 * actions.var(axis=0).sum() * scores.sum(axis=0) / (change @ change + 1e-300)
    return bool((clear & (at_stake**2 > NOTABLE * data.rewards.var(axis=0, dtype=np.float64) + 1e-12)).any())
