"""Slips of record keeping that pass for evidence in a table: repeated rows, codes among numbers, running totals."""

import numpy as np

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.diagnostics.unsettled import UNSETTLED
from fairdice.maths.arrays import crossed, distinct_rows
from fairdice.models.inputs import action_numbers

_FEWEST_EPISODES = 100
_FEWEST_COPIES = 10
_COPIED_SHARE = 0.01  # of the episodes
_CHANCE_SHARE = 0.1  # of how often any two episodes differ
_FINE = 2
_BULK = (0.1, 0.9)  # quantiles
_FAR = 30  # times the bulk's width
_DOMINANT = 0.5  # of an outcome's variance
_APART = 5  # times the range of a column's other values
_FEWEST_VALUES = 5
_MOST_ROWS = 2000
_EXACT = 0.999  # a correlation
_CORRECTIONS = 0.01  # falls of a running total, for each rise


def record_warnings(dataset: Dataset) -> list[str]:
    if not dataset.task.columns:
        return []
    totals = [*_total_warnings(dataset), *_leak_warnings(dataset)]
    if dataset.episodes < _FEWEST_EPISODES:
        return totals
    return [*_copy_warnings(dataset), *_outlier_warnings(dataset), *_gap_warnings(dataset), *totals]


def _total_warnings(dataset: Dataset) -> list[str]:
    """An outcome that rises once, as a cure or a final outcome does, is no total."""
    sizes = np.abs(dataset.rewards)
    changes = np.diff(sizes, axis=0)[dataset.times[1:] > 0]
    rises = (changes > 0).sum(axis=0)
    totals = (rises > max(1.5 * dataset.episodes, _FEWEST_EPISODES)) & (
        (changes < 0).sum(axis=0) <= _CORRECTIONS * rises
    )
    return [
        f"'{dataset.task.objectives[position]}' only grows within an episode, as a running total does. A return sums "
        "the steps' rewards, so a total would count early steps many times. If it is one, give what each step adds."
        for position in dataset.task.counted
        if totals[position]
    ]


def _leak_warnings(dataset: Dataset) -> list[str]:
    """A running total or mean in the state that counts its own row already, as `cumsum` does without a shift."""
    rows = np.flatnonzero(dataset.times[:_MOST_ROWS] > 0)
    if len(rows) < _FEWEST_EPISODES:
        return []
    task = dataset.task
    now, before = (dataset.observations[own].astype(np.float64) for own in (rows, rows - 1))
    steps = dataset.times[rows, None]
    actions = action_numbers(dataset, rows)
    own = _directions(np.hstack([actions, dataset.rewards[rows]]))
    names = ["action"] * actions.shape[1] + [f"'{name}'" for name in task.objectives]
    to_total = now - before
    to_mean = ((steps + 1) * now - steps * before) * to_total.any(axis=0)
    alike = np.maximum(*(np.abs(_directions(added).T @ own) for added in (to_total, to_mean)))
    return [
        f"'{task.feature_names()[entry]}' is a running total or mean that counts the same row's "
        f"{names[alike[entry].argmax()]}, which is not known when the decision is made. A policy would lean on it, and "
        f"the estimates are off. Shift it by one step. {UNSETTLED}"
        for entry in np.flatnonzero(alike.max(axis=1) > _EXACT)
    ]


def _directions(x: np.ndarray) -> np.ndarray:
    """(N, C) centred columns of length 1, whose products are correlations. They are 0 if constant or partly missing."""
    centred = np.nan_to_num(x - x.mean(axis=0))
    return centred / (np.linalg.norm(centred, axis=0) + 1e-9)


def _pairs(keys: np.ndarray) -> float:
    """How many pairs of these (E,) numbers are equal."""
    counts = np.bincount(keys)
    return float(counts @ (counts - 1.0) / 2)


