"""The trade-off between objectives, as a summary's `tradeoff` holds it."""

from typing import NotRequired, TypedDict

import numpy as np

from fairdice.data.store import Store
from fairdice.maths.fronts import preference_grid
from fairdice.welfare.alpha_fair import AlphaFair
from fairdice.welfare.welfare import Welfare

_MOST_OBJECTIVES = 6
_LEAST_WEIGHT = 1e-3  # so that an end of the front wastes nothing


class BudgetCurve(TypedDict):
    """Gain against budget (Sverdrup et al., 2025)."""

    name: str
    bound: float
    logged: float
    """The log's share of decisions."""
    bounds: np.ndarray
    gain: np.ndarray
    """In welfare, over the log."""
    standard_error: np.ndarray
    chosen_gain: float


class Tradeoff(TypedDict):
    """Returns are (K,), on the scale that training saw, and a harm's sign is flipped."""

    source: str
    """What the estimates rest on."""
    objectives: list[str]
    shares: np.ndarray
    """(K,) each one's weight in the total."""
    logged: np.ndarray
    chosen: np.ndarray
    standard_error: np.ndarray
    """Of `chosen` less `logged`."""
    utilitarian: np.ndarray
    """The policy with the largest total, under the same constraints."""
    price_of_fairness: float
    """How much of that total the chosen policy gives up (Bertsimas et al., 2011), in its units."""
    front: np.ndarray
    """(P, K)."""
    budget: NotRequired[BudgetCurve]


def front_grid(welfare: Welfare, points: int) -> np.ndarray:
    """(P, K) preferences. There are none for one objective, or for too many to draw."""
    count = len(welfare.unconstrained.preference)
    return preference_grid(np.zeros(count), points) if 1 < count <= _MOST_OBJECTIVES else np.zeros((0, count))


def total_weights(store: Store, welfare: Welfare) -> np.ndarray:
    """(K,) the preference, and each group by its size."""
    preference = np.asarray(welfare.unconstrained.preference)
    groups = store.goal.groups if store.goal else (1.0,)
    return preference * np.repeat(groups, len(preference) // len(groups))


def front_welfares(store: Store, welfare: Welfare, points: int) -> list[Welfare]:
    """Weighted sums under the same constraints: the total, and then one for each preference of the `front_grid`."""
    weights = (front_grid(welfare, points) + _LEAST_WEIGHT) / welfare.unconstrained.sizes
    return [welfare.in_family(AlphaFair, 0.0, own) for own in (total_weights(store, welfare), *weights)]


def describe_tradeoff(
    store: Store, welfare: Welfare, source: str, chosen: np.ndarray, error: np.ndarray, others: np.ndarray
) -> Tradeoff:
    """`others` are the utilitarian policy's returns, and then the front's."""
    shares = total_weights(store, welfare)
    count = len(shares)
    return Tradeoff(
        source=source,
        objectives=store.task.counted_names[:count],
        shares=shares,
        logged=store.returns().mean(axis=0)[:count],
        chosen=chosen[:count],
        standard_error=error[:count],
        utilitarian=others[0, :count],
        price_of_fairness=float((others[0] - chosen)[:count] @ shares),
        front=others[1:, :count],
    )
