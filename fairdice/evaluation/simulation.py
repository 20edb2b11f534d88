"""Scoring a policy in a simulator."""

import functools
import json
from typing import Any

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.data.task import Task
from fairdice.envs.population import Population
from fairdice.envs.world import World
from fairdice.evaluation.arms import Arms
from fairdice.evaluation.behaviours import Behaviour, policy_behaviour
from fairdice.evaluation.course import Course
from fairdice.evaluation.rollout import Progress, groups_of, roll_out
from fairdice.evaluation.scores import score_returns, value_terms
from fairdice.maths.intervals import mean_interval


def simulate(
    policy: Policy, world: World, episodes: int, seed: int, progress: Progress | None = None
) -> dict[str, Any]:
    """The scores of `episodes` episodes. Episode k starts from `seed + k`."""
    behaviour, task = policy_behaviour(world, policy, seed), policy.task
    if task.env_name is None and not task.minimised:
        task = task.replace(reward_offset=world.task.reward_offset, reward_scale=world.task.reward_scale)
    if not isinstance(world, Population):
        return score_behaviour(behaviour, world, task, episodes, seed, progress)
    arms = Arms(policy, world, seed)
    if not world.true_noise:
        behaviour.start = arms.start
    scores = score_behaviour(behaviour, world, task, episodes, seed, progress, value_terms(policy))
    scores["cf_metric"], scores["intervals"]["cf_metric"] = (0.0, [0.0, 0.0]) if world.true_noise else arms.metric()
    return scores


def score_behaviour(
    behaviour: Behaviour,
    world: World,
    task: Task,
    episodes: int,
    seed: int,
    progress: Progress | None = None,
    value: tuple[float, np.ndarray] | None = None,
) -> dict[str, Any]:
    """With `value`, a discount and a weight for each objective, the scores include the mean discounted value."""
    (returns, discounted), lengths = np.zeros((2, episodes, len(task.objectives))), np.zeros(episodes)
    course = Course(world)
    for group in groups_of(episodes, world, progress):
        rows, start = slice(group.start, group.stop), functools.partial(behaviour.start, group)
        for time, step in enumerate(roll_out(world, start, [seed + episode for episode in group])):
            reward = np.where(step.active[:, None], step.outcome.reward, 0)
            returns[rows] += reward
            lengths[rows] += step.active
            if value:
                discounted[rows] += value[0] ** time * reward
            course.after_step(time + 1)
        course.after_batch(time + 1)
    where = {"env_name": world.task.env_name, "env_kwargs": json.loads(world.task.env_kwargs)}
    scores = {**where, **score_returns(returns * task.signs, lengths, task), **course.scores()}
    if value:
        values = discounted * task.signs @ value[1]
        scores["value"], scores["intervals"]["value"] = plain([values.mean(), mean_interval(values)])
    return scores
