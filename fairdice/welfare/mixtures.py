"""The best mixture policy (Vamplew et al., 2009): one of several policies is drawn at an episode's start."""

import functools
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairdice.welfare.planes import Mixture, Planes
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare

_ROUNDS = 300
_STEP_LENGTHS = np.append(0, np.geomspace(1e-4, 1, 60))
_MOST_RESPONSES = 100
_NEGLIGIBLE = 1e-5  # of the weighted returns

Policy = TypeVar("Policy")


class Response(NamedTuple, Generic[Policy]):
    policy: Policy
    returns: np.ndarray  # (K,)
    penalty: float = 0.0
    """In welfare."""


class Blend(NamedTuple, Generic[Policy]):
    responses: list[Response[Policy]]
    chances: np.ndarray
    mu: np.ndarray

    @property
    def returns(self) -> np.ndarray:
        return self.chances @ [response.returns for response in self.responses]


def _frank_wolfe(returns: np.ndarray, penalties: np.ndarray, welfare: Welfare) -> tuple[Mixture, bool]:
    chances = 1.0 * (np.arange(len(returns)) == (welfare.value(returns) - penalties).argmax())
    for _ in range(_ROUNDS):
        mean = chances @ returns
        best = (returns @ welfare.gradient(mean) - penalties).argmax()
        along = welfare.value(mean + np.outer(_STEP_LENGTHS, returns[best] - mean))
        length = _STEP_LENGTHS[(along - _STEP_LENGTHS * (penalties[best] - chances @ penalties)).argmax()]
        if not length:
            break
        chances *= 1 - length
        chances[best] += length
    return Mixture(chances, welfare.gradient(chances @ returns)), True


def _solver(welfare: Welfare, first: np.ndarray) -> Callable[[np.ndarray, np.ndarray], tuple[Mixture, bool]]:
    """Frank-Wolfe steps suit many objectives, and stall at a corner."""
    if isinstance(welfare, Separable):
        return functools.partial(_frank_wolfe, welfare=welfare)
    return Planes(welfare, first).solve


def best_mixture(returns: np.ndarray, welfare: Welfare) -> Mixture:
    """Of the rows of (n, K) returns: the one whose mean has the most welfare."""
    solve = _solver(welfare, returns.mean(axis=0))
    for _ in range(_ROUNDS):
        mixture, settled = solve(returns, np.zeros(len(returns)))
        if settled:
            break
    return mixture


def best_blend(
    respond: Callable[[np.ndarray], Response[Policy]],
    welfare: Welfare,
    logged: np.ndarray,
    mu: np.ndarray,
    most: int = _MOST_RESPONSES,
) -> Blend[Policy]:
    """The best mixture of all policies, by column generation (Dantzig and Wolfe, 1960) from the weights `mu`.

    `respond` gives the policy that maximises mu . returns, less its penalty. `logged` are the log's returns.
    """
    solve = _solver(welfare, logged)
    responses = [respond(mu)]
    while True:
        returns = np.array([own.returns for own in responses])
        penalties = np.array([own.penalty for own in responses])
        (chances, mu), settled = solve(returns, penalties)
        new = respond(mu)
        lead = mu @ new.returns - new.penalty - (returns @ mu - penalties).max()
        better = lead > _NEGLIGIBLE * mu @ np.abs(chances @ returns)
        if len(responses) == most or (settled and not better):
            break
        responses.append(new)
    return Blend([own for own, chance in zip(responses, chances, strict=True) if chance], chances[chances > 0], mu)
