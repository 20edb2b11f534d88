"""The best mixture policy (Vamplew et al., 2009): one of several policies is drawn at an episode's start."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairdice.welfare.welfare import Welfare

_ROUNDS = 300
_STEP_LENGTHS = np.append(0, np.geomspace(1e-4, 1, 60))
_MOST_RESPONSES = 60
_NEGLIGIBLE = 1e-5  # of the weighted returns

Policy = TypeVar("Policy")


class Response(NamedTuple, Generic[Policy]):
    policy: Policy
    returns: np.ndarray  # (K,)
    penalty: float = 0.0
    """In welfare."""


def best_mixture(returns: np.ndarray, welfare: Welfare, penalties: np.ndarray | None = None) -> np.ndarray:
    """(n,) chances for the rows of (n, K) returns that maximise the welfare of their mean, by Frank-Wolfe steps.

    The mean of any (n,) `penalties` is taken off.
    """
    penalties = np.zeros(len(returns)) if penalties is None else penalties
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
    return chances


def best_blend(
    respond: Callable[[np.ndarray], Response[Policy]], welfare: Welfare, mu: np.ndarray
) -> tuple[list[Response[Policy]], np.ndarray]:
    """The best mixture of all policies, and its chances, by fully corrective Frank-Wolfe steps from the weights `mu`.

    `respond` gives the policy that maximises mu . returns, less its penalty.
    """
    responses = [respond(mu)]
    chances = np.ones(1)
    for _ in range(_MOST_RESPONSES if welfare.alpha else 0):
        mean = chances @ [own.returns for own in responses]
        mu = welfare.gradient(mean)
        new = respond(mu)
        worth = [mu @ own.returns - own.penalty for own in (*responses, new)]
        if worth[-1] <= max(worth[:-1]) + _NEGLIGIBLE * mu @ np.abs(mean):
            break
        responses.append(new)
        _, returns, penalties = zip(*responses, strict=True)
        chances = best_mixture(np.array(returns), welfare, np.array(penalties))
    return [own for own, chance in zip(responses, chances, strict=True) if chance], chances[chances > 0]
