"""Published facts about the six D4MORL tasks, which reading their files needs without any simulator.

The tasks are from PGMORL (Xu et al., ICML 2020) and D4MORL (Zhu, Dang and Grover, ICLR 2023). The per-step reward
ranges are those of the official `uniform` files, as recorded by Adema et al. (TMLR 2026; p-adema/re-fairdice).
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.task import ActionSpace, Task

HORIZON = 500
FILE_NAME = re.compile(r"(MO-\w+-v\d)_\d+_(?:new)?(expert|amateur)_(uniform|wide|narrow)")


@dataclass(frozen=True)
class Robot:
    observation_size: int
    action_bound: tuple[float, ...]
    objectives: tuple[str, ...]
    healthy: Callable[[np.ndarray], np.ndarray]
    """From (n, observation_size) observations to whether each episode goes on."""
    expert: tuple[tuple[float, float], ...]
    """The least and greatest reward of each objective."""
    amateur: tuple[tuple[float, float], ...]


def _hopper_healthy(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] > 0.4) & (np.abs(x[:, 1:5]) < np.pi / 2).all(axis=1)


ROBOTS = {
    "MO-Hopper-v2": Robot(
        11,
        (2.0, 2.0, 4.0),
        ("speed", "height"),
        _hopper_healthy,
        expert=((0.48838273, 11.69115162), (-5.62850761, 20.52340698)),
        amateur=((-6.60763645, 12.18957615), (-9.85815334, 20.59270668)),
    ),
    "MO-Hopper-v3": Robot(
        11,
        (2.0, 2.0, 4.0),
        ("speed", "height", "energy"),
        _hopper_healthy,
        expert=((-0.2744323, 11.84676266), (-6.73183155, 20.6887188), (-19.0, 4.99999905)),
        amateur=((-3.87970471, 13.50685787), (-10.07440281, 20.41782761), (-19.0, 4.99999952)),
    ),
    "MO-Walker2d-v2": Robot(
        17,
        (1.0,) * 6,
        ("speed", "energy"),
        lambda x: (x[:, 0] > 0.8) & (x[:, 0] < 2) & (np.abs(x[:, 1]) < 1),
        expert=((-0.36740279, 7.13731623), (-0.58004886, 4.99611425)),
        amateur=((-0.4026227, 7.0011878), (-1.0, 4.99959183)),
    ),
    "MO-Swimmer-v2": Robot(
        8,
        (1.0,) * 2,
        ("speed", "energy"),
        lambda x: np.ones(len(x), bool),
        expert=((-1.21669149, 1.70022249), (0.0, 0.30000001)),
        amateur=((-4.51507187, 3.92412496), (0.0, 0.30000001)),
    ),
    "MO-Ant-v2": Robot(
        27,
        (1.0,) * 8,
        ("x_speed", "y_speed"),
        lambda x: np.isfinite(x).all(axis=1),
        expert=((-2.24842477, 7.63384342), (-2.59202147, 7.38297081)),
        amateur=((-3.22839284, 7.7297678), (-2.93067956, 7.63006544)),
    ),
    "MO-HalfCheetah-v2": Robot(
        17,
        (1.0,) * 6,
        ("speed", "energy"),
        lambda x: np.abs(x[:, 1]) < np.deg2rad(50),
        expert=((0.1149445, 5.0), (-0.41102535, 4.99991846)),
        amateur=((-0.63533336, 5.0), (-1.0, 4.99997711)),
    ),
}


def robot_name(env_name: str | None) -> str | None:
    """The D4MORL task that a name means, with or without prefix and version. MO-Hopper alone is v2."""
    bare = (env_name or "").removeprefix("fairdice/")
    return next((name for name in (bare, f"{bare}-v2") if name in ROBOTS), None)


def d4morl_task(name: str, quality: str | None) -> Task:
    """The task, scored on the published range of the expert files or, for that quality, of the amateur ones."""
    robot = ROBOTS[name]
    ranges = robot.amateur if quality == "amateur" else robot.expert
    return Task(
        observation_shape=(robot.observation_size,),
        actions=ActionSpace(low=tuple(-bound for bound in robot.action_bound), high=robot.action_bound),
        objectives=robot.objectives,
        env_name=f"fairdice/{name}",
        quality=quality,
        reward_offset=tuple(low for low, _ in ranges),
        reward_scale=tuple(high - low + 1e-8 for low, high in ranges),
    )


def official_file(name: str, quality: str | None, preference_dist: str | None) -> str:
    """The path of an official dataset below the data folder."""
    if quality not in (None, "expert", "amateur"):
        raise InputError(f"D4MORL's files have --quality expert or amateur, not {quality!r}.")
    return f"{name}/{name}_50000_{quality or 'expert'}_{preference_dist or 'uniform'}.pkl"
