"""Choosing features for a value function, whose targets depend on the function itself."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairdice.models.features import Features
from fairdice.models.fitting import Rows, make_features, polynomials, rank_models
from fairdice.models.least_squares import RIDGE

_MOST_WEIGHTS = 800  # over all actions
_NEURAL_REFITS = 1
_RIDGE_SHARES = (0, 0.003, 0.03, 0.3)

Fitted = TypeVar("Fitted")


class Solution(NamedTuple, Generic[Fitted]):
    """A fixed point on given features, or the attempt at one."""

    targets: np.ndarray
    """(N, 1), finite even if it diverged."""
    diverged: bool
    result: Fitted


def value_bounds(rewards: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """Twice as far from zero as `horizon` steps of these rewards can reach. A value beyond has diverged."""
    reach = 2 * horizon * np.abs(rewards).max(axis=0) + 1e-12
    return -reach, reach


def settle(
    rows: Rows, solve: Callable[[Features, float], Solution[Fitted]], model: str, seed: int, without: str = ""
) -> tuple[str, Solution[Fitted]]:
    """The named model's solution, or with `auto` that of the best model that does not diverge.

    `solve` takes features and a ridge penalty. A polynomial gives the first targets, and the candidates are then
    ranked as regressions of those. `without` names one to leave out.
    """
    most = _MOST_WEIGHTS // rows.heads

    def inside(features: Features, ridge: float) -> Solution[Fitted]:
        """Final states often lie past all others, along a trend such as age. A value must not follow it for ever."""
        return solve(features.replace(low=rows.x.min(axis=0), high=rows.x.max(axis=0)), ridge)

    if model not in ("auto", "neural"):
        return model, inside(make_features(model, rows, seed), RIDGE)

    def steadied(features: Features) -> Solution[Fitted]:
        """Divergence usually runs along directions that few rows pin down, which a larger penalty closes."""
        for share in _RIDGE_SHARES:
            if not (solution := inside(features, RIDGE + share * len(rows.x) / rows.heads)).diverged:
                break
        return solution

    first, features = list(polynomials(rows, most).items())[:2][-1]
    start = steadied(features)
    if start.diverged and first != "linear":
        first = "linear"
        start = steadied(make_features("linear", rows, seed))
    rows = rows._replace(y=start.targets)
    ranked = rank_models(rows, seed, most) if model == "auto" else {model: make_features(model, rows, seed)}
    ranked.pop(without, None)
    for name, features in ranked.items():
        solution = start if name == first else steadied(features)
        for _ in range(_NEURAL_REFITS if name == "neural" else 0):
            again = steadied(make_features(name, rows._replace(y=solution.targets), seed))
            solution = solution if again.diverged and not solution.diverged else again
        if not solution.diverged:
            break
    return name, solution
