"""The CF metric of a policy, and of the logged practice, among twins in a model of the log.

A model fitted once to a policy's own data would share its errors, and find it perfectly fair. So each block of twins
lives in a refit to a Bayesian bootstrap of the individuals, and no refit rules out a direct effect of the level.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.progress import tracked
from fairdice.counterfactual.learning import Description, StructuralDesign
from fairdice.counterfactual.levels import disagreements
from fairdice.counterfactual.mechanisms import COUPLINGS, drawn
from fairdice.counterfactual.model import missing_entries
from fairdice.counterfactual.practice import REFITS as PRACTICE_REFITS
from fairdice.counterfactual.practice import Practice
from fairdice.counterfactual.structural import Stage
from fairdice.counterfactual.twins import Twins
from fairdice.maths.arrays import one_hot
from fairdice.maths.intervals import resample, t_factor
from fairdice.ope.rates import rate_gap
from fairdice.ope.results import Estimated

_REFITS = 20
_FALSE_ALARMS = 0.01
_WORK = 400_000  # in a batch: people, times steps, times the square of the levels
_BATCHES = (500, 1000, 2000, 4000)  # few sizes, so few compilations
_PER_PERSON = 10
_SHORT = 4  # steps
_FEW_BATCHES = 4
_SAMPLED = 0.25  # decisions at which the practice is refitted, for each twin of a batch


class _Batch(NamedTuple):
    """Twins that move together."""

    number: int
    """It seeds who they are, and their noise."""
    refits: np.ndarray
    """(k,) of its blocks. Refit 0 is the fit to the log itself."""
    coupling: int = 0


_PLAIN = _Batch(0, np.zeros(1, int))


def _batches(count: int) -> list[_Batch]:
    return [_Batch(number, refits) for number, refits in enumerate(1 + np.arange(_REFITS).reshape(count, -1))]


class Audit:
    """`allowed` begins with a row for each step, and `origin` what was taken off the log's states."""

    def __init__(self, design: StructuralDesign, allowed: np.ndarray | None, origin: np.ndarray, seed: int) -> None:
        self.design = design
        self._people = design.people
        self._allowed = None if allowed is None else allowed[: len(design.people.dataset)]
        self._origin = origin
        self._seed = seed
        dataset = design.people.dataset
        self._weights = np.vstack([np.ones(dataset.episodes), *resample(dataset.units, _REFITS, seed)])
        self.model = design.fit(draws=self._weights)
        longest = dataset.lengths.max()
        most = min(_WORK / (longest * self.model.levels**2), _PER_PERSON * dataset.episodes)
        self._size = max(size for size in _BATCHES if size <= max(most, _BATCHES[0]))
        self._batches = _batches(_REFITS if longest <= _SHORT else _FEW_BATCHES)
        self._fewer = _batches(_FEW_BATCHES if longest <= _SHORT else 1)

    def roughly(self, policy: Policy) -> np.ndarray:
        """(refits,) the metric in each, from fewer twins. Every policy meets the same ones."""
        return np.concatenate([self._metric(policy, batch) for batch in self._fewer])

    def of_policies(self, policies: Sequence[Policy]) -> Estimated:
        """Several take turns, so their differences widen the interval."""
        each = [
            self._metric(policies[batch.number % len(policies)], batch) for batch in tracked("twins", self._batches)
        ]
        metric = np.concatenate(each)
        shifts = [0, *(self._metric(policies[0], batch).mean() - each[0].mean() for batch in self._other_couplings())]
        # The refits' own noise adds to a small metric and blurs a large one, so the interval spans the plain fit's too.
        plain = self._metric(policies[0], _PLAIN).item()
        half = t_factor(_REFITS) * metric.std(ddof=1)
        ends = [min(metric.mean(), plain) + min(shifts) - half, max(metric.mean(), plain) + max(shifts) + half]
        return Estimated(*np.clip([metric.mean(), *ends], 0, 1))

    @functools.cached_property
    def of_practice(self) -> Estimated:
        """The fit overstates it by its noise, and what is confirmed understates it, so the interval spans both.

        The errors of the twins' model and of the practice's are independent, since the likelihood is their product.
        """
        practice = Practice(self.design, self._allowed, self._seed)
        batches = tracked("twins in the log", self._batches)
        each, samples = zip(*(self._variation(practice, batch) for batch in batches), strict=True)
        fitted = np.concatenate(each)
        others = [self._variation(practice, batch)[0] for batch in self._other_couplings()]
        shifts = [0, *(own.mean(axis=0).max() - each[0].mean(axis=0).max() for own in others)]
        refitted, confirmed = fitted.mean(axis=0) + np.array(practice.changes(np.concatenate(samples)))

        def reach(refits: np.ndarray, level: float) -> np.ndarray:
            twins = t_factor(_REFITS, level) * fitted.std(axis=0, ddof=1)
            return np.hypot(twins, t_factor(PRACTICE_REFITS, level) * refits.std(axis=0))

        low = confirmed.mean(axis=0) - reach(confirmed, 1 - 0.05 / fitted.shape[1])
        high = np.maximum(confirmed.mean(axis=0), fitted.mean(axis=0)) + reach(refitted, 0.95)
        ends = [low.max() + min(shifts), high.max() + max(shifts)]
        value = confirmed[np.arange(len(confirmed)), refitted.argmax(axis=1)].mean()
        return Estimated(*np.clip([np.clip(value, *ends), *ends], 0, 1))

    @functools.cached_property
    def description(self) -> Description:
        return self.design.describe(self.design.fit())

    def _other_couplings(self) -> list[_Batch]:
        couplings = range(1, COUPLINGS if self.design.has_unordered else 1)
        return [self._batches[0]._replace(coupling=coupling) for coupling in couplings]

    @functools.cached_property
    def _rewards(self) -> Stage:
        return self.design.fit_rewards(self._weights)

    def _twins(self, batch: _Batch, rewarded: bool = False) -> Twins:
        rng = np.random.default_rng([self._seed, 10, batch.number])
        ends = self._weights[batch.refits].cumsum(axis=1)
        each = self._size // len(ends)
        # Systematic resampling adds less noise than independent draws.
        chosen = np.concatenate(
            [np.searchsorted(own / own[-1], (np.arange(each) + rng.random()) / each) for own in ends]
        )
        rewards = drawn(self._rewards, batch.refits) if rewarded else None
        return Twins(self._people, drawn(self.model, batch.refits), chosen, rng, batch.coupling, rewards)

    def _observations(self, twins: Twins, level: int) -> np.ndarray:
        """As a policy takes them. What is missing or allowed stays as it was logged."""
        flagged = self._people.dataset.task.flagged
        states = twins.states[:, level]
        width = states.shape[1] - len(flagged)
        seen = np.where(missing_entries(states, flagged), np.nan, states)[:, :width] + self._origin[None, :width]
        return seen if self._allowed is None else np.hstack([seen, self._allowed[twins.steps]])

    def _play(self, policy: Policy, twins: Twins, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each step, who decided in it and their (n, L) choices. The real level's is taken."""
        dataset = self._people.dataset
        task = dataset.task
        actors = [
            policy.start(self._size, seed, sensitive=np.tile(told, (self._size, 1)))
            for told in task.spell_groups(self._people.partition.members)
        ]
        taken = None
        for _ in range(dataset.lengths.max()):
            choices = []
            for level, actor in enumerate(actors):
                paid = None if twins.rewards is None else twins.rewards[:, level] * task.signs
                choices.append(actor.choose(self._observations(twins, level), taken, paid))
            actions = np.stack(choices, axis=1)
            deciding = twins.deciding
            taken = actions[np.arange(self._size), twins.level]
            twins.advance(task.actions.encode(taken, "The policy's action"))
            yield deciding, actions

    def _metric(self, policy: Policy, batch: _Batch) -> np.ndarray:
        """(k,) the largest share of a block's decisions on which two levels differ."""
        twins = self._twins(batch, "last_reward" in policy.actor.reads)
        tally = _Tally(len(batch.refits))
        for deciding, actions in self._play(policy, twins, self._seed + batch.number):
            tally.add(disagreements(actions), deciding)
        return tally.means().max(axis=1)

    def unmatched(self, policy: Policy) -> float:
        """The share of decisions by which the real levels' rates clearly differ, step by step, while the policy acts.

        A fair policy treats all levels alike at every step. So beyond its metric, that gap refutes the model.
        """
        dataset = self._people.dataset
        space = dataset.task.actions
        twins = self._twins(_PLAIN, "last_reward" in policy.actor.reads)
        level = 1 - _FALSE_ALARMS / dataset.lengths.max()
        gaps = []
        counts = []
        for deciding, actions in self._play(policy, twins, self._seed):
            if deciding.any():
                taken = one_hot(space.encode(actions[deciding, twins.level[deciding]], "An action"), space.size)
                gap = rate_gap(taken, dataset.units[twins.chosen[deciding]], twins.level[deciding], level)
                gaps.append(float(gap.value) if gap.low > 0 else 0.0)
                counts.append(len(taken))
        return float(np.average(gaps, weights=counts))

    def returns(self, policy: Policy, gamma: float) -> np.ndarray:
        """(K,) discounted, in the plain fit. They rest wholly on the model, so they only serve to rank policies."""
        twins = self._twins(_PLAIN, rewarded=True)
        total = np.zeros(self._people.dataset.rewards.shape[1])
        for time, (deciding, _) in enumerate(self._play(policy, twins, self._seed)):
            assert twins.rewards is not None
            total += gamma**time * (deciding @ twins.rewards[np.arange(self._size), twins.level])
        return total / self._size

    def _variation(self, practice: Practice, batch: _Batch) -> tuple[np.ndarray, np.ndarray]:
        """(k, pairs) its mean in each block, under the logged actions. And the inputs of a sample of the decisions."""
        dataset = self._people.dataset
        twins = self._twins(batch)
        tally = _Tally(len(batch.refits))
        rng = np.random.default_rng([self._seed, 11, batch.number])
        share = _SAMPLED / (len(self._batches) * dataset.lengths.mean())
        sample = []
        for time in range(dataset.lengths.max()):
            if time:
                twins.advance(dataset.actions[twins.steps])
            x = practice.inputs(twins.states, twins.steps)
            tally.add(practice.variation(x), twins.deciding)
            sample.append(x[twins.deciding & (rng.random(len(x)) < share)])
        return tally.means(), np.concatenate(sample)


class _Tally:
    """Means over each block's decisions."""

    def __init__(self, blocks: int) -> None:
        self._blocks = blocks
        self._sums = np.zeros(1)
        self._counts = np.zeros(blocks)

    def add(self, values: np.ndarray, deciding: np.ndarray) -> None:
        self._sums = self._sums + (values.T * deciding).T.reshape(self._blocks, -1, *values.shape[1:]).sum(axis=1)
        self._counts += deciding.reshape(self._blocks, -1).sum(axis=1)

    def means(self) -> np.ndarray:
        return (self._sums.T / self._counts).T
