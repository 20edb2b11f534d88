"""A behaviour mode for each preference of a grid, from the same networks and the same learned model."""

import numpy as np

from fairdice.learners.auto.select.halving import learned_modes
from fairdice.learners.auto.select.penalties import penalised_returns
from fairdice.learners.auto.select.rollouts import Rollouts
from fairdice.maths.fronts import nearness

_KEPT = 3  # for each preference, after the first round


def front_modes(
    rollouts: Rollouts, episodes: np.ndarray, logged: np.ndarray, grid: np.ndarray, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode with the most under the (K,) weights `total`, then one for each of the `grid`; and their returns."""
    config = rollouts.config
    modes, sources = learned_modes(episodes, config)
    for kept, own in ((_KEPT, False), (1, True)):
        returns, weights = penalised_returns(rollouts, modes, sources[modes] if own else None, logged)
        means = (weights @ returns)[:, : len(total)]
        ranked = np.argsort(-np.column_stack([means @ total, nearness(means, grid)]), axis=0)[:kept]
        best = modes[ranked[0]]
        modes = np.unique(modes[ranked])
    noise = np.full(max(2, config.selection_rollouts // len(modes)), config.rollout_noise[0])
    return best, rollouts.play(modes, noise).returns.mean(axis=1)[np.searchsorted(modes, best)]
