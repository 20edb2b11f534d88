"""Whether a log is one of control, in which the state and the action all but fix what follows."""

import enum

import numpy as np
from scipy.spatial import KDTree

from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset
from fairdice.data.store import Store
from fairdice.diagnostics.confounders import confounders, tested_episodes
from fairdice.diagnostics.gauges import noisy_gauges
from fairdice.diagnostics.stand_ins import stand_ins
from fairdice.diagnostics.stops import final_outcome, unheralded_outcome
from fairdice.learners.auto.compare.history import NOTABLE, fading_means, habits, switches_cost
from fairdice.maths.solving import residuals
from fairdice.models.directions import along_directions
from fairdice.models.features import linear, quadratic
from fairdice.models.fitting import HELD_SHARE, Rows, fold_positions, polynomials
from fairdice.models.inputs import moved_entries
from fairdice.models.least_squares import LeastSquares, predictions

SPANNED_STEPS = 100
"""How far a gradient through a learned model looks ahead."""
_MOST_INPUTS = 400
_TRIED_ROWS = 20_000
_TRACED_ROWS = 100_000
_TRACED_ACTIONS = 32
_USUAL = 0.9  # a quantile, so that a rare collision does not count
_SMOOTH = 0.3  # of an entry's usual size
_ROUNDING = 1e-4
_REMEMBERED = 0.1  # of the errors' variance
_NEAR_ROWS = 5000
_NEIGHBOURS = 3
_DIRECTIONS = 12
_BENT = 0.03  # of a change's variance; simulated plants leave 0.01 at most, and robots over 0.05


class Predictable(enum.IntEnum):
    """How well the state and the action foretell the rewards, and the change in each entry that the action moves."""

    POORLY = 0
    PARTLY = 1
    """Only some of those entries."""
    NOISILY = 2
    """All of those wholly, but not the rewards."""
    USUALLY = 3
    """But for rare jumps, such as a collision."""
    WHOLLY = 4


def predictable(store: Store, data: Dataset, config: AutoConfig) -> bool:
    return how_predictable(store, data, config, Predictable.USUALLY) != Predictable.POORLY


def how_predictable(
    store: Store, data: Dataset, config: AutoConfig, least: Predictable = Predictable.PARTLY
) -> Predictable:
    """Below the `least` that is of use it is poorly, which spares the further tests.

    An entry that no action moves, such as the weather or a price, may be left to chance.
    What is allowed, a person's group and the follow-up of a constraint are in no model of single steps. Nor is a final
    outcome, or a confounder that the log records.
    """
    beyond = store.allowed is not None or (store.goal and (store.goal.limits or store.task.compared_groups))
    if beyond or store.mean_length < config.min_control_steps or data.observations.shape[1] > _MOST_INPUTS:
        return Predictable.POORLY
    if final_outcome(data):
        return Predictable.POORLY
    data = tested_episodes(data, _TRACED_ROWS)
    rows = _tried_rows(data)
    polynomial = _Polynomial(data, rows, config)
    entries, rewards = np.split(polynomial.foretells(config.max_unexplained), [data.observations.shape[1]])
    steered = entries if entries.all() and rewards.all() else entries[moved_entries(data, rows)]
    if not steered.any():
        return Predictable.POORLY
    at_least = Predictable.NOISILY if steered.min() == Predictable.WHOLLY else Predictable.PARTLY
    found = Predictable(max(min(*steered, *rewards), at_least))
    if found < least:
        return Predictable.POORLY
    remembers = polynomial.lacks_history(_USUAL if found < Predictable.USUALLY else 1)
    return Predictable.POORLY if remembers or _state_misleads(data) or noisy_gauges(data) else found


def _state_misleads(data: Dataset) -> bool:
    """Whether it lacks a confounder that the log records, or stands in for a person's trait.

    A robot's noisy sensors only seem to stand in for its gait.
    """
    return any(confounders(data)) or bool(stand_ins(data) and not noisy_gauges(data, given_traits=True))


