"""A sum of regression trees as arrays, so that a policy can hold it."""

import jax.numpy as jnp
import numpy as np

from fairdice.maths.arrays import Array, namespace
from fairdice.networks.saved import Saved, static

_ROWS_AT_ONCE = 2048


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
        if namespace(x) is np:
            return np.concatenate([self._by_masks(part) for part in np.array_split(x, 1 + len(x) // _ROWS_AT_ONCE)])
        count, size = self.column.shape
        rows = np.arange(len(x))[:, None]
        firsts = size * np.arange(count)[None]
        column, threshold = self.column.reshape(-1), self.threshold.reshape(-1)
        node = jnp.broadcast_to(firsts, (len(x), count))  # every tree's at once, numbered through them all
        for _ in range(self.depth):
            node = firsts + self.children.reshape(-1)[2 * node + (x[rows, column[node]] > threshold[node])]
        return self.value.reshape(-1, *self.value.shape[2:])[node].sum(axis=1)

    def _by_masks(self, x: np.ndarray) -> np.ndarray:
        """NumPy gathers slowly, so this marks the rows that reach each node. A parent comes before its children."""
        column, threshold, children, value = map(np.asarray, (self.column, self.threshold, self.children, self.value))
        trees = np.arange(len(column))
        entries = np.ascontiguousarray(x.T)
        reached = np.zeros((*column.shape, len(x)), bool)
        reached[:, 0] = True
        for node in range(column.shape[1]):
            high = entries[column[:, node]] > threshold[:, node, None]
            reached[trees, children[:, node, 0]] |= reached[:, node] & ~high
            reached[trees, children[:, node, 1]] |= reached[:, node] & high
        leaves = children[:, :, 0] == np.arange(column.shape[1])
        return np.tensordot(reached[leaves].astype(float), value[leaves], (0, 0))
