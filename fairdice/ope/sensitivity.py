"""How strong a hidden confounder would have to be to erase a gain.

In the marginal sensitivity model (Tan, 2006), something unrecorded multiplies the odds of each logged decision by up
to L, either way. The true weight 1 / b is then 1 + (1 / b - 1) l, with l between 1 / L and L and averaging 1. The worst
case gives L to the share 1 / (L + 1) of the steps with the lowest errors, and 1 / L to the rest (Dorn and Guo, 2023).

The errors are ranked over all states together, which can only make the worst case worse. Over several steps the
confounder acts afresh at each, and the effects are summed.
"""

import numpy as np

from fairdice.ope.estimator import Reweighting

STRONGEST = 100.0
_ODDS = np.geomspace(1, STRONGEST, 400)


def erasing_odds(steps: Reweighting, gains: np.ndarray, episodes: int) -> np.ndarray:
    """(K, n) the least L that could bring each of (K, n) gains in mean return to 0. Infinite beyond `STRONGEST`."""
    exposed = np.maximum(steps.weight, 0) * (1 - steps.propensity) / episodes
    found = np.full(gains.shape, np.inf)
    for errors, own, odds in zip(steps.error.T, gains, found, strict=True):
        order = np.argsort(errors)
        shares = np.append(0, np.cumsum(exposed[order]))
        centred = errors[order] - exposed @ errors / max(shares[-1], 1e-300)
        lowest = -np.append(0, np.cumsum(exposed[order] * centred))
        for side, share in ((own > 0, 1 / (_ODDS + 1)), (own < 0, _ODDS / (_ODDS + 1))):
            reach = (_ODDS - 1 / _ODDS) * np.interp(share * shares[-1], shares, lowest)
            odds[side] = np.interp(np.abs(own[side]), np.maximum.accumulate(reach), _ODDS, right=np.inf)
    return np.where(np.isnan(gains), np.nan, np.where(gains == 0, 1, found))
