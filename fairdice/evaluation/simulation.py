"""Scoring a policy in a simulator."""

from typing import Any

import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.data.task import Task, check_same_task
from fairdice.envs.group_fair import ENV_NAME as GROUP_FAIR
from fairdice.envs.world import World
from fairdice.evaluation.rollout import Progress, groups_of, roll_out
from fairdice.evaluation.scores import score_returns


def default_episodes(task: Task) -> int:
    """Few episodes bias the welfare of GroupFair's 100 mean returns downwards."""
    return 400 if task.env_name == GROUP_FAIR else 100


def check_policy_fits(policy: Policy, world: World) -> None:
    ours, theirs = policy.task.actions, world.task.actions
    check_same_task(policy.task, world.task, "The policy", "the environment")
    if theirs.discrete and not (ours.discrete and set(ours.labels) <= set(theirs.labels)):
        raise InputError(f"The policy's actions are {ours}, but those of {world.task.env_name} are {theirs}.")


def simulate(
    policy: Policy, world: World, episodes: int, seed: int, progress: Progress | None = None
) -> dict[str, Any]:
    """The scores of `episodes` episodes. Episode k starts from `seed + k`."""
    check_policy_fits(policy, world)
    task = policy.task
    if task.env_name is None and not task.minimised:
        task = task.replace(reward_offset=world.task.reward_offset, reward_scale=world.task.reward_scale)
    returns, lengths = np.zeros((episodes, len(task.objectives))), np.zeros(episodes)
    for group in groups_of(episodes, world, progress):
        acting, rows = (
            Acting(policy.actor, task, len(group), seed, None, None, group.start),
            slice(group.start, group.stop),
        )
        for step in roll_out(world, acting.act, [seed + episode for episode in group]):
            returns[rows] += np.where(step.active[:, None], step.outcome.reward, 0)
            lengths[rows] += step.active
    return {"env_name": world.task.env_name, **score_returns(returns * task.signs, lengths, task)}
