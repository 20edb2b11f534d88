"""Reading a new table the way a policy's own was read. It needs only the columns that the policy uses."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairdice.base.errors import InputError, listing
from fairdice.config.data import ReadSettings
from fairdice.data.replay import Moments
from fairdice.data.task import Columns, Task, matching
from fairdice.readers.tables.allowed import in_action_order, read_flags
from fairdice.readers.tables.cells import Cells, frame_cells
from fairdice.readers.tables.columns import choose_columns, find_column
from fairdice.readers.tables.layout import blank_rows, find_layout
from fairdice.readers.tables.ordering import Order, order_rows
from fairdice.readers.tables.states import encode_states
from fairdice.readers.tables.steps import (
    read_action_cells,
    read_groups,
    read_reward_cells,
    table_values,
)
from fairdice.readers.tables.values import Values

_FEEDBACK = frozenset({"last_action", "last_reward"})


def _states(values: Values, columns: Columns, names: tuple[str, ...], task: Task, flags: tuple[str, ...]) -> np.ndarray:
    if len(names) != len(columns.states):
        raise InputError(f"The policy reads {len(columns.states)} state columns, but {len(names)} are named.")
    states = encode_states(values, columns, names, task.carry_missing)
    if allowed := [find_column(values.cells, name, "the policy") for name in flags]:
        states = np.hstack([states, read_flags(values, allowed)])
    if states.shape[1:] != task.observation_shape:
        raise InputError(
            f"The policy is for one task ({task}), but {values.cells.source} has {states.shape[1]} state columns."
        )
    return states


def _allowed_columns(task: Task, settings: ReadSettings) -> tuple[str, ...]:
    """The policy's own, or the ones that the flag names instead."""
    given = settings.allowed_action_columns
    if not given or {*given} == {*task.allowed_columns}:
        return task.allowed_columns
    if not task.allowed_columns:
        raise InputError("This policy was trained without --allowed_action_columns, so it cannot keep to them.")
    return in_action_order(given, task.actions)[0]


def frame_states(table: object, task: Task) -> np.ndarray:
    """The observations in a DataFrame with a policy's state columns, or in a dictionary or records that make one."""
    if isinstance(table, Mapping) and not any(map(np.ndim, table.values())):
        table = [table]
    if not hasattr(table, "columns"):
        try:
            table = pd.DataFrame(table, dtype=None if isinstance(table, np.ndarray) else object)
        except ValueError as error:
            raise InputError(f"The observations do not make a table: {error}.") from error
    cells = frame_cells(table)
    assert task.columns is not None
    names = tuple(find_column(cells, name, "the policy") for name in task.columns.states)
    values = table_values(cells, Columns(None, None, names, (), ()), ReadSettings(), task)
    return _states(values, task.columns, names, task, task.allowed_columns)


def _own_columns(cells: Cells, known: Columns, settings: ReadSettings, reads: frozenset[str]) -> Columns:
    """The table's spelling of the policy's columns, or the ones that flags name instead, in the policy's order."""

    def named(flag: str, names: tuple[str, ...], needed: bool) -> tuple[str, ...]:
        given = getattr(settings, flag) or names
        if len(given) == len(names):
            by_ours = dict(zip(matching(names, given), given, strict=True))
            given = [by_ours[name] for name in names]
        if not (needed or all(map(cells.spellings, given))):
            return ()
        return tuple(find_column(cells, name, "the policy") for name in given)

    def present(given: str | None, name: str | None) -> str | None:
        return find_column(cells, given, "a flag") if given else next(iter(cells.spellings(name) if name else ()), None)

    own = Columns(
        episode=present(settings.episode_column, known.episode),
        time=present(settings.time_column, known.time),
        states=named("state_columns", known.states, True),
        actions=(),
        rewards=(),
        terminal=present(settings.terminal_column, known.terminal),
        timeout=present(None, known.timeout),
        sensitive=named("sensitive_columns", known.sensitive, True) if "groups" in reads else (),
    )
    if not reads & _FEEDBACK:
        return own
    actions = named("action_columns", known.actions, False)
    return dataclasses.replace(own, actions=actions, rewards=named("reward_columns", known.rewards, False))


def _first_steps(values: Values, time: str | None) -> bool:
    """Whether every row has one time, so that none can follow another."""
    return time is not None and len(values.texts(time)[0]) == 1


