"""Every state of a log in order, each episode's final one too."""

from typing import NamedTuple

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import NO_SUCCESSOR, Dataset, rows_of, starts_of


class Timeline(NamedTuple):
    states: np.ndarray
    """(R, d) in float64."""
    starts: np.ndarray
    """(E + 1,)."""
    steps: np.ndarray
    """(N,) the state in which each of the dataset's steps was taken."""
    continued: np.ndarray
    """(N,) whether the next state is known. It is then `steps + 1`."""

    @property
    def episode(self) -> np.ndarray:
        """(R,)."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def beside(self, entries: np.ndarray) -> "Timeline":
        """With (R, C) further `entries` in its states."""
        return self._replace(states=np.hstack([self.states, entries]))

    def select(self, episodes: np.ndarray) -> "Timeline":
        """For episodes in rising order."""
        rows = rows_of(self.starts, episodes)
        own = np.isin(self.episode[self.steps], episodes)
        starts = starts_of(np.diff(self.starts)[episodes])
        return Timeline(self.states[rows], starts, np.searchsorted(rows, self.steps[own]), self.continued[own])


def jumps(dataset: Dataset) -> np.ndarray:
    """The steps within an episode whose next state is not the following step's."""
    return np.setdiff1d(np.flatnonzero(dataset.successors >= len(dataset)), dataset.last_rows)


def timeline(dataset: Dataset, needed_by: str) -> Timeline:
    if dataset.observations.ndim != 2:
        raise InputError(f"{needed_by} needs flat states, not observations of shape {dataset.task.observation_shape}.")
    if len(broken := jumps(dataset)):
        raise InputError(
            f"{needed_by} follows each individual from step to step, but the next state of step {broken[0]} is not the "
            "following step's state. Mark the end of an episode there."
        )
    continued = dataset.successors != NO_SUCCESSOR
    has_final = continued[dataset.last_rows]
    starts = starts_of(dataset.lengths + has_final)
    steps = np.arange(len(dataset)) + np.repeat(starts[:-1] - dataset.episode_starts[:-1], dataset.lengths)
    states = np.empty((starts[-1], dataset.observations.shape[1]))
    states[steps] = dataset.observations
    states[starts[1:][has_final] - 1] = dataset.next_observations(dataset.last_rows[has_final])
    return Timeline(states, starts, steps, continued)
