"""Running sums of (N, K) rewards within episodes, whose first rows and end are the (E + 1,) `starts`."""

import itertools
from collections.abc import Iterator

import numpy as np

_BLOCK = 50_000


def sums_to_go(rewards: np.ndarray, starts: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """(N, K) discounted sums from each row to its episode's end."""
    sums = rewards.copy()
    lengths = np.diff(starts)
    order = np.argsort(-lengths)
    ends = starts[1:][order]
    lengths = lengths[order]
    for back in range(2, lengths[0] + 1):
        rows = ends[: np.searchsorted(-lengths, -back, "right")] - back
        sums[rows] += gamma * sums[rows + 1]
    return sums


def sums_so_far(rewards: np.ndarray, starts: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """(N, K) the same backward: from each row to its episode's start."""
    return sums_to_go(rewards[::-1], starts[-1] - starts[::-1], gamma)[::-1]


def step_before(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(N, K) those of the row before, and 0 at an episode's first."""
    before = np.roll(values, 1, axis=0)
    before[starts[:-1]] = 0
    return before


def returns_so_far(rewards: np.ndarray, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For groups of whole episodes: their rows, the returns before each row, and its step."""
    edges = np.unique(np.append(starts[np.searchsorted(starts, np.arange(0, starts[-1], _BLOCK))], starts[-1]))
    for first, last in itertools.pairwise(edges):
        rows = np.arange(first, last)
        own = rewards[first:last].astype(np.float64)
        begins = starts[np.searchsorted(starts, rows, "right") - 1] - first
        before = np.cumsum(own, axis=0) - own
        yield rows, before - before[begins], rows - first - begins * 1.0
