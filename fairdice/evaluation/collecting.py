"""Making a dataset by running a behaviour in a world."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings, TaskSettings
from fairdice.data.adapting import adopt
from fairdice.data.assembly import assemble
from fairdice.data.checkup import ONE_ACTION_PER_STATE
from fairdice.data.d4morl import d4morl_task, robot_name
from fairdice.data.dataset import Dataset, starts_of
from fairdice.envs import group_fair, pgmorl
from fairdice.envs.world import World
from fairdice.evaluation.rollout import Act, Progress, groups_of, roll_out
from fairdice.evaluation.simulation import check_policy_fits


@dataclass
class Behaviour:
    quality: str | None
    start: Callable[[range], Act]
    """Given which episodes run side by side, what acts in them."""
    provenance: str
    preferences: np.ndarray | None = None
    preference_dist: str | None = None
    warnings: tuple[str, ...] = ()


def named_behaviour(world: World, settings: TaskSettings, episodes: int, seed: int, policies: str | None) -> Behaviour:
    """The behaviour that `--quality` names in this world."""
    name, rng = str(world.task.env_name), np.random.default_rng([seed, 1])
    robot, quality = robot_name(name), settings.quality and settings.quality.lower()
    choices = {"random": "random"}
    if robot:
        choices = {"expert": "expert", "amateur": "amateur", **choices}
    elif name == group_fair.ENV_NAME:
        choices = {"amateur": "random", "expert": "biased", "biased": "biased", **choices}
    quality = quality or next(iter(choices))
    if quality not in choices:
        raise InputError(
            f"{name} has no --quality {quality!r}. Choose from {', '.join(choices)}, or pass --policy RUN to collect."
        )
    if choices[quality] == "random":
        return Behaviour(quality, lambda group: _uniform(world, rng), "uniformly random actions")
    if choices[quality] == "biased":
        return Behaviour(
            quality,
            lambda group: lambda x, *_: group_fair.favour_first_group(x),
            "the best option for group 0",
            warnings=(ONE_ACTION_PER_STATE,),
        )
    assert robot is not None
    return _regenerated(
        robot, quality, settings.preference_dist or "uniform", episodes, rng, policies or "datasets/pgmorl"
    )


def _uniform(world: World, rng: np.random.Generator) -> Act:
    actions, space = world.task.actions, copy.deepcopy(world.action_space)
    space.seed(int(rng.integers(2**32)))
    if actions.discrete:
        return lambda x, *_: rng.choice(actions.labels, len(x))
    return lambda x, *_: np.stack([space.sample().ravel() for _ in x])  # Gymnasium also handles unbounded ranges


def _regenerated(
    robot: str, quality: str, spread: str, episodes: int, rng: np.random.Generator, folder: str
) -> Behaviour:
    policies, bounds = pgmorl.load_policies(folder, robot), d4morl_task(robot, quality).actions
    preferences = np.stack(
        [pgmorl.draw_preference(rng, pgmorl.return_ratios(policies), spread) for _ in range(episodes)]
    )

    def start(group: range) -> Act:
        expert = pgmorl.Pgmorl(policies, preferences[group])

        def act(observations: np.ndarray, *_: object) -> np.ndarray:
            actions = expert(observations)
            return np.clip(
                pgmorl.perturb(rng, actions, robot) if quality == "amateur" else actions, bounds.low, bounds.high
            )

        return act

    provenance = f"regenerated from {len(policies['objectives'])} PGMORL policies; not the official D4MORL file"
    return Behaviour(quality, start, provenance, preferences, spread)


def policy_behaviour(world: World, policy: Policy, seed: int) -> Behaviour:
    check_policy_fits(policy, world)

    def start(group: range) -> Act:
        return Acting(policy.actor, policy.task, len(group), seed, None, None, group.start).act

    return Behaviour(policy.task.quality, start, f"a saved {policy.config.get('learner')} policy")


def collect(world: World, behaviour: Behaviour, episodes: int, seed: int, progress: Progress | None = None) -> Dataset:
    # Evaluation uses the seeds 0, 1, 2 and so on. These are scattered, so its start states are unseen.
    seeds = np.random.default_rng([seed, 0]).integers(2**32, 2**62, episodes)
    parts = [
        _record(world, behaviour.start(group), seeds[group].tolist()) for group in groups_of(episodes, world, progress)
    ]
    observations, actions, rewards, lengths, finals, terminated = map(np.concatenate, zip(*parts, strict=True))
    starts, task = starts_of(lengths), world.task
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
        warnings=behaviour.warnings,
    )
    dataset = adopt(dataset, task.replace(quality=behaviour.quality))
    return dataset.replace(
        task=dataset.task.replace(provenance=behaviour.provenance, preference_dist=behaviour.preference_dist)
    )


def _record(world: World, act: Act, seeds: list[int]) -> tuple[np.ndarray, ...]:
    """Observations, actions and rewards by episode; then each episode's length, final observation and kind of end."""
    rows, episodes = [], []
    finals: list[np.ndarray] = [np.empty(0)] * len(seeds)
    terminated = np.zeros(len(seeds), bool)
    for active, observation, action, outcome in roll_out(world, act, seeds):
        rows.append((_compact(observation[active]), _compact(action[active]), _compact(outcome.reward[active])))
        episodes.append(np.flatnonzero(active))
        for ended in np.flatnonzero(active & (outcome.terminated | outcome.truncated)):
            finals[ended], terminated[ended] = _compact(outcome.observation[ended]), outcome.terminated[ended]
    episode = np.concatenate(episodes)
    order = np.argsort(episode, kind="stable")
    return (
        *(np.concatenate(column)[order] for column in zip(*rows, strict=True)),
        np.bincount(episode),
        np.stack(finals),
        terminated,
    )


def _compact(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32 if array.dtype == np.float64 else array.dtype)
