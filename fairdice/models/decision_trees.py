"""Decision trees that a person can read, and the search for the one whose leaves' best actions score most.

Two levels are searched exactly, as in policytree (Zhou et al., 2023). A deeper tree takes each split from that search.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.models.trees import Trees

_MOST_CELLS = 10**8  # pairs of thresholds, times actions
_FEWEST_THRESHOLDS = 8
_DIGITS = 15
_STEPS, _LOWERED = np.transpose([(10, 0), (10, 1), (5, 0), (5, 1)])  # the nearest multiple, then the one below it


class Split(NamedTuple):
    """A leaf is None. Leaves are numbered from the lowest."""

    column: int
    cut: int
    """The position of its threshold among the column's."""
    low: "Split | None"
    """For rows at or below that."""
    high: "Split | None"


def roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(n,) the number in each [low, high) with the fewest digits, and of those the nearest to the middle."""
    largest = np.maximum(np.abs(low), np.abs(high))
    powers = np.floor(np.log10(largest))[:, None] - np.arange(_DIGITS)
    # A whole number divided by a power of ten is the float that its decimals spell. Times 0.1 it need not be.
    times = (10 ** np.maximum(powers, 0)).repeat(len(_STEPS), axis=1)
    over = (10 ** np.maximum(-powers, 0)).repeat(len(_STEPS), axis=1)
    steps = np.tile(_STEPS, _DIGITS)[None]
    nearest = np.round((low + high)[:, None] / 2 * over / (times * steps))
    rounded = (nearest - np.tile(_LOWERED, _DIGITS)[None]) * steps * times / over
    inside = (rounded >= low[:, None]) & (rounded < high[:, None])
    return np.where(inside.any(axis=1), rounded[np.arange(len(low)), inside.argmax(axis=1)], low) + 0.0


class Binned:
    """Rows of states, with round thresholds between each column's values or, where those are many, its quantiles."""

    def __init__(self, x: np.ndarray, origin: np.ndarray, most: int, actions: int = 0) -> None:
        """(N, D) `x` is in float32, and less the (D,) `origin`. A search over many `actions` gets fewer thresholds."""
        ordered = [np.sort(column[~np.isnan(column)]) for column in x.T]
        distinct = list(map(np.unique, ordered))
        wide = sum(len(own) > _FEWEST_THRESHOLDS for own in distinct)
        most = min(most, max(_FEWEST_THRESHOLDS, int(np.sqrt(_MOST_CELLS / max(wide**2 * actions, 1)))))
        self.binary = [np.array_equal(own + start, [0, 1]) for own, start in zip(distinct, origin, strict=True)]
        self.thresholds: list[np.ndarray] = []
        """In the log's own units."""
        self.cuts: list[np.ndarray] = []
        """The same, as `x` is."""
        for known, edges, start in zip(ordered, distinct, origin, strict=True):
            if len(edges) > most + 1:
                edges = np.unique(known[np.arange(most + 1) * (len(known) - 1) // most])
            spelled = start + edges.astype(str).astype(float)  # 0.3, not float32's 0.30000001
            self.thresholds.append(roundest(spelled[:-1], spelled[1:]))
            self.cuts.append((self.thresholds[-1] - start).astype(np.float32))
        self.bins = np.array([np.searchsorted(*own) * ~np.isnan(own[1]) for own in zip(self.cuts, x.T, strict=True)])
        """(D, N) how many thresholds lie below each value. A missing one has none."""

    def as_arrays(self, trees: Sequence[Split | None], values: Sequence[np.ndarray]) -> Trees:
        """The sum of `trees`, each with its (leaves, heads, outputs) `values`. It takes states as `x` is."""
        size = 2 * max(map(count_leaves, trees)) - 1
        each = [
            [np.resize(array, (size, *array.shape[1:])) for array in self._nodes(tree, own)]
            for tree, own in zip(trees, values, strict=True)
        ]
        column, threshold, children, value = map(np.array, zip(*each, strict=True))
        return Trees(column, threshold, children, value, max(map(_depth, trees)))

    def _nodes(self, tree: Split | None, values: np.ndarray) -> tuple[np.ndarray, ...]:
        nodes = list(_in_preorder(tree))
        leaves = np.array([node is None for node in nodes])
        column = np.array([node.column if node else 0 for node in nodes])
        threshold = np.array([self.cuts[node.column][node.cut] if node else 0 for node in nodes], np.float32)
        steps = [[1, 2 * count_leaves(node.low)] if node else [0, 0] for node in nodes]
        children = np.arange(len(nodes))[:, None] + steps
        return column, threshold, children, np.where(leaves[:, None, None], values[np.cumsum(leaves) - 1], 0)


def _in_preorder(tree: Split | None) -> Iterator[Split | None]:
    yield tree
    if tree:
        yield from (*_in_preorder(tree.low), *_in_preorder(tree.high))


def _depth(tree: Split | None) -> int:
    return 1 + max(_depth(tree.low), _depth(tree.high)) if tree else 0


def count_leaves(tree: Split | None) -> int:
    return count_leaves(tree.low) + count_leaves(tree.high) if tree else 1


def columns_of(tree: Split | None) -> set[int]:
    return {node.column for node in _in_preorder(tree) if node}


def leaf_of(tree: Split | None, bins: np.ndarray) -> np.ndarray:
    """(N,) for (D, N) bins."""
    leaf = np.zeros(bins.shape[1], np.int32)
    open_splits = [(tree, np.ones(len(leaf), bool))]
    for split, reached in open_splits:
        if split:
            high = reached & (bins[split.column] > split.cut)
            leaf += high * np.int32(count_leaves(split.low))
            open_splits += [(split.low, reached ^ high), (split.high, high)]
    return leaf


def merged(tree: Split | None, decisions: Sequence[object]) -> Split | None:
    """`tree` without the splits under which every leaf has the same of the `decisions`."""
    if tree is None or len(set(decisions)) == 1:
        return None
    middle = count_leaves(tree.low)
    return tree._replace(low=merged(tree.low, decisions[:middle]), high=merged(tree.high, decisions[middle:]))


def best_tree(bins: np.ndarray, scores: np.ndarray, depth: int, least_rows: int) -> Split | None:
    """For (D, N) bins and (N, A) scores."""
    if depth == 0 or len(scores) < 2 * least_rows:
        return None
    weights = np.vstack([np.ones(len(scores)), (scores - scores.mean(axis=1, keepdims=True)).T])
    worth = _two_levels(bins, weights, least_rows) if depth > 1 else _one_level(bins, weights, least_rows)
    column = int(np.argmax([own.max(initial=-np.inf) for own in worth]))
    rounding = 1e-9 * np.abs(weights[1:]).sum()
    if not worth[column].max(initial=-np.inf) > weights[1:].sum(axis=1).max() + rounding:
        return None
    ties = np.flatnonzero(worth[column] >= worth[column].max() - rounding)
    cut = int(ties[len(ties) // 2])
    low = bins[column] <= cut
    return Split(column, cut, *(best_tree(bins[:, own], scores[own], depth - 1, least_rows) for own in (low, ~low)))


def _totals(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    return np.array([np.bincount(index, own, size) for own in weights])


def _as_leaf(totals: np.ndarray, least_rows: int) -> np.ndarray:
    """From (1 + A, ...) counts of rows and sums of scores, the best action's sum."""
    return np.where(totals[0] > least_rows - 0.5, totals[1:].max(axis=0), -np.inf)


def _parted(below: np.ndarray, least_rows: int) -> np.ndarray:
    """(..., cuts) the worth of two leaves, from totals that are cumulated along the last axis."""
    return _as_leaf(below[..., :-1], least_rows) + _as_leaf(below[..., -1:] - below[..., :-1], least_rows)


def _one_level(bins: np.ndarray, weights: np.ndarray, least_rows: int) -> list[np.ndarray]:
    """For each column, what each cut is worth."""
    return [_parted(_totals(own, weights, own.max() + 1).cumsum(axis=1), least_rows) for own in bins]


def _two_levels(bins: np.ndarray, weights: np.ndarray, least_rows: int) -> list[np.ndarray]:
    """The same, where each side may be split once more."""
    sizes = bins.max(axis=1) + 1
    sides = []
    for own, size in zip(bins, sizes, strict=True):
        below = _totals(own, weights, size).cumsum(axis=1)
        sides.append([_as_leaf(part, least_rows) for part in (below[:, :-1], below[:, -1:] - below[:, :-1])])
    for one, other in itertools.combinations_with_replacement(np.flatnonzero(sizes > 1), 2):
        cells = _totals(bins[one] * sizes[other] + bins[other], weights, sizes[one] * sizes[other])
        below = cells.reshape(-1, sizes[one], sizes[other]).cumsum(axis=1).cumsum(axis=2)
        for root, table in {one: below, other: below.swapaxes(1, 2)}.items():
            for best, part in zip(sides[root], (table[:, :-1], table[:, -1:] - table[:, :-1]), strict=True):
                np.maximum(best, _parted(part, least_rows).max(axis=1), out=best)
    return [low + high for low, high in sides]
