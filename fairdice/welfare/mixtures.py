"""The best mixture policy (Vamplew et al., 2009): one of several policies is drawn at an episode's start."""

import numpy as np

from fairdice.welfare.welfare import Welfare

_ROUNDS = 300
_STEP_LENGTHS = np.append(0, np.geomspace(1e-4, 1, 60))


def best_mixture(returns: np.ndarray, welfare: Welfare) -> np.ndarray:
    """(n,) chances for the rows of (n, K) returns that maximise the welfare of their mean, by Frank-Wolfe steps."""
    chances = 1.0 * (np.arange(len(returns)) == welfare.value(returns).argmax())
    for _ in range(_ROUNDS):
        mean = chances @ returns
        best = (returns @ welfare.gradient(mean)).argmax()
        length = _STEP_LENGTHS[welfare.value(mean + np.outer(_STEP_LENGTHS, returns[best] - mean)).argmax()]
        if not length:
            break
        chances *= 1 - length
        chances[best] += length
    return chances
