"""Mechanisms that change from step to step, as when the level acts once after intake, or more each year."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.counterfactual.likelihood import second_order
from fairdice.maths.arrays import Array, distinct_rows, namespace
from fairdice.maths.solving import residuals, solved
from fairdice.networks.saved import Saved

_GROWTH = 1.4  # from one knot to the next
_COVERED = 0.9  # of the steps; later ones are too few to differ
_MOST_TERMS = 100
_FALSE_ALARMS = 0.01


class Timing(Saved):
    """The step as inputs of the mechanisms: a linear spline, for everyone alike or also for each level."""

    kind = "timing"
    spline: Array
    """(T, B) at each step. The last row holds from then on."""
    codes: Array
    """(L, Q) what it is multiplied by at each level."""

    def __call__(self, level: Array, time: Array) -> Array:
        spline = self.spline[namespace(time).minimum(time, len(self.spline) - 1)]
        return (self.codes[level][:, :, None] * spline[:, None]).reshape(len(time), -1)


class NextStates(NamedTuple):
    y: np.ndarray  # (N, d)
    seen: np.ndarray  # (N, d)
    numbers: np.ndarray
    """(d,) the entries that have a spread of their own. A category's follows from its mean."""


def find_timing(
    x: np.ndarray, leading: int, following: NextStates, codes: np.ndarray, level: np.ndarray, time: np.ndarray
) -> Timing | None:
    """None unless the (N,) `time` adds to what (N, D) inputs `x` say of some entry of the `following` state."""
    if not (last := int(np.quantile(time, _COVERED))):
        return None
    knots = [0]
    while knots[-1] < last:
        knots.append(min(max(knots[-1] + 1, round(_GROWTH * knots[-1])), last))
    spline = np.column_stack([np.interp(np.arange(last + 1), knots, own) for own in np.eye(len(knots))[:-1]])
    alike = Timing(spline, np.ones((len(codes), 1)))
    known = second_order(x, leading, min(_MOST_TERMS, len(x) // 10))(x)
    shared = alike(level, time)
    if _adds(np.hstack([known, shared]), Timing(spline, codes)(level, time), following):
        return Timing(spline, np.hstack([alike.codes, codes]))
    return alike if _adds(known, shared, following) else None


def _adds(known: np.ndarray, further: np.ndarray, following: NextStates) -> bool:
    """By a score test for the mean and the spread of each entry, which lets the noise differ between rows."""
    y, seen, numbers = following
    level = _FALSE_ALARMS / (len(numbers) + numbers.sum())
    pattern = distinct_rows(seen.T)  # entries that go missing together share a fit
    for own in pattern == np.unique(pattern)[:, None]:
        mask = seen[:, own.argmax()]
        both = _left(known[mask], np.hstack([further, y[:, own]])[mask])
        terms, errors = np.hsplit(both, [further.shape[1]])
        for error in np.hstack([errors, _left(known[mask], np.abs(errors[:, numbers[own]]))]).T:
            scores = terms * error[:, None]
            weights, freedom = solved(scores, np.ones(len(scores)))
            if special.chdtrc(max(freedom, 1), scores.sum(axis=0) @ weights) < level:
                return True
    return False


def _left(known: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What least squares leaves of each column. It is 0 if that is only rounding."""
    left = residuals(known, y)
    return left * (np.sum(left**2, axis=0) > 1e-8 * np.sum(y**2, axis=0))
