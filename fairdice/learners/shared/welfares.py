"""The welfare of a learner that works on the host, and takes costs and a large alpha as they come."""

import dataclasses

import numpy as np

from fairdice.base.errors import listing
from fairdice.config.learners import ReferencedConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Result
from fairdice.learners.shared.objectives import objective_names, welfare_of, with_references
from fairdice.welfare.alpha_fair import AlphaFair
from fairdice.welfare.power_mean import PowerMean
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare


def step_welfare(store: Store, config: ReferencedConfig, steps: float = 1.0) -> Welfare:
    """Of the mean reward over so many `steps`. One objective needs no fairness, whatever its sign."""
    welfare = welfare_of(store, config, steps)
    own = welfare.unconstrained
    if isinstance(own, Separable) and np.count_nonzero(own.preference) == 1:
        return welfare.replace(alpha=0.0)
    if type(own) is AlphaFair and config.alpha > 1 and config.power_mean:
        welfare = welfare.in_family(PowerMean, own.alpha, own.preference)
    return with_references(welfare, store, config, store.mean_length / steps)


def return_welfare(store: Store, config: ReferencedConfig) -> Welfare:
    """Of episodes' (K,) returns: their mean or, under `--criterion episode`, each one."""
    if store.within:
        return store.within.welfare
    return step_welfare(store, config).replace(unit=store.mean_length)


def in_returns(store: Store, config: ReferencedConfig) -> Welfare:
    """It chooses as `return_welfare` does, and has the units of returns where that can be."""
    welfare = return_welfare(store, config)
    return step_welfare(store, config, store.mean_length) if welfare.scale_free else welfare


def return_factor(store: Store, config: ReferencedConfig) -> float:
    """What turns a difference in `return_welfare` into one in `in_returns`."""
    if store.within:
        return 1.0
    returns = store.returns().mean(axis=0)
    ours, theirs = (np.abs(own(store, config).gradient(returns)).max() for own in (in_returns, return_welfare))
    return float(ours / theirs)


def noting_references(result: Result, store: Store, config: ReferencedConfig) -> Result:
    """`result`, which says how each objective with no positive mean was treated."""
    welfare = return_welfare(store, config)
    store = store.plain
    points = np.broadcast_to(welfare.reference, len(welfare.preference)) * welfare.unit
    given = store.goal.reference if store.goal else [None] * len(points)
    named = zip(objective_names(store), points, welfare.preference, given, strict=True)
    references = {name: float(point) for name, point, weight, own in named if point and weight and own is None}
    if not references:
        return result
    note = (
        f"The mean return of {listing(map(repr, references))} is not positive, so the welfare measures it from "
        f"{listing(f'{point:.4g}' for point in references.values())}, with a harm's sign flipped. Saving a tenth "
        "of a cost then counts about as much as a tenth more of another objective; see --preference and --reference."
    )
    summary = {**result.summary, "reference_points": references}
    return dataclasses.replace(result, summary=summary, warnings=(note, *result.warnings))
