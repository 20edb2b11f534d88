"""For code that runs both on NumPy's float64 and under JAX's `jit`."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # NumPy's or JAX's
_NEW_STATES = 0.05
_OWN_STATES = 0.5


def namespace(array: Array) -> ModuleType:
    return jnp if isinstance(array, jax.Array) else np


def full_precision() -> AbstractContextManager[object]:
    """GPUs and TPUs round the factors of a float32 product to 10 bits or to 7, unless they are told otherwise."""
    return jax.default_matmul_precision("highest")


def sigmoid(x: Array) -> Array:
    xp = namespace(x)
    return xp.exp(-xp.logaddexp(0, -x))


def one_hot(index: Array, count: int) -> Array:
    return 1.0 * (index[:, None] == np.arange(count)[None])


def sums_by(index: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, C) sums of the rows of (N, C) `values` that share an index."""
    return np.column_stack([np.zeros((count, 0)), *(np.bincount(index, column, count) for column in values.T)])


def row_keys(x: np.ndarray) -> np.ndarray:
    """(N,) the bytes of each row, which sort and compare as one value."""
    packed = np.ascontiguousarray(x + 0.0)  # so that -0 is 0
    return packed.view(f"V{packed.shape[1] * packed.itemsize}")[:, 0]


def distinct_rows(x: np.ndarray) -> np.ndarray:
    """(N,) a number from 0 for each row, the same for equal rows."""
    return np.unique(row_keys(x), return_inverse=True)[1]


def crossed(*numbers: np.ndarray) -> np.ndarray:
    """The `distinct_rows` of a few (N,) whole numbers from 0, several times as fast."""
    return np.unique(np.ravel_multi_index(numbers, [own.max() + 1 for own in numbers]), return_inverse=True)[1]


def recur(states: np.ndarray, episodes: np.ndarray) -> bool:
    """Whether a further step would seldom be in a state not seen yet (Good, 1953), and a further episode mostly not.

    A person's own profile repeats at each of their steps, but says nothing of the next person. Both are (N,) numbers.
    """
    visited = np.unique(states * (episodes.max() + 1) + episodes) // (episodes.max() + 1)
    own = np.bincount(visited)[states] == 1
    return bool(np.mean(np.bincount(states)[states] == 1) <= _NEW_STATES and own.mean() <= _OWN_STATES)


def cell_means(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(N, C) for each row, the mean of `values` over the rows with the same of (N,) `cells`. Those leave no gap."""
    return (sums_by(cells, values, cells.max() + 1) / np.bincount(cells)[:, None])[cells]
