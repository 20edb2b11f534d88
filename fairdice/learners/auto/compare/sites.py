"""A log with only a few clusters, such as a study's six hospitals.

Held out whole, so few could show hardly anything. Ignored, a site that is both good and fond of one action would pass
for that action's effect. So people are compared within their site: the models of propensities and outcomes see it, as
they see a person's group, and the policy does not. That is the fixed-effects estimate, and it speaks of these sites.
"""

import numpy as np

from fairdice.data.store import Store
from fairdice.data.task import Levels

_FEWEST_HELD_OUT = 20


def few_sites(store: Store) -> int:
    """How many clusters it has, if they are too few to hold out. Else 0."""
    count = 0 if store.clusters is None else int(np.max(store.clusters)) + 1
    return count * (count < min(_FEWEST_HELD_OUT, len(store.terminated)))


def within_sites(store: Store) -> Store:
    """This log, with any `few_sites` as one more column of groups, and its episodes as independent."""
    if not (count := few_sites(store)):
        return store
    groups = np.column_stack([own for own in (store.groups, store.clusters) if own is not None])
    task = store.task.replace(sensitive=(*store.task.sensitive, Levels("cluster", tuple(range(count)))))
    return store.replace(task=task, groups=groups, clusters=None)  # type: ignore[attr-defined]
