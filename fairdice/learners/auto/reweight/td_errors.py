"""The behaviour policy's value V, and each step's TD error (Sutton, 1988): r + gamma (1 - terminal) V(s') - V(s)."""

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.maths.solving import solved
from fairdice.maths.sums import sums_to_go
from fairdice.models.features import linear, network_outputs
from fairdice.models.fitting import FEWEST_NEURAL_ROWS, HELD_SHARE, fold_positions, one_standard_error
from fairdice.models.neural import train_network
from fairdice.transforms.accrued import accrued_features

_ROUNDING = 1e-7


class Lstd:
    """A V that is linear in the state, by least-squares temporal differences (Bradtke and Barto, 1996)."""

    def __init__(self, log: Transitions, gamma: float) -> None:
        self._features = linear(log.x)
        self._starts = log.starts[:-1]
        self._now = self._features(log.x)
        self._flow = gamma * ~log.terminal[:, None] * self._features(log.next_x) - self._now
        self._inverse = solved(self._now.T @ self._flow, np.eye(self._now.shape[1]), 1e-9).weights

    def td_errors(self, rewards: np.ndarray, shrunk: np.ndarray | None = None) -> np.ndarray:
        """(N, K) for any (N, K) rewards.

        V's slopes on the (D,) `shrunk` entries are multiplied by max(0, 1 - c / z^2), as in the non-negative garrote
        (Breiman, 1995). z is a slope's size in standard errors over episodes.
        """
        slopes = self._inverse @ (self._now.T @ rewards)
        delta = rewards - self._flow @ slopes
        if shrunk is None or not shrunk.any():
            return delta
        own = np.append(False, shrunk)[self._features.terms[:, 0]]
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(self._flow[:, own].T)))
        # In these coordinates a slope counts by how far it moves one step's TD error.
        moves = (directions * np.sqrt(np.maximum(variances, 0)))[:, variances > 1e-9 * variances.max()]
        c = 2 + 2 * np.log(1 + moves.shape[1])  # about the largest z^2 that chance gives
        for slope, column in zip(slopes.T, delta.T, strict=True):
            errors = np.add.reduceat(self._now * column[:, None], self._starts) @ self._inverse.T  # of each episode
            episodes, sizes, axes = np.linalg.svd(errors[:, own] @ moves, full_matrices=False)
            z = np.divide(axes @ (slope[own] @ moves), sizes, out=0 * sizes, where=sizes > 1e-9 * sizes[0])
            column += self._flow @ (errors.T @ episodes @ (z * c / np.maximum(z**2, c)))
        return delta


def td_errors(log: Transitions, rewards: np.ndarray, config: AutoConfig, shrunk: np.ndarray, seed: int) -> np.ndarray:
    """`Lstd`'s, after a network has learned what that leaves of the returns that followed.

    It is kept if on held-out episodes it helps clearly, or much. With `history` it also sees the returns so far, which
    reveal slow effects that one observation hardly shows.
    """
    gamma = config.gamma
    delta = Lstd(log, gamma).td_errors(rewards, shrunk)
    held = fold_positions(log.unit, seed) < HELD_SHARE
    lasts = log.starts[1:] - 1
    if not gamma or len(delta) < FEWEST_NEURAL_ROWS or held.all() or len(lasts) == len(delta):
        return delta
    left = sums_to_go(delta, log.starts, gamma)
    x = linear(log.x).standardise(log.x)
    if config.history:
        x = np.hstack([x, accrued_features(log.reward, log.starts)[1]])
    # Where the linear value is exact, as for a constant reward, only rounding is left. Standardised, it would pass
    # for a signal, and the CPU would decide whether the network is kept.
    left[:, np.abs(delta).max(axis=0) <= _ROUNDING * np.abs(rewards).max(axis=0)] = 0
    spread = left.std(axis=0) + 1e-12
    more = network_outputs(train_network(x, np.zeros(len(x), int), left / spread, held, seed), x) * spread
    errors = np.sum(np.square(np.stack([left[held], (left - more)[held]]) / spread), axis=2)
    much = errors[1].sum() < (1 - config.value_cut) * errors[0].sum()
    if not one_standard_error(errors, log.unit[held], config.neural_value_z / (2 if much else 1)):
        return delta
    following = np.roll(more, -1, axis=0)
    following[lasts] = 0  # past the log's last step, the linear value stands alone
    return delta + gamma * following - more
