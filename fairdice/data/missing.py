"""Filling missing observations from earlier steps. `actors.wrappers.CarryMissing` does the same when acting."""

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import Dataset


def fill_missing(dataset: Dataset) -> tuple[Dataset, tuple[int, ...]]:
    """A dataset without NaN, and the entries that had any.

    A missing value repeats the episode's last seen one, or is 0 if there is none yet. Each entry that is ever missing
    gets an indicator at the end of the observation.
    """
    if not dataset.task.carry_missing:
        return dataset, ()
    if dataset.observations.ndim != 2:
        raise InputError(f"--missing carry needs flat observations, not shape {dataset.task.observation_shape}.")
    missing, extra_missing = np.isnan(dataset.observations), np.isnan(dataset.extra_observations)
    flagged = np.flatnonzero(missing.any(axis=0) | extra_missing.any(axis=0))
    filled = np.nan_to_num(dataset.observations)
    for entry in flagged:
        sources = np.where(missing[:, entry], 0, np.arange(len(dataset)))
        sources[dataset.episode_starts[:-1]] = dataset.episode_starts[:-1]
        filled[:, entry] = filled[np.maximum.accumulate(sources), entry]
    extra = np.where(extra_missing, filled[dataset.successors >= len(dataset)], dataset.extra_observations)
    task = dataset.task.replace(observation_shape=(filled.shape[1] + len(flagged),), carry_missing=False)
    return dataset.replace(
        task=task.replace(columns=None) if len(flagged) else task,
        observations=np.concatenate([filled, missing[:, flagged]], axis=1),
        extra_observations=np.concatenate([extra, extra_missing[:, flagged]], axis=1),
    ), tuple(flagged.tolist())
