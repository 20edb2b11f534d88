"""Any Gymnasium environment as a world: one copy of it for each episode."""

from collections.abc import Callable, Sequence

import gymnasium
import numpy as np
from gymnasium import spaces

from fairdice.base.errors import InputError
from fairdice.data.spaces import describe_actions, describe_observations, flatten_observations
from fairdice.data.task import Task, numbered_objectives
from fairdice.envs.global_random import GlobalRandom
from fairdice.envs.world import Outcome, World

STEP_LIMIT = 10_000
"""An environment without a time limit of its own is cut off here."""


def _member(space: spaces.Space, action: np.ndarray) -> int | np.ndarray:
    """The nearest one to an action that float32 has rounded."""
    if isinstance(space, spaces.Discrete):
        return int(action)
    action = np.round(action) if np.issubdtype(space.dtype, np.integer) else action
    action = action.reshape(space.shape or ()).astype(space.dtype)
    return np.clip(action, space.low, space.high) if isinstance(space, spaces.Box) else action


class GymWorld(World):
    width = 32

    def __init__(self, name: str, first: gymnasium.Env, make: Callable[[], gymnasium.Env]) -> None:
        self._envs = [first]
        self._make = make
        self.action_space = first.action_space
        self._limit = first.spec.max_episode_steps if first.spec and first.spec.max_episode_steps else STEP_LIMIT
        actions = describe_actions(first.action_space, name)
        shape = self.reset([0]).shape[1:]
        if first.has_wrapper_attr("reward_space"):
            count = int(np.prod(first.get_wrapper_attr("reward_space").shape))
        else:
            count = np.size(first.step(first.action_space.sample())[1])  # type: ignore[arg-type]
        objectives = getattr(first.unwrapped, "objective_names", numbered_objectives(count))
        self.task = Task(
            shape, actions, tuple(objectives), env_name=name, parts=describe_observations(first.observation_space)
        )

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._random = GlobalRandom(seeds)
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        with self._random.lent():
            self._latest = [env.reset(seed=seed)[0] for env, seed in zip(self._envs, seeds, strict=False)]
        self._time = 0
        return self._observe()

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        reward = np.zeros((len(actions), len(self.task.objectives)))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        actions = self.task.actions.respell(actions)
        with self._random.lent():
            for i in np.flatnonzero(active):
                action = _member(self.action_space, actions[i])
                self._latest[i], paid, terminated[i], truncated[i], _ = self._envs[i].step(action)
                if (count := np.asarray(paid).size) not in (1, reward.shape[1]):
                    raise InputError(
                        f"{self.task.env_name} paid {count} rewards where {reward.shape[1]} were expected. "
                        "Give it a reward_space with an entry for each."
                    )
                reward[i] = paid
        self._time += 1
        return Outcome(self._observe(), reward, terminated, truncated | (self._time >= self._limit))

    def _observe(self) -> np.ndarray:
        return flatten_observations(self._envs[0].observation_space, self._latest)
