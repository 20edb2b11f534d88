"""The behaviour policy's value at each step, and the channels through which a step changes a return.

A TD error sums the luck of several channels, whose noise can differ a hundredfold: one death outweighs all that a dose
did to a marker. So they are kept apart. With U(s) = E[V(s') | s, the episode goes on], they are

    reward    r - E[r | s, whether it goes on]
    ending    (whether it goes on - its chance) (gamma U(s) - what an end pays beyond another step)
    move      (whether it goes on) gamma (V(s') - U(s))
    later     the later steps' TD errors, which hold any effect that the state does not show

Their sum is the return to go, less a function of the state. So a wrong V only shifts an effect between channels.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairdice.maths.sums import sums_to_go
from fairdice.models.additive import additive
from fairdice.models.directions import main_directions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.screening import screening_ranks
from fairdice.ope.chains.solving import CHAIN_RIDGE, Links, within_log
from fairdice.ope.log import Log, Part

_ROWS_PER_ENTRY = 30
_MOST_ENTRIES = 100

Each = TypeVar("Each")


class Channels(NamedTuple, Generic[Each]):
    reward: Each
    ending: Each
    move: Each
    later: Each


class _Step(NamedTuple):
    """What additive models expect of each of the N steps."""

    goes_on: np.ndarray
    """(N,) whether another is known to follow."""
    paid: np.ndarray  # (N, K)
    paid_last: np.ndarray
    """(N, K) had it been the last step."""
    staying: np.ndarray
    """(N, 1) the chance of going on."""
    stayed: np.ndarray
    """(N, 1) whether it went on, less that chance."""
    for_staying: np.ndarray
    """(N, K) the part of its reward's luck that came with that."""
    features: np.ndarray  # (N, F)


class Values:
    """V is linear in F features of the state, by backward induction.

    One law of motion serves all steps. So does one model of the reward, but for the last step, which may pay for all.
    """

    def __init__(self, log: Log, usual: np.ndarray, gamma: float) -> None:
        """`usual` is the (N, K) cross-fitted E[r | s]."""
        data = log.data
        links = within_log(Part(log, np.arange(data.episodes)))
        self._last = last = data.times == data.times.max()
        step = _step_models(log, links, last)
        self._discounts = gamma * links.followed
        self._features = features = step.features
        self._first = features[data.times == 0].sum(axis=0)
        self._regress = _regression(features, ~last)

        following = np.roll(features, -1, axis=0)
        expected = features @ _regression(features, step.goes_on)(following)[0]
        self._chain = self._regress(step.staying * expected)[0]
        self._ending = step.stayed * expected
        self._move = (step.goes_on * links.carry)[:, None] * (following - expected)

        everywhere = _regression(features, np.ones(len(data), bool))
        ending, move = self._worth(everywhere(step.paid)[0], everywhere(step.paid_last)[0], data.times)
        td_errors = data.rewards - usual + ending + move
        later = sums_to_go(td_errors, data.episode_starts, gamma) - td_errors
        self.channels = Channels(data.rewards - usual - step.for_staying, ending + step.for_staying, move, later)
        """Each (N, K)."""
        self.errors = data.rewards - np.where(last[:, None], step.paid_last, step.paid) + ending + move
        """(N, K) the TD errors of V itself."""

    def _worth(self, paid: np.ndarray, paid_last: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(2, N, K) that of each step's ending and move, from the rewards' (F, K) weights."""
        found = np.zeros((2, len(times), paid.shape[1]))
        value = paid_last
        for time in reversed(range(len(self._discounts) - 1)):
            value = self._discounts[time] * value
            rows = times == time
            found[:, rows] = self._ending[rows] @ value, self._move[rows] @ value
            value = paid + self._chain @ value
        return found

    def shift(self, ratios: np.ndarray, acts: Channels[bool]) -> np.ndarray:
        """(N,) a policy's discounted occupancy less the log's, over the log's undiscounted one, at each step's state.

        `ratios` are its (N,) pi / b. They count only in the channels through which an action `acts`.
        """
        pushed = (ratios - 1)[:, None] * (acts.ending * self._ending + acts.move * self._move)
        difference = self._visited(self._chain + self._regress(pushed)[0]) - self._visited(self._chain)
        period = 1 * self._last
        return np.sum(self._features * difference[period], axis=1) / np.bincount(period)[period]

    def _visited(self, chain: np.ndarray) -> np.ndarray:
        """(2, F) the discounted sums of the features over all episodes: before the last step, and at it."""
        mass = self._first
        before = np.zeros(len(mass))
        for discount in self._discounts[:-1]:
            before += mass
            mass = discount * mass @ chain
        return np.array([before, mass])


def _step_models(log: Log, links: Links, last: np.ndarray) -> _Step:
    x = log.x[log.line.steps]
    rewards = log.data.rewards
    known = links.known > 0
    goes_on = known & (links.carry > 0)
    paying = _fitted(x, rewards, ~last)
    paid = paying(x)
    paying_more = _fitted(x, rewards - paid, last)
    paid_last = paid + paying_more(x)
    going_on = _fitted(x, links.carry[:, None], known)
    staying = np.maximum(going_on(x), 0)
    stayed = known[:, None] * (links.carry[:, None] - staying)
    for_staying = stayed * _fitted(x, rewards - paid, known & stayed.any(), stayed)(x)

    # What lasts of each model is a feature too. Else it would fade in the chain, along with the rest.
    changes = (np.roll(x, -1, axis=0) != x)[goes_on].any(axis=0)
    frozen = np.where(changes, x.mean(axis=0), x)
    fitted = [paid, paid_last, staying, paying(frozen), paying_more(frozen), going_on(frozen)]
    features = _features(x, np.hstack([*fitted, log.stages[log.line.steps]]), changes)
    return _Step(goes_on, paid, paid_last, staying, stayed, for_staying, features)


def _fitted(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, multiplier: np.ndarray | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """An additive model of `y`, or of its slope on an (N, 1) `multiplier`, from the marked `rows`."""
    if not rows.any():
        return lambda at: np.zeros(y.shape)
    by = np.ones((len(x), 1)) if multiplier is None else multiplier
    constant, functions = additive(x[rows], y[rows].astype(np.float64), by[rows], np.zeros(1, int))
    return lambda at: functions.every_head(at)[:, 0] + (multiplier is None) * constant


def _regression(features: np.ndarray, rows: np.ndarray) -> LeastSquares:
    return LeastSquares(features, np.zeros(len(rows), int), 1, rows, CHAIN_RIDGE)


def _features(x: np.ndarray, fitted: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """(N, F) uncorrelated, with a mean square of 1.

    They span what is `fitted`, and as many entries as the rows allow. Those that change come first, with their squares.
    """
    rank = np.argsort(np.lexsort([screening_ranks(x, fitted), ~changes]))
    used = rank < min(len(x) // _ROWS_PER_ENTRY, _MOST_ENTRIES)
    terms = np.hstack([fitted, x[:, used], (x - x.mean(axis=0))[:, used & changes] ** 2])
    shift, basis = main_directions(terms, terms.shape[1])
    return np.hstack([np.ones((len(x), 1)), (terms - shift) @ basis])
