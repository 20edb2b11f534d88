"""What acts in a world: one of its own agents, D4MORL's policies, or a saved policy."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError, listing
from fairdice.config.data import TaskSettings
from fairdice.data.d4morl import d4morl_task, robot_name
from fairdice.data.task import check_same_order, check_same_task
from fairdice.envs import pgmorl
from fairdice.envs.parameters import numbers
from fairdice.envs.world import UNIFORM, Act, World
from fairdice.maths.arrays import Array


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
    name = str(world.task.env_name)
    rng = np.random.default_rng([seed, 1])
    robot = robot_name(name)
    agents = {**world.agents(), "random": world.agents().get("random", UNIFORM)}
    choices = [*(("expert", "amateur") if robot else ()), *agents]
    spelled, *options = (settings.quality or choices[0]).lower().split(":")
    quality = spelled.replace("_", "-")
    if quality not in choices:
        raise InputError(
            f"{name} has no --quality {quality!r}. Choose from {', '.join(choices)}, or pass --policy RUN to collect."
        )
    if robot and quality not in agents:
        _read_options(quality, None, options)
        spread = settings.preference_dist or "uniform"
        return _regenerated(robot, quality, spread, episodes, rng, policies or "datasets/pgmorl")
    description, start, warnings = agents[quality]
    chosen = _read_options(quality, start, options)
    return Behaviour(
        ":".join([quality, *options]),
        lambda _: start(rng, **chosen) if start else _uniform(world, rng),
        description + (f" ({', '.join(options)})" if options else ""),
        warnings=warnings,
    )


def _read_options(quality: str, start: Callable[..., Act] | None, options: Sequence[str]) -> dict[str, float]:
    """`name=number` for the keywords that an agent takes."""
    known = list(inspect.signature(start).parameters)[1:] if start else []
    chosen = {}
    for name, _, value in (option.partition("=") for option in options):
        if name not in known:
            raise InputError(
                f"--quality {quality} has no option {name!r}. Its options are: {listing(known) or 'none'}."
            )
        chosen[name] = numbers(f"The option {name} of --quality {quality}", value)
    return chosen


def with_noise(behaviour: Behaviour, world: World, share: float, seed: int) -> Behaviour:
    """`behaviour` with a share of its actions drawn uniformly."""
    rng = np.random.default_rng([seed, 2])

    def start(group: range) -> Act:
        own = behaviour.start(group)
        uniform = _uniform(world, rng)

        def act(*told: Array) -> np.ndarray:
            return np.where(rng.random(len(group)) < share, uniform(*told).T, own(*told).T).T

        return act

    provenance = f"{behaviour.provenance}, with {100 * share:g}% uniformly random actions"
    return dataclasses.replace(behaviour, start=start, provenance=provenance, warnings=()) if share else behaviour


def _uniform(world: World, rng: np.random.Generator) -> Act:
    actions = world.task.actions
    space = copy.deepcopy(world.action_space)
    space.seed(int(rng.integers(2**32)))
    if actions.discrete:
        return lambda x, *_: rng.choice(actions.labels, len(x))
    if np.isfinite([actions.low, actions.high]).all():
        return lambda x, *_: rng.uniform(actions.low, actions.high, (len(x), actions.size))
    return lambda x, *_: np.stack([space.sample().ravel() for _ in x])  # Gymnasium also handles unbounded ranges


def _regenerated(
    robot: str, quality: str, spread: str, episodes: int, rng: np.random.Generator, folder: str
) -> Behaviour:
    policies = pgmorl.load_policies(folder, robot)
    bounds = d4morl_task(robot, quality).actions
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


def check_policy_fits(policy: Policy, world: World) -> None:
    ours = policy.task.actions
    theirs = world.task.actions
    check_same_task(policy.task, world.task, "The policy", "the environment")
    check_same_order(policy.task, world.task)
    if theirs.discrete and not (ours.discrete and set(ours.labels) <= set(theirs.labels)):
        raise InputError(f"The policy's actions are {ours}, but those of {world.task.env_name} are {theirs}.")


def policy_behaviour(world: World, policy: Policy, seed: int, preferences: np.ndarray | None = None) -> Behaviour:
    """`preferences` has one for each episode."""
    check_policy_fits(policy, world)

    def start(group: range) -> Act:
        sensitive = None if world.sensitive is None else world.task.spell_groups(world.sensitive)
        preference = policy.preference if preferences is None else preferences[group]
        acting = Acting(policy.actor, policy.task, len(group), seed, preference, sensitive, group.start)
        return acting.choose if world.task.actions.discrete else acting.act

    return Behaviour(policy.task.quality, start, f"a saved {policy.config.get('learner')} policy")
