"""Measures of how good and how even a vector of returns is. Objectives lie on the last axis."""

import numpy as np


def nash_welfare(returns: np.ndarray) -> np.ndarray:
    """The sum of logs (Kaneko and Nakamura, 1979). Minus infinity where any return is not positive."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(returns, 0)).sum(axis=-1)


def jain_index(returns: np.ndarray) -> np.ndarray:
    """(sum x)^2 / (K sum x^2) (Jain et al., 1984), from 1 / K to 1. NaN where a return is negative or all are zero."""
    with np.errstate(invalid="ignore"):
        index = returns.sum(axis=-1) ** 2 / (returns.shape[-1] * (returns**2).sum(axis=-1))
    return np.where((returns >= 0).all(axis=-1), index, np.nan)
