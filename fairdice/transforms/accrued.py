"""Features of the return accrued so far (Roijers et al., 2018): an episode's age, and its returns against the usual."""

import jax
import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.maths.sums import returns_so_far
from fairdice.models.directions import main_directions
from fairdice.networks.saved import Saved

_HEAD_START = 0.01
_MOST_DIRECTIONS = 12
_LEAST_SHARE = 1e-4
_FITTED_ROWS = 50_000


class AccruedReturns(Saved):
    kind = "standing"
    head_start: Array
    """(K,) c, a hundredth of each objective's mean absolute return."""
    usual: Array  # (K,) reward of one step
    shift: Array  # (K + 2,)
    basis: Array  # (K + 2, C)

    def terms(self, so_far: Array, time: Array) -> Array:
        xp = namespace(so_far)
        age = time[:, None]
        own, usual = (xp.arcsinh(1 + returns / self.head_start[None]) for returns in (so_far, age * self.usual[None]))
        return xp.concatenate([own - usual, age, xp.log1p(age)], axis=1)

    def __call__(self, so_far: Array, time: Array) -> Array:
        """(n, C) from (n, K) returns after (n,) steps."""
        return (self.terms(so_far, time) - self.shift[None]) @ self.basis


def accrued_features(rewards: np.ndarray, starts: np.ndarray) -> tuple[AccruedReturns, np.ndarray]:
    """The description fitted to (N, K) rewards, and its (N, C) values before each row."""
    sizes = np.abs(np.add.reduceat(rewards, starts[:-1], dtype=np.float64)).mean(axis=0)
    rough = AccruedReturns(
        _HEAD_START * np.where(sizes > 0, sizes, 1), rewards.mean(axis=0, dtype=np.float64), None, None
    )
    rng = np.random.default_rng(0)
    share = _FITTED_ROWS / len(rewards)
    drawn = ((so_far, time, rng.random(len(time)) < share) for _, so_far, time in returns_so_far(rewards, starts))
    sample = np.vstack([rough.terms(so_far[own], time[own]) for so_far, time, own in drawn])
    shift, basis = main_directions(sample, _MOST_DIRECTIONS, _LEAST_SHARE)
    features = jax.tree.map(np.float32, rough.replace(shift=shift, basis=basis))
    return features, np.vstack([features(*where).astype(np.float32) for _, *where in returns_so_far(rewards, starts)])
