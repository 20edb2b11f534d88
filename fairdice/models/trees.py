"""A sum of regression trees as arrays, so that a policy can hold it."""

import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.networks.saved import Saved, static


class Trees(Saved):
    """Each of T trees has the same number of nodes, and its root first. A leaf is its own child."""

    kind = "trees"
    column: Array  # (T, nodes)
    threshold: Array  # (T, nodes)
    children: Array  # (T, nodes, 2): at or below the threshold, and above it
    value: Array  # (T, nodes, heads, outputs)
    depth: int = static()

    def every_head(self, x: Array) -> Array:
        """(n, heads, outputs)."""
        xp = namespace(x)
        count, size = self.column.shape
        rows = np.arange(len(x))[:, None]
        firsts = size * np.arange(count)[None]
        column, threshold = self.column.reshape(-1), self.threshold.reshape(-1)
        node = xp.broadcast_to(firsts, (len(x), count))  # every tree's at once, numbered through them all
        for _ in range(self.depth):
            node = firsts + self.children.reshape(-1)[2 * node + (x[rows, column[node]] > threshold[node])]
        value = self.value.reshape(-1, *self.value.shape[2:])
        # XLA sums as it gathers, where NumPy would first hold every tree's values.
        return value[node].sum(axis=1) if xp is not np else sum(value[own] for own in node.T)
