"""Whose returns a step counts toward, where `transforms/goal.py` has given each compared group its own rewards."""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.maths.arrays import one_hot


def memberships(data: Dataset, task: Task) -> np.ndarray:
    """(N, G) one-hot. If the `task` compares no groups, everyone is in one."""
    if data.groups is None or not (column := task.compared_groups):
        return np.ones((len(data), 1))
    return one_hot(data.groups[data.episode_of, task.measuring.across], len(column.values))


def paid_outputs(data: Dataset, members: np.ndarray) -> np.ndarray:
    """(G, K) the entries of the reward that each group's steps are ever paid."""
    return members.T @ np.abs(data.rewards) > 0
