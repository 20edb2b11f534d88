"""What a log records beside its states, and drives its decisions: the step's number, the calendar, a group or a site.

No policy sees those. If the outcomes follow one too, a model of the state alone takes that for the actions' effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import cell_means, distinct_rows, sums_by
from fairdice.maths.solving import residuals
from fairdice.models.directions import along_directions
from fairdice.models.inputs import action_numbers, varies_in_clusters

_MOST_ROWS = 5000
_MOST_INPUTS = 300
_DIRECTIONS = 12
_NEIGHBOURS = 5
_ROWS_PER_TERM = 5
_LEVEL = 1e-4
_LENIENT_LEVELS = (0.01, 0.05)  # for the actions, and for the rewards
_NOTABLE = 0.02  # of the variance that the state leaves
_CHANCE_BINS = 10
_PEOPLE = 5  # in a group or a site, on average
STEP = "the step's number"
CLUSTERS = "the clusters"


def tested_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:_MOST_ROWS]


def tested_episodes(dataset: Dataset, rows: int) -> Dataset:
    """Random ones with about so many `rows`. They are whole, since a step's history counts."""
    order = np.random.default_rng(0).permutation(dataset.episodes)
    before = np.cumsum(dataset.lengths[order]) - dataset.lengths[order]
    return dataset.select(np.sort(order[before < rows]))


class Sample:
    """Some of a log's rows, with flat states."""

    def __init__(self, dataset: Dataset) -> None:
        self.rows = rows = tested_rows(len(dataset))
        self._x = np.nan_to_num(dataset.observations[rows].astype(np.float64))
        self._actions = action_numbers(dataset, rows)
        self._rewards = dataset.rewards[rows].astype(np.float64)
        self._seen = ~np.isnan(self._rewards).any(axis=1)

    def decides(self, period: np.ndarray) -> bool:
        """Whether the actions go with an (N,) `period`, beyond the state."""
        return _goes_with(period[self.rows], self._x, self._actions)

    def differs(self, period: np.ndarray) -> bool:
        """Whether they go with it at all."""
        return _goes_with(period[self.rows], np.zeros((len(self.rows), 1)), self._actions)

    def pays(self, period: np.ndarray) -> bool:
        """Whether the rewards do, beyond the state and the action."""
        seen = self._seen
        return _goes_with(period[self.rows][seen], np.hstack([self._x, self._actions])[seen], self._rewards[seen])

    def confounded_by(self, period: np.ndarray) -> bool:
        """Whether the rewards' errors go with how the actions differ between an (N,) `period`'s values.

        The tests are lenient, since it costs little to adjust for a period that does not matter.
        """
        period = period[self.rows]
        acting = _by_period(period, self._x, self._actions)
        if acting is None or not acting.chances.min() < _LENIENT_LEVELS[0]:
            return False
        seen = self._seen
        paying = _by_period(period[seen], np.hstack([self._x, self._actions])[seen], self._rewards[seen])
        if paying is None:
            return False
        habits = cell_means(np.unique(period, return_inverse=True)[1], acting.left)[seen]
        z = habits.T @ paying.left / np.sqrt(habits.T**2 @ paying.left**2 + 1e-300)
        tests = max(len(z) - 1, 1) * z.shape[1]
        return bool(2 * special.ndtr(-np.abs(z).max()) * tests < _LENIENT_LEVELS[1])


class _Analysis(NamedTuple):
    """Of the variance of C columns."""

    left: np.ndarray
    """(n, C) what the state leaves of them."""
    chances: np.ndarray
    """(C,) that the periods do not differ, with Bonferroni's correction."""
    shares: np.ndarray
    """(C,) of what is left, that the periods explain."""


