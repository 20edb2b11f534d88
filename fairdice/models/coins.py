"""Entries of the state that have few values. A Gaussian would blur them into states that never occur."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.data.store import Store
from fairdice.maths.arrays import Array
from fairdice.models.inputs import moved_entries

_MOST_VALUES = 64
_TRIED_ROWS = 20_000


class Coins(NamedTuple):
    """An entry with two values is tossed. Neighbours that are never up together, as a column's categories, are one die.

    An entry with a few more, such as the hour or a code, takes the nearest. Not if actions move it, since a policy
    could take it beyond them.
    """

    down: Array
    """(D,) the lower value, and NaN for an entry that is no coin."""
    up: Array
    die: Array
    """(D,) the first entry of each one's die."""
    sure: Array
    """(D,) whether some entry of that die is always up."""
    coded: Array
    """(C,) the entries that take the nearest value."""
    values: Array
    """(C, V) theirs, with repeats."""

    @classmethod
    def of(cls, store: Store) -> "Coins | None":
        """On the learner's scale."""
        data = store.to_dataset()
        x = np.vstack([data.observations, data.extra_observations])
        rows = np.flatnonzero(data.complete & ~data.terminals)[:_TRIED_ROWS]
        values = [_some_values(column) for column in x.T]
        counts = np.array([len(own) for own in values])
        few = (counts > 2) & (counts <= _MOST_VALUES)
        coded = np.flatnonzero(few & ~moved_entries(data, rows) if few.any() and len(rows) else [])
        if not ((flags := counts == 2).any() or len(coded)):
            return None
        down, up = np.where(flags, [x.min(axis=0), x.max(axis=0)], np.nan)
        each = np.array([np.resize(values[entry], _MOST_VALUES) for entry in coded]).reshape(-1, _MOST_VALUES)
        return jax.device_put(cls(down, up, *_dice(x == up, flags), coded, each))

    def tossed(self, states: jax.Array, means: jax.Array, luck: jax.Array) -> jax.Array:
        """(n, D) `states`, whose coins are drawn with these `means` by uniform `luck`."""
        down = self.down[None]
        up = self.up[None]
        chances = jnp.nan_to_num((jax.lax.stop_gradient(means) - down) / (up - down)).clip(0, 1)
        together = 1.0 * (self.die[:, None] == self.die[None])
        total = chances @ together
        drawn = luck[:, self.die] * jnp.where(self.sure[None], total, jnp.maximum(total, 1))
        is_up = (chances @ jnp.triu(together, 1) <= drawn) & (drawn < chances @ jnp.triu(together))
        nearest = jnp.abs(states[:, self.coded, None] - self.values[None]).argmin(axis=2)
        states = states.at[:, self.coded].set(jnp.take_along_axis(self.values.T, nearest, axis=0))
        return jnp.where(jnp.isnan(down), states, jnp.where(is_up, up, down))


def _some_values(column: np.ndarray) -> np.ndarray:
    """All of its distinct values, unless its first rows have too many already."""
    first = np.unique(column[:_TRIED_ROWS])
    return first if len(first) > _MOST_VALUES else np.unique(column)


def _dice(raised: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`die` and `sure`, from where the (D,) `flags` are (N, D) `raised`."""
    die = np.arange(len(flags))
    sure = np.zeros(len(flags), bool)
    taken = np.ones(len(raised), bool)
    for entry in np.flatnonzero(flags):
        joins = entry > 0 and flags[entry - 1] and not (taken & raised[:, entry]).any()
        die[entry] = die[entry - 1] if joins else entry
        taken = raised[:, entry] | (joins & taken)
        sure[die == die[entry]] = taken.all()
    return die, sure
