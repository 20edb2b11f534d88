"""How often a policy and the log take each action, at the logged states. These need no model."""

from collections.abc import Sequence

import numpy as np

from fairdice.maths.arrays import one_hot, sums_by
from fairdice.maths.intervals import t_factor
from fairdice.ope.estimator import Target
from fairdice.ope.log import Part
from fairdice.ope.uncertainty import Figure


def decision_rates(
    targets: Sequence[Target], parts: Sequence[Part], whole: Part, members: np.ndarray
) -> dict[str, Figure]:
    """Each target decides in its own part. `members` is (G, E)."""
    logged = one_hot(whole.data.actions, whole.data.task.actions.size)
    advice = np.empty(logged.shape)
    for target, part in zip(targets, parts, strict=True):
        assert target.probabilities is not None
        advice[np.searchsorted(whole.rows, part.rows)] = target.probabilities[part.line.steps]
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
