"""The terms of an additive model, in groups that are shrunk together.

A number has a slope, a parabola and a penalised spline (Ruppert et al., 2003). A category's levels are one group on one
scale, as random effects are, so a rare level keeps near the others.
"""

from typing import NamedTuple

import numpy as np

from fairdice.models.features import Features, linear

_KNOTS = (0.05, 0.25, 0.5, 0.75, 0.95)  # quantiles
_SHARPNESS = 4.0  # of a bend, in one standard deviation
_FARTHEST = 4.0  # standard deviations
_MOST_ENTRIES = 300
_MOST_CURVED = 40


class Basis(NamedTuple):
    features: Features
    groups: np.ndarray
    """(F,) each feature's. The constant's is 0."""
    columns: np.ndarray
    """(D,) as `columns_of` gives them."""


def columns_of(x: np.ndarray) -> np.ndarray:
    """(D,) for each entry, the first of the table's column that it came from.

    A category's entries are neighbours, of which no two are high at once. Each has two values, and a third where a
    missing one was filled in.
    """
    low = x.min(axis=0)
    high = x.max(axis=0)
    between = (x > low) & (x < high)
    few = np.where(between, x, high).min(axis=0) >= np.where(between, x, low).max(axis=0)
    columns = np.arange(x.shape[1])
    taken = np.ones(len(x), bool)
    for entry, own in enumerate(((x == high) & (high > low)).T):
        joins = entry > 0 and few[entry] and few[entry - 1] and not (taken & own).any()
        columns[entry] = columns[entry - 1] if joins else entry
        taken = own | (taken & joins)
    return columns


def spline_basis(x: np.ndarray, rank: np.ndarray) -> Basis:
    """Of a wide `x`, it takes the entries of lowest (D,) `rank`."""
    width = x.shape[1]
    columns = columns_of(x)
    spans = np.ptp(x, axis=0)
    level = np.bincount(columns, spans > 0)[columns] > 1
    base = linear(x, rank < _MOST_ENTRIES)
    used = np.flatnonzero(base.factor)
    reach = np.where(level, np.inf, _FARTHEST * x.std(axis=0))
    base = base.replace(
        low=np.maximum(base.low, base.mean - reach),
        high=np.minimum(base.high, base.mean + reach),
        mean=np.where(level, x.min(axis=0), base.mean),
        factor=np.divide(1, spans, out=base.factor, where=level & (base.factor > 0)),
    )
    z = base.standardise(x)
    graded = np.flatnonzero(~level & ((z > z.min(axis=0)) & (z < z.max(axis=0))).any(axis=0))
    graded = graded[np.argsort(rank[graded])[:_MOST_CURVED]]
    bent = np.tile(graded, len(_KNOTS))
    knots = np.quantile(z[:, graded], _KNOTS, axis=0).ravel()
    outwards = np.where(knots > 0, _SHARPNESS, -_SHARPNESS)
    bends = (np.arange(width)[:, None] == bent) * outwards, -outwards * knots  # a SiLU unit is a smooth hinge
    terms = np.vstack([[0, 0], np.outer(1 + used, [1, 0]), np.outer(1 + graded, [1, 1])]).astype(np.int32)
    groups = np.concatenate([[0], 1 + columns[used], 1 + width + graded, 1 + 2 * width + bent])
    return Basis(base.replace(terms=terms, layers=(bends,)), groups, columns)
