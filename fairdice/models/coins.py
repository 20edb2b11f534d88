"""Entries of the state that have two values. A Gaussian would blur them into states that never occur."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.data.store import Store
from fairdice.maths.arrays import Array


class Coins(NamedTuple):
    """Neighbours that are never up together, as the categories of one column, are tossed as one die."""

    down: Array
    """(D,) the lower value, and NaN for an entry that is no coin."""
    up: Array
    die: Array
    """(D,) the first entry of each one's die."""
    sure: Array
    """(D,) whether some entry of that die is always up."""

    @classmethod
    def of(cls, store: Store) -> "Coins | None":
        """On the learner's scale."""
        x = np.asarray(store.observations)
        ends = np.array([x.min(axis=0), x.max(axis=0)])
        raised = x == ends[1]
        flags = (raised ^ (x == ends[0])).all(axis=0)
        die = np.arange(len(flags))
        sure = np.zeros(len(flags), bool)
        taken = np.ones(len(x), bool)
        for entry in np.flatnonzero(flags):
            joins = entry > 0 and flags[entry - 1] and not (taken & raised[:, entry]).any()
            die[entry] = die[entry - 1] if joins else entry
            taken = raised[:, entry] | (joins & taken)
            sure[die == die[entry]] = taken.all()
        down, up = np.where(flags, store.observation_scaler(jnp.asarray(ends)), np.nan)
        return jax.device_put(cls(down, up, die, sure)) if flags.any() else None

    def tossed(self, states: jax.Array, means: jax.Array, luck: jax.Array) -> jax.Array:
        """(n, D) `states`, whose coins are drawn with these `means` by uniform `luck`."""
        down = self.down[None]
        up = self.up[None]
        chances = jnp.nan_to_num((jax.lax.stop_gradient(means) - down) / (up - down)).clip(0, 1)
        together = 1.0 * (self.die[:, None] == self.die[None])
        total = chances @ together
        drawn = luck[:, self.die] * jnp.where(self.sure[None], total, jnp.maximum(total, 1))
        is_up = (chances @ jnp.triu(together, 1) <= drawn) & (drawn < chances @ jnp.triu(together))
        return jnp.where(jnp.isnan(down), states, jnp.where(is_up, up, down))
