"""Entries of the state that change slowly. A policy can carry them far, and a log says little about their worth."""

import numpy as np

from fairdice.learners.auto.reweight.table import Table
from fairdice.learners.auto.reweight.values import LinearValue

_SLOWEST = 100  # steps in which an entry forgets its value
_SELDOM = 0.02  # a share of the rows
_HARMLESS = 0.5  # standard deviations


def slow_entries(table: Table) -> np.ndarray:
    """(D,) true for those. A two-valued entry is not one, since a linear value describes it exactly."""
    x = table.x
    goes_on = ~table.terminal
    change = goes_on @ np.square(table.next_x - x) / max(goes_on.sum(), 1)
    between = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
    return between & (change > 0) & (change * _SLOWEST < 2 * x.var(axis=0))


def strays(table: Table, slow: np.ndarray, odds: np.ndarray, gamma: float) -> np.ndarray:
    """Whether each policy would carry a slow entry's mean to where the log seldom is.

    (N, policies) `odds` are how much likelier it makes each logged action. The drift is E[(odds - 1) delta], with that
    entry as the reward.
    """
    x = table.x[:, slow]
    drift = (odds - 1).T @ LinearValue(table, gamma).surprises(x) / len(x)
    low, high = np.quantile(x, [_SELDOM, 1 - _SELDOM], axis=0) - x.mean(axis=0)
    least = _HARMLESS * x.std(axis=0)
    return ((drift < np.minimum(low, -least)) | (drift > np.maximum(high, least))).any(axis=1)
