"""For code that runs both on NumPy's float64 and under JAX's `jit`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # NumPy's or JAX's


def namespace(array: Array) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def one_hot(index: Array, count: int) -> Array:
    return 1.0 * (index[:, None] == np.arange(count)[None])
