"""Estimates on the same episodes, side by side: their figures, their paired differences, and 95% intervals.

An interval has four parts.

- Chance: the spread over resamples of whole clusters, with Student's t for as many as really count.
- One more step. Rare outcomes leave no spread until they happen, so each end allows for one further step with a typical
  weight and the most extreme outcome (after Fay and Feuer, 1997).
- The disagreement of an ensemble, if the estimator has one.
- What the log cannot rule out, such as the worth of decisions that it does not show, the bias that
  negative controls point to, the rest of a pattern that the models learned in part, and an effect that comes late.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.arrays import sums_by
from fairdice.maths.intervals import effective_size, resample, t_factor
from fairdice.maths.negative_controls import late_gain, possible_bias, shared_bias
from fairdice.models.inputs import unadjusted_clusters
from fairdice.models.twicing import SHOWN
from fairdice.ope.estimator import Estimate
from fairdice.ope.log import Part
from fairdice.ope.overlap import leaves_support, possible_range
from fairdice.ope.results import Estimated

POLICY = "policy"
LOGGED = "logged practice"
MOST_UNSUPPORTED = 0.1
_FEWEST_UNITS = 3
_FEWEST_DECISIONS = 10
UNLEARNED = (
    "A pattern in the state seems to drive both the decisions and {}, and the models learned it only in part. The "
    "intervals are widened for it, but may still miss. If you know the score or the rule that guided the decisions, "
    "add it as a column."
)

Statistic = Callable[[Outcomes], np.ndarray]
"""To (..., D). It never falls when a return rises."""


class Figure(NamedTuple):
    """Each (G, D), and not finite where there is none."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, group: int, entries: int | slice) -> Estimated:
        return Estimated(*(part[group, entries] for part in self))


class Overlap(NamedTuple):
    """Each (G,)."""

    episodes: np.ndarray
    """Effective ones."""
    units: np.ndarray
    decisions: np.ndarray
    unsupported: np.ndarray
    """Decisions in one episode."""
    unseen: np.ndarray
    """Of those, the ones whose outcome is nearly always censored."""


def instability(each: np.ndarray, logged: np.ndarray) -> float:
    """The share of cross-fitted policies' distance from the log that is the luck of their training data.

    Each fold's luck shapes the policies that score the others. So the folds' errors are correlated, and at worst, for
    policies that are all luck, the gain's variance doubles. The luck is measured by the jackknife, from the
    (folds, N, A) probabilities of `each` policy and the (N, A) `logged` ones.
    """
    luck = (len(each) - 1) * each.var(axis=0).sum()
    distance = np.sum((each - logged) ** 2) / len(each)
    return float(min(1, luck / max(distance, 1e-300)))


