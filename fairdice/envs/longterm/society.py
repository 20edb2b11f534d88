"""What the four simulations share: a horizon, a reward for each group, and one generator for all their randomness."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairdice.data.spaces import describe_actions
from fairdice.data.task import Task
from fairdice.envs.parameters import whole
from fairdice.envs.world import Outcome, World, WorldEnv


class Society(World):
    """A subclass sets its parameters, then calls this constructor."""

    width = evaluation_episodes = 2000
    rng: np.random.Generator
    time: int

    def __init__(
        self, horizon: int, action_space: spaces.Space, groups: Sequence[str], others: Sequence[str] = ()
    ) -> None:
        """Each of `groups` has an objective, and `others` are further objectives."""
        self.horizon = whole("horizon", horizon)
        self.action_space = action_space
        self.groups = tuple(groups)
        actions = describe_actions(action_space, type(self).__name__)
        self.task = Task(self.reset([0]).shape[1:], actions, (*groups, *others))

    def begin(self, count: int) -> None:
        """Set the state of `count` new episodes."""
        raise NotImplementedError

    def advance(self, actions: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray | bool]:
        """Make one step. Returns the (n, K) rewards, and which episodes have really ended."""
        raise NotImplementedError

    def observe(self) -> list[np.ndarray]:
        """The parts of the observation, each (n, ...). They are flattened and joined, and the time is added."""
        raise NotImplementedError

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self.rng = np.random.default_rng(list(seeds))
        self.time = 0
        self.count = len(seeds)
        self.begin(len(seeds))
        return self._observation()

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        reward, ended = self.advance(actions, active)
        self.time += 1
        flags = (np.broadcast_to(flag, self.count) for flag in (ended, self.time >= self.horizon))
        return Outcome(self._observation(), reward.astype(np.float32), *flags)

    def _observation(self) -> np.ndarray:
        parts = [*self.observe(), np.full(self.count, self.time / self.horizon)]
        return np.concatenate([part.reshape(self.count, -1) for part in parts], axis=1, dtype=np.float32)


class SocietyEnv(WorldEnv):
    def __init__(self, world: Society, low: float, high: float, reward_low: ArrayLike, reward_high: ArrayLike) -> None:
        shape = (len(world.task.objectives),)
        least, most = (np.broadcast_to(bound, shape).astype(np.float32) for bound in (reward_low, reward_high))
        super().__init__(world, spaces.Box(low, high, world.task.observation_shape), spaces.Box(least, most))
