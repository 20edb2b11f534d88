"""A world runs many episodes side by side. Its dynamics are written once, and `WorldEnv` shows them to Gymnasium."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from fairdice.base.errors import InputError
from fairdice.data.task import Task


class Outcome(NamedTuple):
    observation: np.ndarray  # (n, ...)
    reward: np.ndarray  # (n, K)
    terminated: np.ndarray  # (n,)
    truncated: np.ndarray  # (n,)


class World(Protocol):
    task: Task
    action_space: Any
    width: int
    """The most episodes worth running at once."""

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Begin one episode for each seed."""

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        """Advance the `active` episodes. The other rows of the outcome may hold any finite values."""


def checked_horizon(horizon: object) -> int:
    if not isinstance(horizon, int) or horizon < 1:
        raise InputError(f"horizon must be a whole number of at least 1, not {horizon!r}.")
    return horizon


class WorldEnv(gymnasium.Env[np.ndarray, Any]):
    """One episode of a world, with a `reward_space` as in MO-Gymnasium."""

    def __init__(self, world: World, observation_space: spaces.Box, reward_space: spaces.Box) -> None:
        self.world, self.action_space = world, world.action_space
        self.observation_space, self.reward_space = observation_space, reward_space
        self.reward_dim = reward_space.shape[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.world.reset([int(self.np_random.integers(2**63)) if seed is None else seed])[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        action = np.asarray(action)
        if isinstance(self.action_space, spaces.Discrete):
            valid = self.action_space.contains(action)
        else:
            valid = action.shape == self.action_space.shape and bool(np.isfinite(action).all())
        if not valid:
            raise InputError(f"The action {action} does not belong to {self.action_space}.")
        observation, reward, terminated, truncated = self.world.step(action[None], np.ones(1, bool))
        return observation[0], reward[0], bool(terminated[0]), bool(truncated[0]), {}
