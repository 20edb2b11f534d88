"""What a model of a logged decision, or of its outcome, is told."""

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import Array, namespace, one_hot


def group_inputs(groups: Array, sizes: tuple[int, ...]) -> Array:
    """(n, C) sensitive values as a model's inputs: each column one-hot, without its first value."""
    parts = [one_hot(groups[:, column], size)[:, 1:] for column, size in enumerate(sizes)]
    return namespace(groups).concatenate(parts, axis=1)


def state_inputs(dataset: Dataset) -> np.ndarray:
    """(N, D) the state, the person's group and, in longer episodes, the step."""
    if dataset.observations.ndim != 2:
        raise InputError(f"A model of outcomes needs flat states, and this task has {dataset.task}.")
    parts = [dataset.observations.astype(np.float64)]
    if dataset.groups is not None:
        sizes = tuple(len(column.values) for column in dataset.task.sensitive)
        parts.append(group_inputs(dataset.groups[dataset.episode_of], sizes))
    if dataset.lengths.max() > 1:
        parts.append(dataset.times[:, None])
    return np.hstack(parts)


def step_inputs(dataset: Dataset) -> np.ndarray:
    """(N, D) those and, in longer episodes, the action before."""
    if dataset.lengths.max() == 1:
        return state_inputs(dataset)
    space = dataset.task.actions
    before = np.roll(one_hot(dataset.actions, space.size) if space.discrete else dataset.actions, 1, axis=0)
    return np.hstack([state_inputs(dataset), before * (dataset.times > 0)[:, None]])
