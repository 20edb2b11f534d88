"""Ends that depend only on where a step arrives, such as at a hazard in a grid.

A risky step that the log took twice without mishap looks safe in its own cell. Every arrival at such a place shows the
risk, whatever the step came from and whatever else the state holds.
"""

import numpy as np
from scipy import special

from fairdice.data.dataset import NO_SUCCESSOR, Dataset
from fairdice.maths.arrays import distinct_rows, sums_by
from fairdice.models.decision_trees import Split, leaf_of
from fairdice.models.regression_trees import Grower
from fairdice.models.shrinkage import cell_effect_z

_MOST_BINS = 64
_MOST_LEAVES = 64


def expected_ends(
    data: Dataset, state_of: np.ndarray, rows: np.ndarray, cell: np.ndarray, most_z: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's (n,) chance of ending, and the (n, K) part of its reward that its luck in that accounts for.

    The chance is its leaf's, in a tree on the next state. It is what happened, with no luck, if the ends also depend
    on the row's `cell` by `most_z`, or if a next state is unknown.
    `state_of` numbers the stored observations, alike for equal ones.
    """
    ended = 1.0 * data.terminals[rows]
    rewards = data.rewards[rows]
    as_logged = ended, 0 * rewards
    if not 0 < ended.mean() < 1 or (data.successors[rows] == NO_SUCCESSOR).any():
        return as_logged
    _, first, arrival = np.unique(state_of[data.successors[rows]], return_index=True, return_inverse=True)
    leaf = _alike(data.next_observations(rows[first]), np.bincount(arrival, ended), np.bincount(arrival))[arrival]
    chance = (np.bincount(leaf, ended) / np.bincount(leaf))[leaf]
    if (chance == ended).all() or cell_effect_z(leaf, distinct_rows(np.c_[leaf, cell]), ended[:, None]) >= most_z:
        return as_logged
    luck = (ended - chance)[:, None]
    at_stake = sums_by(leaf, luck * rewards, leaf.max() + 1) / (sums_by(leaf, luck**2, leaf.max() + 1) + 1e-12)
    return chance, luck * at_stake[leaf]


def _alike(states: np.ndarray, ends: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """(S,) the leaves of (S, D) `states`, in the tree of their chances of ending with the least BIC (Schwarz, 1978)."""
    ranks = [np.unique(column, return_inverse=True)[1] for column in states.T]
    bins = np.array([own * _MOST_BINS // max(own.max() + 1, _MOST_BINS) for own in ranks])
    trees = Grower(bins).grow((ends / arrivals)[:, None], _MOST_LEAVES, arrivals).trees

    def bic(tree: Split | None) -> float:
        leaf = leaf_of(tree, bins)
        count = np.bincount(leaf, arrivals)
        chance = np.bincount(leaf, ends) / count
        return 2 * count @ (special.entr(chance) + special.entr(1 - chance)) + len(count) * np.log(count.sum())

    return leaf_of(min(trees, key=bic), bins)
