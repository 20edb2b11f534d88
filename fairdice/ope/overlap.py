"""Whether a log can answer: how many episodes an estimate rests on, and which figures the rewards allow at all."""

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.data.dataset import Dataset
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.ope.log import Log, Part

_CLEARLY = 4.0  # standard errors
_TOLERATED_MEAN = 0.25
_LEAST_REACH = 0.01  # of the logged steps


def leaves_support(share: float) -> str:
    return (
        f"The policy leaves the data's support: {share:.0%} of its decisions are actions that the log hardly shows in "
        "similar states."
    )


def _clearly_positive(values: np.ndarray, units: np.ndarray) -> bool:
    """Whether the mean of (N,) values is, with rows of one unit taken together."""
    deviations = np.bincount(units, values - values.mean())
    return bool(values.sum() > _CLEARLY * np.linalg.norm(deviations) + 1e-6 * len(values))


def weights_refusal(ratio: np.ndarray, part: Part) -> str | None:
    """With the right propensities, and a chance for all that the policy does, pi / b averages 1."""
    excess = ratio - 1
    units = part.data.units[part.data.episode_of]
    if abs(excess.mean()) <= _TOLERATED_MEAN or not _clearly_positive(np.sign(excess.mean()) * excess, units):
        return None
    cause = "The propensities are too small" if excess.mean() > 0 else "The log seldom does what the policy does"
    return f"{cause}: the weights pi / b average {ratio.mean():.2f}, and should average 1."


def reach_refusal(z: np.ndarray, occupancy: np.ndarray) -> str | None:
    """Whether the mean of the log's (N, D) whitened states under a policy's (N,) `occupancy` is beyond nearly all.

    Negative weights can reach any mean. They carry a trend on, and its errors do not show where it ends.
    """
    mean = occupancy @ z / occupancy.sum()
    if np.mean(z @ mean >= mean @ mean) >= _LEAST_REACH:
        return None
    return f"The policy takes the state beyond the log's: on average, farther than {1 - _LEAST_REACH:.0%} of its steps."


def propensity_refusal(log: Log) -> str | None:
    """True propensities predict the logged actions at least as well as any model of what came before them does."""
    data = log.data

    def contradicted(log: Log) -> bool:
        estimated = log.behaviour[np.arange(len(data)), data.actions]
        return _clearly_positive(np.log(estimated / log.propensities), data.units[data.episode_of])

    if data.propensities is None or not contradicted(log):
        return None
    if log.choices is not None and not contradicted(Log(log.raw, np.ones(data.episodes, bool), log.seed)):
        return (
            "The rule's column foretells the logged actions better than their propensities do, as it does if it keeps "
            "some of them. Those propensities cannot weigh such a rule, so leave --propensity_column out."
        )
    return (
        "The log contradicts its propensity column. That must hold the chance of the action that was taken in its row, "
        "which for the untreated is not the chance of treatment."
    )


def possible_range(log: Dataset, terms: Terms) -> np.ndarray:
    """(2, C) the least and the most stacked `Outcomes` that the logged rewards allow.

    What only a real end pays is paid once.
    """
    rewards = np.column_stack([log.rewards, np.ones(len(log))]).astype(np.float64)
    weights = objective_weights(terms, log.task)
    longest = int(log.lengths.max())
    ends = []
    for sign in (-1, 1):
        last = np.nanmax(sign * rewards, axis=0)
        ongoing = np.fmax.reduce(sign * rewards[~log.terminals], axis=0, initial=-np.inf)
        ongoing = np.where(np.isfinite(ongoing), ongoing, last if longest > 1 else 0)
        step = ongoing[:-1] @ weights
        final = last[:-1] @ weights
        lengths = np.array([longest] if log.lengths.min() == longest else [1, longest])
        totals = np.max(np.outer(lengths - 1, ongoing) + last, axis=0)
        fading = terms.gamma ** (lengths - 1)
        discounted = np.max(step * (1 - fading) / (1 - terms.gamma) + fading * final)
        for_ever = max(step / (1 - terms.gamma), final if log.terminated.any() else -np.inf)
        endless = (
            discounted if log.terminated.all() and longest == 1 else max(for_ever, discounted * log.terminated.all())
        )
        ends.append(sign * Outcomes(totals[:-1], totals[-1], discounted, endless, endless).stacked())
    return np.array(ends) + 0.0  # never -0
