"""Dividing things up."""

import numpy as np


def ratio(part: np.ndarray, total: np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.where(total > 0, part / np.where(total > 0, total, 1), empty)


def largest_remainder(shares: np.ndarray, units: int) -> np.ndarray:
    """(n, K) whole units in proportion to `shares`. All zeros count as equal shares."""
    exact = units * ratio(shares, shares.sum(axis=1, keepdims=True), 1 / shares.shape[1])
    given = np.floor(exact).astype(int)
    place = np.argsort(np.argsort(given - exact, axis=1, kind="stable"), axis=1)
    return given + (place < units - given.sum(axis=1, keepdims=True))
