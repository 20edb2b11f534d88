"""Regression trees (Breiman et al., 1984) with many outputs, grown best first from histograms (Ke et al., 2017).

scikit-learn's histogram trees have one output, and its exact ones sort the rows again for every tree.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairdice.maths.arrays import sums_by
from fairdice.models.decision_trees import Split, count_leaves, leaf_of

_ROUNDING = 1e-9  # of the targets' sum of squares


class Growth(NamedTuple):
    trees: list[Split | None]
    """With 1, 2, ... leaves. It ends early where no split helps."""
    explained: np.ndarray
    """(D,) the sum of squares that each column's splits take away."""


class _Leaf(NamedTuple):
    rows: np.ndarray
    below: np.ndarray
    """(bins, 1 + outputs) the count and the sums of its rows at or below each bin, column after column."""
    gain: float
    """Of its best split."""
    place: int
    """The bin after which that cuts."""


class Grower:
    """For any targets on the same (D, N) `bins`. No leaf has fewer than `least_rows`."""

    def __init__(self, bins: np.ndarray, least_rows: int = 1) -> None:
        self._bins = bins
        self._least_rows = least_rows
        sizes = bins.max(axis=1).astype(int) + 1
        self._firsts = np.cumsum(sizes) - sizes
        self._column_of = np.repeat(np.arange(len(bins)), sizes)
        self._places = np.ascontiguousarray(bins.T + self._firsts, np.int32)
        self._everyone = self._marks(self._places)

    def grow(self, targets: np.ndarray, leaves: int, counts: np.ndarray | None = None) -> Growth:
        """For (N, outputs) targets, up to so many `leaves`. Each row may stand for its (N,) `counts` of rows."""
        counts = np.ones(len(targets)) if counts is None else counts
        weights = np.column_stack([counts, counts[:, None] * (targets - counts @ targets / counts.sum())])
        rounding = _ROUNDING * np.sum(counts @ targets**2)
        open_leaves = [self._leaf(np.arange(len(targets)), self._below(self._everyone, weights))]
        growth = Growth([None], np.zeros(len(self._bins)))
        while len(growth.trees) < leaves:
            number = int(np.argmax([leaf.gain for leaf in open_leaves]))
            leaf = open_leaves[number]
            if leaf.gain <= rounding:
                break
            column = int(self._column_of[leaf.place])
            split = Split(column, int(leaf.place - self._firsts[column]), None, None)
            growth.trees.append(_with_split(growth.trees[-1], number, split))
            growth.explained[column] += leaf.gain
            if len(growth.trees) < leaves:
                open_leaves[number : number + 1] = self._halves(leaf, split, weights)
        return growth

    def _marks(self, places: np.ndarray) -> sparse.csc_array:
        """(bins, n) ones at some rows' (n, D) `places`."""
        starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
        return sparse.csc_array((np.ones(places.size), places.ravel(), starts), (len(self._column_of), len(places)))

    def _below(self, marks: sparse.csc_array, weights: np.ndarray) -> np.ndarray:
        totals = marks @ weights
        first_column = totals[self._column_of == 0]
        totals[self._firsts[1:]] -= first_column.sum(axis=0)  # so that the running sum starts anew in each column
        return totals.cumsum(axis=0)

    def _halves(self, leaf: _Leaf, split: Split, weights: np.ndarray) -> list[_Leaf]:
        """Only the smaller half's rows are summed. The other has what is left."""
        low = self._bins[split.column].take(leaf.rows) <= split.cut
        sides = leaf.rows.compress(low), leaf.rows.compress(~low)
        smaller = min(sides, key=len)
        below = self._below(self._marks(self._places.take(smaller, axis=0)), weights.take(smaller, axis=0))
        return [self._leaf(rows, below if rows is smaller else leaf.below - below) for rows in sides]

    def _leaf(self, rows: np.ndarray, below: np.ndarray) -> _Leaf:
        count = below[:, 0]
        total = count[-1]
        excess = below[:, 1:] - np.outer(count, below[-1, 1:] / total)
        rest = total - count
        allowed = np.minimum(count, rest) >= self._least_rows
        gains = allowed * np.einsum("bo,bo->b", excess, excess) * total / np.maximum(count * rest, 1)
        best = gains.argmax()
        same_rows = np.flatnonzero((self._column_of == self._column_of[best]) & (count == count[best]))
        return _Leaf(rows, below, float(gains[best]), int(same_rows[(len(same_rows) - 1) // 2]))


def _with_split(tree: Split | None, leaf: int, split: Split) -> Split:
    if tree is None:
        return split
    if leaf < (lower := count_leaves(tree.low)):
        return tree._replace(low=_with_split(tree.low, leaf, split))
    return tree._replace(high=_with_split(tree.high, leaf - lower, split))


def leaf_means(tree: Split | None, bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(leaves, outputs) of (N, outputs) values."""
    leaves = leaf_of(tree, bins)
    return sums_by(leaves, values, count_leaves(tree)) / np.bincount(leaves)[:, None]
