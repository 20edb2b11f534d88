"""Writing a log again with a policy's decisions beside its rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.base.text import write_csv
from fairdice.config.commands import ActSettings
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import Dataset
from fairdice.data.replay import dataset_moments
from fairdice.evaluation.replaying import nothing_allowed, replay
from fairdice.readers.conforming import conform_states
from fairdice.readers.loading import kind_of, read_dataset

Column = tuple[str, list[object]]


def write_decisions(
    policy: Policy, source: Path, out: Path, settings: ReadSettings, options: ActSettings
) -> tuple[int, list[str]]:
    """Write the log at `source` again as CSV, with the policy's choices. Returns its rows and warnings."""
    if kind_of(source) == "table":
        from fairdice.readers.tables.cells import read_cells
        from fairdice.readers.tables.replay import table_moments

        if settings.first_episodes or settings.episode_share or settings.drop_preferences:
            raise InputError("act writes every row of a table, so it takes no episode filter for one.")
        cells = read_cells(source)
        moments, rows = table_moments(cells, policy.task, settings, policy.actor.reads, policy.actor.needs_memory)
        columns = [(name, column.to_pylist()) for name, column in zip(cells.names, cells.columns, strict=True)]
    else:
        dataset = conform_states(read_dataset(source, settings), policy.task, str(source))
        moments = dataset_moments(dataset)
        rows = np.arange(len(dataset))
        columns = list(_dataset_columns(dataset))
        if dataset.preferences is not None and "preference" in policy.actor.reads and not options.preference:
            moments.preferences = dataset.preferences[:, policy.task.counted]
    order = np.argsort(rows)
    actions, probabilities, unsupported, _ = (
        None if part is None else part[order] for part in replay(policy, moments, options.seed)
    )
    if options.greedy and probabilities is not None:
        actions = policy.task.actions.decode(probabilities.argmax(axis=1))
    added = list(_spread("policy_action", np.asarray(actions)))
    if probabilities is not None:
        added += [
            (f"policy_probability_{label}", _short(p)) for label, p in zip(policy.actions, probabilities.T, strict=True)
        ]
    closed = nothing_allowed(policy, moments.observations[order])
    warnings = []
    if unsupported is not None:
        added.append(("policy_unsupported", unsupported.astype(int).tolist()))
        if count := (unsupported & ~closed).sum():
            warnings.append(
                f"In {count:,} row(s) the training log hardly shows the advised action in a similar state. They have "
                "a 1 in policy_unsupported."
            )
    if closed.any():
        added = [(name, np.where(closed, "", np.array(cells, object)).tolist()) for name, cells in added]
        warnings.append(f"{closed.sum():,} row(s) allow no action, so their policy_action is empty.")
    if clash := {name for name, _ in added} & {name for name, _ in columns}:
        raise InputError(f"{source} already has the column {min(clash)}. Rename or remove it.")
    header, values = zip(*columns, *added, strict=True)
    write_csv(out, header, zip(*values, strict=True))
    return len(rows), warnings


def _short(values: np.ndarray) -> list[object]:
    """float32 in its shortest spelling; NaN as an empty cell."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    return list(np.where(np.isnan(values), "", values.astype(str)).tolist())


def _spread(name: str, array: np.ndarray, names: Sequence[str] | None = None) -> Iterator[Column]:
    """One column, or a numbered one for each entry."""
    flat = array.reshape(len(array), -1)
    names = names or ([name] if flat.shape[1] == 1 else [f"{name}{entry + 1}" for entry in range(flat.shape[1])])
    return zip(names, map(_short, flat.T), strict=True)


def _dataset_columns(dataset: Dataset) -> Iterator[Column]:
    """A log that came as arrays, under the column names that the table reader knows. Images are left out."""
    task = dataset.task
    lengths = dataset.lengths
    yield "episode", np.repeat(dataset.episode_ids, lengths).tolist()
    yield "step", dataset.times.tolist()
    if dataset.observations.ndim == 2:
        yield from _spread("state", dataset.observations, task.columns.features() if task.columns else None)
    yield from _spread("action", task.actions.decode(dataset.actions))
    yield from _spread("reward", dataset.rewards * task.signs, task.objectives if task.columns else None)
    yield "terminal", dataset.terminals.astype(int).tolist()
