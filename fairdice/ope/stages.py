"""The part of a state that takes few values and changes, such as a place or a disease's stage.

Beside one graded column no state recurs, so there is no table of them. But a policy can still walk in circles among
the stages, and a chain that is linear in their numbers would never see that.
"""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.arrays import crossed, distinct_rows, one_hot
from fairdice.models.features import linear
from fairdice.models.least_squares import LeastSquares, predictions
from fairdice.models.shrinkage import cell_effect_z

_MOST_STAGES = 100
_ROWS_PER_STAGE = 30
_TRIED_ROWS = 10_000
_CLEAR = 5.0  # standard errors; the test's statistic has a long upper tail
_ROUNDING = 1e-3  # of an entry's range


def stage_marks(data: Dataset, line: Timeline) -> np.ndarray:
    """(R, S) one-hot stages. There are none if they are too many, or if a linear model foretells the next as well."""
    most = min(_MOST_STAGES, len(data) // _ROWS_PER_STAGE)
    rows = np.flatnonzero(line.continued & ~data.terminals)
    now = line.states[line.steps[rows]]
    change = line.states[line.steps[rows] + 1] - now
    few = np.array([len(np.unique(entry)) <= most for entry in now[:_TRIED_ROWS].T])
    few &= (change != change[:1]).any(axis=0)  # neither fixed nor a clock
    none = line.states[:, :0]
    if not few.any() or (stage := distinct_rows(line.states[:, few])).max() >= most:
        return none
    actions = data.actions[rows]
    terms = linear(now)(now)
    weights = LeastSquares(terms, actions, data.task.actions.size, ridge=0)(change[:, few])
    left = (change[:, few] - predictions(terms, weights, actions)) / np.ptp(line.states[:, few], axis=0)
    cell = crossed(actions, stage[line.steps[rows]])
    left *= np.abs(left).max(axis=0) > _ROUNDING
    matter = cell_effect_z(crossed(actions), cell, left) > _CLEAR
    return one_hot(stage, stage.max() + 1) if matter else none
