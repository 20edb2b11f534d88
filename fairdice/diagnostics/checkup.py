"""A check-up of a log before training: what it holds, and what in it will hurt."""

import numpy as np

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.diagnostics.codes import code_warnings
from fairdice.diagnostics.confounders import schedule_warnings
from fairdice.diagnostics.coverage import coverage_warnings
from fairdice.diagnostics.gauges import gauge_warnings
from fairdice.diagnostics.order import order_warnings
from fairdice.diagnostics.records import record_warnings
from fairdice.diagnostics.stand_ins import stand_in_warnings
from fairdice.diagnostics.stops import stop_warnings
from fairdice.diagnostics.tallies import tally_warnings

NO_NASH_WELFARE = (
    "Nash welfare is undefined for the log and the log utility may have no solution. Measure it from a "
    "--reference, or use --welfare piecewise."
)


def describe(dataset: Dataset) -> dict[str, object]:
    """What `fairdice inspect` prints."""
    task = dataset.task
    lengths = dataset.lengths
    returns = np.ma.masked_invalid(dataset.returns())  # of the episodes with no censored outcome
    groups = {
        column.name: dict(zip(map(str, column.values), np.bincount(codes, minlength=len(column.values)), strict=True))
        for column, codes in zip(task.sensitive, () if dataset.groups is None else dataset.groups.T, strict=True)
    }
    return {
        "episodes": dataset.episodes,
        "transitions": len(dataset),
        "objectives": len(task.objectives),
        "terminals": dataset.terminated.sum(),
        "timeouts": (~dataset.terminated).sum(),
        "without_successor": (~dataset.complete).sum(),
        "episode_length": {"min": lengths.min(), "mean": lengths.mean(), "max": lengths.max()},
        "objective_names": task.objectives,
        "minimised": [task.objectives[position] for position in task.minimised],
        "mean_return": returns.mean(axis=0).filled(np.nan),
        "min_return": returns.min(axis=0).filled(np.nan),
        "max_return": returns.max(axis=0).filled(np.nan),
        "censored": np.isnan(dataset.rewards).sum(axis=0),
        "clusters": None if dataset.clusters is None else dataset.units.max() + 1,
        "observation_shape": task.observation_shape,
        "actions": _action_coverage(dataset),
        "groups": groups,
        "preferences": dataset.preferences is not None,
        "env_name": task.env_name,
        "provenance": task.provenance,
        "reading": dataset.reading,
        "warnings": list(all_warnings(dataset)),
    }


def _action_coverage(dataset: Dataset) -> dict[str, object]:
    space = dataset.task.actions
    actions = dataset.actions
    if space.discrete:
        return {"type": "discrete", "labels": space.labels, "counts": np.bincount(actions, minlength=space.size)}
    low, high = np.array([space.low, space.high], actions.dtype)
    on_bound = ((actions <= low) | (actions >= high)).mean(axis=0)
    return {"type": "continuous", "low": space.low, "high": space.high, "share_on_bound": on_bound}


def all_warnings(dataset: Dataset) -> tuple[str, ...]:
    """What reading the log turned up, and what in it will hurt training."""
    found = [*stop_warnings(dataset), *_reward_warnings(dataset), *coverage_warnings(dataset), *order_warnings(dataset)]
    found += [*record_warnings(dataset), *code_warnings(dataset), *schedule_warnings(dataset), *gauge_warnings(dataset)]
    return tuple(dict.fromkeys([*dataset.warnings, *found, *(tally_warnings(dataset) or stand_in_warnings(dataset))]))


def _reward_warnings(dataset: Dataset) -> list[str]:
    task = dataset.task
    offset, _ = dataset.task.declared_scale()
    unpaid = []
    negative = []
    for position in task.counted:
        column = dataset.rewards[:, position]
        column = column[~np.isnan(column)] if task.censored else column
        if not column.any():
            unpaid.append(f"Objective '{task.objectives[position]}' is never paid in this log.")
        elif column.mean(dtype=np.float64) <= offset[position]:
            negative.append(f"'{task.objectives[position]}'")
    advice = f"The mean return of {listing(negative)} is not positive, so {NO_NASH_WELFARE}"
    if task.censored and (counts := np.isnan(dataset.rewards).sum(axis=0)).any():
        shares = (f"{n / len(dataset):.0%} of '{name}'" for name, n in zip(task.objectives, counts, strict=True) if n)
        unpaid.append(
            f"Censored outcomes: {listing(shares)}. Estimates assume that those who were lost fared like others with "
            "the same state and action."
        )
    return unpaid + ([advice] if negative else [])
