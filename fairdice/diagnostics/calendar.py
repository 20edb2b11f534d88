"""Clocks that drive both the decisions and the outcomes, as when a treatment is brought in while care improves.

The models of propensities and outcomes then see them, and a policy does not. A clock that drives the decisions alone
is left out. It would only cost overlap (Brookhart et al., 2006).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.diagnostics.confounders import Sample, testable
from fairdice.maths.arrays import one_hot

_PERIODS = 24


class _Clock(NamedTuple):
    name: str
    period: np.ndarray  # (N,)
    inputs: np.ndarray  # (N, C)


def _clocks(time: np.ndarray, dated: bool) -> Iterator[_Clock]:
    moments, rank = np.unique(time, return_inverse=True)
    trend = (time - moments[0]) / (np.ptp(moments) or 1)
    yield _Clock("date" if dated else "time", rank * _PERIODS // len(moments), trend[:, None])
    if not dated:
        return
    hours = np.floor(np.round(24 * time, 3)).astype(np.int64)
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    cycles = {"day of the week": hours // 24 % 7, "hour": hours % 24}
    if np.ptp(months) >= 12:
        cycles["month"] = months % 12
    for name, cycle in cycles.items():
        seen, period = np.unique(cycle, return_inverse=True)
        yield _Clock(name, period, one_hot(period, len(seen)))


def with_calendar(dataset: Dataset, time: np.ndarray, dated: bool) -> Dataset:
    """From each step's (N,) `time`, which is in days if it is `dated`. Known propensities need none."""
    if dataset.propensities is not None or not testable(dataset):
        return dataset
    sample = Sample(dataset)
    if not (found := [clock for clock in _clocks(time, dated) if sample.confounded_by(clock.period)]):
        return dataset
    return dataset.replace(calendar=np.hstack([clock.inputs for clock in found], dtype=np.float32)).warn(
        f"The actions and the outcomes both change with the {' and the '.join(clock.name for clock in found)}, beyond "
        "what the states explain. Doubly robust scores, and the candidates that they choose, adjust for that where all "
        "actions were in use at the time. For other learners, add it as a state column."
    )
