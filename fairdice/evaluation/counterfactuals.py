"""The true CF metric: a policy deciding for every level of each individual at once, in a simulator."""

import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.counterfactual.levels import disagreements
from fairdice.envs.population import Population
from fairdice.envs.world import Act
from fairdice.evaluation.results import Interval, Number
from fairdice.maths.intervals import interval_of_means


class CounterfactualTrajectories:
    """One for each level, with its own memory and common random numbers. Only the real one's choice is applied."""

    def __init__(self, policy: Policy, world: Population, seed: int) -> None:
        self._policy = policy
        self._world = world
        self._seed = seed
        self._counts: list[np.ndarray] = []
        self.known = world.true_noise
        """The observation is every level's state already, so they cannot disagree."""

    def start(self, group: range) -> Act:
        policy = self._policy
        world = self._world
        size = len(group)
        levels = len(world.attribute.values)
        actors = [
            Acting(policy.actor, policy.task, size, self._seed, policy.preference, [value] * size, group.start)
            for value in world.attribute.values
        ]
        counts = np.zeros((size, 1 + levels * (levels - 1) // 2))  # decisions, then each pair's disagreements
        self._counts.append(counts)

        def act(_: np.ndarray, last_actions: np.ndarray | None, __: np.ndarray | None) -> np.ndarray:
            rewards = (
                [None] * levels if world.counterfactual_rewards is None else world.counterfactual_rewards.swapaxes(0, 1)
            )
            levels_now = zip(actors, world.counterfactuals.swapaxes(0, 1), rewards, strict=True)
            actions = np.stack(
                [actor.choose(state, last_actions, reward) for actor, state, reward in levels_now], axis=1
            )
            counts[world.ongoing] += np.hstack([np.ones((size, 1)), disagreements(actions)])[world.ongoing]
            assert world.sensitive is not None
            return np.take_along_axis(actions, world.sensitive, axis=1)[:, 0]

        return act

    def metric(self) -> tuple[Number, Interval]:
        """The largest share of decisions on which two levels differ, and its interval."""

        def worst(means: np.ndarray) -> np.ndarray:
            return means[..., 1:].max(axis=-1) / means[..., 0]

        counts = np.concatenate(self._counts or [np.array([[1, 0]] * 2)])
        return plain([worst(counts.mean(axis=0)), interval_of_means(counts, worst)])