def _by_period(period: np.ndarray, x: np.ndarray, y: np.ndarray) -> _Analysis | None:
    """None if the rows are too few, or `x` tells the periods apart."""
    firsts, period = np.unique(period, return_index=True, return_inverse=True)[1:]
    if len(y) < _ROWS_PER_TERM * (x.shape[1] + len(firsts) + _NEIGHBOURS):
        return None
    clocks = (x == x[firsts][period]).all(axis=0)
    told = distinct_rows(np.column_stack([x[:, clocks], np.zeros(len(x))]))
    if not (free := len(firsts) - told.max() - 1):
        return None
    left = beyond_neighbours(x, y - cell_means(told, y))
    left -= cell_means(told, left)
    counts = np.bincount(period)[:, None]
    sums, squares = (sums_by(period, own, len(firsts)) for own in (left, left**2))
    total = squares.sum(axis=0) + 1e-9 * np.sum(y**2, axis=0) + 1e-300
    # First steps are often far noisier than the others, and a few rows that lack a rare outcome show too little noise.
    noise = np.maximum(squares, counts * total / len(y))
    chances = special.chdtrc(free, np.sum(sums**2 / noise, axis=0)) * y.shape[1]
    return _Analysis(left, chances, np.sum((sums**2 - squares) / counts, axis=0) / total)


def _goes_with(period: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    found = _by_period(period, x, y)
    return found is not None and bool(((found.chances < _LEVEL) & (found.shares > _NOTABLE)).any())


def beyond_neighbours(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What a line leaves, less what it leaves in the nearest states. A bent rule would otherwise pass for a clock's."""
    z = np.column_stack([np.ones(len(x)), along_directions(x, x.shape[1])])
    left = residuals(z, y)
    _, firsts, state = np.unique(distinct_rows(x), return_index=True, return_inverse=True)
    places = np.column_stack([np.zeros(len(firsts)), along_directions(x, _DIRECTIONS)[firsts]])
    near = KDTree(places).query(places, np.arange(min(_NEIGHBOURS + 1, len(firsts))) + 1)[1]
    counts = np.bincount(state)
    # The state's own rows come first, and others count only until there are enough.
    used = np.cumsum(counts[near], axis=1) - counts[near] <= _NEIGHBOURS
    sums = np.einsum("sn,snk->sk", used, sums_by(state, left, len(firsts))[near])
    return left - (sums / np.sum(used * counts[near], axis=1, keepdims=True))[state]


def testable(dataset: Dataset) -> bool:
    shape = dataset.task.observation_shape
    return len(shape) == 1 and shape[0] + dataset.task.actions.size <= _MOST_INPUTS


def confounders(dataset: Dataset) -> Iterator[str]:
    """Those that both the actions and the rewards go with, beyond the state. The step comes first.

    Over several steps, a state can give a group or a site away by what its actions did. Moving that state would then
    seem to pay. So their actions count if they differ at all, where each has enough people to tell.
    """
    if not testable(dataset):
        return
    sample = Sample(dataset)
    several = dataset.lengths.max() > 1
    if several and sample.decides(dataset.times) and sample.pays(dataset.times):
        yield STEP
    columns = () if dataset.groups is None else dataset.groups.T
    lasting = {repr(column.name): own for column, own in zip(dataset.task.sensitive, columns, strict=False)}
    for name, own in (lasting | ({CLUSTERS: dataset.units} if varies_in_clusters(dataset) else {})).items():
        acts = sample.differs if several and _PEOPLE * own.max() < dataset.episodes else sample.decides
        if acts(own[dataset.episode_of]) and sample.pays(own[dataset.episode_of]):
            yield name
    if dataset.calendar is not None:
        yield "the calendar"
    if dataset.propensities is not None:
        edges = np.quantile(dataset.propensities, np.arange(1, _CHANCE_BINS) / _CHANCE_BINS)
        if sample.pays(np.digitize(dataset.propensities, edges) + _CHANCE_BINS * dataset.actions):
            yield "the propensities"


def paying_groups(dataset: Dataset) -> list[int]:
    """The columns of `groups` that the rewards go with, beyond the state and the action."""
    if dataset.groups is None or not testable(dataset):
        return []
    sample = Sample(dataset)
    return [column for column, own in enumerate(dataset.groups.T) if sample.pays(own[dataset.episode_of])]


def schedule_warnings(dataset: Dataset) -> Iterator[str]:
    """For a table, whose user can add a column."""
    if (
        dataset.task.columns
        and dataset.lengths.max() > 1
        and testable(dataset)
        and Sample(dataset).decides(dataset.times)
    ):
        yield (
            "The actions change with the step's number, beyond what the states explain. A policy sees only the state, "
            "so it cannot keep to such a schedule, and may do worse than the log. Add that number as a state column."
        )
