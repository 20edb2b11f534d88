"""Making a dataset by running a behaviour in a world."""

import functools
from collections.abc import Callable

import numpy as np

from fairdice.config.data import ReadSettings
from fairdice.data.d4morl import d4morl_task, robot_name
from fairdice.data.dataset import Dataset, starts_of
from fairdice.data.spaces import compact
from fairdice.envs.world import Act, World
from fairdice.evaluation.behaviours import Behaviour
from fairdice.evaluation.rollout import Progress, groups_of, roll_out
from fairdice.readers.adapting import adopt
from fairdice.readers.assembly import assemble


def collect(world: World, behaviour: Behaviour, episodes: int, seed: int, progress: Progress | None = None) -> Dataset:
    # Evaluation uses the seeds 0, 1, 2 and so on. These are scattered, so its start states are unseen.
    seeds = np.random.default_rng([seed, 0]).integers(2**32, 2**62, episodes)
    parts = []
    groups = []
    for group in groups_of(episodes, world, progress):
        parts.append(_record(world, functools.partial(behaviour.start, group), seeds[group].tolist()))
        groups += [] if world.sensitive is None else [world.sensitive.astype(np.int32)]
    observations, actions, rewards, lengths, finals, terminated = map(np.concatenate, zip(*parts, strict=True))
    starts = starts_of(lengths)
    task = world.task
    if robot := robot_name(task.env_name):
        task = d4morl_task(robot, behaviour.quality).replace(env_kwargs=task.env_kwargs)
    dataset = assemble(
        str(task.env_name),
        ReadSettings(action_type="discrete" if task.actions.discrete else "continuous"),
        "step {}".format,
        observations=observations,
        actions=actions,
        rewards=rewards,
        starts=starts,
        extras=(starts[1:] - 1, finals),
        terminated=terminated,
        episode_ids=np.arange(episodes),
        preferences=behaviour.preferences,
        groups=np.concatenate(groups) if groups else None,
        warnings=behaviour.warnings,
    )
    dataset = adopt(dataset, task.replace(quality=behaviour.quality))
    return dataset.replace(
        task=dataset.task.replace(
            provenance=behaviour.provenance,
            preference_dist=behaviour.preference_dist,
            sensitive=task.sensitive if groups else (),
        )
    )


def _record(world: World, start: Callable[[], Act], seeds: list[int]) -> tuple[np.ndarray, ...]:
    """Observations, actions and rewards by episode; then each episode's length, final observation and kind of end."""
    rows = []
    episodes = []
    finals: list[np.ndarray] = [np.empty(0)] * len(seeds)
    terminated = np.zeros(len(seeds), bool)
    for active, observation, action, outcome in roll_out(world, start, seeds):
        rows.append((compact(observation[active]), compact(action[active]), compact(outcome.reward[active])))
        episodes.append(np.flatnonzero(active))
        for ended in np.flatnonzero(active & (outcome.terminated | outcome.truncated)):
            finals[ended] = compact(outcome.observation[ended])
            terminated[ended] = outcome.terminated[ended]
    episode = np.concatenate(episodes)
    order = np.argsort(episode, kind="stable")
    return (
        *(np.concatenate(column)[order] for column in zip(*rows, strict=True)),
        np.bincount(episode),
        np.stack(finals),
        terminated,
    )
