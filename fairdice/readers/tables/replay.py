"""Reading a new table the way a policy's own was read. It needs only the columns that the policy uses."""

import dataclasses

import numpy as np
import pandas as pd

from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings
from fairdice.data.replay import Moments
from fairdice.data.task import Columns, Task
from fairdice.readers.tables.allowed import read_flags
from fairdice.readers.tables.cells import Cells, frame_cells
from fairdice.readers.tables.columns import choose_columns, find_column
from fairdice.readers.tables.ordering import Order, order_rows
from fairdice.readers.tables.states import encode_states
from fairdice.readers.tables.steps import (
    blank_rows,
    find_layout,
    read_action_cells,
    read_groups,
    read_reward_cells,
    table_values,
)
from fairdice.readers.tables.values import Values


def _states(values: Values, columns: Columns, names: tuple[str, ...], task: Task) -> np.ndarray:
    if len(names) != len(columns.states):
        raise InputError(f"The policy reads {len(columns.states)} state columns, but {len(names)} are named.")
    states = encode_states(values, columns, names, task.carry_missing)
    if allowed := [find_column(values.cells, name, "the policy") for name in task.allowed_columns]:
        states = np.hstack([states, read_flags(values, allowed)])
    if states.shape[1:] != task.observation_shape:
        raise InputError(
            f"The policy is for one task ({task}), but {values.cells.source} has {states.shape[1]} state columns."
        )
    return states


def frame_states(frame: pd.DataFrame, task: Task) -> np.ndarray:
    """The observations in a DataFrame that has a policy's state columns."""
    cells = frame_cells(frame)
    if len(cells) != len(frame):
        cells = frame_cells(frame.assign(**{" ": 0}))  # a row of missing values is still a row to decide on
    assert task.columns is not None
    names = tuple(find_column(cells, name, "the policy") for name in task.columns.states)
    return _states(Values(cells, names, None), task.columns, names, task)


def _own_columns(cells: Cells, known: Columns, settings: ReadSettings, reads: frozenset[str]) -> Columns:
    """The table's spelling of the policy's columns, or the ones that flags name instead."""

    def needed(flag: str, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(find_column(cells, name, "the policy") for name in getattr(settings, flag) or names)

    def present(given: str | None, name: str | None) -> str | None:
        if given:
            return find_column(cells, given, "a flag")
        return next((own for own in cells.names if name and own.lower() == name.lower()), None)

    feedback = bool(reads & {"last_action", "last_reward"})
    return Columns(
        episode=present(settings.episode_column, known.episode),
        time=present(settings.time_column, known.time),
        states=needed("state_columns", known.states),
        actions=needed("action_columns", known.actions) if feedback else (),
        rewards=needed("reward_columns", known.rewards) if feedback else (),
        terminal=present(settings.terminal_column, known.terminal),
        timeout=present(None, known.timeout),
        sensitive=needed("sensitive_columns", known.sensitive) if "groups" in reads else (),
    )


def table_moments(
    cells: Cells, task: Task, settings: ReadSettings, reads: frozenset[str], needs_memory: bool
) -> tuple[Moments, np.ndarray]:
    """Every row of the table as a moment, and the row that each came from."""
    own = _own_columns(cells, task.columns, settings, reads) if task.columns else choose_columns(cells, settings)
    values = table_values(cells, own, settings)
    states = _states(values, task.columns or own, own.states, task)
    if needs_memory or np.isnan(states).any():
        if not (own.marks_episodes or (task.columns and not task.columns.marks_episodes)):
            raise InputError(f"{cells.source} marks no episode boundaries. Pass --episode_column.")
        order = order_rows(values, own, settings)
    else:
        order = Order(np.arange(len(cells)), np.arange(len(cells) + 1), np.arange(len(cells)))
    moments = Moments(states[order.rows], order.starts)
    if "groups" in reads:
        levels, groups = read_groups(values, own.sensitive, order)
        if groups is not None:
            moments.sensitive = task.replace(sensitive=levels).spell_groups(groups)
    later = np.setdiff1d(np.arange(len(cells)), order.starts)
    if reads & {"last_action", "last_reward"} and len(later):
        layout = find_layout(blank_rows(values, own), order, settings.layout)
        outcomes = order.rows[later - (layout == "row")]
        spread = np.minimum(np.searchsorted(later, np.arange(len(cells))), len(later) - 1)
        kind = "discrete" if task.actions.discrete else "continuous"
        moments = dataclasses.replace(
            moments,
            last_actions=read_action_cells(values, own.actions, outcomes, kind)[spread],
            last_rewards=read_reward_cells(values, own.rewards, outcomes, settings)[spread],
        )
    return moments, order.rows
