"""Entries that the actions move, and that stand in for a person's lasting trait, as recent purchases do.

Whatever takes the state to be complete pays an action for moving them. Only the doubly robust scores, and the
candidates that are compared by those, adjust for the traits of `models/traits.py`.
"""

import numpy as np

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.data.timeline import jumps, timeline
from fairdice.diagnostics.confounders import beyond_neighbours, testable, tested_episodes
from fairdice.maths.solving import residuals, solved
from fairdice.models.fitting import Rows, polynomials
from fairdice.models.inputs import action_numbers, moved_entries, state_inputs, z_by_person
from fairdice.models.traits import traits
from fairdice.transforms.missing import fill_missing, with_mean_rewards

STAND_IN = (
    "People differ in some lasting way that the log lacks, and an entry of the state that the actions move stands in "
    "for that. A model of the state alone would pay for moving it."
)
_MOST_ROWS = 10_000
_MOST_FEATURES = 150
_CLEAR = 4.0  # standard errors
_NOTABLE = 0.02  # of an outcome's variance


def stand_ins(dataset: Dataset) -> list[int]:
    """Those that each go with a notable share of a reward's trait, beyond the entries that no action moves."""
    if not testable(dataset) or dataset.lengths.max() == 1:
        return []
    data = tested_episodes(dataset, _MOST_ROWS)
    if data.episodes <= _CLEAR**2:  # no z of theirs could be that large
        return []
    data = with_mean_rewards(fill_missing(data)[0])
    if len(jumps(data)) or not np.diff(data.rewards[~data.terminals], axis=0).any():
        return []
    x = state_inputs(data)
    if not (lasting := _lasting_parts(data, x)).size:
        return []
    moved = np.flatnonzero(moved_entries(data, np.flatnonzero(data.complete & ~data.terminals)))
    others = np.column_stack([np.ones(len(x)), np.delete(x, moved, axis=1)])
    entries = residuals(others, x[:, moved])
    shares = (lasting.T @ entries) ** 2 / (len(x) * np.sum(entries**2, axis=0) + 1e-300)
    return [entry for entry in moved[shares.max(axis=0) > _NOTABLE].tolist() if entry < dataset.observations.shape[1]]


def _lasting_parts(data: Dataset, x: np.ndarray) -> np.ndarray:
    """(N, C) what traits add to each reward that clearly has one, in units of its spread.

    A line would miss a bent prognosis that the (N, D) states do show. So a polynomial's errors must go with the trait,
    and so must what the nearest states leave of those.
    """
    line = timeline(data, "A test of traits")
    if not (found := traits(data, line, line.states)[line.steps]).size:
        return found
    rewards = data.rewards[:, np.ptp(data.rewards, axis=0) > 0].astype(np.float64)
    rewards /= rewards.std(axis=0)
    inputs = np.hstack([x, action_numbers(data)])
    *_, polynomial = polynomials(Rows(inputs, 0 * data.times, 1, rewards, data.episode_of), _MOST_FEATURES).values()
    left = residuals(np.hstack([polynomial(inputs), action_numbers(data) ** 2]), np.hstack([found, rewards]))

    def clear_slopes(both: np.ndarray) -> np.ndarray:
        news, errors = np.hsplit(both, [found.shape[1]])
        slopes = solved(news, errors).weights
        return slopes * (z_by_person(data.replace(clusters=None), news @ slopes * errors) > _CLEAR)

    slopes = clear_slopes(left)
    if slopes.any():
        slopes *= clear_slopes(beyond_neighbours(inputs, left)).any(axis=0)
    return found @ slopes[:, slopes.any(axis=0)]


def stand_in_warnings(dataset: Dataset) -> list[str]:
    names = [repr(dataset.task.feature_names()[entry]) for entry in stand_ins(dataset)]
    warning = (
        f"People differ in some lasting way that the log lacks. The actions move {listing(names)}, which can then "
        "stand for that difference, and pass for a cause of later outcomes. Doubly robust scores adjust for that, and "
        "so does the default learner when it compares candidates. Other learners do not."
    )
    return [warning] * bool(names)
