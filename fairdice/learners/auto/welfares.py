"""The welfare that each route maximises."""

import numpy as np

from fairdice.base.errors import listing
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Result
from fairdice.learners.shared.objectives import welfare_of, with_references
from fairdice.welfare.welfare import Welfare


def step_welfare(store: Store, config: AutoConfig, rewards: np.ndarray) -> Welfare:
    """Of mean rewards per step, like these (N, K) ones. One objective needs no fairness, whatever its sign."""
    welfare = welfare_of(config, np.abs(rewards).mean(axis=0, dtype=np.float64))
    if np.count_nonzero(welfare.preference) == 1:
        return welfare.replace(alpha=0.0)
    return with_references(welfare, store, config, store.mean_length)


def return_welfare(store: Store, config: AutoConfig) -> Welfare:
    """Of episodes' (K,) returns: their mean or, under `--criterion episode`, each one."""
    if store.within:
        return store.within.welfare
    return step_welfare(store, config, store.scaled_rewards()).replace(unit=store.mean_length)


def noting_references(result: Result, store: Store, config: AutoConfig) -> Result:
    """`result`, which says how each objective with no positive mean was treated."""
    welfare = return_welfare(store, config)
    points = np.broadcast_to(welfare.reference, len(welfare.preference)) * welfare.unit
    named = zip(store.task.counted_names, points, welfare.preference, strict=True)
    references = {name: float(point) for name, point, weight in named if point and weight}
    if not references:
        return result
    note = (
        f"The mean return of {listing(map(repr, references))} is not positive, so the welfare measures it from "
        f"{listing(f'{point:.4g}' for point in references.values())}, with a harm's sign flipped. Saving a tenth "
        "of a cost then counts about as much as a tenth more of another objective; see --preference."
    )
    return Result(result.actor, {**result.summary, "reference_points": references}, (note, *result.warnings))
