"""Regression trees (Breiman et al., 1984) with many outputs, grown best first from histograms (Ke et al., 2017).

scikit-learn's histogram trees have one output, and its exact ones sort the rows again for every tree.
"""

from collections.abc import Sequence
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
    """(1 + outputs, bins) the count and the sums of its rows at or below each bin, column after column."""
    gain: float
    """Of its best split."""
    place: int
    """The first bin after which that may cut."""


class Grower:
    """For any targets on the same (D, N) `bins`. No leaf has fewer than `least_rows`."""

    def __init__(self, bins: np.ndarray, least_rows: int = 1) -> None:
        self._bins = bins
        self._least_rows = least_rows
        sizes = bins.max(axis=1).astype(int) + 1
        self._firsts = np.cumsum(sizes) - sizes
        self._column_of = np.repeat(np.arange(len(bins)), sizes)
        self._ends = self._firsts + sizes
        self._places = np.ascontiguousarray(bins.T + self._firsts, np.int32)
        self._ones = np.ones(bins.size)
        self._starts = np.arange(0, bins.size + 1, len(bins), dtype=np.int32)
        self._everyone = self._marks(self._places)

    def grow(self, targets: np.ndarray, leaves: int, counts: np.ndarray | None = None) -> Growth:
        """For (N, outputs) targets, up to so many `leaves`. Each row may stand for its (N,) `counts` of rows."""
        counts = np.ones(len(targets)) if counts is None else counts
        weights = np.column_stack([counts, counts[:, None] * (targets - counts @ targets / counts.sum())])
        rounding = _ROUNDING * np.sum(counts @ targets**2)
        open_leaves = self._leaves([np.arange(len(targets))], self._below(self._everyone, weights)[None])
        growth = Growth([None], np.zeros(len(self._bins)))
        while len(growth.trees) < leaves:
            number, leaf = max(enumerate(open_leaves), key=lambda entry: entry[1].gain)
            if leaf.gain <= rounding:
                break
            split = self._split(leaf)
            growth.trees.append(_with_split(growth.trees[-1], number, split))
            growth.explained[split.column] += leaf.gain
            if len(growth.trees) < leaves:
                open_leaves[number : number + 1] = self._halves(leaf, split, weights)
        return growth

    def _split(self, leaf: _Leaf) -> Split:
        """In the middle of the cuts that part its rows alike."""
        column = int(self._column_of[leaf.place])
        count = leaf.below[0, self._firsts[column] : self._ends[column]]
        alike = np.flatnonzero(count == leaf.below[0, leaf.place])
        return Split(column, int(alike[(len(alike) - 1) // 2]), None, None)

    def _marks(self, places: np.ndarray) -> sparse.csc_array:
        """(bins, n) ones at some rows' (n, D) `places`."""
        entries = self._ones[: places.size], places.ravel(), self._starts[: len(places) + 1]
        return sparse.csc_array(entries, (len(self._column_of), len(places)))

    def _below(self, marks: sparse.csc_array, weights: np.ndarray) -> np.ndarray:
        totals = np.ascontiguousarray((marks @ weights).T)
        # So that the running sum starts anew in each column.
        totals[:, self._firsts[1:]] -= totals[:, : self._ends[0]].sum(axis=1, keepdims=True)
        return totals.cumsum(axis=1)

    def _halves(self, leaf: _Leaf, split: Split, weights: np.ndarray) -> list[_Leaf]:
        """Only the smaller half's rows are summed. The other has what is left."""
        low = self._bins[split.column].take(leaf.rows) <= split.cut
        sides = leaf.rows.compress(low), leaf.rows.compress(~low)
        smaller = min(sides, key=len)
        below = self._below(self._marks(self._places.take(smaller, axis=0)), weights.take(smaller, axis=0))
        return self._leaves(sides, np.array([below if rows is smaller else leaf.below - below for rows in sides]))

    def _leaves(self, rows: Sequence[np.ndarray], below: np.ndarray) -> list[_Leaf]:
        count = below[:, 0]
        total = count[:, -1:]
        excess = below[:, 1:] - count[:, None] * (below[:, 1:, -1:] / total[:, None])
        rest = total - count
        gains = np.einsum("lob,lob->lb", excess, excess) * total / np.maximum(count * rest, 1)
        gains *= np.minimum(count, rest) >= self._least_rows
        return list(map(_Leaf, rows, below, gains.max(axis=1), gains.argmax(axis=1)))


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
