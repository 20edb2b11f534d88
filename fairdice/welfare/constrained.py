"""A welfare subject to floors and budgets, which each get a multiplier (as in COptiDICE; Lee et al., 2022).

A constraint is a further entry of k that must not be negative. Its multiplier is bounded, so a program whose
constraints cannot be met still has a solution: the one that comes nearest. Its theta is the logarithm of the multiplier
over a first guess, and the corner at k = 0 is rounded off to a softplus.
"""

import functools
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy.linalg

from fairdice.maths.arrays import Array, namespace, sigmoid
from fairdice.welfare.welfare import Dual, Linearised, Welfare

MOST_PRICE = 1000
"""A multiplier's bound, over its first guess."""
_ASLEEP = -5  # below this theta, a multiplier has no effect to speak of


@dataclass(frozen=True)
class Constrained(Welfare):
    """Its arrays cover the objectives, and then the constraints."""

    family: Welfare = field(kw_only=True)
    """The welfare of the objectives, whose alpha and arrays are replaced."""
    logged: Array = field(kw_only=True)
    """(K,) the log's own returns over `unit`."""
    at_log: tuple[bool, ...] = field(kw_only=True)
    """For each constraint, whether it asks for the log's own level."""
    least_worth: Array = 0.0
    """Of all the objectives, for the first guess."""

    @property
    def constraints(self) -> int:
        return len(self.at_log)

    @property
    def positive_only(self) -> bool:
        return self.family.positive_only

    @property
    def scale_free(self) -> bool:
        return self.unconstrained.scale_free

    def _split(self, values: Array) -> tuple[Array, Array]:
        return values[..., : -self.constraints], values[..., -self.constraints :]

    @functools.cached_property
    def unconstrained(self) -> Welfare:
        arrays = {name: self._split(getattr(self, name))[0] for name in ("preference", "sizes")}
        return self.family.replace(alpha=self.alpha, smoothing=self.smoothing, **arrays)

    @functools.cached_property
    def _guesses(self) -> Array:
        """(C,) multipliers at which each constraint is worth as much as all the objectives."""
        inner = self.unconstrained
        mu = inner.dual_at(inner.first_point(self._split(self.logged - self.reference)[0])).mu
        return namespace(mu).maximum(mu @ inner.sizes, self.least_worth) / self._split(self.sizes)[1]

    @property
    def _widths(self) -> Array:
        return self.smoothing * self._split(self.sizes)[1]

    def in_family(self, family: type[Welfare], alpha: float, preference: np.ndarray) -> Welfare:
        preference = np.append(preference, np.ones(self.constraints))
        return self.replace(family=family(alpha, preference), alpha=alpha, preference=preference)

    def of(self, k: np.ndarray) -> np.ndarray:
        return self.unconstrained.of(self._split(k)[0])

    def slope(self, k: np.ndarray) -> np.ndarray:
        own, others = self._split(k)
        return np.concatenate([self.unconstrained.slope(own), 0 * others], axis=-1)

    def stakes(self, returns: np.ndarray) -> np.ndarray:
        return np.append(self.unconstrained.stakes(self._split(self.measured(returns))[0]), self._guesses) / self.unit

    def point(self, k: Array) -> Array:
        own, others = self._split(k)
        return namespace(k).concatenate([self.unconstrained.point(own), -others / self._widths])

    def first_point(self, k: Array) -> Array:
        own, others = self._split(k)
        return namespace(k).concatenate(
            [self.unconstrained.first_point(own), 0 * others - np.log(self.constraints) - 1]
        )

    def dual_at(self, theta: Array) -> Dual:
        xp = namespace(theta)
        own, others = self._split(theta)
        mu, conjugate = self.unconstrained.dual_at(own)
        logits = others - np.log(MOST_PRICE)
        most = MOST_PRICE * self._guesses
        conjugate += (most * self._widths) @ (sigmoid(logits) * others - xp.logaddexp(0, logits))
        return Dual(xp.concatenate([mu, most * sigmoid(logits)]), conjugate)

    def linearised(self, theta: np.ndarray) -> Linearised:
        own, others = self._split(theta)
        k, k_slope, mu_slope = self.unconstrained.linearised(own)
        logits = others - np.log(MOST_PRICE)
        slopes = MOST_PRICE * self._guesses * sigmoid(logits) * sigmoid(-logits)
        return Linearised(
            np.append(k, -self._widths * others),
            np.append(k_slope, -self._widths),
            scipy.linalg.block_diag(mu_slope, np.diag(slopes)),
        )

    def moved(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """A multiplier grows along a straight line, in which the dual is convex, and fades geometrically."""
        own, others = self._split(theta)
        own_step, others_step = self._split(step)
        wanted = others + others_step
        awake = np.maximum(others, _ASLEEP)
        bent = (wanted > awake) & (others < np.log(MOST_PRICE))
        return np.append(
            self.unconstrained.moved(own, own_step), np.where(bent, awake + np.log1p(wanted - awake), wanted)
        )

    def followed(self, theta: Array, k: Array, rate: Array) -> Array:
        own = self.unconstrained.followed(self._split(theta)[0], self._split(k)[0], rate)
        return namespace(theta).concatenate([own, self._split(super().followed(theta, k, rate))[1]])

    def beside_log(self, returns: np.ndarray) -> Self:
        moving = np.append(np.zeros(len(returns) - self.constraints, bool), self.at_log)
        return self.replace(reference=np.where(moving, returns / self.unit, self.reference))

    def of_objectives(self, chosen: np.ndarray) -> Self:
        return super().of_objectives(chosen).replace(logged=self.logged[chosen])
