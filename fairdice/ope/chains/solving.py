"""A chain's values by backward induction, and its occupancy by going forward.

    v_t = reward + gamma c_t transition v_(t+1)          m_(t+1) = gamma c_t transition' m_t

c_t is the chance that the log goes on following an episode after step t. The ratio of the policy's occupancy,
sum_t m_t, to the log's weighs each step's TD error (Liu et al., 2018; Kallus and Uehara, 2020).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from fairdice.ope.links import Links
from fairdice.ope.log import Part

CHAIN_RIDGE = 1e-4  # any more would make a lasting feature fade, a little at every step


class Errors(NamedTuple):
    """Each (n, C)."""

    td: np.ndarray
    """r + V(s') - Q(s, a)."""
    gap: np.ndarray
    """Q(s, pi) - V(s)."""
    effect: np.ndarray
    """Its mean is the square of how much one decision typically matters, or more."""
    revealed: np.ndarray
    """The part of V(s') that no action changes: the person's traits, and the `Links.luck`. It is left out of `td`."""


class Period(Protocol):
    """The chain over some consecutive steps of the episodes, learned from the n logged `rows` there."""

    rows: np.ndarray
    reward: np.ndarray  # (F, K + 1); the last counts steps
    transition: np.ndarray | sparse.csr_array  # (F, F)
    ratio: np.ndarray  # (n,) pi / b at the logged action
    propensity: np.ndarray  # (n,)
    left_out: np.ndarray  # (n,) how much larger a row's error would be, had the row not been fitted
    unsupported: np.ndarray  # (n,) the share of the policy's decisions there that no row stands for

    def occupancy_ratio(self, mass: np.ndarray) -> np.ndarray:
        """(n,) for each row's state, from the (F,) sum of m_t."""

    def luck(self, own: np.ndarray) -> np.ndarray:
        """(F,) the next features that some of its rows owe to their `Links.luck`."""

    def errors(self, own: np.ndarray, mix: np.ndarray, following: np.ndarray) -> Errors:
        """For some of its rows. `following` is gamma c_t v_(t+1)."""


class Chain(NamedTuple):
    features: np.ndarray | sparse.csr_array  # (R, F) of each state of the timeline
    periods: Sequence[Period]
    period_of: np.ndarray  # (H,)
    links: Links
    refusal: str | None = None
    """Why its occupancies cannot be trusted."""

    def by_step(self, values: Callable[[Period], np.ndarray]) -> np.ndarray:
        """(N,) from each period's (n,)."""
        return np.concatenate([values(own) for own in self.periods])[self.order()]

    def order(self) -> np.ndarray:
        return np.argsort(np.concatenate([period.rows for period in self.periods]))


class Solution(NamedTuple):
    values: np.ndarray  # (E, C) summed over each episode's starts
    occupancy: np.ndarray  # (N,) the policy's over the log's, at each step's state
    errors: Errors


def _starting(part: Part, starts: np.ndarray, steps: int) -> list[np.ndarray]:
    """For each step, the positions in `starts` of the states there. A final one counts with the last step."""
    return _grouped(np.minimum(starts - part.line.starts[part.line.episode[starts]], steps - 1), steps)


def occupancy(chain: Chain, part: Part, gamma: float, starts: np.ndarray, endless: bool = False) -> np.ndarray:
    """(N,) the policy's occupancy over the log's, at each step's state. `starts` are states of the timeline."""
    visited = np.zeros((len(chain.periods), chain.features.shape[1]))
    mass = visited[0].copy()
    forward = [period.transition.T for period in chain.periods]
    starting = _starting(part, starts, len(chain.period_of))
    cuts = np.bincount(part.data.times, chain.links.luck != 0)
    timed = _by_time(chain, part) if cuts.any() else []
    for time, (number, own) in enumerate(zip(chain.period_of, starting, strict=True)):
        if len(own):
            mass += chain.features[starts[own]].sum(axis=0)
        visited[number] += mass
        luck = gamma**time * chain.periods[number].luck(timed[number][time]) if cuts[time] else 0
        mass = gamma * chain.links.followed[time] * (forward[number] @ mass + luck)
    if endless:
        visited[-1] += _for_ever(gamma * forward[-1], mass)
    ratios = [period.occupancy_ratio(own) for period, own in zip(chain.periods, visited, strict=True)]
    return np.concatenate(ratios)[chain.order()]


def solve(chain: Chain, part: Part, mix: np.ndarray, gamma: float, starts: np.ndarray) -> Solution:
    """For the rewards that (K + 1, C) `mix` weighs, from the `starts` among the timeline's states."""
    followed = gamma * chain.links.followed
    last = chain.periods[-1]
    episode = part.line.episode[starts]
    steps = len(followed)
    starting = _starting(part, starts, steps)
    value = np.zeros((chain.features.shape[1], mix.shape[1]))
    if followed[-1]:
        value = np.column_stack([_for_ever(gamma * last.transition, own) for own in (last.reward @ mix).T])
    values = np.zeros((part.data.episodes, mix.shape[1]))
    errors = np.zeros((len(Errors._fields), len(part.data), mix.shape[1]))
    times = part.data.times
    timed = _by_time(chain, part)
    rewards = [period.reward @ mix for period in chain.periods]
    for time, number in reversed(list(enumerate(chain.period_of))):
        period = chain.periods[number]
        own = timed[number][time]
        errors[:, period.rows[own]] = period.errors(own, mix, followed[time] * value)
        value = rewards[number] + followed[time] * (period.transition @ value)
        if len(starting[time]):
            np.add.at(values, episode[starting[time]], chain.features[starts[starting[time]]] @ value)
    found = Errors(*errors)
    # The logged returns hold what was revealed, at no weight. So it cancels in a gain.
    values += part.data.sums(gamma ** times[:, None] * found.revealed)
    return Solution(values, occupancy(chain, part, gamma, starts, followed[-1] > 0), found)


def _by_time(chain: Chain, part: Part) -> list[list[np.ndarray]]:
    """For each period and step, the positions of that step among the period's rows."""
    times = part.data.times
    return [_grouped(times[period.rows], len(chain.period_of)) for period in chain.periods]


def _grouped(index: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions that hold each number below `count`."""
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index, minlength=count))[:-1])


def _for_ever(step: np.ndarray | sparse.csr_array, paid: np.ndarray) -> np.ndarray:
    """sum_t step^t paid, or NaN if that does not settle."""
    if isinstance(step, np.ndarray):
        settles = np.abs(np.linalg.eigvals(step)).max() < 1
        return np.linalg.solve(np.eye(len(step)) - step, paid) if settles else paid * np.nan
    found, failed = linalg.lgmres(sparse.eye_array(len(paid)) - step, paid, rtol=1e-8)
    return paid * np.nan if failed else found
