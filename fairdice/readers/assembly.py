"""Turning the arrays that a reader found into a `Dataset`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from fairdice.base.errors import InputError, shortened
from fairdice.config.data import ReadSettings
from fairdice.data.checks import Locator, check_dataset, check_values
from fairdice.data.dataset import NO_SUCCESSOR, Dataset, blocks
from fairdice.data.labels import LONGEST_LABEL, as_numbers, distinct_values, is_missing, tidy_label
from fairdice.data.task import MOST_ACTIONS, ActionSpace, Levels, Task, numbered_objectives

MOST_DISCRETE = 64


def differing_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(n,) true where two rows differ. NaN equals NaN."""
    return ((left != right) & ((left == left) | (right == right))).any(axis=tuple(range(1, left.ndim)))


def link_steps(starts: np.ndarray, extra_rows: np.ndarray) -> np.ndarray:
    """Successors: the episode's next row, except that `extra_rows` lead to the extra observations, in order."""
    successors = np.arange(1, starts[-1] + 1, dtype=np.int32)
    successors[starts[1:] - 1] = NO_SUCCESSOR
    successors[extra_rows] = starts[-1] + np.arange(len(extra_rows))
    return successors


def separate_extras(
    observations: np.ndarray, following: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose next observation is not their episode's next row, and those observations."""
    extra = np.ones(len(observations), bool)
    for block in blocks(observations[1:]):
        extra[block] = differing_rows(following[block], observations[1:][block])
    extra[starts[1:] - 1] = True
    return np.flatnonzero(extra), following[extra]


def levels_of(values: np.ndarray, name: str) -> tuple[Levels, np.ndarray]:
    """A column's distinct values, sorted, and each value's position among them. Numbers among text become text."""
    distinct, codes = distinct_values(values)
    if (missing := np.array([is_missing(value) for value in distinct])[codes]).any():
        raise InputError(f"{name} is missing in row {missing.argmax()}.")
    labels = [tidy_label(value) if isinstance(value, bytes | Real | np.bool_) else str(value) for value in distinct]  # type: ignore[arg-type]
    if any(isinstance(label, str) for label in labels):
        labels = [str(label) for label in labels]
    if len(longest := max(map(str, labels), key=len)) > LONGEST_LABEL:
        raise InputError(f"{name} holds {shortened(longest)}. The limit for a label is {LONGEST_LABEL:,} characters.")
    positions = {label: position for position, label in enumerate(sorted({*labels}))}
    return Levels(name, tuple(positions)), np.array([positions[label] for label in labels], np.int32)[codes]


def data_bounds(actions: np.ndarray) -> ActionSpace:
    return ActionSpace(low=tuple(map(float, actions.min(axis=0))), high=tuple(map(float, actions.max(axis=0))))


def _whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" or all((numbers[block] % 1 == 0).all() for block in blocks(numbers))


def _vector_actions(spelled: np.ndarray, names: Sequence[str]) -> tuple[ActionSpace, np.ndarray]:
    """Each row that the log shows is one action. A one-hot row is named after its column."""
    rows, codes = np.unique(spelled.astype(np.float64), axis=0, return_inverse=True)
    if not (np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
        return ActionSpace.of_vectors(rows.tolist()), codes.astype(np.int32)
    rows = rows[::-1].astype(int)
    labels = tuple(names[column] if names else column for column in rows.argmax(axis=1).tolist())
    return ActionSpace(labels, vectors=tuple(map(tuple, rows.tolist()))), (len(rows) - 1 - codes).astype(np.int32)


def read_actions(
    spelled: np.ndarray, kind: str | None, what: str, names: Sequence[str] = ()
) -> tuple[ActionSpace, np.ndarray]:
    """The action space that a log shows, and its actions as stored. `kind` overrides the detection."""
    spelled = spelled.reshape(len(spelled), -1)
    text = spelled.dtype.kind in "OUS"
    single = spelled.shape[1] == 1
    if text and (kind == "continuous" or not single):
        raise InputError(f"{what} holds text, so it must be a single column of discrete actions.")
    few = kind is None and not text and _whole(spelled) and all(len(np.unique(c)) <= MOST_DISCRETE for c in spelled.T)
    if not (text or few or kind == "discrete"):
        numbers = spelled if spelled.dtype.kind == "f" else spelled.astype(np.float64)
        return data_bounds(numbers), numbers
    if single:
        levels, codes = levels_of(spelled[:, 0], what)
        space = ActionSpace(labels=levels.values)
    else:
        space, codes = _vector_actions(spelled, names)
    if space.size > MOST_ACTIONS:
        remedy = "" if text else " If they are amounts, pass --action_type continuous."
        raise InputError(
            f"{what} has {space.size:,} distinct values: too many to be discrete actions, whose limit is "
            f"{MOST_ACTIONS:,}.{remedy}"
        )
    return space, codes


def assemble(
    source: str,
    settings: ReadSettings,
    locate: Locator,
    *,
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    starts: np.ndarray,
    extras: tuple[np.ndarray, np.ndarray] | None,
    objectives: tuple[str, ...] = (),
    action_names: Sequence[str] = (),
    **episode_fields: Any,
) -> Dataset:
    """A checked dataset. `actions` are as the log spells them; `extras` is what `separate_extras` returns."""
    if observations.ndim == 1:
        observations = observations[:, None]
    if rewards.ndim > 2 or 0 in (rewards.size, observations.size, actions.size):
        raise InputError(
            f"{source}: cannot use observations of shape {observations.shape}, actions of shape {actions.shape} and "
            f"rewards of shape {rewards.shape}. Each row needs a value of each, and rewards must be (N,) or (N, K)."
        )
    rewards = rewards.reshape(len(rewards), -1)
    extra_rows, extra = extras or (np.zeros(0, np.int64), observations[:0])
    if actions.dtype == object and not any(isinstance(action, str | bytes) for action in actions.flat):
        actions = as_numbers(actions.tolist(), f"{source}: actions")
    if actions.dtype.kind not in "OUS":
        check_values(actions, f"{source}: actions", locate)
    amounts = actions.size > len(actions) and not settings.joint_actions
    kind = settings.action_type or ("continuous" if amounts else None)
    space, actions = read_actions(actions, kind, f"{source}: actions", action_names)
    dtype = np.result_type(observations, extra)
    task = Task(
        observations.shape[1:],
        space,
        objectives or numbered_objectives(rewards.shape[1]),
        carry_missing=settings.missing == "carry",
        censored=settings.missing_reward == "censored",
    )
    dataset = Dataset(
        task=task,
        observations=observations.astype(dtype, copy=False),
        actions=actions,
        rewards=rewards.astype(np.float64) if rewards.dtype.kind in "iub" else rewards,
        successors=link_steps(starts, extra_rows),
        extra_observations=extra.reshape(-1, *observations.shape[1:]).astype(dtype, copy=False),
        episode_starts=starts,
        **episode_fields,
    )
    dataset = check_dataset(dataset, source, locate, settings.missing_reward == "zero")
    if dataset.preferences is not None:
        if dataset.preferences.shape[1:] != rewards.shape[1:]:
            raise InputError(
                f"{source}: preferences have {dataset.preferences.shape[1]} entries, but rewards have "
                f"{rewards.shape[1]}."
            )
        check_values(dataset.preferences, f"{source}: preferences", lambda episode: locate(int(starts[episode])))
    jumps = np.setdiff1d(extra_rows, dataset.last_rows)
    if len(jumps):
        return dataset.warn(
            f"In {len(jumps):,} row(s) the next observation is not the following row's observation, first in "
            f"{locate(int(jumps[0]))}. The given one is used. If episodes end there, mark their ends."
        )
    return dataset
