"""What a log says of one continuous action, such as a dose, where each step is a decision by itself.

No row has just the policy's dose d. So the doubly robust score weighs the rows near it (Kallus and Zhou, 2018):

    q(s, d) + w(s, a) (r - q(s, a))

The weights are those of a local quadratic regression under the logged practice in that state.
So the model's errors of level, slope and bend near d hardly reach the score. A local line would leave the bend to the
model, whose luck all rows share and no interval shows.

Where many get no dose at all, the outcome may jump from none to a little. No kernel spans that.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.negative_controls import other_errors
from fairdice.models.fitting import Rows
from fairdice.models.inputs import fold_units, state_inputs
from fairdice.models.stacking import CrossFit, label_chances
from fairdice.models.support import LEAST_SUPPORT
from fairdice.models.twicing import confounding_part, twiced
from fairdice.ope.estimator import Estimate, Reweighting, means_of
from fairdice.ope.log import MOST_ROWS, Log, Part

_STRATA = 10
_STRATUM_ROWS = 300
_LEAST_SPREAD = 1e-6  # of doses in [-1, 1]
_GAPLESS = 1.13  # a normal's widest gap, in its tail, counts as none
_NARROWEST = 0.25
_NONE = 0.1  # of the rows
_FEWEST_ROWS = 10
_LEAST_MASS = LEAST_SUPPORT / 2
_BEYOND = 0.1  # bandwidths past every logged dose
_CLEAR = 2.33  # standard errors
_RIDGE = 0.1  # on a local slope and bend, for a dose that has no neighbours but itself


class Weights(NamedTuple):
    """Each (n,)."""

    weight: np.ndarray
    unsupported: np.ndarray
    """Whether the log hardly gives a dose near the policy's there."""
    finer: np.ndarray
    """The weight under a kernel of half the width."""


class DoseLog:
    """A log of N steps, with its cross-fitted models."""

    def __init__(self, log: Log, quantiles: int, bandwidth: float) -> None:
        """`bandwidth` is the kernel's, in standard deviations of the logged doses in a state."""
        data = log.data
        self._space = data.task.actions
        self._seed = log.seed
        self.doses = self.scaled(data.actions)
        x = state_inputs(data) if log.choices is None else np.column_stack([state_inputs(data), log.choices])
        self.rows = rows = Rows(x, np.zeros(len(data), int), 1, self.doses[:, None], fold_units(data))
        """The regression of the dose. A rule may have read more than the state, so its choice is an input too."""
        self.seen = np.random.default_rng(log.seed).permutation(len(data)) < MOST_ROWS
        means = CrossFit(rows._replace(y=np.column_stack([self.doses, data.rewards])), log.seed, self.seen)
        self.usual_doses = means.fitted[:, 0]
        self.missed_rewards = _missed_rewards(means)
        """(N, K) what the model missed of the rewards, as it did of the doses, and a row's neighbours showed."""
        self.usual_rewards = means.fitted[:, 1:] + self.missed_rewards
        """(N, K) under the logged practice."""
        self.rewards_left = data.rewards - self.usual_rewards
        self.quantiles = self._quantiles_about(self.usual_doses, np.ones(len(data), bool), quantiles)
        """(N, J) evenly spaced ones of the logged dose in each row's state."""
        self._some = self.quantiles
        """The same, of the rows that are not `without` one."""
        self._chance_of_none = np.zeros(len(data))
        least = self.doses == self.doses.min()
        self._none = self.doses.min() if _NONE <= least.mean() <= 1 - _NONE and least.sum() >= _FEWEST_ROWS else np.nan
        if (without := self.without(self.doses)).any():
            self._chance_of_none = label_chances(x, 1 * without, 2, rows.person, log.seed)[:, 1]
            usual = CrossFit(rows, log.seed, self.seen & ~without).fitted[:, 0]
            self._some = self._quantiles_about(usual, ~without, quantiles)
        self._widths = bandwidth * np.maximum(_local_spread(self._some), _LEAST_SPREAD)

    def _quantiles_about(self, usual: np.ndarray, counted: np.ndarray, count: int) -> np.ndarray:
        """(N, count) from the rows that an (N,) mask marks, whose mean in each state is `usual`."""
        sizes = self.rows._replace(y=np.abs(self.doses - usual)[:, None])
        spread = CrossFit(sizes, self._seed, self.seen & counted).fitted[:, 0]
        return _quantiles(self.doses, usual, np.maximum(spread, _LEAST_SPREAD), counted, count)

    def without(self, doses: np.ndarray) -> np.ndarray:
        """(n,) whether each is the least logged one, if many rows have just that."""
        return np.abs(doses - self._none) < _LEAST_SPREAD

    def scaled(self, actions: np.ndarray) -> np.ndarray:
        """(n,) in [-1, 1] if the (n, 1) actions are within the log's bounds."""
        (low,), (high,) = self._space.low, self._space.high
        return 2 * (actions[:, 0].astype(np.float64) - low) / (high - low or 1) - 1

    def weights(self, wanted: np.ndarray, rows: np.ndarray) -> Weights:
        """For the (n,) doses that are `wanted` at those `rows`."""
        widths = self._widths[rows]
        gaps = (np.column_stack([self.doses[rows], self._some[rows]]) - wanted[:, None]) / widths[:, None]
        some = self.doses[~self.without(self.doses)]
        beyond = np.abs(wanted - wanted.clip(some.min(), some.max())) > _BEYOND * widths
        far = beyond | (np.exp(-(gaps[:, 1:] ** 2) / 2).mean(axis=1) < _LEAST_MASS)
        none = self.without(wanted)
        chance = np.where(none, self._chance_of_none[rows], 1 - self._chance_of_none[rows])
        alike = (self.without(self.doses[rows]) == none) / np.maximum(chance, _LEAST_MASS)
        weight, finer = (alike * np.where(none, 1, _local_quadratic(own)) for own in (gaps, 2 * gaps))
        return Weights(weight, (far & ~none) | (chance < _LEAST_MASS), finer)


