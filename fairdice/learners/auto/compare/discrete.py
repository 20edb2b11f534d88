"""The problem with discrete actions."""

import functools

import numpy as np

from fairdice.actors.actor import Actor
from fairdice.actors.rules import AsLogged, Lookup, Rule, RuleActor
from fairdice.config.auto import AutoConfig
from fairdice.config.evidence import Terms
from fairdice.data.store import Store
from fairdice.diagnostics.confounders import paying_groups
from fairdice.learners.auto.compare.advantages import Advantages
from fairdice.learners.auto.compare.problem import Fitted, Problem
from fairdice.maths.arrays import Array, crossed, distinct_rows, one_hot, recur, sums_by
from fairdice.maths.intervals import effective_size
from fairdice.models.directions import along_directions
from fairdice.models.fitting import (
    HELD_SHARE,
    distilled,
    fit_classifier,
    fold_positions,
    one_standard_error,
    overall_shares,
)
from fairdice.models.inputs import action_numbers
from fairdice.models.protocols import protocol_tree
from fairdice.models.shrinkage import cell_effect_z
from fairdice.models.support import Classifier, action_probabilities, restricted
from fairdice.ope.doubly_robust import DoublyRobust, discounted_scores
from fairdice.ope.estimator import Estimate, Target, narrowed
from fairdice.ope.log import Part
from fairdice.ope.uncertainty import MOST_UNSUPPORTED, instability

_CHAIN_ROWS = 15_000
_TESTED_DIRECTIONS = 32


def _predicts_better(chances: np.ndarray, simpler: np.ndarray, labels: np.ndarray, persons: np.ndarray) -> bool:
    """Whether (N, A) held-out `chances` of the one-hot `labels` beat those of a `simpler` model by a standard error."""
    losses = [-np.log(np.sum(own * labels, axis=1) + 1e-12) for own in (simpler, chances)]
    return one_standard_error(np.array(losses), persons) == 1


