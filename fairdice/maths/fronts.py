"""Grids of preferences, and measures of a front of returns. Larger returns are better."""

import itertools
import math

import numpy as np

_MOST_HYPERVOLUME_OBJECTIVES = 6  # its cost grows exponentially


def compositions(total: int, parts: int) -> np.ndarray:
    """(M, parts) every way to write `total` as that many whole numbers, in lexicographic order."""
    places = total + parts - 1
    return np.diff([(-1, *bars, places) for bars in itertools.combinations(range(places), parts - 1)], axis=1) - 1


def preference_grid(least: np.ndarray, most_points: int) -> np.ndarray:
    """The finest even grid of at most that many preferences, or the corners, among those no less than `least`."""
    count = len(least)
    steps = next(g for g in itertools.count(1) if count == 1 or math.comb(g + count, count - 1) > most_points)
    return least + (1 - least.sum()) * compositions(steps, count) / steps


def nearness(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(n, P) each point's Chebyshev score (Steuer and Choo, 1983) at each preference, with the front's range as unit.

    Unlike a weighted sum, it spreads its choices evenly, also where the front is straight.
    """
    points = points[:, : grid.shape[1]]
    ends = points[points.argmax(axis=0)]
    lacks = (ends.max(axis=0) - points) / (np.ptp(ends, axis=0) + 1e-9 * np.abs(ends).max() + 1e-300)
    return -(lacks[:, None] * grid).max(axis=2) - 0.01 * lacks.sum(axis=1, keepdims=True)


def hypervolume(points: np.ndarray) -> float:
    """The volume between the origin and the points."""
    if points.shape[1] > _MOST_HYPERVOLUME_OBJECTIVES:
        return np.nan
    import moocore

    points = points[(points > 0).all(axis=1)]
    return float(moocore.hypervolume(points, ref=np.zeros(points.shape[1]), maximise=True)) if len(points) else 0.0


def undominated(points: np.ndarray) -> np.ndarray:
    """The distinct points that no other matches on every objective, sorted."""
    points = np.unique(points, axis=0)
    return points[(points[None] >= points[:, None]).all(axis=2).sum(axis=1) == 1]


def sparsity(points: np.ndarray) -> float:
    """The mean squared gap between neighbours on the front. Lower is denser, but a single point scores 0."""
    front = undominated(points[(points >= 0).all(axis=1)])
    return float((np.diff(np.sort(front, axis=0), axis=0) ** 2).sum() / max(len(front) - 1, 1))