def _local_quadratic(gaps: np.ndarray) -> np.ndarray:
    """(n,) weights, from (n, 1 + J) distances in bandwidths to the logged dose and to its quantiles."""
    terms = list(itertools.accumulate([gaps] * 4, np.multiply, initial=np.exp(-(gaps**2) / 2)))
    mass, first, second, third, fourth = (own[:, 1:].mean(axis=1) for own in terms)
    mass = np.maximum(mass, _LEAST_MASS)
    ridge = _RIDGE * mass
    # The first row of the inverse of the moments' matrix is at right angles to its other two.
    row = np.cross([first, second + ridge, third], [second, third, fourth + ridge], axis=0)
    return np.sum(row * [own[:, 0] for own in terms[:3]], axis=0) / np.sum(row * [mass, first, second], axis=0)


class Scored(NamedTuple):
    """A policy's doses at some steps."""

    expected: np.ndarray
    """(n, K) q(s, d)."""
    errors: np.ndarray
    """(n, K) r - q(s, a)."""
    missed: np.ndarray
    """(n, K) the `missed_rewards` in q."""
    weights: Weights

    @property
    def scores(self) -> np.ndarray:
        return self.expected + self.weights.weight[:, None] * self.errors

    def estimate(self, part: Part, terms: Terms) -> Estimate:
        """If those are the steps of the `part`."""
        data = part.data
        weight, unsupported, finer = self.weights
        changes = part.sums((finer - weight)[:, None] * self.errors)
        blurred = np.abs(changes.sum(axis=0)) > _CLEAR * np.linalg.norm(changes, axis=0)
        drift = 2 * np.abs(changes.mean(axis=0)) * blurred  # a finer kernel has some of that bias too
        controls = (weight - 1)[:, None, None] * other_errors(self.errors, data.episode_starts)
        correction = (weight - 1)[:, None] * self.missed
        stake = data.rewards.std(axis=0)
        steps = Reweighting(weight, 0 * weight, self.errors, 1.0 * unsupported, controls, correction, stake)
        value = data.sums(terms.gamma ** data.times[:, None] * self.scores) @ objective_weights(terms, data.task)
        endless = value if data.terminals.all() else np.nan
        means = means_of(Outcomes(data.sums(self.scores), data.whole_lengths, value, endless, endless))
        share = unsupported.mean()
        return Estimate(means, "stacked models", reweighting=steps, unsupported=share, ratios=weight, drift=drift)


def _missed_rewards(means: CrossFit) -> np.ndarray:
    """(N, K) from the model of the dose and the rewards. What the neighbours' own doses did is no confounder."""
    rows = means.rows
    doses, rewards = np.split(rows.y - means.fitted, [1], axis=1)
    nearby = twiced(means, rows.x[:, :0]).nearby
    slopes = doses.T @ rewards / (doses.T @ doses + 1e-300)
    return confounding_part(nearby[:, 1:] - nearby[:, :1] @ slopes, doses, rows.person)


def _local_spread(quantiles: np.ndarray) -> np.ndarray:
    """(N,) their standard deviation, less the widest gap's share of it, so that no kernel spans two regimens."""
    gaps = np.diff(quantiles, axis=1)
    widest = gaps.max(axis=1) / (gaps.sum(axis=1) + _LEAST_SPREAD)
    return quantiles.std(axis=1) * np.clip(_GAPLESS * (1 - widest), _NARROWEST, 1)


def _quantiles(doses: np.ndarray, mean: np.ndarray, spread: np.ndarray, counted: np.ndarray, count: int) -> np.ndarray:
    """(N, count). Rows with a like mean dose share the shape of its distribution (Imai and van Dyk, 2004)."""
    order = np.argsort(mean, kind="stable")
    strata = np.array_split(np.flatnonzero(counted[order]), np.clip(counted.sum() // _STRATUM_ROWS, 1, _STRATA))
    found = np.empty((len(mean), count))
    for rows in np.split(order, [own[0] for own in strata[1:]]):
        sizes = (doses[rows] - mean[rows]) / spread[rows]
        shape = np.quantile(sizes[counted[rows]], (np.arange(count) + 0.5) / count)
        found[rows] = mean[rows, None] + np.outer(spread[rows], shape)
    return found.clip(doses[counted].min(), doses.max())
