"""The chain on features of the state, for logs in which states do not recur.

Each step is a one-step problem. Its reward and its next features y get the doubly robust score

    y(s, pi) + pi(a | s) / b(a | s) (y - y(s, a))

which is what the policy would have seen there, on average (Robins et al., 1994; Dudik et al., 2011). Least squares of
those scores on the features gives the chain, as in LSTD (Bradtke and Barto, 1996).
"""

from typing import NamedTuple

import numpy as np

from fairdice.maths.intervals import effective_size
from fairdice.models.least_squares import LeastSquares
from fairdice.ope.chains.features import chain_features
from fairdice.ope.chains.solving import CHAIN_RIDGE, Chain, Errors
from fairdice.ope.estimator import Target
from fairdice.ope.links import Links
from fairdice.ope.log import Part

_ROWS_PER_LINEAR_FEATURE = 4
_ROWS_PER_FEATURE = 30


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
    log = part.log
    actions = part.data.actions
    each = np.arange(len(part.data))
    policy = target.probabilities[part.line.steps]
    propensity = np.ones(len(each)) if target.as_logged else log.propensities[part.rows]
    ratio = policy[each, actions] / propensity
    never = np.bincount(actions, minlength=policy.shape[1]) == 0
    rare = (log.seldom_taken[part.rows] | never) & (not target.as_logged)
    expected = np.zeros(part.data.rewards.shape)
    for action in np.flatnonzero(policy.any(axis=0)):
        expected += policy[:, action, None] * log.expected_rewards[part.rows, action]
    return Steps(
        policy=policy,
        ratio=ratio / max(ratio.mean(), 1e-300),
        raw_ratio=ratio,
        propensity=propensity,
        expected=np.column_stack([expected, np.ones(len(each))]),
        error=np.column_stack([log.reward_errors[part.rows], np.zeros(len(each))]),
        # What the policy does that is rare, less what the rare rows that were logged stand for (Sachdeva et al., 2020).
        unsupported=np.sum(policy * rare, axis=1) - ratio * rare[each, actions],
    )


def projected_chain(steps: Steps, target: Target, part: Part, links: Links, period_of: np.ndarray) -> Chain:
    """Each period uses as many of the features as its effective rows can pin down.

    Where the policy goes beyond the logged states, bumps can follow it only with wild weights, and the log then cannot
    tell. A chain without them would extrapolate, with a narrow interval.
    """
    periods = period_of[part.data.times]
    rows = [np.flatnonzero(periods == own) for own in np.unique(period_of)]
    support = np.array([effective_size(steps.ratio[own]) for own in rows])
    features = np.ones((len(part.x), 1))
    linear = 1
    if links.followed.any():
        features, linear = chain_features(target, part, links, int(support.max() // _ROWS_PER_FEATURE))
    affordable = np.clip(support // _ROWS_PER_LINEAR_FEATURE, 1, linear)
    # A direction that changes, and is left out, could carry the policy's whole effect unseen.
    refusal = f"About {support.max():.0f} logged decisions count, too few to follow {linear} features of the state."
    used = np.maximum(affordable, support // _ROWS_PER_FEATURE).astype(int)
    fitted = [
        Projected(own, features[:, :count], features, steps, part, links) for own, count in zip(rows, used, strict=True)
    ]
    return Chain(features, fitted, period_of, links, refusal if affordable.max() < linear else None)


class Projected:
    def __init__(
        self, rows: np.ndarray, used: np.ndarray, features: np.ndarray, steps: Steps, part: Part, links: Links
    ) -> None:
        """`used` holds the first of the `features`."""
        self.rows = rows
        self.ratio = steps.ratio[rows]
        self.propensity = steps.propensity[rows]
        self.unsupported = steps.unsupported[rows]
        self.left_out = np.full(
            len(rows), 1 / np.sqrt(1 - (used.shape[1] - 1) / max(float(effective_size(self.ratio)), 1))
        )
        self._now = now = used[part.line.steps[rows]]
        arrived = features[links.following[rows]]
        known = links.known[rows]
        luck = links.luck[rows, None]
        self._luck = luck * (now @ self._regress(arrived, links.carry[rows] > 0) if luck.any() else arrived)
        following = arrived * links.carry[rows, None] - self._luck
        # A step reveals more of a person's traits, but moves none.
        self._traits = traits = slice(1, 1 + part.log.traits.shape[1])
        lasting = features[part.line.steps[rows], traits] * links.staying[rows, None]
        revealed = known[:, None] * (following[:, traits] - lasting)
        following[:, traits] = lasting
        expected, logged = self._foretold(following, known > 0, part.data.actions[rows], steps.policy[rows])

        self._reward_error = steps.error[rows]
        self._explained = np.column_stack([part.data.rewards[rows], np.ones(len(rows))]) - self._reward_error
        self._explained -= self._explained.mean(axis=0)
        self._move_error = known[:, None] * (following - logged)
        reward = self._regress(steps.expected[rows] + self.ratio[:, None] * self._reward_error)
        moved = (known > 0) | links.lost[rows]
        transition = self._regress(expected + self.ratio[:, None] * self._move_error, moved)
        self._reward_gap = steps.expected[rows] - now @ reward
        self._move_gap = moved[:, None] * (expected - now @ transition)
        transition[0, traits] += revealed.mean(axis=0)  # so that the log's own policy keeps to the log's means
        self._revealed = revealed - revealed.mean(axis=0)
        unused = (0, features.shape[1] - len(reward)), (0, 0)
        self.reward = np.pad(reward, unused)
        self.transition = np.pad(transition, unused)

    def _foretold(
        self, following: np.ndarray, known: np.ndarray, actions: np.ndarray, policy: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next features under the policy, and after the logged action: what all share, and each one's own part."""
        shared = self._now @ self._regress(following, known)
        heads = LeastSquares(self._now, actions, policy.shape[1], known)(following - shared)
        expected = shared.copy()
        logged = shared.copy()
        for action in np.flatnonzero(policy.any(axis=0)):
            own = self._now @ heads[action]
            expected += policy[:, action, None] * own
            logged[actions == action] += own[actions == action]
        return expected, logged

    def _regress(self, y: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        return LeastSquares(self._now, np.zeros(len(y), int), 1, weight, CHAIN_RIDGE)(y)[0]

    def occupancy_ratio(self, mass: np.ndarray) -> np.ndarray:
        """The least weights under which the rows' features sum to the policy's."""
        mass = mass[: self._now.shape[1]]
        penalty = CHAIN_RIDGE * np.diag(np.arange(len(mass)) > 0)
        return self._now @ np.linalg.solve(self._now.T @ self._now + penalty, mass)

    def luck(self, own: np.ndarray) -> np.ndarray:
        return self._luck[own].sum(axis=0)

    def errors(self, own: np.ndarray, mix: np.ndarray, following: np.ndarray) -> Errors:
        td = self._reward_error[own] @ mix + self._move_error[own] @ following
        gap = self._reward_gap[own] @ mix + self._move_gap[own] @ following
        effect = td**2 + (self._explained[own] @ mix) ** 2
        return Errors(td, gap, effect, self._revealed[own] @ following[self._traits] + self._luck[own] @ following)
