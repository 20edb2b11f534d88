"""The states of a log at which a policy can be asked to decide, with what it may be told there."""

from dataclasses import dataclass

import numpy as np

from fairdice.data.dataset import Dataset


@dataclass
class Moments:
    """R states in episodes end to end, in the log's own units."""

    observations: np.ndarray
    starts: np.ndarray
    last_actions: np.ndarray | None = None
    """(R, ...) the action that led to each state. Arbitrary at an episode's first."""
    last_rewards: np.ndarray | None = None
    preferences: np.ndarray | None = None
    """(E, K)."""
    sensitive: np.ndarray | None = None
    """(E, C)."""


def dataset_moments(dataset: Dataset) -> Moments:
    task, sensitive = dataset.task, None
    if dataset.groups is not None:
        spelled = [
            np.array(column.values, object)[codes]
            for column, codes in zip(task.sensitive, dataset.groups.T, strict=True)
        ]
        sensitive = np.stack(spelled, axis=1)
    return Moments(
        observations=dataset.observations,
        starts=dataset.episode_starts,
        last_actions=np.roll(task.actions.decode(dataset.actions), 1, axis=0),
        last_rewards=np.roll(dataset.rewards * task.signs, 1, axis=0),
        preferences=dataset.preferences,
        sensitive=sensitive,
    )
