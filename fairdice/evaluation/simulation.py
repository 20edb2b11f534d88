"""Scoring a policy in a simulator."""

import functools
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.config.evidence import Terms
from fairdice.data.task import Task, encode_labels
from fairdice.envs.finite import FiniteWorld
from fairdice.envs.population import Population
from fairdice.envs.world import World
from fairdice.evaluation.behaviours import Behaviour, policy_behaviour
from fairdice.evaluation.counterfactuals import CounterfactualTrajectories
from fairdice.evaluation.front import score_front
from fairdice.evaluation.measures import objective_weights
from fairdice.evaluation.over_time import MetricsOverTime
from fairdice.evaluation.results import Exact, Front, Scores
from fairdice.evaluation.rollout import Progress, groups_of, roll_out
from fairdice.evaluation.scores import score_groups, score_returns, score_welfare
from fairdice.maths.fronts import preference_grid
from fairdice.maths.intervals import interval
from fairdice.welfare.indices import jain_index, nash_welfare

_STEPS_PER_REPORT = 20  # a report is also where an interrupted evaluation stops


def simulate(policy: Policy, world: World, episodes: int, seed: int, progress: Progress | None = None) -> Scores:
    """The scores of `episodes` episodes. Episode k starts from `seed + k`."""
    behaviour = policy_behaviour(world, policy, seed)
    task = policy.task
    if task.env_name is None and not task.minimised:
        task = task.replace(reward_offset=world.task.reward_offset, reward_scale=world.task.reward_scale)
    counterfactuals = CounterfactualTrajectories(policy, world, seed) if isinstance(world, Population) else None
    if counterfactuals and not counterfactuals.known:
        behaviour.start = counterfactuals.start
    scores = score_behaviour(
        behaviour, world, task, episodes, seed, progress, Terms.of(policy.config), bool(policy.config.get("budget"))
    )
    if counterfactuals:
        scores["cf_metric"], scores["intervals"]["cf_metric"] = counterfactuals.metric()
    if isinstance(world, FiniteWorld) and not policy.actor.needs_memory:
        scores["exact"] = exact_scores(policy, world)
    if task.least_preference and (points := policy.config.get("front_points")):
        grid = preference_grid(np.array(task.least_preference) * (policy.config["front_range"] == "data"), points)
        preferences = np.repeat(grid, policy.config["front_episodes"], axis=0)
        totals = _play(policy_behaviour(world, policy, seed, preferences), world, len(preferences), seed, progress)
        scores["front"] = score_front(grid, totals.returns * task.signs, totals.lengths, task)
    return scores


class _Totals(NamedTuple):
    returns: np.ndarray  # (E, K)
    discounted: np.ndarray  # (E, K)
    lengths: np.ndarray  # (E,)
    over_time: MetricsOverTime
    actions: np.ndarray  # (E, A) how often each discrete one was taken
    groups: list[np.ndarray]
    """(n, C) for each batch of episodes, as the world spells them."""


def _play(
    behaviour: Behaviour, world: World, episodes: int, seed: int, progress: Progress | None, gamma: float | None = None
) -> _Totals:
    labels = np.array(world.task.actions.labels)
    shape = episodes, len(world.task.objectives)
    totals = _Totals(
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(episodes),
        MetricsOverTime(world),
        np.zeros((episodes, len(labels))),
        [],
    )
    for group in groups_of(episodes, world, progress):
        rows = slice(group.start, group.stop)
        start = functools.partial(behaviour.start, group)
        for time, step in enumerate(roll_out(world, start, [seed + episode for episode in group])):
            reward = np.where(step.active[:, None], step.outcome.reward, 0)
            totals.returns[rows] += reward
            totals.lengths[rows] += step.active
            if len(labels):
                totals.actions[rows] += (step.action[:, None] == labels) & step.active[:, None]
            if gamma is not None:
                totals.discounted[rows] += gamma**time * reward
            totals.over_time.after_step(time + 1)
            if progress and time % _STEPS_PER_REPORT == 0:
                progress(group.start / episodes)
        totals.over_time.after_batch(time + 1)
        if world.sensitive is not None:
            totals.groups.append(world.task.spell_groups(world.sensitive))
    return totals


