"""The single figures that describe a policy's outcomes, whether a simulator or an estimator gave those."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.data.task import Task
from fairdice.welfare.catalogue import make_welfare
from fairdice.welfare.indices import nash_welfare
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare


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


def _from_reference(returns: np.ndarray, task: Task) -> np.ndarray:
    return (
        returns - (np.nan_to_num(np.array(task.measuring.reference, float)) if task.measuring.reference else 0)
    ) / task.measuring.unit


def on_declared_scale(returns: np.ndarray, lengths: np.ndarray, task: Task) -> np.ndarray:
    """(..., counted) from (..., K) raw returns. The user's reference points and units replace the task's own."""
    if task.measuring.unit and not task.compared_groups:
        return _from_reference(returns[..., task.counted], task)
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


def _compared_returns(outcomes: Outcomes, task: Task) -> np.ndarray:
    """(..., G counted). Under `--fair_across`, the `outcomes`' last leading axis is the group."""
    if not task.compared_groups:
        return on_declared_scale(outcomes.returns, outcomes.lengths, task)
    flat = (*outcomes.returns.shape[:-2], -1)
    if task.measuring.unit:
        return _from_reference(outcomes.returns[..., task.counted].reshape(flat), task)
    return on_declared_scale(outcomes.returns, outcomes.lengths, task).reshape(flat)


def _welfare_of(returns: np.ndarray, terms: Terms, task: Task) -> tuple[Welfare, np.ndarray]:
    """Over the objectives with a positive preference, and their k."""
    preference = np.resize(terms.preference or 1.0, returns.shape[-1])
    counted = preference > 0
    alpha = terms.alpha if counted.sum() > 1 else 0.0  # one objective needs no fairness
    chosen = make_welfare(terms.welfare, alpha, preference[counted], gini_weights=terms.gini_weights)
    if chosen.positive_only and alpha and task.measuring.cost_reference:
        returns = returns - task.measuring.cost_reference
    return chosen, returns[..., counted]


def _where_defined(values: np.ndarray, k: np.ndarray, chosen: Welfare) -> np.ndarray:
    defined = (k >= 0) if chosen.alpha < 1 else (k > 0)
    return np.where(defined | (not (chosen.positive_only and chosen.alpha)), values, -np.inf)


@np.errstate(all="ignore")
def welfare(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    """What `terms` name: for the alpha-fair family, sum_i p_i u(J_i)."""
    chosen, k = _welfare_of(_compared_returns(outcomes, task), terms, task)
    return _where_defined(chosen.of(k)[..., None], k, chosen).min(axis=-1)


@np.errstate(all="ignore")
def episode_utilities(outcomes: Outcomes, terms: Terms, task: Task) -> np.ndarray:
    """Of (E, ...) episodes: (E, 1) their welfare or, if `--across_welfare` compares those, each objective's utility."""
    apart = terms.across_welfare and not task.compared_groups
    costs = task.measuring.cost_reference * (not task.compared_groups)
    task = task.replace(measuring=dataclasses.replace(task.measuring, across=None, cost_reference=costs))
    chosen, k = _welfare_of(_compared_returns(outcomes, task), terms, task)
    if apart and isinstance(chosen, Separable):
        return _where_defined(chosen.terms(k), k, chosen)
    return welfare(outcomes, terms, task)[:, None]


MEASURES: dict[str, Measure] = {
    "value_within_log": discounted_value,
    "total_return": total_return,
    "welfare": welfare,
}
"""Offline evidence gives each for the policy and its references, with its gain and intervals."""
