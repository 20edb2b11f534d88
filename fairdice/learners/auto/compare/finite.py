"""The candidate for states that recur: the best policy in the log's own model, by policy iteration.

A cell is a state with an action. With n rows, its outcomes are shrunk toward its state's by kappa / (n + kappa), where
kappa best predicts rows that are left out (empirical Bayes; Efron and Morris, 1973). In a deterministic world kappa is
near 0. Choosing a cell then acts as choosing it in the plain model, but following the log with that chance.
"""

import functools
import itertools

import numpy as np
from scipy import sparse

from fairdice.actors.rules import Lookup, RuleActor
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.hazards import expected_ends
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.maths.chains import discounted_sum, followed
from fairdice.models.shrinkage import cell_effect_z, prior_rows
from fairdice.models.support import restricted
from fairdice.ope.log import Part
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_ROUNDS = 100
_TOLERANCE = 1e-6
_LONGEST_FOLLOWED = 300  # steps


class FiniteModel:
    """Of S states and C cells. A policy is (C,) chances. The last state stands for any that no row leaves."""

    def __init__(self, problem: DiscreteProblem, episodes: np.ndarray) -> None:
        """From the `episodes` that an (E,) mask marks."""
        data = problem.data
        self._problem = problem
        self._gamma = problem.config.gamma
        self._choices = data.task.actions.size
        rows = np.flatnonzero(episodes[data.episode_of] & data.complete)
        known, examples, state = np.unique(problem.state_of[rows], return_index=True, return_inverse=True)
        self._examples = data.observations[rows[examples]]
        self._position = np.full(problem.state_of.max() + 1, len(known))
        self._position[known] = np.arange(len(known))
        pairs, cell, counts = np.unique(self._pairs_of(rows), return_inverse=True, return_counts=True)

        # The last state has one cell, which is the average row.
        self._pairs = np.append(pairs, len(known) * self._choices)
        self._owner = self._pairs // self._choices
        self._firsts = np.searchsorted(self._owner, np.arange(len(known) + 1))
        self._rate = np.append(counts / episodes.sum(), np.inf)
        """(C,) rows for each episode."""
        self._behaviour = np.append(counts / np.bincount(state)[self._owner[:-1]], 1)
        starts = self._states(data.episode_starts[:-1][episodes])
        self._start = np.bincount(starts, minlength=len(known) + 1) / len(starts)
        alike = self._ends_alike(rows, cell)
        self._shows_move = data.complete & ~alike
        self._followed = followed(data.lengths, (alike | data.timeouts)[data.episode_starts[1:] - 1])
        self._within_log = bool(problem.limits) or not (problem.looks_past_cuts or data.terminated.all())
        moved = self._shows_move[rows]
        self._gamma *= moved.mean() if problem.looks_past_cuts else self._shows_move[episodes[data.episode_of]].mean()
        ends, luck = expected_ends(data, problem.state_of, rows[moved], cell[moved], problem.config.gain_z)
        paid = self._paid(rows)
        paid[moved, :-1] -= luck
        self._reward = self._means(rows, cell) @ paid
        """(C, K + 1); the last counts steps."""
        self._chain = self._mean_moves(rows[moved], cell[moved], ends)
        """(C, S) P(s' | s, a)."""
        self._moves = self._gamma * self._chain
        self._visited = np.empty(0), np.empty(0)

        self._logged_value = self._value(self._behaviour, self._reward)
        self._scale = problem.store.mean_length / (self._start @ self._logged_value[:, -1])
        """From discounted sums to returns: the log's own steps then count as many."""
        budgets = problem.store.goal.budgets if problem.store.goal else np.zeros(len(problem.mu), bool)
        stakes = problem.mu * ~budgets  # what an action costs is known
        targets = self._targets(rows, self._logged_value)[:, :-1] * stakes
        self._outcomes = (state[moved], cell[moved], targets[moved])
        # Rewards and moves each have a kappa of their own. What a real end pays beyond other rows belongs to the move.
        ongoing = ~data.terminals[rows]
        rewards = data.rewards[rows]
        means = (
            self._means(rows[ongoing], cell[ongoing]) @ rewards[ongoing] if ongoing.any() else 0 * self._reward[:, :-1]
        )
        of_steps = np.where(ongoing[:, None], rewards, means[cell]) * stakes
        of_moves = prior_rows(state[moved], cell[moved], (targets - of_steps)[moved])
        of_rewards = prior_rows(state[ongoing], cell[ongoing], of_steps[ongoing]) if ongoing.any() else 0
        self._trust = np.append(counts / (counts + of_moves), 1)
        self._budgets = np.flatnonzero(budgets)
        self._spending = self._reward[:, self._budgets]
        means[:, budgets] = self._spending
        doubt = np.outer(np.append(of_rewards / (counts + of_rewards), 0), ~budgets)
        effects = means - (self._choosing(self._behaviour) @ means)[self._owner]
        self._reward[:, :-1] += self._unshrinkable(means - doubt * effects) - means

    def _unshrinkable(self, reward: np.ndarray) -> np.ndarray:
        """The (C, n) rewards that shrinking turns into `reward`."""
        odds = self._choosing(self._behaviour / self._trust)
        usual = (odds @ reward / odds.sum(axis=1)[:, None])[self._owner]
        return usual + (reward - usual) / self._trust[:, None]

    def _ends_alike(self, rows: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """For each row of the log: whether the clock or mere chance ended it, in a cell that `rows` also show going on.

        Such ends strike every cell alike, as a discount does. Counted in the cells that they met, they would be noise.
        """
        data = self._problem.data
        longest = data.lengths == data.lengths.max()
        limited = longest.mean() > 0.5 and data.terminated[longest].all()
        ends = 1.0 * data.terminals[rows, None]
        by_chance = 0 < ends.mean() < 1 and cell_effect_z(0 * cell, cell, ends) < self._problem.config.gain_z
        last = data.terminals & (by_chance | (longest[data.episode_of] & limited))
        pairs = self._pairs_of(np.arange(len(data)))
        return last & np.isin(pairs, pairs[rows[~last[rows]]])

    def _mean_moves(self, rows: np.ndarray, cell: np.ndarray, ends: np.ndarray) -> sparse.csr_array:
        entries = (1 - ends, (np.arange(len(rows)), self._states(self._problem.data.successors[rows])))
        return self._means(rows, cell) @ sparse.csr_array(entries, (len(rows), len(self._firsts)))

    def _means(self, rows: np.ndarray, cell: np.ndarray) -> sparse.csr_array:
        """(C, n) the share of each of these rows in each cell's mean."""
        weights = 1 / self._problem.counted_propensities[rows].astype(np.float64)
        entries = (weights / np.bincount(cell, weights)[cell], (cell, np.arange(len(rows))))
        cells = sparse.csr_array(entries, (len(self._pairs) - 1, len(rows)))
        return sparse.vstack([cells, np.full((1, len(rows)), 1 / len(rows))], "csr")

    def _states(self, stored: np.ndarray) -> np.ndarray:
        return self._position[self._problem.state_of[stored]]

    def _pairs_of(self, rows: np.ndarray) -> np.ndarray:
        return self._states(rows) * self._choices + self._problem.data.actions[rows]

    def _paid(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([self._problem.data.rewards[rows], np.ones(len(rows))])

    def _discounts(self, rows: np.ndarray) -> np.ndarray:
        return self._gamma * ~self._problem.data.terminals[rows]

    def _targets(self, rows: np.ndarray, value: np.ndarray) -> np.ndarray:
        following = value[self._states(self._problem.data.successors[rows])]
        return self._paid(rows) + self._discounts(rows)[:, None] * following

    def _choosing(self, policy: np.ndarray) -> sparse.csr_array:
        """(S, C)."""
        return sparse.csr_array((policy, (self._owner, np.arange(len(policy)))))

    def _shrunk(self, policy: np.ndarray) -> np.ndarray:
        """What acts in the plain model as `policy` does in the shrunk one."""
        trusted = policy * self._trust
        return trusted + self._behaviour * (1 - np.add.reduceat(trusted, self._firsts))[self._owner]

    def _value(self, policy: np.ndarray, reward: np.ndarray) -> np.ndarray:
        choosing = self._choosing(policy)
        return discounted_sum(choosing @ self._moves, choosing @ reward)

    def _visits(self, policy: np.ndarray) -> np.ndarray:
        """(S,) under the discount. One policy's are asked for several times in a row."""
        if not np.array_equal(policy, self._visited[0]):
            self._visited = policy, discounted_sum((self._choosing(policy) @ self._moves).T, self._start)
        return self._visited[1]

    def _q(self, reward: np.ndarray, value: np.ndarray) -> np.ndarray:
        """(C, n) in the shrunk model, from (C, n) rewards and (S, n) values."""
        q = reward + self._moves @ value
        usual = (self._choosing(self._behaviour) @ q)[self._owner]
        return usual + self._trust[:, None] * (q - usual)

    def _best_response(self, mu: np.ndarray, temperature: float) -> Response[tuple[np.ndarray, np.ndarray]]:
        """The policy that maximises mu . returns less `temperature` KL(pi, b) at each step, with the states' visits."""
        reward = self._reward[:, :-1] @ mu[:, None]
        value = self._logged_value[:, :-1] @ mu[:, None]
        for _ in range(_MOST_ROUNDS):
            q = self._q(reward, value)[:, 0]
            lag = (q - np.maximum.reduceat(q, self._firsts)[self._owner]) / temperature
            odds = self._behaviour * np.exp(lag)
            total = np.add.reduceat(odds, self._firsts)
            policy = odds / total[self._owner]
            cost = temperature * (np.add.reduceat(policy * lag, self._firsts) - np.log(total))
            before = value
            value = self._value(self._shrunk(policy), reward - cost[self._owner, None])
            if np.abs(value - before).max() <= _TOLERANCE * np.abs(value).max():
                break
        penalty = self._visits(self._shrunk(policy)) @ cost
        visits = self._counted_visits(policy if len(self._budgets) else self._shrunk(policy))
        return Response((policy, visits), self._returns(policy), self._scale * penalty)

    def _counted_visits(self, policy: np.ndarray) -> np.ndarray:
        """(S,) under the discount, which also sees past a cut-off episode's end.

        A constraint is on the steps that the log follows, and so is the gain where episodes merely stop. Then those
        steps count instead, unless they are very many.
        """
        if not self._within_log or len(self._followed) > _LONGEST_FOLLOWED:
            return self._visits(policy)
        chain = (self._choosing(policy) @ self._chain).T
        states = itertools.accumulate(self._followed[1:], lambda now, _: chain @ now, initial=self._start)
        return self._followed @ list(states)

    def _sums(self, policy: np.ndarray) -> np.ndarray:
        """(K + 1,) over those visits."""
        shrunk = self._shrunk(policy)
        sums = (shrunk * self._counted_visits(shrunk)[self._owner]) @ self._reward
        if len(self._budgets):  # kappa suits the values, and would blur where the policy goes and spends
            sums[self._budgets] = (policy * self._counted_visits(policy)[self._owner]) @ self._spending
        return sums

    @functools.cached_property
    def _logged_sums(self) -> np.ndarray:
        return self._sums(self._behaviour)

    def _returns(self, policy: np.ndarray) -> np.ndarray:
        """(K,) what a goal speaks of: the log's own returns, plus the model's difference from them."""
        logged = self._logged_sums
        return self._problem.logged + self._problem.store.mean_length / logged[-1] * (self._sums(policy) - logged)[:-1]

    def _temperature(self, mu: np.ndarray) -> float:
        """A small share of the spread of the logged actions' advantages."""
        value = self._logged_value[:, :-1] @ mu[:, None]
        advantage = (self._q(self._reward[:, :-1] @ mu[:, None], value) - value[self._owner])[:-1, 0]
        spread = np.sqrt(np.average(advantage**2, weights=self._rate[:-1]))
        return self._problem.config.finite_temperature * max(spread, _TOLERANCE * np.abs(value).max(), 1e-100)

    def solve(self, welfare: Welfare) -> Fitted:
        """A mixture of policies has the visits of one that chooses at random in each state (Altman, 1999).

        The temperature settles ties toward the log. Otherwise a fair optimum may keep to one objective for long
        stretches, which is fair only under the discount. It is set again once the optimum's mu is known. Under a time
        limit that policy is only near its mixture, so the second pass also corrects for how far apart they were.
        """
        problem = self._problem
        mu = welfare.stakes(problem.logged)
        offset = np.zeros(len(mu))

        def respond(temperature: float, weights: np.ndarray) -> Response[tuple[np.ndarray, np.ndarray]]:
            response = self._best_response(weights, temperature)
            return response._replace(returns=response.returns + offset)

        for _ in range(2 if welfare.alpha or welfare.constraints else 1):
            blend = best_blend(functools.partial(respond, self._temperature(mu)), welfare, problem.logged, mu)
            mu = blend.mu
            parts = [policy * (np.maximum(visits, 0) + 1e-12)[self._owner] for (policy, visits), *_ in blend.responses]
            occupancy = blend.chances @ parts
            policy = occupancy / np.add.reduceat(occupancy, self._firsts)[self._owner]
            offset += self._returns(policy) - blend.returns
        table = np.zeros((len(self._firsts), self._choices))
        table.flat[self._pairs] = policy
        states = self._states(problem.places)
        probabilities = np.where((states < len(self._examples))[:, None], table[states], problem.chances)
        actor = RuleActor(Lookup(self._examples, table[:-1]), problem.behaviour)
        return Fitted(actor, restricted(probabilities, problem.allowed), blend.returns, mu)

    def actions_matter(self) -> float:
        """The z of the evidence that, within states, the outcomes depend on the action."""
        return cell_effect_z(*self._outcomes)

    def td_errors(self) -> np.ndarray:
        """(N, K) the behaviour policy's, at the steps of the problem's `log`. 0 where no successor is known."""
        rows = self._problem.rows
        errors = self._targets(rows, self._logged_value) - self._logged_value[self._states(rows)]
        return self._shows_move[rows, None] * errors[:, :-1]

    def held_out_scores(self, probabilities: np.ndarray | None, part: Part) -> np.ndarray:
        """(E, K + 1) for other episodes: the model's value, plus their TD errors times the ratio of occupancies.

        That is double reinforcement learning (Kallus and Uehara, 2020). The model then moves it to the visits that
        count. (R, A) `probabilities` of None are the log's.
        """
        problem = self._problem
        policy = self._behaviour
        if probabilities is not None:
            table = np.zeros((len(self._firsts), self._choices))
            table[self._states(problem.places)] = probabilities
            policy = table.flat[self._pairs]
        value = self._value(self._shrunk(policy), self._reward)
        ratios = self._visits(self._shrunk(policy))[self._owner] * policy / self._rate
        rows = problem.rows[part.rows]
        cell = np.minimum(np.searchsorted(self._pairs, self._pairs_of(rows)), len(self._pairs) - 1)
        counts = problem.data.complete[rows] & (self._pairs[cell] == self._pairs_of(rows))
        errors = np.where(
            self._shows_move[rows, None],
            self._targets(rows, value) - self._q(self._reward, value)[cell],
            self._paid(rows) - self._q(self._reward, 0 * value)[cell],
        )
        firsts = self._states(rows[part.data.episode_starts[:-1]])
        scores = value[firsts] + part.sums((counts * ratios[cell])[:, None] * errors)
        discounted = self._start @ (value - self._logged_value)[:, :-1]
        return scores + np.append((self._returns(policy) - problem.logged) / self._scale - discounted, 0)
