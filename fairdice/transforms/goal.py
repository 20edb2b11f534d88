"""Groups, reference points, floors and budgets as rewards, so that a learner needs only its welfare for them.

a group g's objective     r 1[group is g] / P(g)     whose mean return is that group's own
a floor or a cap          such an objective again    whose mean return must reach the bound
a budget c on action x    c - 1[a = x]               whose mean return must not be negative
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from fairdice.base.errors import InputError, listing, nearest
from fairdice.config.goal import GoalSettings
from fairdice.data.dataset import Dataset
from fairdice.data.goal import Goal, Limit
from fairdice.data.labels import Label, find_labels
from fairdice.data.store import Store
from fairdice.data.task import Measuring, Task
from fairdice.maths.arrays import one_hot

_MOST_GROUPS = 60
_FEWEST_MEMBERS = 10
_LEAST_BUDGET_SIZE = 0.01


def _weights(data: Dataset) -> np.ndarray:
    """(E, G) 1[group is g] / P(g). Without groups, everyone is in one."""
    if not (column := data.task.compared_groups) or data.groups is None:
        return np.ones((data.episodes, 1))
    members = one_hot(data.groups[:, data.task.measuring.across], len(column.values))
    counts = members.sum(axis=0)
    if not 2 <= len(counts) <= _MOST_GROUPS:
        raise InputError(f"--fair_across needs 2 to {_MOST_GROUPS} groups, and {column.name!r} has {len(counts):,}.")
    if few := [f"{n:.0f} with {value}" for n, value in zip(counts, column.values, strict=True) if n < _FEWEST_MEMBERS]:
        raise InputError(
            f"--fair_across needs {_FEWEST_MEMBERS} episodes of each group to train on, and {column.name!r} has "
            f"{listing(few)}. Merge small groups in the table."
        )
    return members / members.mean(axis=0)


def _named(task: Task, name: str | None, flag: str) -> list[tuple[int, int]]:
    """Each group and objective that a name stands for: OBJECTIVE, GROUP, OBJECTIVE:GROUP, or None for all."""
    groups = task.compared_groups.values if task.compared_groups else ()
    everyone = range(len(groups) or 1)
    if name is None:
        return [(group, objective) for group in everyone for objective in task.counted]
    if name not in task.objectives and (group := _position(name, groups)) >= 0:
        return [(group, objective) for objective in task.counted]
    for colon in re.finditer(":", name):
        if (group := _position(name[colon.end() :], groups)) >= 0:
            return [(group, task.find_objectives([name[: colon.start()]], flag)[0])]
    try:
        return [(group, task.find_objectives([name], flag)[0]) for group in everyone]
    except InputError as error:
        raise InputError(f"{error}".strip() + f" The groups are {listing(groups, 20)}." * bool(groups)) from None


def _position(name: str, labels: Sequence[Label]) -> int:
    """Below 0 if it is none of them. A number may have any spelling, such as the table's 02."""
    return int(find_labels([name], labels)[0])


def _levels(task: Task, settings: GoalSettings, flag: str) -> dict[tuple[int, int], float | None]:
    """A flag's value for each group and objective. One that is named overrides `logged`."""
    given = sorted(settings.assignments(flag).items(), key=lambda pair: pair[0] is not None)
    return {place: value for name, value in given for place in _named(task, name, flag)}


def with_measuring(data: Dataset, settings: GoalSettings) -> Dataset:
    """`data`, whose task says how welfare measures returns, by this log's own."""
    task = data.task
    if settings.fair_across:
        names = [column.name.lower() for column in task.sensitive]
        if settings.fair_across.lower() not in names:
            raise InputError(
                f"--fair_across names {settings.fair_across!r}, but the log's groups are "
                f"{listing(column.name for column in task.sensitive) or 'not recorded'}."
            )
        task = task.replace(measuring=Measuring(names.index(settings.fair_across.lower())))
    else:
        task = task.replace(measuring=Measuring())
    data = data.replace(task=task)
    weights = _weights(data) / data.episodes
    returns = data.returns()
    logged = weights.T @ returns
    named = np.full(logged.shape, np.nan)
    for (group, objective), value in _levels(task, settings, "reference").items():
        if objective not in task.counted:
            raise InputError(f"--reference names {task.objectives[objective]!r}, which --objectives leaves out.")
        named[group, objective] = logged[group, objective] if value is None else value * task.signs[objective]
    unit = np.abs(logged) if settings.relative else np.ones(logged.shape)
    if not unit[:, task.counted].all():
        unpaid = task.welfare_names[unit[:, task.counted].argmin()]
        raise InputError(f"--relative cannot measure {unpaid!r} against the log, whose mean return on it is 0.")
    if settings.relative:  # a cost counts from twice the log's, so that it too has 1 there
        named = np.where(np.isnan(named) & (logged < 0), 2 * logged, named)
    if not settings.measures:
        offset, scale = task.declared_scale()
        returns = returns - np.outer(data.whole_lengths, offset)
        unit = unit * scale
    means = weights.T @ returns
    costs = np.where((means > 0) | ~np.isnan(named), 0, means - weights.T @ np.abs(returns)) / np.maximum(unit, 1e-300)

    def flat(values: np.ndarray, used: object) -> tuple[float, ...]:
        return tuple(values[:, task.counted].ravel().tolist()) if used else ()

    points = flat(named, np.isfinite(named[:, task.counted]).any())
    reference = tuple(None if np.isnan(value) else value for value in points)
    measuring = Measuring(task.measuring.across, reference, flat(unit, settings.measures), flat(costs, costs.any()))
    return data.replace(task=task.replace(measuring=measuring))


