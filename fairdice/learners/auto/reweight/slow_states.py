"""Entries of the state that change slowly. A policy can carry them far, and a log says little about their worth."""

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.reweight.td_errors import Lstd
from fairdice.learners.auto.reweight.transitions import Transitions


def slow_entries(log: Transitions, config: AutoConfig) -> np.ndarray:
    """(D,) true for those. A two-valued entry is not one, since a linear value describes it exactly."""
    x = log.x
    goes_on = ~log.terminal
    change = goes_on @ np.square(log.next_x - x) / max(goes_on.sum(), 1)
    graded = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
    return graded & (change > 0) & (change * config.slow_steps < 2 * x.var(axis=0))


def drifts_out_of_support(log: Transitions, slow: np.ndarray, ratios: np.ndarray, config: AutoConfig) -> np.ndarray:
    """Whether each policy would carry a slow entry's mean to where the log seldom is.

    (N, policies) `ratios` are pi / b at the logged actions. The drift is E[(ratio - 1) delta], with that entry as the
    reward.
    """
    x = log.x[:, slow]
    drift = (ratios - 1).T @ Lstd(log, config.gamma).td_errors(x) / len(x)
    low, high = np.quantile(x, [config.slow_tail, 1 - config.slow_tail], axis=0) - x.mean(axis=0)
    harmless = config.harmless_drift * x.std(axis=0)
    return ((drift < np.minimum(low, -harmless)) | (drift > np.maximum(high, harmless))).any(axis=1)
