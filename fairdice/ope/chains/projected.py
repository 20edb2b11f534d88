"""The chain on features of the state, for logs in which states do not recur.

Each step is a one-step problem. Its reward and its next features y get the doubly robust score

    y(s, pi) + pi(a | s) / b(a | s) (y - y(s, a))

which is what the policy would have seen there, on average (Robins et al., 1994; Dudik et al., 2011). Least squares of
those scores on the features gives the chain, as in LSTD (Bradtke and Barto, 1996).
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

from fairdice.maths.intervals import effective_size
from fairdice.models.directions import main_directions
from fairdice.models.least_squares import RIDGE, LeastSquares
from fairdice.models.support import LEAST_SUPPORT
from fairdice.ope.chains.solving import Chain, Errors, Links
from fairdice.ope.estimator import Target
from fairdice.ope.log import Part

_ROWS_PER_LINEAR_FEATURE = 10
_ROWS_PER_FEATURE = 30
_MOST_LINEAR = 128
_MOST_BUMPS = 48
_REWARD_FEATURES = 4
_LEAST_VARIANCE = 1e-5


class Steps(NamedTuple):
    """The one-step problem at each of the N steps."""

    policy: np.ndarray  # (N, A)
    ratio: np.ndarray  # (N,) pi / b, with a mean of 1
    raw_ratio: np.ndarray
    propensity: np.ndarray
    expected: np.ndarray  # (N, K + 1) r(s, pi)
    error: np.ndarray  # (N, K + 1) r - r(s, a)
    unsupported: np.ndarray  # (N,)


def one_step(target: Target, part: Part) -> Steps:
    assert target.probabilities is not None
    log, actions, each = part.log, part.data.actions, np.arange(len(part.data))
    policy = target.probabilities[part.line.steps]
    propensity = np.ones(len(each)) if target.as_logged else log.propensities[part.rows]
    ratio = policy[each, actions] / propensity
    never = np.bincount(actions, minlength=policy.shape[1]) == 0
    rare = ((log.behaviour[part.rows] * policy.shape[1] < LEAST_SUPPORT) | never) & (not target.as_logged)
    expected = np.zeros(part.data.rewards.shape)
    for action in np.flatnonzero(policy.any(axis=0)):
        expected += policy[:, action, None] * log.expected_rewards[part.rows, action]
    return Steps(
        policy=policy,
        ratio=ratio / max(ratio.mean(), 1e-300),
        raw_ratio=ratio,
        propensity=propensity,
        expected=np.column_stack([expected, np.ones(len(each))]),
        error=np.column_stack([part.data.rewards - log.expected_rewards[part.rows, actions], np.zeros(len(each))]),
        # What the policy does that is rare, less what the rare rows that were logged stand for (Sachdeva et al., 2020).
        unsupported=np.sum(policy * rare, axis=1) - ratio * rare[each, actions],
    )


def projected_chain(steps: Steps, target: Target, part: Part, links: Links, period_of: np.ndarray) -> Chain:
    periods = period_of[part.data.times]
    rows = [np.flatnonzero(periods == own) for own in np.unique(period_of)]
    features = np.ones((len(part.x), 1))
    if links.followed.any():
        support = min(float(effective_size(steps.ratio[own])) for own in rows)
        features = np.hstack([features, _features(steps, target, part, links, support)])
    return Chain(features, [Projected(own, features, steps, part, links) for own in rows], period_of, links)


def _features(steps: Steps, target: Target, part: Part, links: Links, support: float) -> np.ndarray:
    """(R, F) the state's main directions, then as many Gaussian bumps as `support` effective rows can pin down."""
    endless, at = links.followed[-1] > 0, part.line.steps
    x = target.with_memory(part.x if endless else part.with_history)  # an episode's age would grow without bound
    shift, basis = main_directions(x[at], int(min(_MOST_LINEAR, support // _ROWS_PER_LINEAR_FEATURE)) or 1)
    parts = [(x - shift) @ basis]
    if not endless:  # the model of rewards has found what is not linear in them, but it knows no final states
        shift, basis = main_directions(steps.expected, _REWARD_FEATURES)
        parts.append(np.zeros((len(x), basis.shape[1])))
        parts[-1][at] = (steps.expected - shift) @ basis
    bumps = int(min(_MOST_BUMPS, support // _ROWS_PER_FEATURE - sum(own.shape[1] for own in parts)))
    if bumps > 0 and parts[0].size:
        squares = distance.cdist(parts[0], parts[0][np.random.default_rng(0).permutation(at)[:bumps]], "sqeuclidean")
        parts.append(np.exp(-squares / squares.mean()))
    features = np.hstack(parts)
    if not features.size:
        return features
    shift, basis = main_directions(features[at], features.shape[1], _LEAST_VARIANCE)
    return (features - shift) @ basis


class Projected:
    def __init__(self, rows: np.ndarray, features: np.ndarray, steps: Steps, part: Part, links: Links) -> None:
        self.rows = rows
        self.ratio = steps.ratio[rows]
        self.propensity = steps.propensity[rows]
        self.unsupported = steps.unsupported[rows]
        self.left_out = np.ones(len(rows))
        self._now = now = features[part.line.steps[rows]]
        following = features[links.following[rows]] * links.carry[rows, None]
        known, actions, policy = links.known[rows], part.data.actions[rows], steps.policy[rows]

        # The next features that each action leads to: what all share, and each one's own part.
        shared = now @ self._regress(following, known > 0)
        heads = LeastSquares(now, actions, policy.shape[1], known > 0)(following - shared)
        expected, logged = shared.copy(), shared.copy()
        for action in np.flatnonzero(policy.any(axis=0)):
            own = now @ heads[action]
            expected += policy[:, action, None] * own
            logged[actions == action] += own[actions == action]

        self._reward_error = steps.error[rows]
        self._explained = np.column_stack([part.data.rewards[rows], np.ones(len(rows))]) - self._reward_error
        self._explained -= self._explained.mean(axis=0)
        self._move_error = known[:, None] * (following - logged)
        self.reward = self._regress(steps.expected[rows] + self.ratio[:, None] * self._reward_error)
        moved = (known > 0) | links.lost[rows]
        self.transition = self._regress(expected + self.ratio[:, None] * self._move_error, moved)
        self._reward_gap = steps.expected[rows] - now @ self.reward
        self._move_gap = moved[:, None] * (expected - now @ self.transition)

    def _regress(self, y: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        return LeastSquares(self._now, np.zeros(len(y), int), 1, weight)(y)[0]

    def occupancy_ratio(self, mass: np.ndarray) -> np.ndarray:
        """The least weights under which the rows' features sum to the policy's."""
        penalty = RIDGE * np.diag(np.arange(len(mass)) > 0)
        return self._now @ np.linalg.solve(self._now.T @ self._now + penalty, mass)

    def errors(self, own: np.ndarray, mix: np.ndarray, following: np.ndarray) -> Errors:
        td = self._reward_error[own] @ mix + self._move_error[own] @ following
        gap = self._reward_gap[own] @ mix + self._move_gap[own] @ following
        return Errors(td, gap, td**2 + (self._explained[own] @ mix) ** 2)
