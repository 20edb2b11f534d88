"""Filling missing observations from earlier steps. `actors.wrappers.CarryMissing` does the same when acting."""

import dataclasses

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import Dataset


def fill_missing(dataset: Dataset) -> tuple[Dataset, np.ndarray | None]:
    """A dataset without NaN, and what stands for each entry until it is first seen: its mean over first steps.

    After that, a missing value repeats the episode's last seen one. Each entry that is ever missing gets an indicator
    at the end of the observation.
    """
    if not dataset.task.carry_missing:
        return dataset, None
    if dataset.observations.ndim != 2:
        raise InputError(f"--missing carry needs flat observations, not shape {dataset.task.observation_shape}.")
    missing = np.isnan(dataset.observations)
    extra_missing = np.isnan(dataset.extra_observations)
    flagged = np.flatnonzero(missing.any(axis=0) | extra_missing.any(axis=0))
    firsts = dataset.episode_starts[:-1]
    defaults = np.nansum(dataset.observations[firsts], axis=0) / np.maximum((~missing[firsts]).sum(axis=0), 1)
    filled = np.where(missing, defaults, dataset.observations)
    for entry in flagged:
        sources = np.where(missing[:, entry], 0, np.arange(len(dataset)))
        sources[firsts] = firsts
        filled[:, entry] = filled[np.maximum.accumulate(sources), entry]
    extra = np.where(extra_missing, filled[dataset.successors >= len(dataset)], dataset.extra_observations)
    task = dataset.task.replace(
        observation_shape=(filled.shape[1] + len(flagged),), carry_missing=False, flagged=tuple(flagged.tolist())
    )
    if columns := task.columns:
        indicators = tuple(f"whether {dataset.task.feature_sources()[entry]} is missing" for entry in flagged)
        task = task.replace(columns=dataclasses.replace(columns, states=columns.states + indicators))
    return dataset.replace(
        task=task,
        observations=np.concatenate([filled, missing[:, flagged]], axis=1),
        extra_observations=np.concatenate([extra, extra_missing[:, flagged]], axis=1),
    ), defaults


def with_mean_rewards(dataset: Dataset) -> Dataset:
    """With each censored outcome at the mean of the others, or at 0. That serves a test, and no estimate."""
    rewards = np.ma.masked_invalid(dataset.rewards)
    return dataset.replace(rewards=rewards.filled(rewards.mean(axis=0, dtype=np.float64).filled(0)))
