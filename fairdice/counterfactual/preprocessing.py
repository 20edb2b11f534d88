"""Running the recursion along a log, and the fair dataset that it gives."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fairdice.base.errors import InputError
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.fitting import Choices, Dynamics
from fairdice.counterfactual.model import Counterfactuals
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.data.timeline import Timeline

_BLOCK = 10_000


class Preprocessing(NamedTuple):
    """What a policy needs to do the same at decision time, and what to tell the user."""

    model: Counterfactuals
    table: np.ndarray
    """`Partition.table`."""
    shown: np.ndarray | None
    about: Choices


def counterfactual_states(model: Counterfactuals, line: Timeline, actions: np.ndarray, level: np.ndarray) -> np.ndarray:
    """(R, L, d) for each state of the timeline. `actions` are its steps', and `level` its episodes'."""
    counterfactuals = np.empty((len(line.states), len(model.shares), line.states.shape[1]))
    firsts = line.starts[:-1]
    lengths = np.diff(line.starts)
    step_at = np.zeros(len(line.states), int)
    step_at[line.steps] = np.arange(len(line.steps))
    counterfactuals[firsts] = model.start(line.states[firsts], level)
    live = np.arange(len(lengths))
    for time in range(1, lengths.max()):
        live = live[lengths[live] > time]
        at = firsts[live] + time - 1
        counterfactuals[at + 1] = model.advance(
            line.states[at], counterfactuals[at], actions[step_at[at]], line.states[at + 1], level[live]
        )
    return counterfactuals


def counterfactual_rewards(
    model: Counterfactuals, line: Timeline, counterfactuals: np.ndarray, dataset: Dataset, level: np.ndarray
) -> np.ndarray:
    """(N, L, K) for each step, given the timeline's `counterfactuals`."""
    parts = zip(
        *(np.array_split(part, 1 + len(dataset) // _BLOCK) for part in (line.steps, dataset.actions, dataset.rewards)),
        strict=True,
    )
    level = level[line.episode]
    return np.concatenate([model.rewards(line.states[at], counterfactuals[at], a, r, level[at]) for at, a, r in parts])


def fair_steps(
    model: Counterfactuals, line: Timeline, dataset: Dataset, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (R, L d) fair states of a dataset's timeline, and its (N, K) fair rewards."""
    counterfactuals = counterfactual_states(model, line, dataset.actions, level)
    return counterfactuals.reshape(len(counterfactuals), -1), model.fair(
        counterfactual_rewards(model, line, counterfactuals, dataset, level)
    )


def preprocess(dataset: Dataset, settings: CounterfactualSettings, seed: int) -> tuple[Dataset, Preprocessing]:
    """`dataset`, which has no missing values, with fair states and rewards.

    With several folds, each block of consecutive individuals gets the models that were fitted without it.
    """
    dynamics = Dynamics(dataset, settings, seed)
    line = dynamics.timeline
    level = dynamics.level
    people = np.arange(dataset.episodes)
    if settings.cf_folds > len(people):
        raise InputError(f"--cf_folds is {settings.cf_folds}, but the log has only {len(people)} individuals.")
    folds = np.array_split(people, settings.cf_folds)
    weightings = [~np.isin(people, fold) if len(folds) > 1 else people >= 0 for fold in folds]
    for fitted in weightings:
        if len(absent := np.setdiff1d(level, level[fitted])):
            raise InputError(
                f"Everyone with {dynamics.partition.names[absent[0]]} lies in one of the --cf_folds blocks, so the "
                "others cannot model them. Blocks follow the log's order: number the individuals at random, or use 1."
            )
    model = dynamics.fit(*weightings)
    parts = []
    for fold, own in zip(folds, model.folds, strict=True):
        block = dataset.select(fold)
        parts.append(fair_steps(model.replace(folds=(own,)), line.select(fold), block, level[fold]))
    states, rewards = map(np.concatenate, zip(*parts, strict=True))
    if not (np.isfinite(states).all() and np.abs(states).max() < 1e30):
        raise InputError(
            "The counterfactual states grow without bound. Pass --counterfactual additive --cf_model linear."
        )
    fair = dataset.replace(
        task=_fair_task(dataset.task, dynamics),
        observations=states[line.steps],
        extra_observations=states[line.steps[dataset.successors >= len(dataset)] + 1],
        rewards=rewards,
    )
    return fair.warn(*dynamics.warnings()), Preprocessing(
        model, dynamics.partition.table, dynamics.shown, dynamics.describe()
    )


def _fair_task(task: Task, dynamics: Dynamics) -> Task:
    """The fair states are no environment's observations, so the task names none."""
    partition = dynamics.partition
    names = task.feature_names()
    labels = ["_".join(str(c.values[v]) for c, v in zip(task.sensitive, m, strict=True)) for m in partition.members]
    labels[-1] = "pooled" if partition.pooled else labels[-1]
    states = tuple(f"{name}_cf_{label}" for label in labels for name in names)
    return task.replace(
        observation_shape=(len(states),),
        columns=task.columns and dataclasses.replace(task.columns, states=states, categories=()),
        flagged=(),
        arms=len(labels),
        env_name=None,
        env_kwargs="{}",
        provenance=f"counterfactually preprocessed, with {dynamics.describe()['noise']} noise",
    )
