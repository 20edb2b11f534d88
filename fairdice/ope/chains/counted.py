"""The chain on a table of states, for logs in which states recur.

Propensities are counted. A table has nothing to overfit but its own means, so in place of cross-fitting, an error's
size is measured with its own row left out.
"""

import numpy as np
from scipy import sparse

from fairdice.maths.arrays import crossed, distinct_rows, recur, sums_by
from fairdice.ope.chains.solving import Chain, Errors
from fairdice.ope.estimator import Target
from fairdice.ope.links import Links
from fairdice.ope.log import Part

_PRIORS = (1e-4, 0.1, 0.3, 1.0, 3.0)
_ROUNDING = 1e-5


def table_states(target: Target, part: Part) -> np.ndarray | None:
    """(R,) a number for each state with the policy's memory, or None if those do not make a good table."""
    states = part.log.states[part.places]
    states = crossed(states) if target.memory is None else distinct_rows(np.column_stack([states, target.memory]))
    return states if recur(states[part.line.steps], part.data.episode_of) and part.log.suits_table else None


def counted_chain(states: np.ndarray, target: Target, part: Part, links: Links, period_of: np.ndarray) -> Chain:
    size = states.max() + 2  # the last stands for any state that a period does not show
    periods = period_of[part.data.times]
    return Chain(
        _marks(states, size),
        [Counted(np.flatnonzero(periods == own), states, size, target, part, links) for own in np.unique(period_of)],
        period_of,
        links,
    )


def _marks(index: np.ndarray, size: int, values: np.ndarray | float = 1.0) -> sparse.csr_array:
    """(n, size) with each row's value in its own column."""
    entries = np.broadcast_to(values, len(index)), (np.arange(len(index)), index)
    return sparse.csr_array(entries, shape=(len(index), size))


def _onward(state: np.ndarray, following: np.ndarray, goes_on: np.ndarray, size: int) -> sparse.csr_array:
    """(size, size) where each state leads if the episode goes on: to the last, if no row shows that."""
    shown = _marks(state, size, _shares(state, 1.0 * goes_on)).T @ _marks(following, size)
    return shown + _marks(np.full(size, size - 1), size, 1.0 * (np.bincount(state, goes_on, size) == 0))


def _prior_rows(state: np.ndarray, cell: np.ndarray, outcome: np.ndarray) -> float:
    """How many rows of its state's average best predict a cell's outcomes, with each left out in turn."""

    def others(*keys: np.ndarray) -> np.ndarray:
        same = crossed(*keys)
        return np.bincount(same)[same] - 1

    usual = others(state, outcome) / np.maximum(others(state), 1)
    alike = others(cell, outcome)[usual > 0]
    peers = others(cell)[usual > 0]
    return max(_PRIORS, key=lambda rows: np.log((alike + rows * usual[usual > 0]) / (peers + rows)).sum())


