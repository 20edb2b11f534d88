"""Ends that depend only on where a step arrives, such as at a hazard in a grid.

A risky step that the log took twice without mishap looks safe in its own cell. Every arrival at such a place shows the
risk, whatever the step came from and whatever else the state holds.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from fairdice.data.dataset import NO_SUCCESSOR, Dataset
from fairdice.maths.arrays import distinct_rows, sums_by
from fairdice.models.shrinkage import cell_effect_z


def expected_ends(
    data: Dataset, state_of: np.ndarray, rows: np.ndarray, cell: np.ndarray, most_z: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's (n,) chance of ending, and the (n, K) part of its reward that its luck in that accounts for.

    The chance is its leaf's, in a tree on the next state whose splits must each pay their BIC (Schwarz, 1978). It is
    what happened, with no luck, if the ends also depend on the row's `cell` by `most_z`, or if a next state is unknown.
    `state_of` numbers the stored observations, alike for equal ones.
    """
    ended = 1.0 * data.terminals[rows]
    rewards = data.rewards[rows]
    as_logged = ended, 0 * rewards
    if not 0 < ended.mean() < 1 or (data.successors[rows] == NO_SUCCESSOR).any():
        return as_logged
    kinds = 2 * state_of[data.successors[rows]] + data.terminals[rows]
    _, first, kind, counts = np.unique(kinds, return_index=True, return_inverse=True, return_counts=True)
    arrivals = data.next_observations(rows[first])
    worth = np.log2(len(rows)) / 2 / len(rows)
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=worth, random_state=0)
    leaf = np.unique(tree.fit(arrivals, ended[first], counts).apply(arrivals), return_inverse=True)[1][kind]
    chance = (np.bincount(leaf, ended) / np.bincount(leaf))[leaf]
    if (chance == ended).all() or cell_effect_z(leaf, distinct_rows(np.c_[leaf, cell]), ended[:, None]) >= most_z:
        return as_logged
    luck = (ended - chance)[:, None]
    at_stake = sums_by(leaf, luck * rewards, leaf.max() + 1) / (sums_by(leaf, luck**2, leaf.max() + 1) + 1e-12)
    return chance, luck * at_stake[leaf]
