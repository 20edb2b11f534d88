"""Writing a log again with a policy's decisions beside its rows."""

import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError, listing
from fairdice.base.text import write_csv
from fairdice.config.commands import ActSettings
from fairdice.config.data import MAX_SEED, ReadSettings
from fairdice.data.dataset import Dataset
from fairdice.data.replay import dataset_moments
from fairdice.data.task import Task
from fairdice.diagnostics.extent import Extent
from fairdice.evaluation.replaying import nothing_allowed, replay
from fairdice.readers.conforming import conform_states
from fairdice.readers.loading import kind_of, read_dataset

log = logging.getLogger("fairdice")

_ADVICE = "policy_action"
Column = tuple[str, list[object]]


def write_decisions(
    policy: Policy, source: Path, out: Path, settings: ReadSettings, options: ActSettings
) -> tuple[int, list[str]]:
    """Write the log at `source` again as CSV, with the policy's choices. Returns its rows and warnings."""
    if kind_of(source) == "table":
        from fairdice.readers.tables.files import read_cells
        from fairdice.readers.tables.replay import table_moments

        if settings.first_episodes or settings.episode_share or settings.drop_preferences:
            raise InputError("act writes every row of a table, so it takes no episode filter for one.")
        known = policy.task.columns
        cells = read_cells(source, settings, settings.state_columns or (known.states if known else ()))
        actor = policy.actor
        moments, rows, warnings = table_moments(cells, policy.task, settings, actor.reads, actor.needs_memory)
        columns = [(name, column.to_pylist()) for name, column in zip(cells.names, cells.columns, strict=True)]
    else:
        dataset = conform_states(read_dataset(source, settings), policy.task, str(source))
        moments = dataset_moments(dataset)
        rows = np.arange(len(dataset))
        warnings = []
        columns = list(_dataset_columns(dataset))
        if dataset.preferences is not None and "preference" in policy.actor.reads and not options.preference:
            moments.preferences = dataset.preferences[:, policy.task.counted]
    order = np.argsort(rows)
    seed = secrets.randbelow(MAX_SEED) if options.seed is None else options.seed
    actions, probabilities, unsupported, _ = (
        None if part is None else part[order] for part in replay(policy, moments, seed)
    )
    if options.greedy and probabilities is not None:
        actions = policy.task.actions.decode(probabilities.argmax(axis=1))
    added = list(_spread(_ADVICE, np.asarray(actions))) if 1 in policy.task.actions.widths else []
    if max(policy.task.actions.widths) > 1:
        numbers, caveats = _action_numbers(policy.task)
        added += _spread(
            _ADVICE, policy.task.actions.respell(np.asarray(actions)), [f"{_ADVICE}{own}" for own in numbers]
        )
        warnings += caveats
    if probabilities is not None:
        added += [
            (f"policy_probability_{label}", _short(p)) for label, p in zip(policy.actions, probabilities.T, strict=True)
        ]
    closed = nothing_allowed(policy, moments.observations[order])
    if not options.greedy and probabilities is not None and (probabilities.max(axis=1) < 1).any():
        if options.seed is None:
            log.info(f"The actions are drawn at random. --seed {seed} repeats these draws.")
        elif len(rows) == 1:
            warnings.append("Every one-row file gets the same draw from one --seed. Leave it out to serve people.")
    if policy.extent is not None:
        reasons = _outside(policy.extent, moments.observations[order], policy.task)
        added.append(("policy_outside", list(reasons)))
        if beyond := [reason for reason in reasons if reason]:
            warnings.append(
                f"{len(beyond):,} of {len(rows):,} row(s) lie outside what the training log covered, in "
                f"{listing(dict.fromkeys(beyond), 4)}. Their advice rests on no evidence: see policy_outside."
            )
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


def _action_numbers(task: Task) -> tuple[list[int], list[str]]:
    """What each entry of the advice is called, from 1: as the log's own columns are, if that can be. Else a warning."""
    usual = list(range(1, max(task.actions.widths) + 1))
    names = task.columns.actions if task.columns else ()
    own = [int(found[1]) for name in names if (found := re.fullmatch(r"actions?[ _-]?(\d+)", name.lower()))]
    if sorted(own) == usual:
        return own, []
    return usual, [f"{_ADVICE}1 to {_ADVICE}{usual[-1]} stand for {listing(names)}, in that order."] * bool(own)


def _outside(extent: Extent, observations: np.ndarray, task: Task) -> list[str]:
    """For each row, the columns in which it lies outside the training log. Empty if it does not."""
    states = observations[:, : len(extent.low)]
    entries = extent.entries_outside(states)
    sources = task.feature_sources()
    reasons = [""] * len(states)
    for row in np.flatnonzero(extent.outside(states)):
        columns = dict.fromkeys(sources[entry] for entry in np.flatnonzero(entries[row]))
        reasons[row] = listing(columns) or "a combination of values"
    return reasons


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
    yield from _spread("action", task.actions.spell(dataset.actions))
    yield from _spread("reward", dataset.rewards * task.signs, task.objectives if task.columns else None)
    yield "terminal", dataset.terminals.astype(int).tolist()
