"""The logged practice's own value V, and each step's surprise: delta = r + gamma (1 - terminal) V(s') - V(s)."""

import numpy as np

from fairdice.data.standing import standings
from fairdice.maths.sums import sums_to_go
from fairdice.planning.table import Table
from fairdice.regression.fitting import HELD_SHARE, lots, simplest_good
from fairdice.regression.models import hidden_units, linear
from fairdice.regression.neural import train_network

_FEWEST_ROWS, _NEURAL_MARGIN = 200, 2.0


def surprises(table: Table, rewards: np.ndarray, gamma: float, history: bool, seed: int) -> np.ndarray:
    """(N, K) for any (N, K) rewards.

    V is linear in the state, by least-squares temporal differences. A network then learns what that leaves of the
    returns that followed, and is kept if it clearly helps on held-out episodes. With `history` it also sees how the
    episode has gone, which reveals slow effects that one observation hardly shows.
    """
    features = linear(table.x)
    now = features(table.x)
    flow = gamma * ~table.terminal[:, None] * features(table.next_x) - now
    delta = rewards - flow @ np.linalg.lstsq(now.T @ flow, now.T @ rewards, 1e-9)[0]
    held, lasts = lots(table.episode, seed) < HELD_SHARE, table.starts[1:] - 1
    if not gamma or len(delta) < _FEWEST_ROWS or held.all() or len(lasts) == len(delta):
        return delta
    left, x = sums_to_go(delta, table.starts, gamma), features.standardise(table.x)
    x = np.hstack([x, standings(table.reward, table.starts)[1]]) if history else x
    spread = left.std(axis=0) + 1e-12
    *hidden, (weights, bias) = train_network(x, np.zeros(len(x), int), left / spread, held, seed)
    more = (hidden_units(hidden, x) @ weights + bias) * spread
    errors = np.sum(np.square(np.stack([left[held], (left - more)[held]]) / spread), axis=2)
    if not simplest_good(errors, table.episode[held], _NEURAL_MARGIN):
        return delta
    following = np.roll(more, -1, axis=0)
    following[lasts] = 0  # past the log's last step, the linear value stands alone
    return delta + gamma * following - more
