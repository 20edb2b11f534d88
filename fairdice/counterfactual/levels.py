"""The levels of the sensitive attribute: the distinct rows of its columns, with small ones pooled if asked."""

import math
from typing import NamedTuple

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task

FEWEST_PEOPLE = 10
_MOST_LEVELS = 32
_MOST_NUMBERS = 12
_MOST_COMBINATIONS = 100_000


class Partition(NamedTuple):
    table: np.ndarray
    """One axis for each sensitive column: the level of each combination of values, -1 if it has none."""
    members: np.ndarray
    """(L, C) each level's commonest combination."""
    names: tuple[str, ...]
    pooled: bool

    def of(self, groups: np.ndarray) -> np.ndarray:
        return self.table[tuple(groups.T)]


def group_name(task: Task, group: np.ndarray) -> str:
    return ", ".join(f"{column.name}={column.values[code]}" for column, code in zip(task.sensitive, group, strict=True))


def sensitive_sizes(task: Task, needed_by: str) -> tuple[int, ...]:
    """How many values each sensitive column has. Refuses a log without one, or with a continuous one."""
    if not task.sensitive:
        raise InputError(f"{needed_by} needs a sensitive attribute. Name its column with --sensitive_columns.")
    for column in task.sensitive:
        if len(column.values) > _MOST_NUMBERS and not any(isinstance(value, str) for value in column.values):
            raise InputError(
                f"The sensitive column {column.name!r} looks continuous: it has {len(column.values):,} different "
                f"numbers ({listing(column.values, 3)}). {needed_by} needs a few levels: cut it into named bands."
            )
    return tuple(len(column.values) for column in task.sensitive)


def find_levels(dataset: Dataset, pool_below: int | None, held_out: np.ndarray | None = None) -> Partition:
    """The (E', C) groups of those `held_out` must have a level too, or they could not be scored."""
    task = dataset.task
    sizes = sensitive_sizes(dataset.task, "Counterfactual fairness")
    assert dataset.groups is not None
    everyone = dataset.groups if held_out is None else np.vstack([dataset.groups, held_out])
    members, position = np.unique(everyone, axis=0, return_inverse=True)
    counts = np.bincount(position[: dataset.episodes], minlength=len(members))
    besides = ", besides those held out" * (len(everyone) > dataset.episodes)
    small = counts < (pool_below or 0)
    while small.any() and not small.all() and counts[small].sum() < max(pool_below or 0, FEWEST_PEOPLE):
        small[np.where(small, np.inf, counts).argmin()] = True
    if few := np.flatnonzero(~small & (counts < FEWEST_PEOPLE)).tolist():
        raise InputError(
            f"Too few individuals to learn from, where a level needs {FEWEST_PEOPLE}: "
            f"{listing(f'{counts[level]} with {group_name(task, members[level])}' for level in few)}{besides}. "
            f"Pass --pool_below {FEWEST_PEOPLE} to treat the small levels as one, or merge them in the table."
        )
    count = int((~small).sum() + small.any())
    if not 2 <= count <= _MOST_LEVELS or math.prod(sizes) > _MOST_COMBINATIONS:
        raise InputError(
            f"The sensitive columns ({listing(column.name for column in task.sensitive)}) make {count:,} level(s)"
            f"{' after pooling' if small.any() else ''}, and counterfactual fairness needs 2 to {_MOST_LEVELS}. "
            "Choose other --sensitive_columns, or another --pool_below."
        )
    table = np.full(sizes, -1, np.int32)
    table[tuple(members[small].T)] = count - 1
    table[tuple(members[~small].T)] = np.arange((~small).sum())
    names = [group_name(task, member) for member in members[~small]]
    kept = members[~small]
    if small.any():
        names.append(f"pooled ({' | '.join(group_name(task, member) for member in members[small])})")
        kept = np.vstack([kept, members[small][counts[small].argmax()]])
    return Partition(table, kept, tuple(names), bool(small.any()))


def disagreements(actions: np.ndarray) -> np.ndarray:
    """From (n, L) choices at each level to (n, pairs): whether each pair of levels chose differently."""
    first, second = np.triu_indices(actions.shape[1], 1)
    return actions[:, first] != actions[:, second]
