"""What a log records beside its states, and drives its decisions: the step's number, the calendar, a group or a site.

No policy sees those. If the outcomes follow one too, a model of the state alone takes that for the actions' effect.
"""

from collections.abc import Iterator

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


class _Sample:
    """Some of a log's rows, with flat states."""

    def __init__(self, dataset: Dataset) -> None:
        self.rows = rows = tested_rows(len(dataset))
        self._x = np.nan_to_num(dataset.observations[rows].astype(np.float64))
        self._actions = action_numbers(dataset, rows)
        self._rewards = dataset.rewards[rows].astype(np.float64)

    def decides(self, period: np.ndarray) -> bool:
        """Whether the actions go with an (N,) `period`, beyond the state."""
        return _goes_with(period[self.rows], self._x, self._actions)

    def differs(self, period: np.ndarray) -> bool:
        """Whether they go with it at all."""
        return _goes_with(period[self.rows], np.zeros((len(self.rows), 1)), self._actions)

    def pays(self, period: np.ndarray) -> bool:
        """Whether the rewards do, beyond the state and the action."""
        seen = ~np.isnan(self._rewards).any(axis=1)
        return _goes_with(period[self.rows][seen], np.hstack([self._x, self._actions])[seen], self._rewards[seen])


def _goes_with(period: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """By an analysis of variance of what `x` leaves of any column of `y`."""
    firsts, period = np.unique(period, return_index=True, return_inverse=True)[1:]
    if len(y) < _ROWS_PER_TERM * (x.shape[1] + len(firsts) + _NEIGHBOURS):
        return False
    clocks = (x == x[firsts][period]).all(axis=0)
    told = distinct_rows(np.column_stack([x[:, clocks], np.zeros(len(x))]))
    if not (free := len(firsts) - told.max() - 1):
        return False
    left = beyond_neighbours(x, y - cell_means(told, y))
    left -= cell_means(told, left)
    counts = np.bincount(period)[:, None]
    sums, squares = (sums_by(period, own, len(firsts)) for own in (left, left**2))
    total = squares.sum(axis=0) + 1e-9 * np.sum(y**2, axis=0) + 1e-300
    # First steps are often far noisier than the others, and a few rows that lack a rare outcome show too little noise.
    noise = np.maximum(squares, counts * total / len(y))
    clear = special.chdtrc(free, np.sum(sums**2 / noise, axis=0)) * y.shape[1] < _LEVEL
    return bool((clear & (np.sum((sums**2 - squares) / counts, axis=0) > _NOTABLE * total)).any())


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
    sample = _Sample(dataset)
    several = dataset.lengths.max() > 1
    if several and sample.decides(dataset.times) and sample.pays(dataset.times):
        yield STEP
    columns = () if dataset.groups is None else dataset.groups.T
    lasting = {repr(column.name): own for column, own in zip(dataset.task.sensitive, columns, strict=False)}
    for name, own in (lasting | ({CLUSTERS: dataset.units} if varies_in_clusters(dataset) else {})).items():
        acts = sample.differs if several and _PEOPLE * own.max() < dataset.episodes else sample.decides
        if acts(own[dataset.episode_of]) and sample.pays(own[dataset.episode_of]):
            yield name
    if dataset.propensities is not None:
        edges = np.quantile(dataset.propensities, np.arange(1, _CHANCE_BINS) / _CHANCE_BINS)
        if sample.pays(np.digitize(dataset.propensities, edges) + _CHANCE_BINS * dataset.actions):
            yield "the propensities"


def paying_groups(dataset: Dataset) -> list[int]:
    """The columns of `groups` that the rewards go with, beyond the state and the action."""
    if dataset.groups is None or not testable(dataset):
        return []
    sample = _Sample(dataset)
    return [column for column, own in enumerate(dataset.groups.T) if sample.pays(own[dataset.episode_of])]


def schedule_warnings(dataset: Dataset) -> Iterator[str]:
    """For a table, whose user can add a column."""
    if (
        dataset.task.columns
        and dataset.lengths.max() > 1
        and testable(dataset)
        and _Sample(dataset).decides(dataset.times)
    ):
        yield (
            "The actions change with the step's number, beyond what the states explain. A policy sees only the state, "
            "so it cannot keep to such a schedule, and may do worse than the log. Add that number as a state column."
        )


def calendar_warnings(dataset: Dataset, days: np.ndarray) -> Iterator[str]:
    """From each step's (N,) date. None if known propensities deal with it, or clusters that each lie in one period."""
    if dataset.propensities is not None or not testable(dataset):
        return
    sample = _Sample(dataset)
    hours = np.floor(np.round(24 * days, 3)).astype(np.int64)
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    units = dataset.units[dataset.episode_of]
    for name, period in {"day of the week": hours // 24 % 7, "hour": hours % 24, "month": months}.items():
        nested = dataset.clusters is not None and distinct_rows(np.column_stack([units, period])).max() == units.max()
        if not nested and sample.decides(period) and sample.pays(period):
            yield (
                f"The actions and the outcomes both change with the {name}, beyond what the states explain. That can "
                f"pass for an effect of the actions. Add the {name} as a state column."
            )
