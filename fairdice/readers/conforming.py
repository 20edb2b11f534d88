"""Describing a second log in a policy's own terms. Its table may show fewer actions, levels or categories."""

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.data.dataset import Dataset
from fairdice.data.labels import encode_labels
from fairdice.data.task import Columns, Task, check_same_task, matching


def conform_states(dataset: Dataset, task: Task, name: str) -> Dataset:
    """`dataset` with `task`'s features."""
    if dataset.task.columns and task.columns and dataset.task.columns.features() != task.columns.features():
        dataset = _reorder(dataset, dataset.task.columns, task.columns, name)
    check_same_task(task, dataset.task, "The policy", name)
    return dataset


def conform(dataset: Dataset, task: Task, name: str, reads_groups: bool) -> Dataset:
    """`dataset` with `task`'s features, actions and signs, and its sensitive values if those are the same ones."""
    own = dataset.task
    dataset = conform_states(dataset, task, name)
    if own.columns and task.columns and [*map(str.lower, own.objectives)] != [*map(str.lower, task.objectives)]:
        raise InputError(
            f"The policy's outcomes are {listing(task.objectives)}, but {name} has {listing(own.objectives)}."
        )
    if own.columns and task.columns and matching(task.columns.actions, own.columns.actions) != [*task.columns.actions]:
        raise InputError(f"The policy's actions are {listing(task.columns.actions)}: name them in that order.")
    if harms := [repr(own.objectives[position]) for position in own.minimised if position not in task.minimised]:
        raise InputError(f"The policy was trained to raise {listing(harms)}. To lower it, train with --minimise.")
    groups = dataset.groups
    sensitive = own.sensitive
    ours, theirs = ([column.name for column in each] for each in (task.sensitive, sensitive))
    others = bool(own.columns and task.columns) and {*map(str.lower, ours)} != {*map(str.lower, theirs)}
    if groups is not None and len(ours) == len(theirs) and (reads_groups or task.compared_groups or not others):
        if others:
            dataset = dataset.warn(f"The policy needs {listing(ours)}, so it takes {listing(theirs)} for that.")
        groups = _groups(dataset, task, name)
        sensitive = task.sensitive
    elif task.compared_groups:
        raise InputError(f"The policy is judged across {task.compared_groups.name!r}, which {name} does not record.")
    return dataset.replace(
        task=task.replace(sensitive=sensitive, censored=own.censored),
        actions=task.actions.adopt(dataset.actions, own.actions, f"{name}: the action field"),
        rewards=dataset.rewards * own.signs * task.signs,
        groups=groups,
    )


def _reorder(dataset: Dataset, theirs: Columns, ours: Columns, name: str) -> Dataset:
    """Columns go by name. A category that this log never shows becomes zeros, or is missing where its column is."""
    their_names = (*theirs.states, *theirs.allowed)
    our_names = (*ours.states, *ours.allowed)
    if sorted(map(str.lower, their_names)) != sorted(map(str.lower, our_names)):
        raise InputError(f"The policy reads {listing(our_names, 30)}, but {name} holds {listing(their_names, 30)}.")
    their_levels = {levels.name: levels.values for levels in theirs.categories}
    our_levels = {levels.name: levels.values for levels in ours.categories}
    edges = np.cumsum([len(their_levels.get(column, "1")) for column in their_names])[:-1]
    whole = np.split(np.concatenate([dataset.observations, dataset.extra_observations]), edges, axis=1)
    found = {}
    for own, column, part in zip(matching(our_names, their_names), their_names, whole, strict=True):
        if (column in their_levels) != (own in our_levels):
            raise InputError(
                f"Only one of the policy and {name} has categories in {column!r}. Pass the table itself, which is then "
                "read as the policy's own was."
            )
        if own in our_levels:
            codes = encode_labels(np.array(their_levels[column], object), our_levels[own], f"{name}: column {column!r}")
            part = part @ np.eye(len(our_levels[own]))[codes]
        found[own] = part
    states = np.hstack([found[column] for column in our_names])
    return dataset.replace(
        task=dataset.task.replace(observation_shape=states.shape[1:], columns=ours),
        observations=states[: len(dataset)],
        extra_observations=states[len(dataset) :],
    )


def _groups(dataset: Dataset, task: Task, name: str) -> np.ndarray:
    assert dataset.groups is not None
    ours = {levels.name: levels.values for levels in task.sensitive}
    theirs = dataset.task.sensitive
    found = {}
    for own, levels, codes in zip(matching([*ours], [c.name for c in theirs]), theirs, dataset.groups.T, strict=True):
        what = f"{name}: the sensitive column {levels.name!r}"
        found[own] = encode_labels(np.array(levels.values, object), ours[own], what)[codes]
    return np.stack([found[own] for own in ours], axis=1)
