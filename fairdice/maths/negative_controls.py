"""How much of an estimated gain a lasting confounder explains, from negative control outcomes (Lipsitch et al., 2010).

A gain is a sum of excess weights times errors, step by step. What lasts in a person, and drives both their decisions
and their outcomes, makes a step's weight go with the errors of their other steps as it does with its own.

Earlier errors also go with it if decisions react to them, and later ones if an effect comes late. Neither is
confounding, so only what both sides show counts. What the later side shows beyond that is an effect that comes late.
"""

import numpy as np

from fairdice.maths.arrays import sums_by
from fairdice.maths.sums import sums_so_far, sums_to_go

_UNSEEN = 2  # the errors lack what the actions of their own steps reveal of the confounder, taken to be up to half
_CLEAR = 2.33  # standard errors, which chance exceeds 2% of the time
_CLEAR_ON_BOTH = 1.5  # and on both sides at once, 1%


def other_errors(errors: np.ndarray, starts: np.ndarray, decay: float = 1.0) -> np.ndarray:
    """(N, 2, K) the sums of the (N, K) `errors` before and after each step of an episode, over their mean count.

    `starts` are the episodes' (E + 1,) first rows. Beyond the nearest, each further step counts `decay` times as much.
    """
    counted = np.column_stack([errors, np.ones(len(errors))])
    sides = np.zeros((len(errors), 2, counted.shape[1]))
    followed = np.setdiff1d(np.arange(len(errors)), starts[1:] - 1)
    sides[followed + 1, 0] = sums_so_far(counted, starts, decay)[followed]
    sides[followed, 1] = sums_to_go(counted, starts, decay)[followed + 1]
    return sides[:, :, :-1] / (sides[:, :, -1].mean() or 1)


def shown_by_both(sides: np.ndarray) -> np.ndarray:
    """(..., K) from (..., 2, K): the smaller of the two if their signs agree, and else 0."""
    return np.median(np.concatenate([sides, np.zeros_like(sides[..., :1, :])], axis=-2), axis=-2)


def possible_bias(controls: np.ndarray) -> np.ndarray:
    """(..., K) of a gain, from the (..., 2, K) gains that its weights show on the `other_errors`."""
    return _UNSEEN * shown_by_both(controls)


def confounded(controls: np.ndarray) -> bool:
    """Whether both sides clearly show a gain on some outcome. `controls` are people's (P, 2, K) sums."""
    z = controls.sum(axis=0) / (np.linalg.norm(controls, axis=0) + 1e-300)
    return bool(np.abs(shown_by_both(z)).max() > _CLEAR_ON_BOTH)


def late_gain(controls: np.ndarray) -> np.ndarray:
    """(K,) the gain that only later errors show, or 0 if that may be chance. `controls` are people's (P, 2, K) sums."""
    totals = controls.sum(axis=0)
    late = totals[1] - shown_by_both(totals)
    return late * (np.abs(late) > _CLEAR * np.linalg.norm(controls[:, 1], axis=0))


def shared_bias(excess: np.ndarray, errors: np.ndarray, steps: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(K,) of a gain, where the controls are the others in a person's cluster. It is 0 if that may be chance.

    Each of E episodes has its summed `excess` weight, its (E, K) summed `errors`, its `steps` and its cluster.
    """
    counted = np.column_stack([errors, steps])
    others = sums_by(units, counted, units.max() + 1)[units] - counted
    gains = sums_by(units, excess[:, None] * others[:, :-1] / np.maximum(others[:, -1:], 1), units.max() + 1)
    total = gains.sum(axis=0)
    return _UNSEEN * total / len(units) * (np.abs(total) > _CLEAR * np.linalg.norm(gains, axis=0))
