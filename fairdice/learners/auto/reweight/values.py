"""The logged practice's own value V, and each step's surprise: delta = r + gamma (1 - terminal) V(s') - V(s)."""

import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.learners.auto.reweight.table import Table
from fairdice.maths.sums import sums_to_go
from fairdice.models.features import hidden_units, linear
from fairdice.models.fitting import HELD_SHARE, lots, simplest_good
from fairdice.models.neural import train_network
from fairdice.transforms.standing import standings

_FEWEST_ROWS = 200
_NEURAL_MARGIN = 2.0
_ROUNDING = 1e-7


class LinearValue:
    """A V that is linear in the state, by least-squares temporal differences."""

    def __init__(self, table: Table, gamma: float) -> None:
        self._features = linear(table.x)
        self._starts = table.starts[:-1]
        self._now = self._features(table.x)
        self._flow = gamma * ~table.terminal[:, None] * self._features(table.next_x) - self._now
        self._inverse = np.linalg.pinv(self._now.T @ self._flow, 1e-9)

    def surprises(self, rewards: np.ndarray, doubted: np.ndarray | None = None) -> np.ndarray:
        """(N, K) for any (N, K) rewards. The slopes on the (D,) `doubted` entries are shrunk by their evidence."""
        slopes = self._inverse @ (self._now.T @ rewards)
        delta = rewards - self._flow @ slopes
        if doubted is None or not doubted.any():
            return delta
        own = np.append(False, doubted)[self._features.terms[:, 0]]
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(self._flow[:, own].T)))
        # In these coordinates a slope counts by how far it moves one step's surprise.
        moves = (directions * np.sqrt(np.maximum(variances, 0)))[:, variances > 1e-9 * variances.max()]
        chance = 2 + 2 * np.log(1 + moves.shape[1])  # about the largest z^2 that luck gives
        for slope, column in zip(slopes.T, delta.T, strict=True):
            errors = np.add.reduceat(self._now * column[:, None], self._starts) @ self._inverse.T  # of each episode
            episodes, sizes, axes = np.linalg.svd(errors[:, own] @ moves, full_matrices=False)
            z = np.divide(axes @ (slope[own] @ moves), sizes, out=0 * sizes, where=sizes > 1e-9 * sizes[0])
            column += self._flow @ (errors.T @ episodes @ (z * chance / np.maximum(z**2, chance)))
        return delta


def surprises(table: Table, rewards: np.ndarray, config: AutoConfig, doubted: np.ndarray, seed: int) -> np.ndarray:
    """`LinearValue`'s, after a network has learned what that leaves of the returns that followed.

    It is kept if on held-out episodes it helps clearly, or much. With `history` it also sees how the episode has gone,
    which reveals slow effects that one observation hardly shows.
    """
    gamma = config.gamma
    delta = LinearValue(table, gamma).surprises(rewards, doubted)
    held = lots(table.episode, seed) < HELD_SHARE
    lasts = table.starts[1:] - 1
    if not gamma or len(delta) < _FEWEST_ROWS or held.all() or len(lasts) == len(delta):
        return delta
    left = sums_to_go(delta, table.starts, gamma)
    x = linear(table.x).standardise(table.x)
    x = np.hstack([x, standings(table.reward, table.starts)[1]]) if config.history else x
    # Where the linear value is exact, as for a constant reward, only rounding is left. Standardised, it would pass
    # for a signal, and the CPU would decide whether the network is kept.
    left[:, np.abs(delta).max(axis=0) <= _ROUNDING * np.abs(rewards).max(axis=0)] = 0
    spread = left.std(axis=0) + 1e-12
    *hidden, (weights, bias) = train_network(x, np.zeros(len(x), int), left / spread, held, seed)
    more = (hidden_units(hidden, x) @ weights + bias) * spread
    errors = np.sum(np.square(np.stack([left[held], (left - more)[held]]) / spread), axis=2)
    much = errors[1].sum() < (1 - config.value_cut) * errors[0].sum()
    if not simplest_good(errors, table.episode[held], _NEURAL_MARGIN / (1 + much)):
        return delta
    following = np.roll(more, -1, axis=0)
    following[lasts] = 0  # past the log's last step, the linear value stands alone
    return delta + gamma * following - more
