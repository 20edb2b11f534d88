"""An entry that keeps a tally of the actions, such as the offers so far, and so stands in for a lasting confounder.

People who fare well for some unrecorded reason, and are treated more for that reason, run up a high tally. A model then
takes the tally for the cause, and credits each action with all the later steps that it raises the tally for.

The tally also hides this from `maths/negative_controls.py`. It absorbs what an action reveals of the person, so actions
no longer go with the later errors. They still go with the earlier ones.
"""

import numpy as np
from scipy import special

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.diagnostics.confounders import testable, tested_episodes
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.features import linear
from fairdice.models.fitting import Rows
from fairdice.models.inputs import action_numbers, fold_units, moved_entries, state_inputs, z_by_person
from fairdice.models.least_squares import LeastSquares
from fairdice.transforms.missing import fill_missing, with_mean_rewards

TALLY = (
    "Something lasting that the log lacks drives both decisions and outcomes, and an entry of the state that the "
    "actions move stands in for it. A model would pay for moving that entry."
)
_MOST_ROWS = 20_000
_FALSE_ALARMS = 0.01
_BORNE_OUT = 2.33  # standard errors, for what must then hold too
_NOTABLE = 0.01  # of an outcome's variance


def _earlier(data: Dataset, values: np.ndarray) -> np.ndarray:
    """(N, C) their sums over the earlier steps. A decision may merely react to the last, so it counts only if alone."""
    sums = step_before(sums_so_far(values, data.episode_starts), data.episode_starts)
    return step_before(sums, data.episode_starts) if data.lengths.max() > 2 else sums


def _lasting(data: Dataset, errors: np.ndarray) -> np.ndarray:
    """(K,) whether a person's (N, K) `errors` go together, clearly and notably."""
    products = errors * _earlier(data, errors)
    pairs = _earlier(data, np.ones((len(data), 1))).sum()
    notable = products.sum(axis=0) > _NOTABLE * pairs * data.rewards.var(axis=0)
    return notable & (z_by_person(data, products) > _BORNE_OUT)


def _absorbed(data: Dataset, surprises: np.ndarray, errors: np.ndarray) -> bool:
    """Whether those last, and the actions' (N, A) `surprises` go with the earlier more than with the later."""
    backward = surprises[:, :, None] * _earlier(data, errors)[:, None]
    forward = _earlier(data, surprises)[:, :, None] * errors[:, None]
    sign = np.sign(backward.sum(axis=0))
    clear = sign * z_by_person(data, backward) > -special.ndtri(_FALSE_ALARMS / sign.size)
    return bool((_lasting(data, errors) & clear & (sign * z_by_person(data, backward - forward) > _BORNE_OUT)).any())


def _beyond_line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    terms = linear(x)(x)
    return y - terms @ LeastSquares(terms, np.zeros(len(x)), 1)(y)[0]


def _beyond_models(data: Dataset, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from fairdice.models.stacking import CrossFit  # most logs need not load it

    return y - CrossFit(Rows(x, np.zeros(len(x), int), 1, y, fold_units(data)), 0).fitted


def tallies(dataset: Dataset) -> list[int]:
    """The entries that the actions move, if the state absorbs a lasting confounder.

    A line would miss a bent prognosis that the state does show. So cross-fitted models must confirm what it finds.
    """
    if not testable(dataset) or dataset.lengths.max() == 1:
        return []
    data = tested_episodes(dataset, _MOST_ROWS)
    if data.episodes <= _BORNE_OUT**2:  # no z of theirs could be that large
        return []
    data = fill_missing(data)[0]
    seen = ~np.isnan(data.rewards).any(axis=1, keepdims=True)
    rows = np.flatnonzero(data.complete & ~data.terminals)
    if not (seen.any() and len(rows)):
        return []
    data = with_mean_rewards(data)
    rewards = data.rewards.astype(np.float64)
    x = state_inputs(data)
    actions = action_numbers(data)
    if not _lasting(data, seen * _beyond_line(np.hstack([x, actions]), rewards)).any():
        return []
    moved = np.flatnonzero(moved_entries(data, rows)[: dataset.task.observation_shape[0]])
    rates = np.column_stack([np.ones(len(x)), x[:, moved]]) / (1 + data.times[:, None])  # a tally tells most as a rate
    errors = seen * _beyond_line(np.hstack([x, rates, actions]), rewards)
    if not (len(moved) and _absorbed(data, _beyond_line(np.hstack([x, rates]), actions), errors)):
        return []
    errors = seen * _beyond_models(data, np.hstack([x, actions]), rewards)
    return moved.tolist() if _absorbed(data, _beyond_models(data, x, actions), errors) else []


def tally_warnings(dataset: Dataset) -> list[str]:
    names = [repr(dataset.task.feature_names()[entry]) for entry in tallies(dataset)]
    warning = (
        "People differ in some lasting way that the log lacks, and their decisions go with it. The actions move "
        f"{listing(names)}, which can then stand for that difference, and pass for a cause of the outcomes. Add what "
        "the decisions followed as a state column, or leave out any that counts earlier actions."
    )
    return [warning] * bool(names)