def _order(values: Values, own: Columns, task: Task, settings: ReadSettings) -> Order:
    count = len(values.cells)
    if task.one_decision and not own.marks_episodes:
        settings = dataclasses.replace(settings, episode_end="terminal")
    if own.marks_episodes or task.one_decision:
        return order_rows(values, own, settings)
    if count > 1 and not _first_steps(values, own.time) and not settings.episode_end:
        raise InputError(
            f"{values.cells.source} marks no episode boundaries, and this policy looks back at a person's earlier "
            "rows. Pass --episode_column or, if each row is a new person, --episode_end terminal."
        )
    return Order(np.arange(count), np.arange(count + 1), np.arange(count))


def _first_step(values: Values, time: str | None) -> float | None:
    """The number that everyone began with in training, if the steps are numbered here too."""
    return values.earlier.first_step if time is not None and values.is_numeric(time) else None


def _late_starts(values: Values, time: str | None, order: Order) -> list[str]:
    """A warning if people's rows begin at a later step than everyone's did in training."""
    if time is None or (first := _first_step(values, time)) is None:
        return []
    if not (late := np.sum(values.numbers(time)[order.rows[order.starts[:-1]]] > first)):
        return []
    return [
        f"In training, everyone began with {first:g} in {time!r}. Here {late:,} of {len(order.ids):,} people begin "
        "later. This policy looks back, and takes a person's first row for their first step. If earlier rows are left "
        "out, its advice can be wrong and unfair."
    ]


def _unknown_starts(values: Values, time: str | None, order: Order) -> list[str]:
    """A warning if each person has one row, and no step's number says that it is their first."""
    if _first_step(values, time) is not None or len(order.ids) < len(order.rows):
        return []
    return [
        "Each person has one row here. This policy looks back, and takes that row for their first step. If earlier "
        "rows are left out, its advice can be wrong and unfair. If all are new, --episode_end terminal says so."
    ]


def table_moments(
    cells: Cells, task: Task, settings: ReadSettings, reads: frozenset[str], needs_memory: bool
) -> tuple[Moments, np.ndarray, list[str]]:
    """Every row of the table as a moment, the row that each came from, and warnings."""
    if task.columns:
        own = _own_columns(cells, task.columns, settings, reads)
    else:
        own = choose_columns(cells, settings, required=("state_columns",))
    values = table_values(cells, own, settings, task)
    states = _states(values, task.columns or own, own.states, task, _allowed_columns(task, settings))
    order = Order(np.arange(len(cells)), np.arange(len(cells) + 1), np.arange(len(cells)))
    if needs_memory or np.isnan(states).any():
        order = _order(values, own, task, settings)
        values.warnings += _late_starts(values, own.time, order)
    if needs_memory and not (task.one_decision or settings.episode_end):
        values.warnings += _unknown_starts(values, own.time, order)
    moments = Moments(states[order.rows], order.starts)
    if "groups" in reads:
        levels, groups = read_groups(values, own.sensitive, order)
        if groups is not None:
            moments.sensitive = task.replace(sensitive=levels).spell_groups(groups)
    later = np.setdiff1d(np.arange(len(cells)), order.starts)
    if not (reads & _FEEDBACK and len(later)):
        return moments, order.rows, values.warnings
    for told, names, part in (("last_action", own.actions, "actions"), ("last_reward", own.rewards, "rewards")):
        if told in reads and not names:
            wanted = listing(getattr(task.columns, part)) if task.columns else f"--{part[:-1]}_columns"
            raise InputError(
                f"This policy decides by a person's earlier {part}, so histories need {wanted}, which {cells.source} "
                "lacks. Only the row that awaits a decision may be empty there."
            )
    blank = blank_rows(values, own)[order.rows]
    layout = settings.layout or find_layout(blank, order.starts, values.earlier.layout)
    outcomes = order.rows[later - (layout == "row")]
    spread = np.minimum(np.searchsorted(later, np.arange(len(cells))), len(later) - 1)
    if "last_action" in reads:
        kind = "discrete" if task.actions.discrete else "continuous"
        moments.last_actions = read_action_cells(values, own.actions, outcomes, kind)[spread]
    if "last_reward" in reads:
        moments.last_rewards = read_reward_cells(values, own.rewards, outcomes, settings)[spread]
    return moments, order.rows, values.warnings
