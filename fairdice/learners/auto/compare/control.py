"""Whether a log is one of control, in which the state and the action all but fix what follows."""

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset
from fairdice.data.store import Store
from fairdice.diagnostics.stops import final_outcome, unheralded_outcome
from fairdice.learners.auto.compare.history import NOTABLE, fading_means, habits, switches_cost
from fairdice.maths.f_tests import adds_nothing
from fairdice.models.features import linear
from fairdice.models.fitting import HELD_SHARE, Rows, fold_positions, polynomials
from fairdice.models.inputs import action_numbers
from fairdice.models.least_squares import LeastSquares, predictions

_MOST_INPUTS = 400
_TRIED_ROWS = 20_000
_USUAL = 0.9  # a quantile, so that a rare collision does not count
_ROUNDING = 1e-4
_FALSE_ALARMS = 0.01
_REMEMBERED = 0.1  # of the errors' variance


def predictable(store: Store, data: Dataset, config: AutoConfig) -> bool:
    """Whether the state and the action foretell the reward, and the change in each entry that the action moves.

    Other entries, such as the weather or a price, may be left to chance. What is allowed, a person's group and the
    follow-up of a constraint are in no such model. Nor is a final outcome.
    """
    beyond = store.allowed is not None or (store.goal and (store.goal.limits or store.task.compared_groups))
    if beyond or store.mean_length < config.min_control_steps or data.observations.shape[1] > _MOST_INPUTS:
        return False
    if final_outcome(data):
        return False
    rows = _tried_rows(data)
    x = data.observations[rows].astype(np.float64)
    changes = data.next_observations(rows) - x
    foretold = _foretold(data, rows, np.hstack([changes, data.rewards[rows]]), config)
    if foretold.all():
        return True
    entries, rewards = np.split(foretold, [x.shape[1]])
    moved = adds_nothing(linear(x)(x), action_numbers(data)[rows], changes) < _FALSE_ALARMS / len(entries)
    return bool(rewards.all() and moved.any() and entries[moved].all())


def _foretold(data: Dataset, rows: np.ndarray, y: np.ndarray, config: AutoConfig) -> np.ndarray:
    """(outputs,) whether a polynomial does that for `y` at these `rows`, in other episodes. Its last are the rewards.

    All are false if the episode's other actions explain more.
    """
    x = data.observations[rows].astype(np.float64)
    actions = action_numbers(data)
    if data.task.actions.discrete:
        problem = Rows(x, data.actions[rows], data.task.actions.size, y, data.episode_of[rows])
        history = [fading_means(data, actions, rows)]
    else:
        actions = linear(actions).standardise(actions)
        problem = Rows(np.hstack([x, actions[rows]]), 0 * rows, 1, y, data.episode_of[rows])
        history = [fading_means(data, actions, rows), habits(data, actions, rows)]
    terms = list(polynomials(problem, config.max_features).values())[-1](problem.x)
    held = fold_positions(problem.person, 0) < HELD_SHARE

    def errors_of(terms: np.ndarray) -> np.ndarray:
        weights = LeastSquares(terms, problem.head, problem.heads, ~held)(y)
        return y - predictions(terms, weights, problem.head)

    every = errors_of(terms)
    errors = every[held]
    rounding = _ROUNDING * np.abs(y).max(axis=0)
    lacking = errors.var(axis=0) - errors_of(np.hstack([terms, *history]))[held].var(axis=0)
    remembers = lacking > _REMEMBERED * errors.var(axis=0) + NOTABLE * y.var(axis=0) + rounding**2
    if remembers.any() or switches_cost(data, actions, rows, every[:, -data.rewards.shape[1] :]):
        return np.zeros(y.shape[1], bool)
    most = np.sqrt(config.max_unexplained)
    usually = np.quantile(np.abs(errors), _USUAL, axis=0) <= most * _usual_size(y) + rounding
    return usually | (errors.std(axis=0) <= most * y.std(axis=0))


def standing_still_loses(data: Dataset, mu: np.ndarray) -> bool:
    """Whether some steps leave the state as it was, and those pay no more than nothing, or than the log's mean step.

    Not if that is mere chance, so that the same action mostly works at the next try.
    """
    rows = np.flatnonzero(data.complete & ~data.terminals)
    still = rows[(data.next_observations(rows) == data.observations[rows]).all(axis=1)]
    retries = np.intersect1d(still + 1, rows)
    retries = retries[data.actions[retries] == data.actions[retries - 1]]
    if not len(still) or 2 * np.isin(retries, still).sum() < len(retries):
        return False
    paid = data.rewards @ mu
    return bool(paid[still].mean() <= min(0, paid.mean()) + _ROUNDING * np.abs(paid).mean())


def moves_smoothly(data: Dataset, config: AutoConfig) -> bool:
    """For continuous actions: whether a linear model foretells most of the entries that change, as a robot's."""
    if len(data) < config.min_control_steps * data.episodes or not len(rows := _tried_rows(data)):
        return False
    if unheralded_outcome(data):
        return False
    now = data.observations[rows].astype(np.float64)
    after = data.next_observations(rows)
    x = np.hstack([now, data.actions[rows]])
    terms = linear(x)(x)
    errors = after - terms @ LeastSquares(terms, np.zeros(len(x)), 1)(after)[0]
    moving = _usual_size(after - now) > _ROUNDING
    foretold = _usual_size(errors) <= config.max_unexplained * _usual_size(after)
    return bool(moving.any() and foretold[moving].mean() >= 0.5)


def _tried_rows(data: Dataset) -> np.ndarray:
    """Some of those that a known state follows."""
    return np.random.default_rng(0).permutation(np.flatnonzero(data.complete & ~data.terminals))[:_TRIED_ROWS]


def _usual_size(values: np.ndarray) -> np.ndarray:
    """(D,) of (N, D) values' distances from their medians."""
    return np.quantile(np.abs(values - np.median(values, axis=0)), _USUAL, axis=0)
