"""A world is a vectorised environment: it runs many episodes side by side. `WorldEnv` shows one to Gymnasium."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairdice.base.errors import InputError
from fairdice.data.task import Task


class Outcome(NamedTuple):
    observation: np.ndarray  # (n, ...)
    reward: np.ndarray  # (n, K)
    terminated: np.ndarray  # (n,)
    truncated: np.ndarray  # (n,)


Act = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], np.ndarray]
"""From observations, last actions and last rewards to actions. The last two are None at the first step."""


class Agent(NamedTuple):
    """A behaviour that comes with a world. It may read the world's hidden state."""

    description: str
    start: Callable[..., Act] | None
    """Takes a generator and any numeric options, once a batch of episodes has begun. None is uniformly random."""
    warnings: tuple[str, ...] = ()


UNIFORM = Agent("uniformly random actions", None)


class World:
    task: Task
    action_space: spaces.Space
    width: int
    """The most episodes worth running at once."""
    evaluation_episodes = 100
    horizon: int
    groups: tuple[str, ...] = ()
    """What a metric's second axis stands for."""
    followed: tuple[str, ...] = ()
    """The metrics that are recorded over the `horizon`."""
    sensitive: np.ndarray | None = None
    """(n, C) after `reset`: each episode's positions among the values of `task.sensitive`."""

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Begin one episode for each seed."""
        raise NotImplementedError

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        """Advance the `active` episodes. The other rows of the outcome may hold any finite values."""
        raise NotImplementedError

    def agents(self) -> dict[str, Agent]:
        """What `--quality` may name besides `random`. The first is the default."""
        return {}

    def metrics(self) -> dict[str, np.ndarray]:
        """Statistics of the episodes so far, each (n,) or (n, ...)."""
        return {}


def draw(rng: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    """An index for each distribution on the last axis."""
    ends = np.cumsum(probabilities, axis=-1)
    return (rng.random((*ends.shape[:-1], 1)) * ends[..., -1:] >= ends).sum(axis=-1)


class WorldEnv(gymnasium.Env[np.ndarray, ArrayLike]):
    """One episode of a world, with a `reward_space` as in MO-Gymnasium."""

    def __init__(self, world: World, observation_space: spaces.Box, reward_space: spaces.Box) -> None:
        self.world = world
        self.action_space = world.action_space
        self.observation_space = observation_space
        self.reward_space = reward_space
        self.reward_dim = reward_space.shape[0]

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        super().reset(seed=seed)
        observation = self.world.reset([int(self.np_random.integers(2**63)) if seed is None else seed])[0]
        return observation, self._info(ended=False)

    def step(self, action: ArrayLike) -> tuple[np.ndarray, Any, bool, bool, dict[str, object]]:
        action = np.asarray(action)
        if isinstance(self.action_space, spaces.Discrete):
            valid = self.action_space.contains(action)
        else:
            valid = action.shape == self.action_space.shape and bool(np.isfinite(action).all())
        if not valid:
            raise InputError(f"The action {action} does not belong to {self.action_space}.")
        observation, reward, terminated, truncated = self.world.step(action[None], np.ones(1, bool))
        ends = bool(terminated[0]), bool(truncated[0])
        return observation[0], reward[0], *ends, self._info(any(ends))

    def _info(self, ended: bool) -> dict[str, object]:
        info: dict[str, object] = {}
        if self.world.sensitive is not None:
            info["sensitive"] = self.world.task.spell_groups(self.world.sensitive)[0]
        if ended and (metrics := self.world.metrics()):
            info["metrics"] = {name: values[0].tolist() for name, values in metrics.items()}
        return info
