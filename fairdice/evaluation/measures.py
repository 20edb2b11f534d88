"""The single figures that describe a policy's outcomes, whether a simulator or an estimator gave those."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.data.task import Task
from fairdice.welfare.indices import nash_welfare
from fairdice.welfare.welfare import welfare_class


class Outcomes(NamedTuple):
    """Means over episodes. Any axes may lead."""

    returns: np.ndarray
    """(..., K) undiscounted, over as many steps as episodes are followed for."""
    lengths: np.ndarray
    discounted: np.ndarray
    """The weighted reward over those steps."""
    endless: np.ndarray | float = np.nan
    """The same, if episodes went on until they really end."""
    endless_all_states: np.ndarray | float = np.nan
    """That, averaged over every logged state in place of the first ones."""

    def stacked(self) -> np.ndarray:
        """(..., K + 4)."""
        others = (np.broadcast_to(own, self.returns.shape[:-1])[..., None] for own in self[1:])
        return np.concatenate([self.returns, *others], axis=-1)

    @classmethod
    def of(cls, stacked: np.ndarray) -> "Outcomes":
        return cls(stacked[..., :-4], *np.moveaxis(stacked[..., -4:], -1, 0))


Measure = Callable[[Outcomes, Terms, Task], np.ndarray]
"""It never falls when a return rises. Where it is undefined, it is not finite."""


def on_declared_scale(returns: np.ndarray, lengths: np.ndarray, task: Task) -> np.ndarray:
    """(..., counted) from (..., K) raw returns."""
    offset, scale = task.declared_scale()
    return ((returns - lengths[..., None] * offset) / scale)[..., task.counted]


def objective_weights(terms: Terms, task: Task) -> np.ndarray:
    """(K,) the preference, and 0 for an objective that does not count."""
    weights = np.zeros(len(task.objectives))
    weights[task.counted] = terms.preference or 1
    return weights


def discounted_value(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    return outcomes.discounted


def total_return(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    """The plain sum, which no discount or preference changes."""
    return outcomes.returns[..., task.counted].sum(axis=-1)


def weighted_return(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    return outcomes.returns @ objective_weights(terms, task)


def nsw_of_mean(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    return nash_welfare(on_declared_scale(outcomes.returns, outcomes.lengths, task))


def welfare(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    """sum_i p_i u(J_i), with the u of `terms`. One objective needs no fairness, so u(J) = J."""
    preference = objective_weights(terms, task)[task.counted]
    returns = on_declared_scale(outcomes.returns, outcomes.lengths, task)[..., preference > 0]
    preference = preference[preference > 0]
    if terms.alpha == 0 or len(preference) == 1:
        return returns @ preference
    chosen = welfare_class(terms.welfare)(terms.alpha, preference)
    with np.errstate(all="ignore"):
        found = chosen.value(returns)
    defined = (returns >= 0) if terms.alpha < 1 else (returns > 0)
    return np.where(defined.all(axis=-1) | (not chosen.positive_only), found, -np.inf)


MEASURES: dict[str, Measure] = {
    "value_within_log": discounted_value,
    "total_return": total_return,
    "welfare": welfare,
}
"""Offline evidence gives each for the policy and its references, with its gain and intervals."""
