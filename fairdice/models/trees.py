"""A sum of regression trees as arrays, so that a policy can hold it."""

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
        rows = xp.arange(len(x))
        total = 0.0
        for column, threshold, children, value in zip(
            self.column, self.threshold, self.children, self.value, strict=True
        ):
            node = xp.zeros(len(x), int)
            for _ in range(self.depth):
                node = children[node, 1 * (x[rows, column[node]] > threshold[node])]
            total += value[node]
        return total