class _Polynomial:
    """Of the state and the action at some rows, for the change in each entry and then each reward."""

    def __init__(self, data: Dataset, rows: np.ndarray, config: AutoConfig) -> None:
        x = data.observations[rows].astype(np.float64)
        self._data = data
        self._rows = rows
        self._y = y = np.hstack([data.next_observations(rows) - x, data.rewards[rows]])
        if data.task.actions.discrete:
            commonest = np.sort(np.argsort(-np.bincount(data.actions))[:_TRACED_ACTIONS])
            self._actions = 1.0 * (data.actions[:, None] == commonest[None])
            self._problem = Rows(x, data.actions[rows], data.task.actions.size, y, data.episode_of[rows])
        else:
            self._actions = linear(data.actions).standardise(data.actions.astype(np.float64))
            self._problem = Rows(np.hstack([x, self._actions[rows]]), 0 * rows, 1, y, data.episode_of[rows])
        *lower, highest = polynomials(self._problem, config.max_features).values()
        self._terms = (highest if lower else quadratic(self._problem.x, 0))(self._problem.x)
        self._held = fold_positions(self._problem.person, 0) < HELD_SHARE
        self._errors = self._errors_of(self._terms)
        self._rounding = _ROUNDING * np.abs(y).max(axis=0)

    def _errors_of(self, terms: np.ndarray) -> np.ndarray:
        weights = LeastSquares(terms, self._problem.head, self._problem.heads, ~self._held)(self._y)
        return self._y - predictions(terms, weights, self._problem.head)

    def foretells(self, unexplained: float) -> np.ndarray:
        """(outputs,) a `Predictable` for each, if it may leave that share of the variance in other episodes."""
        errors = self._errors[self._held]
        most = np.sqrt(unexplained)
        usually = np.quantile(np.abs(errors), _USUAL, axis=0) <= most * _usual_size(self._y) + self._rounding
        wholly = errors.std(axis=0) <= most * self._y.std(axis=0) + self._rounding
        return np.select([wholly, usually], [Predictable.WHOLLY, Predictable.USUALLY], Predictable.POORLY)

    def lacks_history(self, quantile: float) -> bool:
        """Whether the episode's other actions explain more of its errors, held within that `quantile` of their size.

        Where it is too smooth for the jolts, earlier actions tell when one is due, though the state does as well.
        """
        data = self._data
        history = [fading_means(data, self._actions, self._rows)]
        if not data.task.actions.discrete:
            history.append(habits(data, self._actions, self._rows))
        errors = np.array([self._errors, self._errors_of(np.hstack([self._terms, *history]))])[:, self._held]
        jolt = np.quantile(np.abs(errors), quantile, axis=(0, 1))
        left, with_history = np.clip(errors, -jolt, jolt).var(axis=1)
        if (left - with_history > _REMEMBERED * left + NOTABLE * self._y.var(axis=0) + self._rounding**2).any():
            return True
        return switches_cost(data, self._actions, self._rows, self._errors[:, -data.rewards.shape[1] :])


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
    foretold = _usual_size(errors) <= _SMOOTH * _usual_size(after)
    return bool(moving.any() and foretold[moving].mean() >= 0.5) and not _state_misleads(data)


def nearly_linear(data: Dataset) -> bool:
    """Whether a line leaves only chance of the changes that continuous actions make, as in most plants and no gait.

    A bend that it misses would show in the errors of the nearest steps too.
    """
    if len(rows := _tried_rows(data)[:_NEAR_ROWS]) <= _NEIGHBOURS:
        return False
    changes = (data.next_observations(rows) - data.observations[rows])[:, moved_entries(data, rows)].astype(np.float64)
    x = np.hstack([data.observations[rows], data.actions[rows]]).astype(np.float64)
    errors = residuals(linear(x)(x), changes)
    places = np.column_stack([np.zeros(len(x)), along_directions(x, _DIRECTIONS)])
    near = KDTree(places).query(places, 1 + _NEIGHBOURS)[1][:, 1:]
    return bool((np.mean(errors * errors[near].mean(axis=1), axis=0) <= _BENT * changes.var(axis=0)).all())


def _tried_rows(data: Dataset) -> np.ndarray:
    """Some of those that a known state follows."""
    return np.random.default_rng(0).permutation(np.flatnonzero(data.complete & ~data.terminals))[:_TRIED_ROWS]


def _usual_size(values: np.ndarray) -> np.ndarray:
    """(D,) of (N, D) values' distances from their medians."""
    return np.quantile(np.abs(values - np.median(values, axis=0)), _USUAL, axis=0)
