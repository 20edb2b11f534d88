"""A small decision tree that maximises the welfare of doubly robust scores (Athey and Wager, 2021).

For fixed objective weights mu, the best tree is found by search. Column generation finds the mu of the welfare and its
constraints. Of the trees that it met, the best is the one whose leaves, each choosing by lot, reach the most welfare.

Over several steps the scores are those of the latest policy's Q, as in policy iteration. They give the change in the
returns to first order (Kakade and Langford, 2002), and each round's tree is then estimated in full.

The scores that chose a tree flatter it, so its own estimate counts less that *optimism* (Efron, 1986).
"""

from typing import NamedTuple

import jax
import numpy as np

from fairdice.actors.tree import TreeActor
from fairdice.base.errors import InputError
from fairdice.config.evidence import Terms
from fairdice.config.learners import TreeConfig
from fairdice.data.store import Store
from fairdice.evaluation.measures import Outcomes
from fairdice.learners.protocol import Result, WithoutUpdates
from fairdice.learners.shared.groups import memberships, paid_outputs
from fairdice.learners.shared.objectives import require_met, require_suited, without_interval
from fairdice.learners.shared.welfares import in_returns, noting_references
from fairdice.maths.arrays import one_hot, sums_by
from fairdice.models.decision_trees import Binned, Split, best_tree, count_leaves, leaf_of, merged
from fairdice.models.support import restricted
from fairdice.models.wording import Entry, entries_of, in_words
from fairdice.ope.doubly_robust import DoublyRobust
from fairdice.ope.estimator import Target
from fairdice.ope.log import Log, Part
from fairdice.ope.scores import one_step_scores, value_scores
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import TOLERANCE, Welfare

_MOST_INPUTS = 300
_MOST_SEARCHES = 12
_LEAST_CHANCE = 1e-3
_ROUNDING = 1e-3  # of the weighted returns
_SETTLING_ROUNDS = 3
_PERTURBATIONS = 4
_PERTURBED = 0.5  # of each person's weight


class Fit(NamedTuple):
    tree: Split | None
    chances: np.ndarray  # (leaves, A)
    returns: np.ndarray  # (K,)
    mu: np.ndarray


