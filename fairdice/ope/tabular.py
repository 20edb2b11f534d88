"""Whether a log is best read as a table of states, or through features of them.

A few columns of categories make states that recur, but in cells too thin to show anything. If the actions' effects
are then alike across states, a regression finds them where the table cannot.
"""

import numpy as np
from scipy import sparse

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.arrays import crossed, one_hot, sums_by
from fairdice.maths.chains import discounted_sum
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.directions import along_directions, main_outputs
from fairdice.models.inputs import z_by_person
from fairdice.models.least_squares import inverse_root
from fairdice.models.shrinkage import left_out_effects
from fairdice.ope.memory import foretell_errors

_GAMMA = 0.9  # any more would add the noise of the table's own values
_MOST_DIRECTIONS = 64
_CLEAR = 2.5  # standard errors
_CLEAR_PAST = 4.0
_LEAD = 1.1


def misses_the_past(states: np.ndarray, data: Dataset) -> bool:
    """Whether actions go with the table's later errors in rewards or ends. With Markov (N,) `states` they cannot."""
    surprises = _beyond_others(one_hot(data.actions, data.task.actions.size), states, data.episode_of)
    errors = _beyond_others(np.column_stack([data.rewards, data.terminals]), _cells(states, data), data.episode_of)
    return foretell_errors(data, surprises, errors)


def means_so_far(data: Dataset) -> np.ndarray:
    """(N, C) of the main directions of an episode's states and earlier rewards."""
    states, rewards = (main_outputs(own.astype(np.float64)) for own in (data.observations, data.rewards))
    past = np.hstack([states, step_before(rewards, data.episode_starts)])
    return sums_so_far(past, data.episode_starts) / (1 + data.times[:, None])


def misses(states: np.ndarray, data: Dataset, line: Timeline, past: np.ndarray) -> bool:
    """Whether (N, C) numbers from the `past` go with the table's errors in rewards, ends or where a step leads."""
    if not past.size:
        return False
    moves = data.complete & ~data.terminals
    changes = main_outputs(line.states[line.steps + moves] - line.states[line.steps])
    cells = _cells(states, data)

    def goes_with(outcomes: np.ndarray, cells: np.ndarray) -> bool:
        news, errors = (_beyond_others(own, cells, data.episode_of) for own in (past, outcomes))
        z = z_by_person(data.replace(clusters=None), news[:, :, None] * errors[:, None])
        return bool((np.abs(z) > _CLEAR_PAST).any())

    return goes_with(np.column_stack([data.rewards, data.terminals]), cells) or goes_with(changes, 2 * cells + moves)


def _cells(states: np.ndarray, data: Dataset) -> np.ndarray:
    """(N,) of a state and an action. The last step has its own, since it may pay for all, or end by the clock."""
    return crossed(states, data.actions, data.times == data.times.max())


def _beyond_others(values: np.ndarray, cells: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """(N, C) less their cell's mean in other episodes. It is exactly 0 where there are none, or all agree."""
    _, firsts, cells = np.unique(cells, return_index=True, return_inverse=True)
    counted = np.column_stack([values - values[firsts][cells], np.ones(len(cells))])
    own = crossed(cells, episodes)
    others = sums_by(cells, counted, cells.max() + 1)[cells] - sums_by(own, counted, own.max() + 1)[own]
    return (counted - others / np.maximum(others[:, -1:], 1))[:, :-1] * (others[:, -1:] > 0)


def features_explain_more(x: np.ndarray, states: np.ndarray, data: Dataset, line: Timeline) -> bool:
    """Whether a linear model for each action predicts the table's own TD errors clearly better than its cells do.

    The timeline has (R, D) inputs `x`, which (R,) `states` number. Each row is left out of its own prediction.
    """
    if data.times.max() == 0:
        return False
    rows = np.flatnonzero(data.complete)
    state = states[line.steps[rows]]
    actions = data.actions[rows]
    targets, errors = _td_errors(states, data, line, rows)
    table = _agreement(left_out_effects(state, crossed(state, actions), targets), errors)
    distinct = x[np.unique(states, return_index=True)[1]]
    fits = _left_out_fits(along_directions(distinct, _MOST_DIRECTIONS)[state], actions, errors)
    usual = sums_by(state, fits, len(distinct))[state] / np.bincount(state)[state, None]
    linear = _agreement(fits - usual, errors)  # like the errors, they sum to 0 in each state
    return linear * np.sqrt(errors.size) > _CLEAR and linear > _LEAD * table


def _td_errors(states: np.ndarray, data: Dataset, line: Timeline, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logged practice's (n, K) targets and errors at these rows, in units of the errors' spread.

    A time limit is no action's doing. So the last step moves as its state's other rows do, and has a level of its own.
    """
    size = states.max() + 1
    each = np.arange(len(rows))
    state = states[line.steps[rows]]
    last = data.times[rows] == data.times.max()
    goes_on = ~data.terminals[rows]
    discounts = _GAMMA * np.where(last, goes_on[~last].mean(), goes_on)
    usual = data.rewards[rows].mean(axis=0, dtype=np.float64) / (1 - discounts.mean())
    paid = data.rewards[rows] - np.outer(1 - discounts, usual)  # so that a state that no row leaves is a usual one

    def means(counted: np.ndarray) -> sparse.csr_array:
        shares = counted / np.maximum(np.bincount(state, counted)[state], 1)
        return sparse.csr_array((shares, (state, each)), (size, len(rows)))

    moves = sparse.csr_array((discounts, (each, states[line.steps[rows] + goes_on])), (len(rows), size))
    chain = means(~last) @ moves
    everyone = means(np.ones(len(rows)))
    value = discounted_sum(chain, everyone @ paid)
    targets = paid + np.where(last[:, None], (chain @ value)[state], moves @ value)
    levels = sums_by(1 * last, targets - value[state], 2) / np.maximum(np.bincount(last, minlength=2), 1)[:, None]
    targets -= levels[1 * last]
    errors = targets - (everyone @ targets)[state]
    spread = errors.std(axis=0) + 1e-6 * np.abs(data.rewards).max(axis=0) + 1e-300
    return targets / spread, errors / spread


def _left_out_fits(x: np.ndarray, actions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(n, K) by ridge regression on the other rows with the same action. `x` has uncorrelated columns of variance 1."""
    terms = np.column_stack([np.ones(len(x)), x])
    penalty = terms.shape[1] * np.eye(terms.shape[1])
    found = np.zeros(y.shape)
    for action in np.unique(actions):
        own = actions == action
        white = terms[own] @ inverse_root(terms[own].T @ terms[own] + penalty).T
        leverage = np.square(white).sum(axis=1, keepdims=True)
        found[own] = (white @ (white.T @ y[own]) - leverage * y[own]) / (1 - leverage)
    return found


def _agreement(predicted: np.ndarray, errors: np.ndarray) -> float:
    """Their correlation, which forgives a prediction that is shrunk too much or too little."""
    return float(np.vdot(predicted, errors) / (np.linalg.norm(predicted) * np.linalg.norm(errors) + 1e-300))
