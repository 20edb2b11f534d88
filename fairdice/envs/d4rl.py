"""Gymnasium's stock locomotion tasks with the two objectives of `--d4rl_objectives`: speed and energy."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from fairdice.base.errors import require
from fairdice.readers.formats.hdf5 import speed_and_energy

# D4RL's Walker2d predates the friction fix of v5, and its Ant's 84 contact forces are all zero.
_KEYWORDS: dict[str, dict[str, Any]] = {
    "Walker2d": {"xml_file": "walker2d.xml"},
    "Ant": {"include_cfrc_ext_in_observation": False},
}
_ANT_CONTACTS = 84


class D4rlEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    objective_names = ("speed", "energy")

    def __init__(self, name: str) -> None:
        require("mujoco", "A D4RL environment", "mujoco")
        stock: Any = gymnasium.make(f"{name}-v5", disable_env_checker=True, **_KEYWORDS.get(name, {}))
        self._stock = stock
        self._padding = np.zeros(_ANT_CONTACTS if name == "Ant" else 0)
        size = self._stock.observation_space.shape[0] + len(self._padding)
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = self._stock.action_space
        self.reward_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.reward_dim = 2
        self.set_state = self._stock.unwrapped.set_state

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        super().reset(seed=seed)
        observation, info = self._stock.reset(seed=seed, options=options)
        return np.concatenate([observation, self._padding]), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict[str, object]]:
        action = np.clip(action, -1, 1)
        stock = self._stock.unwrapped
        before = stock.data.qpos[0]
        observation, _, terminated, truncated, info = self._stock.step(action)
        reward = speed_and_energy(np.array([(stock.data.qpos[0] - before) / stock.dt]), action[None])[0]
        return np.concatenate([observation, self._padding]), reward, terminated, truncated, info
