"""Running episodes in a world. Evaluation and collection share this loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.envs.world import Act, Outcome, World

Progress = Callable[[float], None]
"""Told the share of the work that is done."""


class Step(NamedTuple):
    active: np.ndarray
    observation: np.ndarray
    action: np.ndarray
    outcome: Outcome


def roll_out(world: World, start: Callable[[], Act], seeds: Sequence[int]) -> Iterator[Step]:
    """One episode for each seed, a step of all of them at a time. `start` is called once they have begun."""
    observation = world.reset(seeds)
    action = None
    reward = None
    act = start()
    active = np.ones(len(seeds), bool)
    while active.any():
        action = act(observation, action, reward)
        outcome = world.step(action, active)
        yield Step(active, observation, action, outcome)
        observation = outcome.observation
        reward = outcome.reward
        active = active & ~outcome.terminated & ~outcome.truncated


def groups_of(episodes: int, world: World, progress: Progress | None) -> Iterator[range]:
    """The episodes in groups that the world runs at once."""
    for first in range(0, episodes, world.width):
        group = range(first, min(first + world.width, episodes))
        yield group
        if progress:
            progress(group.stop / episodes)
