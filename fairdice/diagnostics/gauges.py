"""An entry of the state that actions move, and a noisy gauge reads.

A high reading is partly noise, so the next is lower: regression dilution (Spearman, 1904). The level then seems to come
back by itself, and a model lets a policy drain it for ever. Successive errors share one reading's noise, with opposite
signs, which shows how large it is.
"""

import numpy as np

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline, jumps, timeline
from fairdice.maths.f_tests import adds_nothing
from fairdice.maths.solving import solved
from fairdice.models.features import linear
from fairdice.models.inputs import action_numbers
from fairdice.models.levels import hidden_levels
from fairdice.models.traits import traits
from fairdice.transforms.missing import fill_missing, with_mean_rewards

NOISY_GAUGE = "A level that the actions move has noisy readings, so a model of it would pay for draining it."
_FEWEST_STEPS = 20  # in an episode, on average
_MOST_ROWS = 20_000
_MOST_INPUTS = 100
_FALSE_ALARMS = 1e-3
_ROUNDING = 1e-3
_CLEAR = 4.0  # standard errors
_NOISY = -0.2  # the correlation of successive errors, which is -0.5 if they are all the gauge's
_MOSTLY_NOISE = 0.4  # of the changes' variance; simulated robots and plants leave 0.2 at most


def _misleading(data: Dataset, x: np.ndarray) -> np.ndarray:
    """(D,) where noise makes up most of how fast an entry of (N, D) `x` seems to return, within an episode's time."""
    rows = np.flatnonzero(data.times[1:_MOST_ROWS] > 0)
    if not len(follows := np.flatnonzero(np.diff(rows) == 1)):
        return np.zeros(0, bool)
    x = linear(x).standardise(x)
    changes = x[rows + 1] - x[rows]
    known = np.column_stack([x[rows], np.ones(len(rows))])
    actions = action_numbers(data)[rows]
    terms = np.hstack([known, actions])
    weights = solved(terms, changes)[0]
    errors = changes - terms @ weights
    products = errors[follows] * errors[follows + 1]
    noise = -products.mean(axis=0)
    clear = products.sum(axis=0) < -_CLEAR * np.linalg.norm(products, axis=0)
    noisy = clear & (-noise < _NOISY * errors.var(axis=0)) & (adds_nothing(known, actions, changes) < _FALSE_ALARMS)
    seeming = np.maximum(-np.diag(weights), 0) + data.episodes / len(data)
    dilution = noise * np.diag(np.linalg.pinv(terms.T @ terms / len(rows), hermitian=True))[: len(noise)]
    return noisy & (2 * dilution > seeming)


def _counters(data: Dataset) -> np.ndarray:
    """(D,) those that mostly move by the very same step, as the days since a purchase. A noisy reading never does."""
    changes = np.diff(data.observations.astype(np.float64), axis=0)[data.times[1:] > 0]
    usual = np.median(changes, axis=0)
    return (usual != 0) & (np.isclose(changes, usual, rtol=_ROUNDING, atol=0).mean(axis=0) > 0.5)


def noisy_gauges(dataset: Dataset, given_traits: bool = False) -> list[int]:
    """Those entries, in long episodes. So is one whose changes are mostly noise, even with its past known.

    Last week's sale reads a customer's trait with noise, but no action moves that. So `given_traits`, it is none.
    """
    shape = dataset.task.observation_shape
    long = len(dataset) >= _FEWEST_STEPS * dataset.episodes
    if not (long and len(shape) == 1 and shape[0] + dataset.task.actions.size <= _MOST_INPUTS):
        return []
    data = fill_missing(dataset.select(np.flatnonzero(dataset.episode_starts[:-1] < _MOST_ROWS)))[0]
    line = None if len(jumps(data)) else timeline(data, "A test of gauges")
    found = _gauges(data, line)
    if found and given_traits and line and (lasting := traits(with_mean_rewards(data), line, line.states)).size:
        found &= _gauges(data, line.beside(lasting))
    noisy = sorted(entry for entry in found if entry < shape[0])
    return np.setdiff1d(noisy, np.flatnonzero(_counters(data))).tolist() if noisy else []


def _gauges(data: Dataset, line: Timeline | None) -> set[int]:
    """Among the entries of its `line`. A log whose states jump has none."""
    levels = hidden_levels(data, line) if line else {}
    clear = {entry: level for entry, level in levels.items() if level.z > _CLEAR and level.unmoved < _FALSE_ALARMS}
    blurred = [entry for entry, level in clear.items() if level.unexplained > _MOSTLY_NOISE]
    x = line.states[line.steps] if line else data.observations.astype(np.float64)
    return {*np.flatnonzero(_misleading(data, x)).tolist(), *blurred}


def gauge_warnings(dataset: Dataset) -> list[str]:
    names = [repr(dataset.task.feature_names()[entry]) for entry in noisy_gauges(dataset, given_traits=True)]
    warning = (
        f"The actions move {listing(names)}, whose readings are noisy. Such a level seems to come back by itself, so a "
        "policy that drains it can look far better than it is. Log a steadier reading, if there is one."
    )
    return [warning] * bool(names)
