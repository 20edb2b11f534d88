"""Running the recursion along a log, and the fair dataset that it gives."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.columns import NUMBER
from fairdice.counterfactual.fitting import Choices, Dynamics, reward_design
from fairdice.counterfactual.learning import StructuralDesign
from fairdice.counterfactual.levels import Partition
from fairdice.counterfactual.means import TRAINED, MeanCounterfactuals
from fairdice.counterfactual.model import Counterfactuals
from fairdice.counterfactual.people import People
from fairdice.counterfactual.structural import Structural
from fairdice.counterfactual.twins import drawn_states
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.data.timeline import Timeline

_BLOCK = 10_000
_EXPOSED_PEOPLE = 2000
_LEAST_EXPOSURE = 0.02

Model = Counterfactuals | MeanCounterfactuals


class Preprocessing(NamedTuple):
    """What a policy needs to do the same at decision time, and what to tell the user."""

    model: Model
    table: np.ndarray
    """`Partition.table`."""
    shown: np.ndarray | None
    about: Choices
    design: StructuralDesign | None
    """None where every column is taken as a number."""


def counterfactual_states(model: Model, line: Timeline, actions: np.ndarray, level: np.ndarray) -> np.ndarray:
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
            line.states[at],
            counterfactuals[at],
            actions[step_at[at]],
            line.states[at + 1],
            level[live],
            at - firsts[live],
        )
    return counterfactuals


def counterfactual_rewards(
    model: Model, line: Timeline, counterfactuals: np.ndarray, dataset: Dataset, level: np.ndarray
) -> np.ndarray:
    """(N, L, K) for each step, given the timeline's `counterfactuals`."""
    parts = zip(
        *(np.array_split(part, 1 + len(dataset) // _BLOCK) for part in (line.steps, dataset.actions, dataset.rewards)),
        strict=True,
    )
    level = level[line.episode]
    return np.concatenate([model.rewards(line.states[at], counterfactuals[at], a, r, level[at]) for at, a, r in parts])


def fair_steps(model: Model, line: Timeline, dataset: Dataset, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (R, L d) fair states of a dataset's timeline, and its (N, K) fair rewards."""
    counterfactuals = counterfactual_states(model, line, dataset.actions, level)
    return counterfactuals.reshape(len(counterfactuals), -1), model.fair(
        counterfactual_rewards(model, line, counterfactuals, dataset, level)
    )


def preprocess(
    dataset: Dataset,
    settings: CounterfactualSettings,
    seed: int,
    held_out: np.ndarray | None = None,
    drawn: bool = False,
) -> tuple[Dataset, Preprocessing]:
    """`dataset`, which has no missing values, with fair states and rewards.

    With several folds, each block of consecutive individuals gets the models that were fitted without it. The (E', C)
    groups of those `held_out` get a level too. A discrete column holds its mean at each level or, if `drawn`, a value.
    """
    if settings.max_unfairness is not None and not dataset.task.actions.discrete:
        raise InputError(f"--max_unfairness needs discrete actions, and this log's are {dataset.task.actions}.")
    people = People(dataset, settings, held_out)
    line = people.timeline
    folds, weightings = _folds(people, settings.cf_folds)
    warnings = people.warnings()
    model: Model
    each: list[Model]
    if settings.by_column:
        design = StructuralDesign(people, settings, seed)
        model, about = _by_column(design, weightings, settings, seed)
        each = [
            model.replace(folds=(states,), reward_folds=(rewards,))
            for states, rewards in zip(model.folds, model.reward_folds, strict=True)
        ]
    else:
        design = None
        dynamics = Dynamics(people, settings, seed)
        model = dynamics.fit(*weightings)
        about = dynamics.describe()
        each = [model.replace(folds=(own,)) for own in model.folds]
        warnings = dynamics.warnings() + warnings
    parts = [
        fair_steps(each[number], line.select(fold), dataset.select(fold), people.level[fold])
        for number, fold in enumerate(folds)
    ]
    states, rewards = map(np.concatenate, zip(*parts, strict=True))
    if drawn and design is not None and design.has_ties:
        assert isinstance(model, MeanCounterfactuals)
        blocks = [drawn_states(people, own, fold, seed) for fold, own in zip(folds, model.folds, strict=True)]
        states = np.concatenate(blocks).reshape(states.shape)
        warnings.append(
            "Discrete columns hold one draw of their counterfactual values. A policy that is trained on those "
            "elsewhere is not fair. `train --counterfactual auto` limits its unfairness."
        )
    if not (np.isfinite(states).all() and np.abs(states).max() < 1e30):
        raise InputError(
            "The counterfactual states grow without bound. Pass --counterfactual additive --cf_model linear."
        )
    fair = dataset.replace(
        task=_fair_task(dataset.task, people.partition, about["noise"]),
        observations=states[line.steps],
        extra_observations=states[line.steps[dataset.successors >= len(dataset)] + 1],
        rewards=rewards,
    )
    return fair.warn(*warnings), Preprocessing(model, people.partition.table, people.shown, about, design)


def _folds(people: People, count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The individuals of each, and (E,) those that its models are fitted to."""
    everyone = np.arange(len(people.level))
    if count > len(everyone):
        raise InputError(f"--cf_folds is {count}, but the log has only {len(everyone)} individuals.")
    folds = np.array_split(everyone, count)
    weightings = [~np.isin(everyone, fold) if count > 1 else everyone >= 0 for fold in folds]
    for fitted in weightings:
        if len(absent := np.setdiff1d(people.level, people.level[fitted])):
            raise InputError(
                f"Everyone with {people.partition.names[absent[0]]} lies in one of the --cf_folds blocks, so the "
                "others cannot model them. Blocks follow the log's order: number the individuals at random, or use 1."
            )
    return folds, weightings


def _by_column(
    design: StructuralDesign, weightings: list[np.ndarray], settings: CounterfactualSettings, seed: int
) -> tuple[MeanCounterfactuals, Choices]:
    people = design.people
    folds = tuple(design.fit(weight) for weight in weightings)
    rewards = reward_design(people, settings, seed)
    exposure = _exposure(design, folds[0], seed)
    reward_folds = tuple(rewards.fit(weight) for weight in weightings)
    model = MeanCounterfactuals(folds, reward_folds, people.shares, exposure, kept=exposure, real=exposure)
    noise, columns = design.describe(folds[0])
    reasons = {
        "additive": "the log shows no change in the spread of any column",
        "location-scale": f"the spread of {listing(name for name in columns if columns[name] == noise)} varies",
        "per-column": f"the columns are {listing((f'{name}: {kind}' for name, kind in columns.items()), 30)}",
    }
    about = Choices(
        noise=noise,
        reason=reasons[noise],
        state_model=design.model,
        reward_model=rewards.model,
        levels=people.counts,
        columns=columns,
    )
    return model.with_leeway(TRAINED), about


def _exposure(design: StructuralDesign, model: Structural, seed: int) -> np.ndarray:
    """`MeanCounterfactuals.exposure`, by the share of a column's variance that lies between a person's twins."""
    people = design.people
    exposure = np.zeros(people.timeline.states.shape[1])
    if not design.has_ties:
        return exposure
    chosen = np.sort(np.random.default_rng([seed, 11]).permutation(len(people.level))[:_EXPOSED_PEOPLE])
    twins = drawn_states(people, model, chosen, seed)
    between = twins.var(axis=1).mean(axis=0)
    total = twins.var(axis=(0, 1))
    for entries in (list(column.entries) for column in design.columns if column.kind != NUMBER):
        exposure[entries] = 1e-12 + between[entries].sum() / (total[entries].sum() + 1e-30)
    return np.where(exposure > 0, np.maximum(exposure / exposure.max(), _LEAST_EXPOSURE), 0)


def _fair_task(task: Task, partition: Partition, noise: str) -> Task:
    """The fair states are no environment's observations, so the task names none."""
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
        provenance=f"counterfactually preprocessed, with {noise} noise",
    )
