"""The behaviour policy's value at each step, and the channels through which a step changes a return.

A TD error sums the luck of several channels, whose noise can differ a hundredfold: one death outweighs all that a dose
did to a marker. So they are kept apart. With U(s) = E[V(s') | s, the episode goes on], they are

    reward    r - E[r | s, whether it goes on]
    ending    (whether it goes on - its chance) (gamma U(s) - what an end pays beyond another step)
    move      (whether it goes on) gamma (V(s') - U(s))
    later     the later steps' TD errors, which hold any effect that the state does not show

Their sum is the return to go, less a function of the state. So a wrong V only shifts an effect between channels.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairdice.maths.attrition import presence
from fairdice.maths.sums import sums_to_go
from fairdice.models.directions import along_directions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.screening import screening_ranks
from fairdice.ope.chains.solving import CHAIN_RIDGE
from fairdice.ope.log import Log
from fairdice.ope.prognosis import fitted_on

_ROWS_PER_ENTRY = 30
_MOST_ENTRIES = 100

Each = TypeVar("Each")


class Channels(NamedTuple, Generic[Each]):
    reward: Each
    ending: Each
    move: Each
    later: Each


class Motion:
    """One linear law for all steps, of how F features move under the log: those of the state, and any traits."""

    def __init__(self, log: Log, state: np.ndarray, gamma: float) -> None:
        data = log.data
        links = log.whole.links
        self.last = data.times == data.times.max()
        self.discounts = gamma * links.followed
        traits = log.traits[log.line.steps]
        self.state = state
        self.features = features = np.hstack([state, traits])
        self._first = features[data.times == 0].sum(axis=0)
        self._regress = _regression(features, ~self.last)
        following = np.hstack([np.roll(state, -1, axis=0), traits])  # a step reveals more of a trait, but moves none
        expected = features @ _regression(features, (links.known > 0) & (links.carry > 0))(following)[0]
        self.chain = self._regress(log.outlook.staying[log.line.steps] * expected)[0]
        self.ending = log.staying_errors * expected
        self.move = (links.known * links.carry)[:, None] * (following - expected)

    def shift(self, ratios: np.ndarray, acts: Channels[bool]) -> np.ndarray:
        """(N,) a policy's discounted occupancy less the log's, over the log's undiscounted one, at each step's state.

        `ratios` are its (N,) pi / b. They count only in the channels through which an action `acts`.
        """
        pushed = (ratios - 1)[:, None] * (acts.ending * self.ending + acts.move * self.move)
        difference = self._visited(self.chain + self._regress(pushed)[0]) - self._visited(self.chain)
        period = 1 * self.last
        return np.sum(self.features * difference[period], axis=1) / np.bincount(period)[period]

    def _visited(self, chain: np.ndarray) -> np.ndarray:
        """(2, F) the discounted sums of the features over all episodes: before the last step, and at it."""
        mass = self._first
        before = np.zeros(len(mass))
        for discount in self.discounts[:-1]:
            before += mass
            mass = discount * mass @ chain
        return np.array([before, mass])


class Values:
    """V is linear in the features of a `Motion`, by backward induction.

    One model of the reward serves all steps but the last, which may pay for all.
    """

    def __init__(self, log: Log, usual: np.ndarray, gamma: float) -> None:
        """`usual` is the (N, K) cross-fitted E[r | s]."""
        data = log.data
        known = log.whole.links.known > 0
        self.motion = motion = Motion(log, _features(log), gamma)

        at = log.line.steps
        paid = log.outlook.paid[at]
        paid_last = log.outlook.paid_last[at]
        stayed = log.staying_errors
        # The part of a reward's luck that came with going on.
        for_staying = stayed * fitted_on(known & stayed.any(), log.x[at], data.rewards - paid, stayed)(log.x[at])

        everywhere = _regression(motion.features, np.ones(len(data), bool))
        ending, move = self._worth(everywhere(paid)[0], everywhere(paid_last)[0], data.times)
        td_errors = data.rewards - usual + ending + move
        people = presence(data.episode_starts, data.staying)[:, None]
        later = sums_to_go(people * td_errors, data.episode_starts, gamma) / people - td_errors
        self.channels = Channels(data.rewards - usual - for_staying, ending + for_staying, move, later)
        """Each (N, K)."""
        self.errors = data.rewards - np.where(motion.last[:, None], paid_last, paid) + ending + move
        """(N, K) the TD errors of V itself."""

    def _worth(self, paid: np.ndarray, paid_last: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(2, N, K) that of each step's ending and move, from the rewards' (F, K) weights."""
        motion = self.motion
        found = np.zeros((2, len(times), paid.shape[1]))
        value = paid_last
        for time in reversed(range(len(motion.discounts) - 1)):
            value = motion.discounts[time] * value
            rows = times == time
            found[:, rows] = motion.ending[rows] @ value, motion.move[rows] @ value
            value = paid + motion.chain @ value
        return found


def _regression(features: np.ndarray, rows: np.ndarray) -> LeastSquares:
    return LeastSquares(features, np.zeros(len(rows), int), 1, rows, CHAIN_RIDGE)


def _features(log: Log) -> np.ndarray:
    """Those `spanning` the prognosis, the stages, and as many entries as the rows allow.

    Entries that change come first, with their squares.
    """
    x = log.x[log.line.steps]
    outlook, scores, changes = log.prognosis
    fitted = np.hstack([*outlook, scores, log.stages])[log.line.steps]
    rank = np.argsort(np.lexsort([screening_ranks(x, fitted), ~changes]))
    used = rank < min(len(x) // _ROWS_PER_ENTRY, _MOST_ENTRIES)
    return spanning(fitted, x[:, used], (x - x.mean(axis=0))[:, used & changes] ** 2)


def spanning(*parts: np.ndarray) -> np.ndarray:
    """(N, F) features that are uncorrelated, with a mean square of 1. They span these columns and a constant."""
    terms = np.hstack(parts)
    return np.hstack([np.ones((len(terms), 1)), along_directions(terms, terms.shape[1])])
