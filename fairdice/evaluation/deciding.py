"""Asking a policy what it would do at each state of a log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.base.text import write_csv
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import Dataset
from fairdice.data.loading import kind_of, read_dataset
from fairdice.data.replay import Moments, dataset_moments
from fairdice.data.task import check_same_task

_WIDTH = 4096

Column = tuple[str, list[Any]]


def replay(policy: Policy, moments: Moments, seed: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The policy's action at each moment and, if discrete, its probabilities. Its memory follows the logged actions."""
    starts, space = moments.starts, policy.task.actions
    if not policy.actor.needs_memory and not np.isnan(moments.observations).any():
        moments, starts = Moments(moments.observations, starts), np.arange(starts[-1] + 1)
    lengths = np.diff(starts)
    actions = (
        space.decode(np.zeros(starts[-1], int)) if space.discrete else np.zeros((starts[-1], space.size), np.float32)
    )
    probabilities, by_length = None, np.argsort(-lengths, kind="stable")
    for first in range(0, len(lengths), _WIDTH):
        group = by_length[first : first + _WIDTH]
        preferences = _rows(moments.preferences, group) if "preference" in policy.actor.reads else None
        acting = Acting(
            policy.actor, policy.task, len(group), seed, preferences, _rows(moments.sensitive, group), first
        )
        for step in range(lengths[group[0]]):
            live, rows = step < lengths[group], starts[group] + np.minimum(step, lengths[group] - 1)
            chosen = acting.act(
                moments.observations[rows], _rows(moments.last_actions, rows), _rows(moments.last_rewards, rows)
            )
            actions[rows[live]] = chosen[live]
            if acting.probabilities is not None:
                probabilities = (
                    np.zeros((starts[-1], space.size), np.float32) if probabilities is None else probabilities
                )
                probabilities[rows[live]] = acting.probabilities[live]
    return actions, probabilities


def _rows(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def write_decisions(policy: Policy, source: Path, out: Path, settings: ReadSettings, seed: int, greedy: bool) -> int:
    """Write the log at `source` again as CSV, with the policy's choice beside each row. Returns the number of rows."""
    if kind_of(source) == "table":
        from fairdice.data.tables.cells import read_cells
        from fairdice.data.tables.replay import table_moments

        if settings.first_episodes or settings.episode_share or settings.drop_preferences:
            raise InputError("act writes every row of a table, so it takes no episode filter for one.")
        cells = read_cells(source)
        moments, rows = table_moments(cells, policy.task, settings, policy.actor.reads, policy.actor.needs_memory)
        columns = [(name, column.to_pylist()) for name, column in zip(cells.names, cells.columns, strict=True)]
    else:
        dataset = read_dataset(source, settings)
        check_same_task(policy.task, dataset.task, "The policy", str(source))
        _check_same_features(policy, dataset)
        moments, rows, columns = dataset_moments(dataset), np.arange(len(dataset)), list(_dataset_columns(dataset))
    actions, probabilities = (
        None if part is None else part[np.argsort(rows)] for part in replay(policy, moments, seed)
    )
    if greedy and probabilities is not None:
        actions = policy.task.actions.decode(probabilities.argmax(axis=1))
    added = list(_spread("policy_action", np.asarray(actions)))
    if probabilities is not None:
        added += [
            (f"policy_probability_{label}", _short(p)) for label, p in zip(policy.actions, probabilities.T, strict=True)
        ]
    if clash := {name for name, _ in added} & {name for name, _ in columns}:
        raise InputError(f"{source} already has the column {min(clash)}. Rename or remove it.")
    header, values = zip(*columns, *added, strict=True)
    write_csv(out, header, zip(*values, strict=True))
    return len(rows)


def _check_same_features(policy: Policy, dataset: Dataset) -> None:
    ours, theirs = policy.task.columns, dataset.task.columns
    if ours and theirs and ours.features() != theirs.features():
        raise InputError(f"The policy reads {ours.features()}, but the dataset holds {theirs.features()}.")


def _short(values: np.ndarray) -> list[Any]:
    """float32 in its shortest spelling; NaN as an empty cell."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    return list(np.where(np.isnan(values), "", values.astype(str)).tolist())


def _spread(name: str, array: np.ndarray, names: Any = None) -> Iterator[Column]:
    """One column, or a numbered one for each entry."""
    flat = array.reshape(len(array), -1)
    names = names or ([name] if flat.shape[1] == 1 else [f"{name}{entry + 1}" for entry in range(flat.shape[1])])
    return zip(names, map(_short, flat.T), strict=True)


def _dataset_columns(dataset: Dataset) -> Iterator[Column]:
    """A log that came as arrays, under the column names that the table reader knows. Images are left out."""
    task, lengths = dataset.task, dataset.lengths
    yield "episode", np.repeat(dataset.episode_ids, lengths).tolist()
    yield "step", (np.arange(len(dataset)) - np.repeat(dataset.episode_starts[:-1], lengths)).tolist()
    if dataset.observations.ndim == 2:
        yield from _spread("state", dataset.observations, task.columns and task.columns.features())
    yield from _spread("action", task.actions.decode(dataset.actions))
    yield from _spread("reward", dataset.rewards * task.signs, task.columns and task.objectives)
    yield "terminal", dataset.terminals.astype(int).tolist()