class Counted:
    """A cell is a state with an action. Its mean is shrunk toward the state's, which is all that an unseen one has.

    Without that, a cell whose one row led back to its state would hold the policy for ever. The weighted errors then
    take the shrinkage back out, to first order.
    """

    def __init__(
        self, rows: np.ndarray, states: np.ndarray, size: int, target: Target, part: Part, links: Links
    ) -> None:
        assert target.probabilities is not None
        data = part.data
        places = part.line.steps[rows]
        self.rows = rows
        self._state = state = states[places]
        self._visits = visits = np.bincount(state, minlength=size)
        self._known = links.known[rows]
        self._paid = np.column_stack([data.rewards[rows], np.ones(len(rows))])
        following = np.where(links.carry[rows] > 0, states[links.following[rows]], size - 1)
        self._moves = _marks(following, size, links.carry[rows])
        self._luck = links.luck[rows]
        self._onward = _onward(state, following, links.carry[rows] > 0, size)
        actions = data.actions[rows]
        self._cell = cell = crossed(state, actions)
        cells = cell.max() + 1
        counts = np.bincount(cell)
        prior = _prior_rows(state, cell, following)

        # A rule's choices may be draws, which differ between the visits to a state.
        policy = sums_by(state, target.probabilities[places], size) / np.maximum(visits, 1)[:, None]
        self._draws = target.probabilities[places] - policy[state]
        self._entry = np.tile(cells + np.arange(size)[:, None], policy.shape[1])
        """(S, A) where Q stands, among the cells and then the states."""
        self._entry[state, actions] = cell
        choosing = sparse.csr_array(
            (policy.ravel(), (np.indices(policy.shape)[0].ravel(), self._entry.ravel())), (size, cells + size)
        )
        owner = np.zeros(cells, int)
        owner[cell] = state

        def means(weight: np.ndarray, values: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
            """(cells + S, ...) over the rows that have weight."""
            seen = np.bincount(cell, weight > 0)
            own = seen / (seen + prior)
            of_states = _marks(state, size, _shares(state, 1.0 * (weight > 0))).T @ values
            of_cells = _marks(cell, cells, own[cell] * _shares(cell, weight)).T @ values
            of_cells = of_cells + _marks(owner, size, 1 - own) @ of_states
            return (
                sparse.vstack([of_cells, of_states], "csr")
                if sparse.issparse(values)
                else np.vstack([of_cells, of_states])
            )

        weight = np.ones(len(rows)) if data.propensities is None else 1 / data.propensities[rows]
        self._q_reward = means(weight, self._paid)
        moving = weight * (self._known > 0)
        self._q_moves = means(moving, self._moves) - means(moving, _marks(state, size, self._luck)) @ self._onward
        self.reward = np.where(visits[:, None] > 0, choosing @ self._q_reward, self._paid.mean(axis=0))
        going_on = min(links.carry[rows] @ (self._known > 0) / max(np.count_nonzero(self._known), 1), 1)
        unknown = np.bincount(state, self._known, size) == 0
        self.transition = choosing @ self._q_moves + _marks(np.full(size, size - 1), size, unknown * going_on)

        self.propensity = counts[cell] / visits[state]
        self._variety = max(1 - self.propensity.mean(), 1 / len(rows))
        self.ratio = policy[state, actions] * _shares(cell, weight) * visits[state]
        leverage = (1 + prior / visits[state]) / (counts[cell] + prior)
        self.left_out = np.where(visits[state] > 1, 1 / np.maximum(1 - leverage, 1e-12), 1)
        usual = part.log.action_shares[part.rows[rows]]
        self.unsupported = np.sum(np.maximum(policy[state] - usual, 0) * (self._entry[state] >= cells), axis=1)

    def occupancy_ratio(self, mass: np.ndarray) -> np.ndarray:
        return mass[self._state] / self._visits[self._state]

    def luck(self, own: np.ndarray) -> np.ndarray:
        return np.bincount(self._state[own], self._luck[own], len(self._visits)) @ self._onward

    def errors(self, own: np.ndarray, mix: np.ndarray, following: np.ndarray) -> Errors:
        later = self._q_moves @ following
        luck = self._luck[own, None] * (self._onward @ following)[self._state[own]]
        arrived = self._moves[own] @ following - luck
        state = self._state[own]
        visits = self._visits[self._state[own], None]

        def against(entry: np.ndarray) -> np.ndarray:
            return (self._paid[own] - self._q_reward[entry]) @ mix + self._known[own, None] * (arrived - later[entry])

        td = against(self._cell[own])
        gap = np.zeros(td.shape)
        if np.abs(self._draws[own]).max(initial=0) > _ROUNDING:
            q = self._q_reward[self._entry[state]] @ mix + later[self._entry[state]]
            gap = np.einsum("na,nac->nc", self._draws[own], q)
        # What the other rows of a cell foretell of a row, beyond its state's mean, is the action's doing and not luck.
        about_state = against(len(later) - len(self._visits) + state) * visits / np.maximum(visits - 1, 1)
        effect = about_state * (about_state - td * self.left_out[own, None]) / self._variety
        return Errors(td, gap, effect, luck)


def _shares(index: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(n,) each row's share of the weight of those with its index."""
    return weight / np.maximum(np.bincount(index, weight)[index], 1e-300)
