"""Where the state shows a person's group, no decision there moves another group's outcomes.

A model's estimate of that is small, but not 0. Max-min weighs the worst-off group a thousand times as much as the
others, so that noise would make all their decisions. And a model of each group's outcomes learns from that group alone,
though an action often works alike in all.
"""

import numpy as np

from fairdice.learners.auto.compare.problem import Problem
from fairdice.maths.arrays import one_hot, sums_by
from fairdice.models.decision_trees import count_leaves, leaf_of
from fairdice.models.regression_trees import Grower
from fairdice.models.trees import Trees

_LEAVES_PER_GROUP = 2
_MISSED = 10  # people whom a leaf would hold by chance


def blind_to_some(problem: Problem) -> bool:
    """Whether some compared group's returns count for nothing at the log's own, as under max-min."""
    slopes = problem.welfare.gradient(problem.logged)[: len(problem.logged) - problem.welfare.constraints]
    return bool(problem.store.task.compared_groups) and not slopes.all()


def group_mask(problem: Problem) -> Trees | None:
    """1 for each output that a state's groups are paid. None if every state may be of every group."""
    data = problem.log.data
    task = problem.store.task
    if data.groups is None or not (column := task.compared_groups):
        return None
    count = len(column.values)
    group = data.groups[data.episode_of, task.measuring.across]
    members = one_hot(group, count)
    bins = problem.binned.bins
    tree = Grower(bins).grow(members, _LEAVES_PER_GROUP * count).trees[-1]
    people = sums_by(leaf_of(tree, bins), members / data.lengths[data.episode_of, None], count_leaves(tree))
    absent = (people == 0) & (np.outer(people.sum(axis=1), people.sum(axis=0)) > _MISSED * data.episodes)
    if not absent.any():
        return None
    paid = sums_by(group, np.abs(data.rewards), count) > 0
    return problem.binned.as_arrays([tree], [1.0 * (~absent @ paid)[:, None]])


def pooling(problem: Problem) -> np.ndarray:
    """(K, K) from the outputs of a row to what they would be, were it of every group. A constraint's are 0."""
    goal = problem.store.goal
    assert goal
    count = (len(goal.names) - len(goal.limits)) // len(goal.groups)
    scales = np.repeat(goal.groups, count) * (problem.store.task.measuring.unit or 1)
    objective = np.arange(len(scales)) % count
    return np.pad((objective[:, None] == objective) * scales[:, None] / scales, (0, len(goal.limits)))
