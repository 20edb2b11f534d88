"""Describing a second log in a policy's own terms. Its table may show fewer actions, levels or categories."""

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task, check_same_task, encode_labels


def conform_states(dataset: Dataset, task: Task, name: str) -> Dataset:
    """`dataset` with `task`'s features."""
    if dataset.task.columns and task.columns and dataset.task.columns.features() != task.columns.features():
        dataset = _reorder(dataset, task, name)
    check_same_task(task, dataset.task, "The policy", name)
    return dataset


def conform(dataset: Dataset, task: Task, name: str) -> Dataset:
    """`dataset` with `task`'s features, actions, signs and sensitive values."""
    own = dataset.task
    dataset = conform_states(dataset, task, name)
    if own.columns and task.columns and [*map(str.lower, own.objectives)] != [*map(str.lower, task.objectives)]:
        raise InputError(
            f"The policy's outcomes are {listing(task.objectives)}, but {name} has {listing(own.objectives)}."
        )
    groups = dataset.groups
    sensitive = own.sensitive
    if groups is not None and len(task.sensitive) == len(sensitive):
        codes = [
            encode_labels(np.array(theirs.values, object), ours.values, f"{name}: the sensitive column {theirs.name!r}")
            for ours, theirs in zip(task.sensitive, sensitive, strict=True)
        ]
        groups = np.stack([c[g] for c, g in zip(codes, groups.T, strict=True)], axis=1)
        sensitive = task.sensitive
    elif task.compared_groups:
        raise InputError(f"The policy is judged across {task.compared_groups.name!r}, which {name} does not record.")
    return dataset.replace(
        task=task.replace(sensitive=sensitive, censored=own.censored),
        actions=task.actions.encode(own.actions.decode(dataset.actions), f"{name}: the action field"),
        rewards=dataset.rewards * own.signs * task.signs,
        groups=groups,
    )


def _reorder(dataset: Dataset, task: Task, name: str) -> Dataset:
    """A category that this log never shows becomes zeros, or is missing where its column is."""
    theirs, ours = ([feature.lower() for feature in t.feature_names()] for t in (dataset.task, task))
    their_sources, our_sources = ([source.lower() for source in t.feature_sources()] for t in (dataset.task, task))
    if {*theirs} - {*ours} or {*our_sources} != {*their_sources}:
        raise InputError(
            f"The policy reads {listing(task.feature_names(), 30)}, but {name} holds "
            f"{listing(dataset.task.feature_names(), 30)}."
        )
    index = [theirs.index(f) if f in theirs else their_sources.index(s) for f, s in zip(ours, our_sources, strict=True)]
    present = np.isin(ours, theirs)
    return dataset.replace(
        task=dataset.task.replace(observation_shape=task.observation_shape, columns=task.columns),
        observations=dataset.observations[:, index] * present,
        extra_observations=dataset.extra_observations[:, index] * present,
    )