class Contrasts:
    def __init__(
        self,
        estimates: Mapping[str, Estimate],
        part: Part,
        members: np.ndarray,
        terms: Terms,
        instability: float = 0,
        most_unsupported: float = MOST_UNSUPPORTED,
    ) -> None:
        """`members` is (G, E), and its first group is everyone.

        Cross-fitted policies were trained on each other's episodes, which adds `instability` times the variance of
        their gain.
        """
        self._estimates = estimates
        self._part = part
        self._members = members
        self._terms = terms
        self._instability = instability
        self._most_unsupported = most_unsupported
        self._mean_discount = np.mean(terms.gamma**part.data.times)
        self.range = possible_range(part.log.raw, terms)
        count = min(estimate.resamples for estimate in estimates.values())
        draws: dict[str, list[np.ndarray]] = {name: [] for name in estimates}
        for weights in resample(part.data.units, count, part.log.seed):
            for name, estimate in estimates.items():
                draws[name].append(estimate.means(weights, members))
        everyone = np.ones((1, part.data.episodes))
        self._raw = {name: estimate.means(everyone, members)[0] for name, estimate in estimates.items()}
        self._points = {name: np.clip(point, *self.range) for name, point in self._raw.items()}
        self._draws = {name: np.vstack(own) - self._raw[name] + self._points[name] for name, own in draws.items()}
        self.overlap = {name: self._overlap(name) for name in estimates}
        self._extremes = np.nanmin(self._rewards, axis=0), np.nanmax(self._rewards, axis=0)
        self._readings = {name: self._readings_of(name) for name in estimates}
        self.refusals = {name: self._refusals(name) for name in estimates}
        """For each group, why the log cannot answer, or None."""

    def _weights(self, name: str) -> np.ndarray:
        """(N, K), or (N, 1) if no outcome is censored."""
        steps = self._estimates[name].reweighting
        part = self._part
        weight = np.ones((len(part.data), 1)) if steps is None else steps.weight[:, None]
        censoring = part.log.censoring
        return weight * (censoring.seen / censoring.chances)[part.rows] if censoring else weight

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        """(G, ...) sums of (N, ...) values."""
        return self._members @ self._part.sums(values)

    def _overlap(self, name: str) -> Overlap:
        part = self._part
        steps = self._estimates[name].reweighting
        members = self._members
        weights = self._weights(name)
        counts = members.sum(axis=1)
        totals = part.sums(weights)
        scarcest = totals[:, effective_size(totals.T).argmin()]
        episodes = counts * effective_size(members * scarcest) / effective_size(members * part.data.lengths)
        units = effective_size(np.array([np.bincount(part.data.units, own * scarcest) for own in members]))
        decisions = np.maximum(self._by_group(weights), 0) ** 2 / np.maximum(self._by_group(weights**2), 1e-300)
        unseen = np.zeros(len(members))
        if censoring := part.log.censoring:
            missed = censoring.hardly_seen * (1 - censoring.seen / censoring.chances)
            weighted = missed[part.rows] * (1 if steps is None else steps.weight[:, None])
            unseen = np.maximum(self._by_group(weighted).max(axis=1), 0) / counts
        unsupported = unseen + (0 if steps is None else np.maximum(self._by_group(steps.unsupported), 0) / counts)
        return Overlap(np.minimum(episodes, counts), units, decisions.min(axis=1), unsupported, unseen)

    def _refusals(self, name: str) -> list[str | None]:
        estimate = self._estimates[name]
        overlap = self.overlap[name]
        lengths = self._by_group(np.ones(len(self._part.data))) / self._members.sum(axis=1)
        if estimate.reweighting:
            lengths = np.maximum(Outcomes.of(self._points[name]).lengths, 1)
        kind = "episodes" if self._part.data.clusters is None else "clusters"
        found = self._ends(lambda outcomes: outcomes.returns, name, None, self._raw[name] - self._points[name])
        least, most = Outcomes.of(self.range).returns
        slack = 1e-6 * (np.abs(least) + np.abs(most))
        possible = ((found.high >= least - slack) & (found.low <= most + slack)).all(axis=1)

        def reason(group: int) -> str | None:
            if overlap.unseen[group] > MOST_UNSUPPORTED * lengths[group]:
                return (
                    f"For {overlap.unseen[group] / lengths[group]:.0%} of the decisions, outcomes are hardly ever seen."
                )
            if (share := min(overlap.unsupported[group] / lengths[group], 1)) > self._most_unsupported:
                return leaves_support(share)
            if refusal := estimate.refusal_on(self._part):
                return refusal
            if overlap.decisions[group] < _FEWEST_DECISIONS - 1e-6:
                return f"The estimate would rest on about {overlap.decisions[group]:.0f} logged decisions."
            if overlap.units[group] < _FEWEST_UNITS - 1e-6:
                return f"The estimate would rest on about {overlap.units[group]:.0f} {kind}."
            return None if possible[group] else "The estimate diverged, or left the range that the rewards allow."

        overall = reason(0)
        return [overall or reason(group) for group in range(len(self._members))]

    def figure(self, statistic: Statistic, name: str, minus: str | None = None) -> Figure:
        """A statistic of one estimate, or its paired difference from another's."""
        found = self._ends(statistic, name, minus)
        with np.errstate(invalid="ignore"):
            least, most = self._range_of(statistic)
            if minus:
                most = most - least
                least = -most
            low = np.where(found.low < least, least, found.low)
            high = np.where(found.high > most, most, found.high)
        answered = np.array([reason is None for reason in self.refusals[name]])
        answered &= [minus is None or self.refusals[minus][group] is None for group in range(len(answered))]
        shown = answered[:, None] & np.isfinite(found.value)
        return Figure(*(np.where(shown, part, np.nan) for part in (found.value, low, high)))

    def _range_of(self, statistic: Statistic) -> tuple[np.ndarray, np.ndarray]:
        """A declared scale may count an episode's length for it, or against it."""
        ends = Outcomes.of(np.repeat(self.range[:, None], len(self._members), axis=1))
        one, other = (statistic(ends._replace(lengths=lengths)) for lengths in (ends.lengths, ends.lengths[::-1]))
        return np.minimum(one, other)[0], np.maximum(one, other)[1]

    def _ends(self, statistic: Statistic, name: str, minus: str | None, moved: np.ndarray | float = 0.0) -> Figure:
        def of(stacked: np.ndarray) -> np.ndarray:
            return statistic(Outcomes.of(stacked))

        point = self._points[name] + moved
        estimate = self._estimates[name]
        with np.errstate(invalid="ignore", divide="ignore"):
            own = of(point)
            value = own
            draws = of(self._draws[name])
            units = self.overlap[name].units
            gains = draws - of(self._draws[LOGGED])
            readings = self._readings[name]
            if minus:
                value = value - of(self._points[minus])
                draws = draws - of(self._draws[minus])
                units = np.minimum(units, self.overlap[minus].units)
                readings = np.vstack([readings, *(readings - other for other in self._readings[minus])])
            variance = draws.var(axis=0, ddof=1)
            if name == POLICY and self._instability:
                variance += self._instability * gains.var(axis=0, ddof=1)
            units = np.maximum(units, 2)[:, None]
            variance *= (units + 1) / (units - 1)  # the Bayesian bootstrap's is too small by this
            factor = t_factor(np.minimum(units, len(draws)))
            disagreement = 0.0
            if estimate.ensemble is not None:
                count = len(estimate.ensemble)
                spread = of(point + estimate.ensemble[:, None]).var(axis=0, ddof=1)
                disagreement = t_factor(count) ** 2 * spread * (1 + 1 / count)
            shifts = of(point + readings) - own
            ends = []
            for sign, step in zip((-1, 1), self._one_more_step(name, minus), strict=True):
                more = np.abs(of(point + sign * step) - own)
                reach = more + np.sqrt(factor**2 * (variance + more**2) + disagreement)
                ends.append(value + sign * (reach + np.max(sign * shifts, axis=0)))
        return Figure(value, *ends)

    def _readings_of(self, name: str) -> np.ndarray:
        """(S, G, C) shifts of the outcomes. The first is none."""
        estimate = self._estimates[name]
        points = self._points[name]
        stake = estimate.reweighting.stake if estimate.reweighting else np.nanstd(self._rewards, axis=0)
        unshown = self._spread_out(np.outer(self.overlap[name].unsupported, stake) + estimate.drift)
        own = [] if estimate.readings is None else [np.broadcast_to(shift, points.shape) for shift in estimate.readings]
        unlearned = self.unlearned(name)
        confounded = self.confounded(name) + self.among_clusters(name)
        biases = map(self._spread_out, (-confounded, -unlearned, (1 - SHOWN) * unlearned, self._late(name)))
        return np.array([np.zeros(points.shape), unshown, -unshown, *biases, *own])

    def confounded(self, name: str) -> np.ndarray:
        """(G, K) how much of its gain in mean returns negative controls may put down to a lasting confounder."""
        if (steps := self._estimates[name].reweighting) is None:
            return np.zeros((len(self._members), self._rewards.shape[1]))
        shares = self._members / self._members.sum(axis=1, keepdims=True)
        return possible_bias(np.tensordot(shares, self._part.sums(steps.controls), 1))

    def among_clusters(self, name: str) -> np.ndarray:
        """(K,) how much of that gain may come from clusters that no model adjusts for."""
        part = self._part
        if (steps := self._estimates[name].reweighting) is None or not unadjusted_clusters(part.log.data):
            return np.zeros(self._rewards.shape[1])
        return shared_bias(part.sums(steps.weight - 1), part.sums(steps.error), part.data.lengths, part.data.units)

    def unlearned(self, name: str) -> np.ndarray:
        """(G, K) how much of that gain may come from a pattern in the state that the models learned only in part.

        It is as much again as was corrected for. Neighbours may show only half as much of a pattern as `SHOWN` says.
        They may also show all of it, and then that share of the correction was enough.
        """
        if (steps := self._estimates[name].reweighting) is None:
            return np.zeros((len(self._members), self._rewards.shape[1]))
        return self._by_group(steps.correction) / self._members.sum(axis=1, keepdims=True)

    def _late(self, name: str) -> np.ndarray:
        """(G, K) what its decisions clearly add to later errors, which the estimate leaves out."""
        estimate = self._estimates[name]
        if estimate.reweighting is None or not estimate.trusted_steps:
            return np.zeros((len(self._members), self._rewards.shape[1]))
        units = self._part.data.units
        sums = self._part.sums(estimate.reweighting.controls).reshape(len(units), -1)
        people = (sums_by(units[own], sums[own], units.max() + 1) / max(own.sum(), 1) for own in self._members)
        return estimate.trusted_steps * np.array([late_gain(own.reshape(len(own), 2, -1)) for own in people])

    @property
    def _rewards(self) -> np.ndarray:
        return self._part.log.raw.rewards

    def _one_more_step(self, name: str, minus: str | None) -> tuple[np.ndarray, np.ndarray]:
        """(G, C) how far one more step with the worst outcome would lower the figures, and the best raise them."""
        steps = self._estimates[name].reweighting
        own = self._weights(name)
        weights = own - self._weights(minus) if minus else own
        usual = np.sum(np.abs(own) * self._part.data.rewards, axis=0) / np.maximum(np.abs(own).sum(axis=0), 1e-300)
        least, most = self._extremes
        usual = np.clip(usual, least, most)
        worst = usual - least
        best = most - usual
        if steps and not self._part.log.censoring:
            worst = np.maximum(worst, -steps.error.min(axis=0))
            best = np.maximum(best, steps.error.max(axis=0))
        # A step is typical as one drawn in proportion to its weight is.
        raising, lowering = (
            self._by_group(side**2) / np.maximum(self._by_group(side), 1e-300) / self._members.sum(axis=1)[:, None]
            for side in (np.maximum(weights, 0), np.maximum(-weights, 0))
        )
        down = np.maximum(raising * worst, lowering * best)
        up = np.maximum(raising * best, lowering * worst)
        return self._spread_out(down), self._spread_out(up)

    def _spread_out(self, shift: np.ndarray) -> np.ndarray:
        """(G, C) from (G, K) shifts of the returns, taken to fall evenly over the steps."""
        data = self._part.data
        gamma = self._terms.gamma
        weighted = shift @ objective_weights(self._terms, data.task)
        discounted = weighted * self._mean_discount
        endless = discounted if data.terminated.all() else weighted / (data.lengths.mean() * (1 - gamma))
        return Outcomes(shift, 0 * weighted, discounted, endless, endless).stacked()
