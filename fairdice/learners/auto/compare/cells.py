"""The log's own model, where states recur. A cell is a state with an action that the log took there."""

import numpy as np
from scipy import sparse

from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.hazards import expected_ends
from fairdice.learners.auto.compare.problem import UNFINISHED
from fairdice.maths.chains import discounted_sum, escape_chances, followed
from fairdice.models.shrinkage import cell_effect_z


class Cells:
    """Of S states and C cells, from n rows. A policy is (C,) chances.

    The last state stands for any that no row leaves. It has one cell, which is the average row.
    """

    def __init__(self, problem: DiscreteProblem, episodes: np.ndarray) -> None:
        """From the `episodes` that an (E,) mask marks. A step with no next state still shows its cell's reward."""
        data = problem.data
        self._problem = problem
        self._choices = data.task.actions.size
        own = episodes[data.episode_of]
        every_pair = problem.state_of[: len(data)] * self._choices + data.actions
        self.rows = rows = np.flatnonzero(own & np.isin(every_pair, every_pair[own & data.complete]))
        known, examples, self.state = np.unique(problem.state_of[rows], return_index=True, return_inverse=True)
        self.examples = rows[examples]
        """(S - 1,) a row in each state."""
        self._position = np.full(problem.state_of.max() + 1, len(known))
        self._position[known] = np.arange(len(known))
        pairs, self.cell, counts = np.unique(self._pairs_of(rows), return_inverse=True, return_counts=True)
        self._pairs = np.append(pairs, len(known) * self._choices)
        self.counts = np.append(counts, np.inf)
        self.owner = self._pairs // self._choices
        """(C,) each one's state."""
        self._firsts = np.searchsorted(self.owner, np.arange(len(known) + 1))
        self.behaviour = np.append(counts / np.bincount(self.state)[self.owner[:-1]], 1)
        starts = self.states(data.episode_starts[:-1][episodes])
        self.start = np.bincount(starts, minlength=len(known) + 1) / len(starts)

        longest = data.lengths == data.lengths.max()
        self.limited = bool(longest.mean() > UNFINISHED and data.terminated[longest].all())
        """Whether a time limit is marked as a real end."""
        alike = self._ends_alike(data.complete[rows], longest & self.limited)
        self.shows_move = data.complete & ~alike
        """For each row of the log."""
        self.moved = moved = self.shows_move[rows]
        self.followed = followed(data.lengths, (alike | data.timeouts)[data.last_rows] & ~data.lost)
        counted = own & data.complete if problem.looks_past_cuts else own.copy()
        counted[data.last_rows[data.lost]] = False
        self._gamma = problem.config.gamma * self.shows_move[counted].mean()
        ends, luck = expected_ends(data, problem.state_of, rows[moved], self.cell[moved], problem.config.gain_z)
        paid = self.paid(rows)
        paid[moved, :-1] -= luck
        self.reward = self.means(np.ones(len(rows), bool)) @ paid
        """(C, K + 1); the last counts steps."""
        arriving = self._arrivals(rows[moved], ends)
        self.chain = self.means(moved) @ arriving
        """(C, S) P(s' | s, a)."""
        self.moves = self._gamma * self.chain
        self.logged_value = self.value(self.behaviour, self.reward)
        self.outcomes = (paid[moved] + self._gamma * arriving @ self.logged_value)[:, :-1]
        """(m, K) the log's TD targets in the rows that `moved`, less their luck in ending."""

    def _arrivals(self, rows: np.ndarray, ends: np.ndarray) -> sparse.csr_array:
        """(m, S) where each row leads, unless it `ends`. A way out that the log lacks starts its episode anew."""
        data = self._problem.data
        arrival = self.states(data.successors[rows])
        first = self.states(rows - data.times[rows])
        escapes = escape_chances(self.states(rows), arrival, ends > 0, first)
        places = np.tile(np.arange(len(rows)), 2), np.append(arrival, first)
        return sparse.csr_array((np.append(1 - ends - escapes, escapes), places), (len(rows), len(self.start)))

    def _ends_alike(self, complete: np.ndarray, timed: np.ndarray) -> np.ndarray:
        """For each row of the log: whether the clock or mere chance ended it, in a cell that is also seen going on.

        Such ends strike every cell alike, as a discount does. Counted in the cells that they met, they would be noise.
        The masks are of the (n,) rows that are `complete`, and of the (E,) episodes that the clock ended.
        """
        data = self._problem.data
        rows = self.rows[complete]
        cell = self.cell[complete]
        ends = 1.0 * data.terminals[rows, None]
        causes = cell, self.state[complete], data.actions[rows]  # cells alone are too many to show one action's harm
        z = self._problem.config.gain_z
        by_chance = 0 < ends.mean() < 1 and all(cell_effect_z(0 * cell, own, ends) < z for own in causes)
        last = data.terminals & (by_chance | timed[data.episode_of])
        pairs = self._pairs_of(np.arange(len(data)))
        return last & np.isin(pairs, pairs[rows[~last[rows]]])

    def states(self, stored: np.ndarray) -> np.ndarray:
        """Of the stored observations at these places."""
        return self._position[self._problem.state_of[stored]]

    def _pairs_of(self, rows: np.ndarray) -> np.ndarray:
        return self.states(rows) * self._choices + self._problem.data.actions[rows]

    def cells(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of any rows of the log, and whether each has one."""
        pairs = self._pairs_of(rows)
        cell = np.minimum(np.searchsorted(self._pairs, pairs), len(self._pairs) - 1)
        return cell, self._pairs[cell] == pairs

    def means(self, used: np.ndarray) -> sparse.csr_array:
        """(C, m) each row's share in each cell's mean, for the m rows that an (n,) mask marks."""
        cell = self.cell[used]
        weights = 1 / self._problem.counted_propensities[self.rows[used]].astype(np.float64)
        entries = (weights / np.bincount(cell, weights)[cell], (cell, np.arange(len(cell))))
        cells = sparse.csr_array(entries, (len(self._pairs) - 1, len(cell)))
        return sparse.vstack([cells, np.full((1, len(cell)), 1 / len(cell))], "csr")

    def paid(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([self._problem.data.rewards[rows], np.ones(len(rows))])

    def targets(self, rows: np.ndarray, value: np.ndarray) -> np.ndarray:
        """The TD targets of rows that show their move, from (S, K + 1) values."""
        data = self._problem.data
        following = value[self.states(data.successors[rows])]
        return self.paid(rows) + (self._gamma * ~data.terminals[rows])[:, None] * following

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(S,) over each state's cells."""
        return np.add.reduceat(values, self._firsts)

    def lags(self, values: np.ndarray) -> np.ndarray:
        """(C,) how far each is below the largest in its state."""
        return np.maximum.reduceat(values, self._firsts)[self.owner] - values

    def choosing(self, policy: np.ndarray) -> sparse.csr_array:
        """(S, C)."""
        return sparse.csr_array((policy, (self.owner, np.arange(len(policy)))))

    def usual(self, values: np.ndarray) -> np.ndarray:
        """(C, ...) the log's mean in each cell's state."""
        return (self.choosing(self.behaviour) @ values)[self.owner]

    def value(self, policy: np.ndarray, reward: np.ndarray) -> np.ndarray:
        choosing = self.choosing(policy)
        return discounted_sum(choosing @ self.moves, choosing @ reward)

    def table(self, policy: np.ndarray) -> np.ndarray:
        """(S, A) probabilities."""
        table = np.zeros((len(self.start), self._choices))
        table.flat[self._pairs] = policy
        return table

    def policy(self, probabilities: np.ndarray) -> np.ndarray:
        """From (R, A) at the states of the problem's `log`. What it gives to an action with no cell is left out."""
        table = np.zeros((len(self.start), self._choices))
        table[self.states(self._problem.places)] = probabilities
        return table.flat[self._pairs]
