"""Moving far-off entries of the state near 0 while they are still in float64.

In float32, the timestamps 1700000000 and 1700000060 are one number. `actors.acting` moves a policy's inputs alike.
"""

import numpy as np

from fairdice.data.dataset import Dataset

_FAR = 1000  # times an entry's range


def centred(dataset: Dataset) -> Dataset:
    """`dataset` less each far-off entry's least value, which its task's `origin` records."""
    observations = dataset.observations
    origin = np.zeros(observations.shape[1:])
    if observations.ndim == 2:
        low, high = (own.reduce(observations, axis=0).astype(np.float64) for own in (np.fmin, np.fmax))
        origin = np.where((high > low) & (np.abs(low) > _FAR * (high - low)), low, 0)
    if not origin.any():
        return dataset.replace(task=dataset.task.replace(origin=()))
    return dataset.replace(
        task=dataset.task.replace(origin=tuple(map(float, origin))),
        observations=observations - origin,
        extra_observations=dataset.extra_observations - origin,
    )
