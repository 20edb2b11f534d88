"""The level behind an entry that actions move, and whose readings are noisy, such as a blood pressure.

A high reading is partly noise, so the next is lower: regression dilution (Spearman, 1904). An action's effect then
seems to fade far sooner than it does. Earlier readings and actions tell the level, as in a steady Kalman filter
(Muth, 1960). With it, a chain can follow such an effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.arrays import distinct_rows, recur
from fairdice.maths.f_tests import adds_nothing
from fairdice.maths.solving import solved
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.directions import along_directions
from fairdice.models.features import linear
from fairdice.models.inputs import action_numbers

_DECAYS = (0.3, 0.6, 0.8, 0.92)
_FALSE_ALARMS = 1e-3
_MAY_MOVE = 0.05  # the level of a test; a small effect on a lasting level adds up
_MOST_ROWS = 20_000
_MOST_INPUTS = 150


class Level(NamedTuple):
    """What an episode's past adds to the forecast of an entry's next reading."""

    values: np.ndarray  # (R,)
    z: float
    """Of the earlier readings' weight."""
    unexplained: float
    """The share of the variance of the entry's changes that is still left."""
    unmoved: float = 0.0
    """The p-value of the test that no action moves the entry."""


def hidden_levels(data: Dataset, line: Timeline) -> dict[int, Level]:
    """By entry, at the R states of the timeline, which lack no value. States that recur are taken as exact."""
    steps = np.flatnonzero(line.continued & ~data.terminals)[:_MOST_ROWS]
    at = line.steps[steps]
    if not data.times[steps].any() or line.states.shape[1] + data.task.actions.size > _MOST_INPUTS:
        return {}
    if recur(distinct_rows(data.observations), data.episode_of):
        return {}
    x = linear(line.states).standardise(line.states)
    actions = np.zeros((len(x), action_numbers(data).shape[1]))
    actions[line.steps] = action_numbers(data) - action_numbers(data).mean(axis=0)
    state = np.column_stack([x[at], np.ones(len(at))])
    unmoved = adds_nothing(state, actions[at], x[at + 1] - x[at])
    graded = ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)  # a flag is no reading
    if not len(moved := np.flatnonzero(graded & (unmoved < _MAY_MOVE))):
        return {}
    told = np.hstack([x[at], actions[at]])
    known = np.column_stack([np.ones(len(at)), along_directions(told, told.shape[1])]) / np.sqrt(len(at))
    tried = [_levels(x[:, moved], actions, known, at, line.starts, decay) for decay in _DECAYS]
    best = (min(own, key=lambda level: level.unexplained) for own in zip(*tried, strict=True))
    least = -special.ndtri(_FALSE_ALARMS / len(moved))
    found = zip(moved.tolist(), best, strict=True)
    return {entry: level._replace(unmoved=unmoved[entry]) for entry, level in found if level.z > least}


def _levels(
    readings: np.ndarray, actions: np.ndarray, known: np.ndarray, at: np.ndarray, starts: np.ndarray, decay: float
) -> Iterator[Level]:
    """For each column of the (R, C) `readings`, from its fading mean and the earlier actions' fading sum.

    `known` is an orthonormal basis of what the state and the action tell at the rows `at`.
    """
    count = readings.shape[1]
    sums = sums_so_far(np.column_stack([np.ones(len(readings)), readings, actions]), starts, decay)
    means = sums[:, 1 : 1 + count] / sums[:, :1]
    given = step_before(sums[:, 1 + count :], starts)
    changes = readings[at + 1] - readings[at]
    left = np.hstack([changes, means[at], given[at]])
    left -= known @ (known.T @ left)
    by_actions = solved(left[:, 2 * count :], left[:, : 2 * count]).weights
    errors, news = np.hsplit(left[:, : 2 * count] - left[:, 2 * count :] @ by_actions, 2)
    slopes = np.sum(news * errors, axis=0) / (np.sum(news**2, axis=0) + 1e-18 * len(at))
    values = slopes * means + given @ (by_actions[:, :count] - slopes * by_actions[:, count:])
    scores = news * left[:, :count]
    z = scores.sum(axis=0) / (np.linalg.norm(scores, axis=0) + 1e-9 * len(at))
    unexplained = np.var(errors - slopes * news, axis=0) / (changes.var(axis=0) + 1e-12)
    return map(Level, values.T, z, unexplained)