class Tree(WithoutUpdates[TreeConfig]):
    def prepare(self, store: Store, config: TreeConfig, key: jax.Array) -> jax.Array:
        store.require_transitions()
        shape = store.observation_shape
        if not store.task.actions.discrete or store.frame_stack > 1 or len(shape) > 1 or shape[0] > _MOST_INPUTS:
            raise InputError(
                f"A tree needs discrete actions, flat states of at most {_MOST_INPUTS} entries and no frame stack. "
                f"This task has {store.task}."
            )
        require_suited(store, config)
        return key

    def finish(self, key: jax.Array, store: Store, config: TreeConfig) -> Result:
        search = _Search(store, config, int(jax.random.bits(key)) // 2)
        fit = search.fit()
        slack = search.aim.slack(fit.returns)
        require_met(store, slack, TOLERANCE, "That is among trees of this --max_depth.")
        leaves = leaf_of(fit.tree, search.bins)
        tree = merged(fit.tree, [tuple(own) for own in fit.chances])
        _, examples, counts = np.unique(leaf_of(tree, search.bins), return_index=True, return_counts=True)
        chances = fit.chances[leaves[examples]]
        rules = in_words(tree, search.binned, _entries(store), store.task.actions, chances, counts / len(leaves))
        actor = TreeActor(search.binned.as_arrays([tree], [chances[..., None]]))
        described = {**rules, "agreement": 1.0, "exact": True, "if_allowed": store.allowed is not None}
        summary = {"mu": search.aim.unit * fit.mu, "rules": described}
        return noting_references(Result(actor, summary, search.warnings(fit), without_interval(slack)), store, config)


def _entries(store: Store) -> list[Entry]:
    """With what `fill_missing` puts for a value until it is first seen: its mean over first steps."""
    task = store.task
    entries = entries_of(task)
    means = np.asarray(store.observations)[np.asarray(store.episode_starts)[:-1]].mean(axis=0, dtype=float)
    gap = "missing" if store.mean_length == 1 else "not yet seen"
    for at in task.flagged:
        entries[at] = entries[at]._replace(filling=means[at] + (task.origin[at] if task.origin else 0), gap=gap)
    return entries


class _Search:
    def __init__(self, store: Store, config: TreeConfig, seed: int) -> None:
        data = store.to_dataset()
        self._config = config
        self._budgets = store.goal.budgets if store.goal else np.zeros(data.rewards.shape[1], bool)
        allowed = None if store.allowed is None else np.asarray(store.allowed)
        self._log = log = Log(data, np.ones(data.episodes, bool), seed, allowed=allowed)
        self._logged = data.returns().mean(axis=0)
        self._welfare = in_returns(store, config).beside_log(self._logged)
        self._optimism = np.zeros(len(self._logged))
        constrained = np.arange(len(self._logged))[::-1] < self._welfare.constraints
        self._bounds = constrained & ~self._budgets
        self._signs = np.random.default_rng(seed).choice([-1, 1], (_PERTURBATIONS, data.episodes))
        places = log.places_in(data)
        raw = np.asarray(store.observations, np.float32)[places]
        origin = np.resize(np.append(store.task.origin, np.zeros(raw.shape[1])), raw.shape[1])
        self.binned = Binned(raw, origin, config.max_thresholds, data.task.actions.size)
        self.bins = self.binned.bins[:, log.line.steps]
        self._allowed = None if allowed is None else allowed[places]
        members = memberships(log.data, store.task)
        self._paid = members @ paid_outputs(log.data, members)

    @property
    def aim(self) -> Welfare:
        """With each floor and cap tightened by the latest tree's optimism."""
        welfare = self._welfare
        return welfare.replace(reference=welfare.reference + self._bounds * self._optimism / welfare.unit)

    def _merit(self, fit: Fit) -> tuple[float, float]:
        """First how nearly it meets the constraints."""
        nearest = self.aim.slack(fit.returns).min(initial=0)
        return min(nearest, -TOLERANCE / 2), float(self.aim.value(fit.returns))

    def warnings(self, fit: Fit) -> tuple[str, ...]:
        loss = self._welfare.value(self._logged) - self._welfare.value(fit.returns - self._optimism)
        warning = f"By training's own estimate, the best tree is {loss:.2g} below the logged practice in welfare."
        return (warning,) * bool(loss > _ROUNDING * self._welfare.gradient(self._logged) @ np.abs(self._logged))

    def fit(self) -> Fit:
        return self._in_one_step() if self._log.data.terminals.all() else self._by_policy_iteration()

    def _in_one_step(self) -> Fit:
        """A tighter bound gets more weight, and so more optimism."""
        shares = self._as_carried_out(one_step_scores(self._log)) / len(self._log.data)
        fit = self._best(shares)
        for _ in range(_SETTLING_ROUNDS):
            self._optimism = self._optimism_of(shares, fit.mu)
            if not self._bounds.any():
                break
            fit = self._best(shares)
        return fit

    def _by_policy_iteration(self) -> Fit:
        log = self._log
        searches = self._config.tree_rounds
        probabilities = None
        returns = self._logged
        fits: list[Fit] = []
        for number in range(searches + _SETTLING_ROUNDS * bool(self._welfare.constraints)):
            scores = self._as_carried_out(value_scores(log, probabilities, self._config.gamma))
            taken = log.behaviour if probabilities is None else probabilities[log.line.steps]
            advantages = scores - np.einsum("na,nak->nk", taken, scores)[:, None]
            shares = returns / len(log.data) + advantages / log.data.episodes
            if number < searches:
                fit = self._best(shares)
                if self._bounds.any() or number == searches - 1:
                    self._optimism = self._optimism_of(shares, fit.mu)
            else:
                fit = self._with_leaves(max(fits, key=self._merit).tree, shares)
            probabilities = restricted(fit.chances[leaf_of(fit.tree, self.binned.bins)], self._allowed)
            returns = self._estimate(probabilities)
            fits.append(fit._replace(returns=returns))
        return max(fits, key=self._merit)

    def _optimism_of(self, shares: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """(K,) the covariance of each person's scores with what the search then decides for them (Ye, 1998).

        It is measured by weighing people up and down at random, and searching again.
        """
        data = self._log.data
        rows = np.arange(len(data))
        found = []
        for signs in (*self._signs, *-self._signs):
            signed = signs[data.units[data.episode_of], None, None] * shares
            weighed = shares + _PERTURBED * signed
            tree = self._searched(weighed @ mu)
            choices = (self._leaf_sums(tree, weighed) @ mu).argmax(axis=1)
            found.append(signed[rows, choices[leaf_of(tree, self.bins)]].sum(axis=0) / _PERTURBED)
        return np.mean(found, axis=0)

    def _searched(self, scores: np.ndarray) -> Split | None:
        return best_tree(self.bins, scores, self._config.max_depth, self._config.min_leaf_rows)

    def _estimate(self, probabilities: np.ndarray) -> np.ndarray:
        part = Part(self._log, self._log.scored)
        estimate = DoublyRobust(endless=False).fit(Target(probabilities), part, Terms.of({}))
        everyone = np.ones((1, part.data.episodes), bool)
        return Outcomes.of(estimate.means(1.0 * everyone, everyone)[0, 0]).returns

    def _as_carried_out(self, scores: np.ndarray) -> np.ndarray:
        """An action that the log hardly shows there gets no credit. A forbidden one becomes an allowed one, by lot.

        No decision moves another group's returns, whatever the models' errors say.
        """
        log = self._log
        scores = scores * self._paid[:, None]
        usual = np.einsum("na,nak->nk", log.behaviour / log.behaviour.sum(axis=1, keepdims=True), scores)
        doubted = log.seldom_taken[:, :, None] & ~self._budgets
        scores = np.where(doubted, (usual - 1e-3 * np.abs(log.data.rewards).mean(axis=0))[:, None], scores)
        if self._allowed is None:
            return scores
        allowed = self._allowed[log.line.steps]
        instead = np.einsum("na,nak->nk", allowed / allowed.sum(axis=1, keepdims=True), scores)
        return np.where(allowed[:, :, None], scores, instead[:, None])

    def _best(self, shares: np.ndarray) -> Fit:
        """(N, A, K) `shares` of the returns add up over the rows."""
        trees = []

        def respond(mu: np.ndarray) -> Response[np.ndarray]:
            trees.append(self._searched(shares @ mu))
            return _by_leaf(self._leaf_sums(trees[-1], shares), mu)

        best_blend(respond, self.aim, self._logged, self.aim.stakes(self._logged), _MOST_SEARCHES)
        return max((self._with_leaves(tree, shares) for tree in dict.fromkeys(trees)), key=self._merit)

    def _leaf_sums(self, tree: Split | None, shares: np.ndarray) -> np.ndarray:
        sums = sums_by(leaf_of(tree, self.bins), shares.reshape(len(shares), -1), count_leaves(tree))
        return sums.reshape(-1, *shares.shape[1:])

    def _with_leaves(self, tree: Split | None, shares: np.ndarray) -> Fit:
        sums = self._leaf_sums(tree, shares)
        blend = best_blend(lambda mu: _by_leaf(sums, mu), self.aim, self._logged, self.aim.stakes(self._logged))
        chances = np.tensordot(blend.chances, [own.policy for own in blend.responses], 1)
        chances = np.where(chances < _LEAST_CHANCE, 0, chances)
        chances /= chances.sum(axis=1, keepdims=True)
        return Fit(tree, chances, np.einsum("la,lak->k", chances, sums), blend.mu)


def _by_leaf(sums: np.ndarray, mu: np.ndarray) -> Response[np.ndarray]:
    """Each leaf's best action, one-hot, from its (leaves, A, K) sums."""
    choices = one_hot((sums @ mu).argmax(axis=1), sums.shape[1])
    return Response(choices, np.einsum("la,lak->k", choices, sums))
