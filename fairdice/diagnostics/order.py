"""A table of single decisions whose practice and outcomes both change along its rows.

That is usual when a treatment is brought in gradually, or over a season. Time is then a confounder that no state
shows. Over several steps, the negative controls of `ope/` find it.
"""

from collections.abc import Iterator

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.diagnostics.unsettled import UNSETTLED
from fairdice.maths.arrays import one_hot
from fairdice.maths.f_tests import adds_nothing
from fairdice.models.directions import along_directions
from fairdice.models.inputs import action_numbers

_BLOCKS = 10
_MOST_ROWS = 20_000
_MOST_INPUTS = 300
_ROWS_PER_TERM = 5
_LEVEL = 1e-3
_ORDERED = 0.9  # the correlation with its place at which a column is taken to give the order


def order_warnings(dataset: Dataset, order: np.ndarray | None = None) -> Iterator[str]:
    """With its rows in that `order`. None if a column is sorted, or if propensities, clusters or dates deal with it."""
    task = dataset.task
    handled = any(own is not None for own in (dataset.propensities, dataset.clusters, dataset.calendar))
    if handled or len(dataset) > dataset.episodes or np.prod(task.observation_shape) + task.actions.size > _MOST_INPUTS:
        return
    rows = (np.arange(len(dataset)) if order is None else order)[:: -(-len(dataset) // _MOST_ROWS)]
    x = np.nan_to_num(dataset.observations[rows].reshape(len(rows), -1).astype(np.float64))
    actions = action_numbers(dataset, rows)
    rewards = dataset.rewards[rows].astype(np.float64)
    if len(rows) < _ROWS_PER_TERM * (x.shape[1] + actions.shape[1] + _BLOCKS) or _gives_order(x) or _sorted(rewards):
        return
    blocks = one_hot(np.arange(len(rows)) * _BLOCKS // len(rows), _BLOCKS)
    known = np.hstack([np.ones((len(rows), 1)), along_directions(x, x.shape[1])])
    if not _changes(known, blocks, actions):
        return
    known = np.hstack([known, actions])
    for name, outcome in zip(task.objectives, rewards.T, strict=True):
        seen = ~np.isnan(outcome)
        if seen.sum() >= 2 * (known.shape[1] + _BLOCKS) and _changes(known[seen], blocks[seen], outcome[seen, None]):
            yield (
                f"The actions and {name!r} both change along the log's rows, beyond what the states explain. If the "
                "rows are in order of time or place, that can pass for an effect of the actions. Name the date with "
                f"--time_column, or the period or the site with --cluster_column. {UNSETTLED}"
            )


def _changes(known: np.ndarray, blocks: np.ndarray, y: np.ndarray) -> bool:
    return bool(adds_nothing(known, blocks, y.astype(np.float64)).min() * y.shape[1] < _LEVEL)


def _gives_order(x: np.ndarray) -> bool:
    place = np.linspace(-1, 1, len(x))
    x = x - x.mean(axis=0)
    return bool((np.abs(place @ x) > _ORDERED * np.linalg.norm(place) * np.linalg.norm(x, axis=0)).any())


def _sorted(rewards: np.ndarray) -> bool:
    """Whether an outcome only rises, or only falls."""
    steps = np.diff(rewards, axis=0)
    return bool(((steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any())
