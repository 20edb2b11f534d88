"""What each step was really followed by: Monte Carlo advantages (Williams, 1992).

They are noisier than TD errors, but trust no value function. So they hold where the observation hides a slow state.
"""

import numpy as np

from fairdice.data.store import LONG
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.maths.sums import sums_to_go
from fairdice.models.features import linear
from fairdice.models.least_squares import LeastSquares, predictions
from fairdice.transforms.accrued import accrued_features

_PERIODS = 10
_ROUNDING = 1.01  # of a stored gamma's horizon


def follows_long(log: Transitions) -> bool:
    """Not if a few long episodes were cut into short pieces. An episode's last row may lack its successor."""
    return log.long and np.diff(log.starts).mean() + 1 >= LONG


def real_advantages(log: Transitions, rewards: np.ndarray, gamma: float, seed: int) -> np.ndarray:
    """(N, K) the sum of `rewards` to the episode's end, less what other episodes expect from that state and time.

    A gamma whose horizon covers the episodes stands for their whole returns, so it discounts nothing here.
    """
    covers = (1 - gamma) * np.diff(log.starts).mean() <= _ROUNDING
    left = sums_to_go(rewards.astype(np.float64), log.starts, 1.0 if covers else gamma)
    step = np.arange(len(left)) - log.starts[log.episode]
    period = np.searchsorted(np.quantile(step, np.arange(1, _PERIODS) / _PERIODS), step)
    terms = np.hstack([linear(log.x)(log.x), accrued_features(log.reward, log.starts)[1]])
    fold = log.folds(seed)
    usual = np.empty_like(left)
    for held in (fold == number for number in np.unique(fold)):
        usual[held] = predictions(terms[held], LeastSquares(terms, period, _PERIODS, ~held)(left), period[held])
    return left - usual
