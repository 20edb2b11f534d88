"""Gymnasium spaces in a `Task`'s terms. Environments and Minari datasets share these, so that their arrays agree."""

from typing import Any

import numpy as np
from gymnasium import spaces

from fairdice.base.errors import InputError
from fairdice.data.task import ActionSpace


def describe_actions(space: spaces.Space, owner: str) -> ActionSpace:
    if isinstance(space, spaces.Discrete):
        return ActionSpace(labels=tuple(range(int(space.start), int(space.start + space.n))))
    if isinstance(space, spaces.Box):
        return ActionSpace(low=tuple(map(float, space.low.flat)), high=tuple(map(float, space.high.flat)))
    raise InputError(f"{owner} has the action space {space}. Only Discrete and Box are supported.")


def flatten_observations(space: spaces.Space, batch: Any) -> np.ndarray:
    """A batch of observations as one array: a Box keeps its shape, Discrete is one-hot, and parts are joined."""
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        return np.asarray(batch).reshape(len(batch), *(space.shape or (1,)))
    if isinstance(space, spaces.Discrete):
        return (np.reshape(batch, (-1, 1)) == space.start + np.arange(space.n)[None]).astype(np.float32)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = sorted(space.keys()) if isinstance(space, spaces.Dict) else range(len(space))
        parts = [flatten_observations(space[key], batch[key]) for key in keys]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)
    raise InputError(f"The observation space {space} is not supported.")
