"""The states of a log at which a policy can be asked to decide, with what it may be told there."""

from dataclasses import dataclass

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline


@dataclass
class Moments:
    """R states in episodes end to end, in the log's own units."""

    observations: np.ndarray
    starts: np.ndarray
    last_actions: np.ndarray | None = None
    """(R, ...) the action that led to each state. Arbitrary at an episode's first."""
    last_rewards: np.ndarray | None = None
    preferences: np.ndarray | None = None
    """(E, objectives that count). The policy's own unless given."""
    sensitive: np.ndarray | None = None
    """(E, C)."""


def dataset_moments(dataset: Dataset, line: Timeline | None = None) -> Moments:
    """The state of each step or, given the dataset's timeline, every state of that."""
    task = dataset.task
    before = np.arange(len(dataset)) - 1
    if line is not None:
        before = np.searchsorted(line.steps, np.arange(len(line.states))) - 1
    return Moments(
        observations=dataset.observations if line is None else line.states,
        starts=dataset.episode_starts if line is None else line.starts,
        last_actions=task.actions.spell(dataset.actions)[before],
        last_rewards=(dataset.rewards * task.signs)[before],
        sensitive=None if dataset.groups is None else task.spell_groups(dataset.groups),
    )