def _groups(totals: _Totals, world: World, task: Task) -> np.ndarray | None:
    """(E, C) among the task's values, if it compares groups that the world has."""
    if not (task.compared_groups and totals.groups) or len(world.task.sensitive) != len(task.sensitive):
        return None
    columns = zip(np.concatenate(totals.groups).T, task.sensitive, strict=True)
    return np.column_stack([encode_labels(own, c.values, f"The world's {c.name!r}") for own, c in columns])


def simulate_front(
    front: Sequence[tuple[np.ndarray, Policy]], world: World, episodes: int, seed: int, progress: Progress | None
) -> Front:
    """Of a policy for each preference."""
    task = front[0][1].task
    played = [_play(policy_behaviour(world, policy, seed), world, episodes, seed, progress) for _, policy in front]
    returns = np.concatenate([own.returns for own in played]) * task.signs
    lengths = np.concatenate([own.lengths for own in played])
    return score_front(np.array([preference for preference, _ in front]), returns, lengths, task)


def score_behaviour(
    behaviour: Behaviour,
    world: World,
    task: Task,
    episodes: int,
    seed: int,
    progress: Progress | None = None,
    terms: Terms | None = None,
    shares: bool = False,
) -> Scores:
    """`terms` add their welfare and, for a population, the mean discounted value. `shares` adds the actions'."""
    totals = _play(behaviour, world, episodes, seed, progress, terms and terms.gamma)
    returns = totals.returns * task.signs
    scores: Scores = {
        "env_name": world.task.env_name,
        "env_kwargs": json.loads(world.task.env_kwargs),
        **score_returns(returns, totals.lengths, task),
        **totals.over_time.scores(),
    }
    if terms:
        scores["terms"] = plain(terms._asdict())
        groups = _groups(totals, world, task)
        welfare = functools.partial(score_welfare, returns, totals.lengths, task, groups=groups)
        scores["welfare"], scores["intervals"]["welfare"] = welfare(terms)
        if groups is not None:
            scores["group_return"], scores["intervals"]["group_return"] = score_groups(returns, task, groups)
            scores["group_nsw"], scores["intervals"]["group_nsw"] = welfare(Terms.of({}))
    if shares and task.actions.discrete:
        mean = totals.actions.sum(axis=0) / totals.lengths.sum()
        each = mean + (totals.actions - np.outer(totals.lengths, mean)) / totals.lengths.mean()
        order = world.task.actions.encode(np.array(task.actions.labels), "The policy's action")
        scores["action_shares"], scores["intervals"]["action_shares"] = plain([mean[order], interval(each)[order]])
    if terms and isinstance(world, Population):
        values = totals.discounted * task.signs @ objective_weights(terms, task)
        scores["value"], scores["intervals"]["value"] = plain([values.mean(), interval(values)])
    return scores


def exact_scores(policy: Policy, world: FiniteWorld) -> Exact | None:
    """From the world's own model, with no sampling. Welfare is of the discounted returns."""
    acting = policy.start(len(world.observations), seed=0)
    acting.choose(world.observations)
    if acting.probabilities is None:
        return None
    probabilities = np.zeros(world.transitions.shape[:2])
    probabilities[:, np.array(policy.actions, int)] = acting.probabilities
    returns, discounted, visits = world.evaluate(probabilities)
    discounted = discounted * policy.task.signs
    own = discounted[policy.task.counted]
    scores = Exact(
        mean_return=(returns * policy.task.signs).tolist(),
        success=float(returns.sum()),
        discounted_return=discounted.tolist(),
        nsw=float(nash_welfare(own)),
        jain=float(jain_index(own)),
        visits=plain(world.laid_out(visits)),
        marks=world.marks,
    )
    return plain(scores)
