"""Gymnasium spaces in a `Task`'s terms. Environments and Minari datasets share these, so that their arrays agree."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from fairdice.base.errors import InputError
from fairdice.data.parts import Part, Path, join_parts
from fairdice.data.task import MOST_ACTIONS, ActionSpace

_LONGEST_TEXT = 4096
_LARGE = 2**20
_ARRAYS = spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete


def describe_actions(space: spaces.Space, owner: str) -> ActionSpace:
    if isinstance(space, spaces.Box):
        return ActionSpace(low=tuple(map(float, space.low.flat)), high=tuple(map(float, space.high.flat)))
    if isinstance(space, spaces.Discrete):
        choices = [range(int(space.start), int(space.start + space.n))]
    elif isinstance(space, spaces.MultiDiscrete):
        choices = [range(start, start + n) for start, n in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif isinstance(space, spaces.MultiBinary):
        choices = [range(2)] * math.prod(space.shape)
    else:
        raise InputError(
            f"{owner} has the action space {space}. Only Discrete, MultiDiscrete, MultiBinary and Box are supported."
        )
    if (count := math.prod(map(len, choices))) > MOST_ACTIONS:
        raise InputError(f"{owner} has {count:,} discrete actions, and the limit is {MOST_ACTIONS:,}.")
    if isinstance(space, spaces.Discrete):
        return ActionSpace(labels=tuple(choices[0]))
    return ActionSpace.of_vectors(list(itertools.product(*choices)))


def describe_observations(space: spaces.Space) -> tuple[Part, ...]:
    """Nothing for a space whose observations are arrays already."""
    return () if isinstance(space, _ARRAYS) else tuple(_parts(space, ()))


def _parts(space: spaces.Space, path: Path) -> Iterator[Part]:
    if isinstance(space, _ARRAYS):
        yield Part(path, space.shape or (1,))
    elif isinstance(space, spaces.Discrete):
        yield Part(path, (int(space.n),), "choice", int(space.start))
    elif isinstance(space, spaces.Text):
        if space.max_length > _LONGEST_TEXT:
            raise InputError(f"A Text observation may have {_LONGEST_TEXT:,} characters, not {space.max_length:,}.")
        yield Part(path, (space.max_length,), "text")
    elif isinstance(space, spaces.Dict):
        for key in sorted(space.keys()):
            yield from _parts(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, own in enumerate(space):
            yield from _parts(own, (*path, position))
    else:
        raise InputError(
            f"The observation space {space} is not supported. Gymnasium's FilterObservation can leave such a part out."
        )


def compact(array: np.ndarray) -> np.ndarray:
    """float32 for float64, unless that could round away the steps of a large value such as a time stamp."""
    return array.astype(np.float32 if array.dtype == np.float64 and not (np.abs(array) > _LARGE).any() else array.dtype)


def flatten_observations(space: spaces.Space, batch: Any) -> np.ndarray:
    """A batch of observations, or a list of them, as one array. A Box keeps its shape, and parts are joined."""
    if parts := describe_observations(space):
        return compact(join_parts(parts, batch).astype(np.float64))
    return np.asarray(batch).reshape(len(batch), *(space.shape or (1,)))
