"""Where the state shows a person's group, no decision there moves another group's outcomes.

A model's estimate of that is small, but not 0. Max-min weighs the worst-off group a thousand times as much as the
others, so that noise would make all their decisions. And a model of each group's outcomes learns from that group alone,
though an action often works alike in all.
"""

import numpy as np
from scipy import special

from fairdice.data.dataset import Dataset
from fairdice.data.goal import Goal
from fairdice.data.task import Task
from fairdice.learners.shared.groups import memberships, paid_outputs
from fairdice.maths.arrays import sums_by
from fairdice.models.decision_trees import Binned, count_leaves, leaf_of
from fairdice.models.regression_trees import Grower
from fairdice.models.trees import Trees

_LEAVES_PER_GROUP = 2
_TELLING = 10  # the log likelihood ratio of a leaf's groups, beyond one for each


def group_mask(data: Dataset, task: Task, binned: Binned) -> Trees | None:
    """1 for each output that a state's groups are paid. None if every state may be of every group."""
    members = memberships(data, task)
    count = members.shape[1]
    bins = binned.bins
    tree = Grower(bins).grow(members, _LEAVES_PER_GROUP * count).trees[-1]
    people = sums_by(leaf_of(tree, bins), members / data.lengths[data.episode_of, None], count_leaves(tree))
    by_chance = np.outer(people.sum(axis=1), people.sum(axis=0)) / data.episodes
    absent = (people == 0) & (special.rel_entr(people, by_chance).sum(axis=1, keepdims=True) > count + _TELLING)
    if not absent.any():
        return None
    return binned.as_arrays([tree], [1.0 * (~absent @ paid_outputs(data, members))[:, None]])


def pooling(goal: Goal, task: Task) -> np.ndarray:
    """(K, K) from the outputs of a row to what they would be, were it of every group. A constraint's are 0."""
    count = goal.objectives_each
    scales = np.repeat(goal.groups, count) * (task.measuring.unit or 1)
    objective = np.arange(len(scales)) % count
    return np.pad((objective[:, None] == objective) * scales[:, None] / scales, (0, len(goal.limits)))
