"""The scales that learners see a log on. Acting applies the same ones through `actors.wrappers`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.data.dataset import Dataset, blocks
from fairdice.data.task import ActionSpace


class Scaler(NamedTuple):
    """x -> (x - shift) * factor, for a batch of x."""

    shift: jax.Array | np.ndarray
    factor: jax.Array | np.ndarray

    def __call__(self, batch: jax.Array) -> jax.Array:
        lead = (None,) * (batch.ndim - self.shift.ndim)
        return (batch.astype(jnp.float32) - self.shift[lead]) * self.factor[lead]


def _scaler(shift: np.ndarray, spread: np.ndarray) -> Scaler:
    """An entry without spread maps to 0, so that a constant column is ignored whatever it holds later."""
    factor = np.divide(1, spread, out=np.zeros(spread.shape), where=spread > 1e-30)
    return Scaler(shift.astype(np.float32), factor.astype(np.float32))


def observation_scaler(observations: np.ndarray) -> Scaler:
    """Standardise each entry. Pixels lose their own mean, the background, and share one scale."""
    count = len(observations)
    mean = sum(observations[block].sum(axis=0, dtype=np.float64) for block in blocks(observations)) / count
    variance = sum(np.square(observations[block] - mean).sum(axis=0) for block in blocks(observations)) / count
    if observations.dtype == np.uint8 and observations.ndim > 2:
        return _scaler(np.asarray(mean), np.full(np.shape(mean), max(np.sqrt(np.mean(variance)), 1)))
    varies = observations.min(axis=0).astype(np.float32) != observations.max(axis=0).astype(np.float32)
    return _scaler(np.asarray(mean), np.sqrt(variance) * varies)


def action_scaler(space: ActionSpace) -> Scaler:
    """Map continuous bounds to [-1, 1]."""
    low = np.array(space.low)
    high = np.array(space.high)
    return _scaler((low + high) / 2, (high - low) / 2)


def reward_scaler(dataset: Dataset, normalize: bool | None) -> Scaler:
    """For the objectives that count. True: per-step min-max; False: raw; None: as the task declares, else raw."""
    counted = dataset.task.counted
    if normalize is None:
        offset, scale = dataset.task.declared_scale()
    elif normalize:
        offset = dataset.rewards.min(axis=0).astype(np.float64)
        scale = dataset.rewards.max(axis=0) - offset
    else:
        offset = np.zeros(dataset.rewards.shape[1])
        scale = np.ones(dataset.rewards.shape[1])
    return _scaler(offset[counted], scale[counted])
