"""What a model of a logged decision, or of its outcome, is told."""

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import Array, cell_means, namespace, one_hot, sums_by
from fairdice.maths.f_tests import adds_nothing
from fairdice.maths.sums import step_before
from fairdice.models.features import linear

_WITHIN_SHARE = 0.1  # of the actions' variance at a step
_FALSE_ALARMS = 0.01
_MOST_SITES = 300
_SITE_EPISODES = 10  # on average


def group_inputs(groups: Array, sizes: tuple[int, ...]) -> Array:
    """(n, C) sensitive values as a model's inputs: each column one-hot, without its first value."""
    parts = [one_hot(groups[:, column], size)[:, 1:] for column, size in enumerate(sizes)]
    return namespace(groups).concatenate(parts, axis=1)


def action_numbers(dataset: Dataset, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """(n, A) at those `rows`. A discrete action is one-hot."""
    space = dataset.task.actions
    chosen = dataset.actions[rows]
    return one_hot(chosen, space.size) if space.discrete else chosen.astype(np.float64)


def moved_entries(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """(D,) whether the action moves each entry of the state, at some `rows` that a known state follows."""
    x = dataset.observations[rows].astype(np.float64)
    return moved_by(action_numbers(dataset, rows), dataset.next_observations(rows) - x, linear(x)(x))


def moved_by(actions: np.ndarray, changes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(D,) which of the (n, D) `changes` go with the (n, A) `actions`, beyond the `known` terms."""
    return adds_nothing(known, actions, changes) < _FALSE_ALARMS / changes.shape[1]


def varies_in_clusters(dataset: Dataset) -> bool:
    """Whether the people of a cluster get different actions, as they do not where whole clusters were assigned."""
    if dataset.clusters is None or (units := dataset.units).max() + 1 == dataset.episodes:
        return False
    own = action_numbers(dataset)
    places = np.unique(dataset.times * dataset.episodes + units[dataset.episode_of], return_inverse=True)[1]
    within, overall = (np.square(own - cell_means(cells, own)).sum() for cells in (places, dataset.times))
    return bool(within > _WITHIN_SHARE * overall)


def fold_units(dataset: Dataset) -> np.ndarray:
    """(N,) what no fold of such a model splits: a cluster or, if actions vary within those, an episode.

    A site can drive both the decisions and the outcomes. A model that never saw a row's site could not correct that.
    """
    return dataset.episode_of if varies_in_clusters(dataset) else dataset.units[dataset.episode_of]


def sums_by_person(dataset: Dataset, values: np.ndarray) -> np.ndarray:
    """(P, ...) of (N, ...) `values`, for each episode or, if there are clusters, each of those."""
    units = dataset.units
    sums = sums_by(units[dataset.episode_of], values.reshape(len(dataset), -1), units.max() + 1)
    return sums.reshape(len(sums), *values.shape[1:])


def z_by_person(dataset: Dataset, scores: np.ndarray) -> np.ndarray:
    """The sums of (N, ...) `scores` in standard errors, if their mean is 0. A person's rows may go together."""
    sums = sums_by_person(dataset, scores)
    return sums.sum(axis=0) / (np.linalg.norm(sums, axis=0) + 1e-300)


def _affords_sites(dataset: Dataset) -> bool:
    return bool(dataset.units.max() < min(_MOST_SITES, dataset.episodes // _SITE_EPISODES))


def lasting_inputs(dataset: Dataset) -> np.ndarray:
    """(E, C) what is known of a person beside their states: their group, when they entered, and their site's means.

    A model of what follows a step needs those. It would otherwise take an entry that treatment moves for a sign of the
    site, and pay for moving it. Mean actions and rewards stand for any number of sites (Mundlak, 1978).
    """
    parts = [np.zeros((dataset.episodes, 0))]
    if dataset.groups is not None:
        parts.append(group_inputs(dataset.groups, tuple(len(column.values) for column in dataset.task.sensitive)))
    if dataset.calendar is not None:
        parts.append(dataset.calendar[dataset.episode_starts[:-1]])
    if dataset.propensities is None and varies_in_clusters(dataset) and _affords_sites(dataset):
        site = dataset.units[dataset.episode_of]
        sums = sums_by(site, np.hstack([action_numbers(dataset), dataset.rewards]), site.max() + 1)
        parts.append((sums / np.bincount(site)[:, None])[dataset.units])
    return np.hstack(parts)


def unadjusted_clusters(dataset: Dataset) -> bool:
    """Whether its clusters may confound, but are too many or too small to be inputs."""
    return dataset.propensities is None and not _affords_sites(dataset) and varies_in_clusters(dataset)


def state_inputs(dataset: Dataset) -> np.ndarray:
    """(N, D) the state, the person's group, their cluster if it is a site, the calendar and any step's number."""
    if dataset.observations.ndim != 2:
        raise InputError(f"A model of outcomes needs flat states, and this task has {dataset.task}.")
    parts = [dataset.observations.astype(np.float64)]
    if dataset.groups is not None:
        sizes = tuple(len(column.values) for column in dataset.task.sensitive)
        parts.append(group_inputs(dataset.groups[dataset.episode_of], sizes))
    if _affords_sites(dataset) and varies_in_clusters(dataset):
        parts.append(one_hot(dataset.units[dataset.episode_of], dataset.units.max() + 1))
    if dataset.calendar is not None:
        parts.append(dataset.calendar)
    if dataset.lengths.max() > 1:
        parts.append(dataset.times[:, None])
    return np.hstack(parts)


def action_before(dataset: Dataset) -> np.ndarray:
    """(N, A) its `action_numbers`, which are 0 at a first step."""
    return step_before(action_numbers(dataset), dataset.episode_starts)


def step_inputs(dataset: Dataset) -> np.ndarray:
    """(N, D) the `state_inputs` and, in longer episodes, the action before."""
    if dataset.lengths.max() == 1:
        return state_inputs(dataset)
    return np.hstack([state_inputs(dataset), action_before(dataset)])