def _goes_with(keys: np.ndarray, wholes: np.ndarray, rest: np.ndarray) -> bool:
    """Whether the (E,) `keys` are many, and episodes with the same one hardly ever differ in the `rest`."""
    by_chance = 1 - _pairs(rest) / _pairs(0 * rest)
    return keys.max() >= _FEWEST_EPISODES and 1 - _pairs(wholes) / _pairs(keys) < _CHANCE_SHARE * by_chance


def _fine_noise(dataset: Dataset) -> bool:
    """Whether an outcome varies within states and actions, and has so many digits that ties are no rounding."""
    cells = distinct_rows(np.column_stack([dataset.observations, dataset.actions])).max() + 1
    gaps = (np.diff(np.unique(own[~np.isnan(own)])) for own in dataset.rewards.T)
    return any(len(own) > _FINE * cells and np.median(own) > _FINE * own.min() for own in gaps)


def _copy_warnings(dataset: Dataset) -> list[str]:
    """People who start alike mostly get other actions or outcomes, and the other way round. Copies never do.

    A copy in another fold confirms whatever luck its original taught. One in the same cluster does no harm.
    """
    firsts = dataset.episode_starts[:-1]
    starts = distinct_rows(dataset.observations[firsts])
    courses = distinct_rows(np.column_stack([dataset.lengths, dataset.actions[firsts], dataset.returns()]))
    wholes = crossed(starts, courses)
    copies = crossed(wholes, dataset.units).max() - wholes.max()
    if copies < max(_FEWEST_COPIES, _COPIED_SHARE * dataset.episodes):
        return []
    if not (_goes_with(starts, wholes, courses) or (_goes_with(courses, wholes, starts) and _fine_noise(dataset))):
        return []
    return [
        f"{copies:,} of the {dataset.episodes:,} episodes repeat another's first state, action and outcomes, as after "
        "a join. Copies count as further evidence, so luck can pass for a gain. Remove them, or name each person with "
        f"--cluster_column. {UNSETTLED}"
    ]


def _outlier_warnings(dataset: Dataset) -> list[str]:
    warnings = []
    returns = dataset.returns() * dataset.task.signs[None]
    for position in dataset.task.counted:
        seen = np.flatnonzero(~np.isnan(returns[:, position]))
        if len(seen) < _FEWEST_EPISODES:
            continue
        values = returns[seen, position]
        low, high = np.quantile(values, _BULK)
        distances = np.abs(values - np.median(values))
        far = distances > _FAR * (high - low)
        if high > low and np.sum(distances[far] ** 2) > _DOMINANT * np.sum(distances**2):
            farthest = distances.argmax()
            warnings.append(
                f"Most of the variance of '{dataset.task.objectives[position]}' comes from {far.sum():,} episode(s). "
                f"Episode {dataset.episode_ids[seen[farthest]]} has {values[farthest]:g}, where four in five lie "
                f"between {low:.3g} and {high:.3g}. If those are slips or codes for no value, correct or empty them. "
                "As they stand, they decide the estimates."
            )
    return warnings


def _gap_warnings(dataset: Dataset) -> list[str]:
    """A value other than 0 that recurs, far beyond all the others of a state's column."""
    task = dataset.task
    found = {}
    for at, (name, column) in enumerate(zip(task.feature_names(), dataset.observations.T, strict=True)):
        values, counts = np.unique(column[~np.isnan(column)].astype(float), return_counts=True)
        if len(values) < _FEWEST_VALUES:
            continue
        values += task.origin[at] if task.origin else 0
        for own, count, others in ((values[0], counts[0], values[1:]), (values[-1], counts[-1], values[:-1])):
            if own and count > 1 and np.abs(others - own).min() > _APART * np.ptp(others):
                found[f"'{name}'"] = f"{own:g} in {count:,} rows, and otherwise {others[0]:g} to {others[-1]:g}"
    if not found:
        return []
    name, example = next(iter(found.items()))
    return [
        f"{name} has {example}. If that is a code for no value, empty it and pass --missing carry. As a number, it "
        "drowns the others." + f" The same goes for {listing(list(found)[1:])}." * (len(found) > 1)
    ]