class DiscreteProblem(Problem):
    def __init__(self, store: Store, config: AutoConfig, seed: int) -> None:
        super().__init__(store, config, seed)
        self.behaviour = self._fit_behaviour()
        self.chances = action_probabilities(self.behaviour, self.states)
        """(R, A) the behaviour policy's."""
        self.places = self.log.places_in(self.data)

    def actions(self, x: Array) -> Array:
        """(n, A, ...) what each choice is to the world, in these (n, D) states."""
        return np.tile(np.arange(self.store.task.actions.size, dtype=np.int32), (len(x), 1))

    @property
    def scatter(self) -> np.ndarray | None:
        """(A, M, ...) samples of how far the logged actions lay from those, if they did."""
        return None

    def _fit_behaviour(self) -> Classifier:
        """A network, unless the state predicts no decision, or one tree predicts them clearly better."""
        steps = self.log.data
        count = steps.task.actions.size
        labels = one_hot(steps.actions, count)
        if self.finite:
            network = fit_classifier(self.x, steps.actions, count, self.persons, self.seed, paced=True)
        elif _predicts_better(self.habits, labels.mean(axis=0, keepdims=True), labels, self.persons):
            network = distilled(self.x, self.log.calibrated_behaviour, self.persons, self.seed)
        else:
            return overall_shares(self.x, labels)
        held = fold_positions(self.persons, self.seed) < HELD_SHARE
        rivals = protocol_tree(self.x[~held], labels[~held]), network
        by_tree, by_network = (action_probabilities(own, self.x[held]) for own in rivals)
        if _predicts_better(by_tree, by_network, labels[held], self.persons[held]):
            return protocol_tree(self.x, labels)
        return network

    @functools.cached_property
    def allowed(self) -> np.ndarray | None:
        """(R, A)."""
        return None if self.store.allowed is None else np.asarray(self.store.allowed)[self.places]

    @functools.cached_property
    def habits(self) -> np.ndarray:
        """(N, A) the behaviour policy's cross-fitted chances, at the steps of the `log`."""
        return self.log.behaviour / self.log.behaviour.sum(axis=1, keepdims=True)

    @property
    def surprises(self) -> np.ndarray:
        return one_hot(self.log.data.actions, self.habits.shape[1]) - self.habits

    @functools.cached_property
    def usual_rewards(self) -> np.ndarray:
        """(N, K) the cross-fitted E[r | s]."""
        return np.einsum("na,nak->nk", self.habits, self.log.expected_rewards)

    @functools.cached_property
    def state_of(self) -> np.ndarray:
        """A number for each stored observation, the same for equal ones."""
        return distinct_rows(np.concatenate([self.data.observations, self.data.extra_observations]))

    @functools.cached_property
    def finite(self) -> bool:
        """Whether a table of states is worth solving. Over several steps it then also scores the candidates."""
        recurring = recur(self.state_of[: len(self.data)], self.data.episode_of)
        return recurring and (self.one_step or (self._keeps_groups and self.log.suits_table))

    @property
    def _keeps_groups(self) -> bool:
        """Whether the state fixes each group that is compared or pays, or else that is unrelated to states and actions.

        Otherwise a table would take the cure of a person in the sicker group for a move to the other group.
        """
        data = self.data
        task = self.store.task
        if data.groups is None:
            return True
        states = self.state_of[: len(data)]
        usual = np.add.reduceat(np.hstack([data.observations, action_numbers(data)]), data.episode_starts[:-1])
        usual = along_directions(usual / data.lengths[:, None], _TESTED_DIRECTIONS)
        return all(
            len(np.unique(states)) > crossed(states, groups[data.episode_of]).max()
            or cell_effect_z(0 * groups, groups, usual) < self.config.gain_z
            for groups in data.groups.T[paying_groups(data) + [task.measuring.across] * bool(task.compared_groups)]
        )

    @functools.cached_property
    def counted_propensities(self) -> np.ndarray:
        """For each row of `data`: known, or else the action's share among rows of the same state and group."""
        data = self.data
        if data.propensities is not None:
            return data.propensities
        groups = [] if data.groups is None else [data.groups[data.episode_of]]
        situation = distinct_rows(np.column_stack([self.state_of[: len(data)], *groups]))
        cell = crossed(situation, data.actions)
        return np.bincount(cell)[cell] / np.bincount(situation)[situation]

    @functools.cached_property
    def clone(self) -> Fitted:
        """In a table of several steps it keeps to each state's counts, since a blur in one can cost whole episodes."""
        if self.one_step or not self.finite:
            return Fitted(self.actor(AsLogged()), self.chances, self.logged, self.mu)
        data = self.data
        _, rows, state = np.unique(self.state_of[: len(data)], return_index=True, return_inverse=True)
        counts = sums_by(state, one_hot(data.actions, data.task.actions.size), len(rows))
        return self.looked_up(rows, counts / counts.sum(axis=1, keepdims=True), self.logged, self.mu)

    @property
    def projected(self) -> bool:
        return not (self.one_step or self.finite)

    @property
    def looks_past_cuts(self) -> bool:
        """Only in a finite model with no constraint, and if the log shows the states in which it cut episodes off."""
        data = self.data
        return self.finite and not self.limits and bool((data.timeouts & data.complete).any())

    @functools.cached_property
    def advantages(self) -> Advantages:
        """Where scores are `projected`."""
        return Advantages(self.log, self.surprises, self.usual_rewards, self.config.gamma, bool(self.limits))

    def in_doubt(self, decisions: np.ndarray) -> bool:
        return self.projected and self.advantages.gains(decisions) is None

    @property
    def most_unsupported(self) -> float:
        """A finite model takes only logged actions. That a fold lacks some widens the interval, and no more."""
        return 1 if self.finite else MOST_UNSUPPORTED

    def luck(self, decisions: np.ndarray) -> float:
        return instability(decisions[:, self.log.line.steps], self.log.action_shares)

    def effective_share(self, decisions: np.ndarray) -> float:
        log = self.log
        propensities = self.counted_propensities[self.rows] if self.finite else log.propensities
        return float(effective_size(decisions[log.line.steps, log.data.actions] / propensities)) / len(propensities)

    def actor(self, rule: Rule) -> Actor:
        return RuleActor(rule, self.behaviour)

    def fitted(self, rule: Rule, promised: np.ndarray, mu: np.ndarray, beta: float | None = None) -> Fitted:
        probabilities = restricted(rule(self.states, self.chances, self.allowed), self.allowed)
        return Fitted(self.actor(rule), probabilities, promised, mu, beta)

    def looked_up(self, rows: np.ndarray, table: np.ndarray, promised: np.ndarray, mu: np.ndarray) -> Fitted:
        """With (S, A) probabilities in the states of those (S,) `rows` of `data`, and the log's in any other."""
        position = np.full(self.state_of.max() + 1, -1)
        position[self.state_of[rows]] = np.arange(len(rows))
        at = position[self.state_of[self.places]]
        probabilities = restricted(np.where(at[:, None] < 0, self.chances, table[at]), self.allowed)
        return Fitted(self.actor(Lookup(self.data.observations[rows], table)), probabilities, promised, mu)

    def scores(self, probabilities: np.ndarray | None, part: Part) -> np.ndarray:
        """(E, K + 1) for the discounted returns and length of a policy or, with None, of the log."""
        data = part.data
        gamma = self.config.gamma
        logged = data.sums(gamma ** data.times[:, None] * np.column_stack([data.rewards, np.ones(len(data))]))
        if probabilities is None:
            return logged
        if self.projected and (gains := self.advantages.gains(probabilities)) is not None:
            return logged + np.pad(part.sums(gains[part.rows]), [(0, 0), (0, 1)])
        wider = self._widened(part)
        found = discounted_scores(Target(probabilities[wider.places]), wider, gamma)
        return found[np.searchsorted(wider.episodes, part.episodes)]

    def estimate(self, probabilities: np.ndarray, part: Part) -> Estimate:
        wider = self._widened(part)
        found = DoublyRobust(endless=False).fit(Target(probabilities[wider.places]), wider, Terms.of({}))
        return found if wider is part else narrowed(found, wider, part)

    def _widened(self, part: Part) -> Part:
        """A fold seldom has the rows to pin a projected chain down, so other episodes help. They are not scored."""
        if not self.projected:
            return part
        data = self.log.data
        others = np.random.default_rng(self.seed).permutation(np.setdiff1d(np.arange(data.episodes), part.episodes))
        helping = others[len(part.data) + np.cumsum(data.lengths[others]) <= _CHAIN_ROWS]
        return Part(self.log, np.union1d(part.episodes, helping))
