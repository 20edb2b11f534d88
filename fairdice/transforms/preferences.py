"""What preference-conditioned learners need of a log: a preference for each episode."""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.maths.shares import ratio


def with_preferences(dataset: Dataset) -> Dataset:
    """`dataset` with (E, counted) preferences that sum to 1, and their least values in its task.

    Where it records none, they are each episode's shares of its returns. An objective with negative returns is
    measured from its lowest.
    """
    task = dataset.task
    if dataset.preferences is not None:
        parts = np.asarray(dataset.preferences[:, task.counted], float)
    else:
        parts = dataset.returns()[:, task.counted]
    if (lowest := np.minimum(parts.min(axis=0), 0)).any():
        dataset = dataset.warn("Some episodes' shares are negative, so preferences are measured from the lowest.")
    shares = ratio(parts - lowest, (parts - lowest).sum(axis=1, keepdims=True), 1 / len(lowest))
    return dataset.replace(preferences=shares, task=task.replace(least_preference=tuple(shares.min(axis=0).tolist())))
