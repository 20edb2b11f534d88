"""How often a policy and the log take each action, at the logged states. These need no model."""

from collections.abc import Sequence

import numpy as np

from fairdice.maths.arrays import one_hot, sums_by
from fairdice.maths.intervals import t_factor
from fairdice.ope.estimator import Target
from fairdice.ope.log import Part
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import Figure

_MOST_GROUPS = 60


def advice_of(targets: Sequence[Target], parts: Sequence[Part], whole: Part) -> np.ndarray:
    """(N, A) the chances at each step. Each target decides in its own part."""
    advice = np.empty((len(whole.rows), whole.data.task.actions.size))
    for target, part in zip(targets, parts, strict=True):
        assert target.probabilities is not None
        advice[np.searchsorted(whole.rows, part.rows)] = target.probabilities[part.line.steps]
    return advice


def decision_rates(advice: np.ndarray, whole: Part, members: np.ndarray) -> dict[str, Figure]:
    """`members` is (G, E)."""
    logged = one_hot(whole.data.actions, whole.data.task.actions.size)
    changed = 1 - np.sum(advice * logged, axis=1, keepdims=True)
    shares = {"action_rates": advice, "logged_action_rates": logged, "changed": changed}
    return {
        name: Figure(*np.stack([_share(whole.sums(values), whole, own) for own in members], axis=1))
        for name, values in shares.items()
    }


def _share(counts: np.ndarray, whole: Part, member: np.ndarray) -> np.ndarray:
    """(3, D) shares of the members' decisions from (E, D) counts, and the ends of their intervals over clusters."""
    lengths = whole.data.lengths[member]
    units = np.unique(whole.data.units[member], return_inverse=True)[1]
    share = counts[member].sum(axis=0) / lengths.sum()
    size = units.max() + 1
    deviations = sums_by(units, counts[member] - np.outer(lengths, share), size)
    half = t_factor(size) * np.sqrt(size / max(size - 1, 1)) * np.linalg.norm(deviations, axis=0) / lengths.sum()
    return np.clip([share, share - half, share + half], 0, 1)


def rate_gap(counts: np.ndarray, units: np.ndarray, group: np.ndarray, level: float = 0.95) -> Estimated:
    """The largest difference between two groups' rates of one action, from each episode's (E, A) counts.

    Its interval holds for all pairs and actions at once (Bonferroni). Each group gains a cluster that takes the action
    and one that does not, or a few people who agree would seem certain (Agresti and Caffo, 2000).
    """
    present = np.unique(group)
    if not 2 <= len(present) <= _MOST_GROUPS:
        return Estimated(np.nan, np.nan, np.nan)
    found = []
    for own in present:
        unit = np.unique(units[group == own], return_inverse=True)[1]
        sums = sums_by(unit, counts[group == own], unit.max() + 1)
        lengths = sums.sum(axis=1)
        padded = np.vstack([sums, np.outer([0, lengths.mean()], np.ones(sums.shape[1]))])
        sizes = np.append(lengths, [lengths.mean()] * 2)
        centre = padded.sum(axis=0) / sizes.sum()
        variance = np.sum((padded - np.outer(sizes, centre)) ** 2, axis=0) / sizes.sum() ** 2
        found.append([sums.sum(axis=0) / lengths.sum(), centre, variance])
    rates, centres, variances = np.swapaxes(found, 0, 1)
    first, second = np.triu_indices(len(present), 1)
    comparisons = len(first) * (counts.shape[1] if counts.shape[1] > 2 else 1)
    half = t_factor(units.max() + 2, 1 - (1 - level) / comparisons) * np.sqrt(variances[first] + variances[second])
    gaps = np.abs(centres[first] - centres[second])
    gap = np.abs(rates[first] - rates[second]).max().round(12)
    return Estimated(gap, np.clip((gaps - half).max(), 0, gap), np.clip((gaps + half).max(), gap, 1))
