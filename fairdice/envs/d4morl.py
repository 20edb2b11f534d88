"""The six D4MORL locomotion tasks on today's MuJoCo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from fairdice.data.d4morl import HORIZON, ROBOTS, d4morl_task
from fairdice.envs.physics import build_model, mujoco
from fairdice.envs.world import Outcome, WorldEnv, checked_horizon

_RESET_NOISE = 0.001
_TORSO = 1


@dataclass(frozen=True)
class _Rules:
    file: str
    frame_skip: int
    hidden: int
    """Leading entries of qpos that are not observed."""
    rewards: Callable[[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]
    """From the (n, 2) velocity, the height and the squared action to each objective's reward."""
    speed_limit: float = np.inf
    normal_noise: bool = False


_RULES = {
    "MO-Hopper-v2": _Rules(
        "hopper.xml", 5, 1, lambda v, z, c: [1.5 * v[:, 0] + 1 - 2e-4 * c, 12 * (z - 1.25) + 1 - 2e-4 * c], 10
    ),
    "MO-Hopper-v3": _Rules("hopper.xml", 5, 1, lambda v, z, c: [1.5 * v[:, 0] + 1, 12 * (z - 1.25) + 1, 5 - c], 10),
    "MO-Walker2d-v2": _Rules("walker2d.xml", 4, 1, lambda v, z, c: [v[:, 0] + 1, 5 - c], 10),
    "MO-Swimmer-v2": _Rules("swimmer.xml", 4, 2, lambda v, z, c: [v[:, 0], 0.3 - 0.15 * c]),
    "MO-Ant-v2": _Rules("ant.xml", 5, 2, lambda v, z, c: [v[:, 0] + 1 - c / 2, v[:, 1] + 1 - c / 2], normal_noise=True),
    "MO-HalfCheetah-v2": _Rules(
        "half_cheetah.xml", 5, 1, lambda v, z, c: [np.minimum(v[:, 0], 4) + 1, 5 - c], normal_noise=True
    ),
}


class D4morl:
    width = 100

    def __init__(self, name: str, horizon: int = HORIZON, legacy_physics: bool = True) -> None:
        self._rules, self._robot, self.task = _RULES[name], ROBOTS[name], d4morl_task(name, None)
        self.horizon, self._legacy = checked_horizon(horizon), legacy_physics
        self.model = build_model(self._rules.file, legacy_physics)
        self._bound = np.array(self._robot.action_bound)
        self.action_space = spaces.Box(np.float32(-self._bound), np.float32(self._bound))
        self.simulations: list[Any] = []
        self.reset([0])

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        model, spare = self.model, len(seeds) - len(self.simulations)
        self.simulations = [*self.simulations, *(mujoco.MjData(model) for _ in range(spare))][: len(seeds)]
        # Reaching into a simulation builds a new view each time, which would cost a tenth of a step.
        self._controls, self._qpos, self._qvel = (
            [getattr(s, name) for s in self.simulations] for name in ("ctrl", "qpos", "qvel")
        )
        # Ant's speed is its torso's, which after a step lags qpos slightly.
        self._places = [s.xpos[_TORSO, :2] if self._rules.file == "ant.xml" else s.qpos[:2] for s in self.simulations]
        for index, seed in enumerate(seeds):
            rng = np.random.default_rng(seed)
            qpos = model.qpos0 + rng.uniform(-_RESET_NOISE, _RESET_NOISE, model.nq)
            qvel = _RESET_NOISE * (
                rng.standard_normal(model.nv) if self._rules.normal_noise else rng.uniform(-1, 1, model.nv)
            )
            if self._rules.file == "hopper.xml":
                qpos[1] = model.qpos0[1]
            if self._legacy:
                mujoco.mj_normalizeQuat(model, qpos)
            self.set_state(index, qpos, qvel)
        self._time = 0
        return self._observe(np.array(self._qpos))

    def set_state(self, index: int, qpos: np.ndarray, qvel: np.ndarray) -> None:
        simulation = self.simulations[index]
        mujoco.mj_resetData(self.model, simulation)
        simulation.qpos[:], simulation.qvel[:] = qpos, qvel
        mujoco.mj_forward(self.model, simulation)

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        actions, before = np.clip(actions, -self._bound, self._bound), np.array(self._places)
        for index in np.flatnonzero(active).tolist():
            self._controls[index][:] = actions[index]
            mujoco.mj_step(self.model, self.simulations[index], self._rules.frame_skip)
        velocity = (np.array(self._places) - before) / (self.model.opt.timestep * self._rules.frame_skip)
        qpos = np.array(self._qpos)
        reward = np.stack(self._rules.rewards(velocity, qpos[:, 1], np.sum(actions**2, axis=1)), axis=1)
        observation = self._observe(qpos)
        self._time += 1
        return Outcome(
            observation, reward, ~self._robot.healthy(observation), np.full(len(actions), self._time >= self.horizon)
        )

    def _observe(self, qpos: np.ndarray) -> np.ndarray:
        limit = self._rules.speed_limit
        return np.concatenate([qpos[:, self._rules.hidden :], np.clip(self._qvel, -limit, limit)], axis=1)


class D4morlEnv(WorldEnv):
    world: D4morl

    def __init__(self, name: str, horizon: int = HORIZON, legacy_physics: bool = True) -> None:
        world = D4morl(name, horizon, legacy_physics)
        shapes = world.task.observation_shape, (len(world.task.objectives),)
        super().__init__(world, *(spaces.Box(-np.inf, np.inf, shape, np.float64) for shape in shapes))
        self.model = world.model

    @property
    def data(self) -> Any:
        return self.world.simulations[0]

    def set_state(self, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self.world.set_state(0, qpos, qvel)