def measured_from(task: Task, settings: GoalSettings) -> Task:
    """A policy's task with other reference points, which must be numbers."""
    count = len(task.welfare_names)
    reference = list(task.measuring.reference or [None] * count)
    for (group, objective), value in _levels(task, settings, "reference").items():
        if value is None or objective not in task.counted:
            raise InputError(f"Here --reference takes NAME=NUMBER, for any of {listing(task.counted_names)}.")
        reference[group * len(task.counted) + task.counted.index(objective)] = float(value * task.signs[objective])
    costs = task.measuring.cost_reference or [0.0] * count
    kept = tuple(cost if point is None else 0.0 for cost, point in zip(costs, reference, strict=True))
    unit = task.measuring.unit or (1.0,) * count
    return task.replace(measuring=Measuring(task.measuring.across, tuple(reference), unit, kept))


def _objective_name(task: Task, group: int, objective: int) -> str:
    return task.objectives[objective] + (f":{task.compared_groups.values[group]}" if task.compared_groups else "")


def _return_limits(data: Dataset, settings: GoalSettings, flag: str, sign: int) -> Iterator[Limit]:
    task = data.task
    if not (levels := _levels(task, settings, flag)):
        return
    weights = _weights(data) / data.episodes
    logged = weights.T @ data.returns()
    sizes = weights.T @ np.abs(data.returns())
    steps = float(data.whole_lengths.mean())
    for (group, objective), value in levels.items():
        name = _objective_name(task, group, objective)
        harm = objective in task.minimised
        if flag == "cap" and not harm:
            raise InputError(f"--cap is for a harm that --minimise names, and {name!r} is not one. Use --floor.")
        if flag == "floor" and harm and (value or 0) > 0 >= data.rewards[:, objective].max():
            raise InputError(f"{name!r} is a harm, so its floor would be negative. Use --cap {name}={value:g}.")
        bound = sign * logged[group, objective] if value is None else value
        size = max(sizes[group, objective], abs(bound)) or 1.0
        who = group if task.compared_groups else None
        yield Limit(
            f"--{flag} {name}",
            float(bound),
            float(sign * logged[group, objective]),
            sign,
            value is None,
            steps,
            float(size / steps),
            objective,
            who,
        )


def _budgets(data: Dataset, settings: GoalSettings) -> Iterator[Limit]:
    space = data.task.actions
    labels = [str(label) for label in space.labels]
    for name, value in settings.assignments("budget").items():
        if not space.discrete:
            raise InputError(f"--budget needs discrete actions, and these are {space}. Use --cap on a cost column.")
        if (action := _position(str(name), space.labels)) < 0:
            raise InputError(f"--budget names {name!r}, but the actions are {space}. {nearest(str(name), labels)}")
        label = labels[action]
        logged = float(np.mean(data.actions == action))
        share = logged if value is None else value
        yield Limit(
            f"--budget {label}", share, logged, -1, value is None, 1, max(share, _LEAST_BUDGET_SIZE), action=action
        )


def find_limits(data: Dataset, settings: GoalSettings) -> tuple[Limit, ...]:
    """For a log `with_measuring`."""
    floors = _return_limits(data, settings, "floor", 1)
    return (*floors, *_return_limits(data, settings, "cap", -1), *_budgets(data, settings))


def with_goal(store: Store, data: Dataset, limits: tuple[Limit, ...]) -> Store:
    """`store` holds the steps of `data`, a log `with_measuring`."""
    task = data.task
    measuring = task.measuring
    several = bool(store.within and store.within.gain.shape[1] > 1)
    if not (limits or task.compared_groups or measuring.unit or several):
        return store
    weights = _weights(data)
    by_row = weights[data.episode_of]
    names = task.welfare_names
    reference: list[float | None]
    if store.within:
        own = np.asarray(store.within.gain)
        groups = task.compared_groups.values if task.compared_groups else ()
        names = names if several else [f"welfare:{group}" for group in groups] or ["welfare"]
        reference = [-first / store.mean_length for first in store.within.first] * weights.shape[1]
    else:
        own = data.rewards[:, task.counted] if measuring.unit else store.scaled_rewards()
        named = zip(measuring.reference, measuring.unit, strict=False)
        reference = [value and value / unit / store.mean_length for value, unit in named] or [None] * len(names)
    columns = [(by_row[:, :, None] * own[:, None]).reshape(len(data), -1) / (measuring.unit or 1)]
    for limit in limits:
        if limit.action is None:
            columns.append(data.rewards[:, limit.objective] * by_row[:, limit.group or 0])
        else:
            columns.append(limit.bound - (data.actions == limit.action))
        reference.append(limit.sign * limit.bound / limit.steps if limit.action is None else 0.0)
    shares = tuple((weights > 0).mean(axis=0).tolist())
    goal = Goal((*names, *(limit.name for limit in limits)), shares, tuple(reference), limits)
    return store.pursuing(goal, np.column_stack(columns))
