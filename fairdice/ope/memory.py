"""What a chain must remember of an episode, where the state does not hold all that matters.

Earlier actions and returns can stand in for what is missing. But they also stand in for a person's lasting prognosis,
which no action changes, and a chain then takes that for an effect. An action's *surprise* cannot: it is the action less
its chance under the behaviour policy.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from fairdice.data.dataset import Dataset
from fairdice.maths.negative_controls import other_errors, shown_by_both
from fairdice.maths.solving import residuals
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.inputs import sums_by_person, z_by_person

_TESTED_DECAYS = (0.0, 0.8, 0.98, 1.0)
_FITTED_DECAYS = (0.0, 0.3, 0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 1.0)
_FALSE_ALARM = 0.01
Sides = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
"""What gives the `other_errors`."""


def delay_traces(data: Dataset, surprises: np.ndarray, errors: np.ndarray, sides: Sides = other_errors) -> np.ndarray:
    """(N, C) fading sums of the (N, A) `surprises` up to each step, if actions have later effects.

    They do if surprises go with the later (N, K) `errors` in rewards or ends, more than with the earlier ones. Each of
    a few decays is tested on what the sums so far leave. A test that fires adds the sum whose decay fits best, since
    one that fades too soon misses an effect's long tail. Their squares follow if the effect is `_curved`.
    """
    traces = surprises[:, :0]
    left = errors
    for decay in _TESTED_DECAYS:
        late = _foretell(data, surprises, sides(left, data.episode_starts, decay), late_only=True)
        switch = not decay and _switch(data, surprises, left)
        if late or switch:
            tried = (sums_so_far(surprises, data.episode_starts, own) for own in ([0.0] if switch else _FITTED_DECAYS))
            traces = min((np.hstack([traces, own]) for own in tried), key=lambda own: _unexplained(data, own, errors))
            left = residuals(step_before(traces, data.episode_starts), errors)
    return np.hstack([traces, traces**2]) if traces.size and _curved(data, traces, left) else traces


def _unexplained(data: Dataset, traces: np.ndarray, errors: np.ndarray) -> float:
    """The sum of each outcome's share."""
    left = residuals(step_before(traces, data.episode_starts), errors)
    return float(np.sum(left**2 / (np.sum(errors**2, axis=0) + 1e-300)))


def foretell_errors(data: Dataset, surprises: np.ndarray, errors: np.ndarray) -> bool:
    """Whether they go with later errors: by a late effect or, with no known propensities, by a confounder."""
    sides = (other_errors(errors, data.episode_starts, decay) for decay in _TESTED_DECAYS)
    late = (_foretell(data, surprises, own, data.propensities is not None) for own in sides)
    return any(late) or _switch(data, surprises, errors)


def _switch(data: Dataset, surprises: np.ndarray, errors: np.ndarray) -> bool:
    """Whether errors go with repeating the action before, as where a switch has a cost. No action alone shows that."""
    repeats = np.sum(surprises * step_before(surprises, data.episode_starts), axis=1)
    sums = sums_by_person(data, repeats[:, None] * errors)
    variance = np.maximum(np.sum(sums**2, axis=0), repeats @ repeats * np.mean(errors**2, axis=0))
    return _clear(np.abs(sums.sum(axis=0)) / (np.sqrt(variance) + 1e-300), 2 * len(_TESTED_DECAYS))


def _foretell(data: Dataset, surprises: np.ndarray, sides: np.ndarray, late_only: bool) -> bool:
    """By the (N, 2, K) `other_errors`. If `late_only`, what the earlier ones show too does not count."""
    sums = np.stack([sums_by_person(data, own[:, None, None] * sides) for own in surprises.T], axis=1)
    totals = sums.sum(axis=0)
    # The few rows of a rare action may all lack a rare outcome, and then show too little spread.
    pooled = np.outer(np.sum(surprises**2, axis=0), np.mean(sides[:, 1] ** 2, axis=0))
    variance = np.maximum(np.sum(sums[:, :, 1] ** 2, axis=0), pooled)
    z = (totals[:, 1] - late_only * shown_by_both(totals)) / (np.sqrt(variance) + 1e-300)
    return _clear(np.abs(z), 2 * len(_TESTED_DECAYS))


def _curved(data: Dataset, traces: np.ndarray, left: np.ndarray) -> bool:
    """Whether their squares go with the errors that they leave. A line would then overshoot beyond the log."""
    before = step_before(traces, data.episode_starts)
    squares = residuals(np.column_stack([before, np.ones(len(data))]), before**2)
    return _clear(np.abs(z_by_person(data, squares[:, :, None] * left[:, None])), 2)


def lasting_errors(data: Dataset, errors: np.ndarray) -> bool:
    """Whether an episode's (N, K) `errors` go together, as they do where the model misses some of a prognosis."""
    return _clear(z_by_person(data, errors * other_errors(errors, data.episode_starts)[:, 0]))


def _clear(z: np.ndarray, tries: int = 1) -> bool:
    """With Bonferroni's correction for so many `tries` at each."""
    return bool(z.max() > -special.ndtri(_FALSE_ALARM / (tries * z.size)))
