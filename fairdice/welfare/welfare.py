"""What a welfare is: a concave, rising function W(k) of the mean returns k. Objectives lie on the last axis.

In the DICE dual it appears as objective weights mu, and its conjugate W*(mu) = max over k of W(k) - mu . k. Not every
mu is allowed, so solvers move a free point theta, which the welfare maps to an allowed mu.
"""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fairdice.maths.arrays import Array, namespace

TOLERANCE = 0.01
"""A constraint counts as met if it is missed by less than this share of its size."""
_LARGEST_MOVE = 10
_FARTHEST_POINT = 12


class Dual(NamedTuple):
    mu: Array  # (K,)
    conjugate: Array


class Linearised(NamedTuple):
    """What Newton's method needs at a point theta."""

    k: np.ndarray
    """(K,) the returns that attain the conjugate."""
    k_slope: np.ndarray
    """(K,) each one's derivative in its own entry of theta."""
    mu_slope: np.ndarray
    """(K, K) the derivative of mu."""


@dataclass(frozen=True)
class Welfare(ABC):
    """`point` and `dual_at` must run under `jit`, where alpha and the preference are arrays."""

    alpha: float
    """How averse it is to inequality. At 0 it is the weighted sum."""
    preference: Array
    """(K,) p."""
    sizes: Array = np.finfo(float).tiny
    """(K,) how large k usually is."""
    unit: float = 1.0
    reference: Array = 0.0
    """(K,) k is the returns divided by `unit`, less this."""
    smoothing: float = 1e-3
    """In the dual, a corner of W is rounded off over this share of the `sizes`."""
    tie_break: float = 1e-3
    """How much the best mixture counts the mean `stakes` too, so that the better-off gain what costs nothing."""

    @abstractmethod
    def of(self, k: np.ndarray) -> np.ndarray:
        """W(k): (...) from (..., K)."""

    @abstractmethod
    def slope(self, k: np.ndarray) -> np.ndarray:
        """Its gradient or, at a corner, any supergradient."""

    @abstractmethod
    def point(self, k: Array) -> Array:
        """The theta whose mu is the gradient at (K,) k."""

    @abstractmethod
    def dual_at(self, theta: Array) -> Dual:
        """With no reference point."""

    @abstractmethod
    def linearised(self, theta: np.ndarray) -> Linearised:
        """Likewise."""

    def first_point(self, k: Array) -> Array:
        """Where a solver starts, given the log's own k. Its mu should give every objective some weight."""
        return self.point(k)

    def moved(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """`theta` after a Newton step. It may bend the step, and is NaN where that is too long."""
        return theta + step

    def followed(self, theta: Array, k: Array, rate: Array) -> Array:
        """`theta` a little nearer to the point of a noisy `k`."""
        xp = namespace(theta)
        move = xp.clip(self.point(k) - theta, -_LARGEST_MOVE, _LARGEST_MOVE)
        return xp.clip(theta + rate * move, -_FARTHEST_POINT, _FARTHEST_POINT)

    @property
    def positive_only(self) -> bool:
        """Whether W needs k > 0."""
        return False

    @property
    def scale_free(self) -> bool:
        """Whether it may be given mean returns in place of mean rewards, and choose alike."""
        return True

    @property
    def constraints(self) -> int:
        """So many of the last entries of k are no objectives, and must not be negative."""
        return 0

    @property
    def unconstrained(self) -> "Welfare":
        """Of the objectives alone."""
        return self

    def in_family(self, family: type["Welfare"], alpha: float, preference: np.ndarray) -> "Welfare":
        """Another welfare of the same objectives, under the same constraints."""
        return family(alpha, preference, self.sizes, self.unit, self.reference, self.smoothing)

    def measured(self, returns: np.ndarray) -> np.ndarray:
        """k."""
        return returns / self.unit - self.reference

    def value(self, returns: np.ndarray) -> np.ndarray:
        """(...) from (..., K). It ignores the constraints."""
        return self.of(self.measured(returns))

    def gradient(self, returns: np.ndarray) -> np.ndarray:
        return self.slope(self.measured(returns)) / self.unit

    def stakes(self, returns: np.ndarray) -> np.ndarray:
        """(K,) what each entry may turn out to be worth, given the log's `returns`."""
        return self.dual_at(self.first_point(self.measured(returns))).mu / self.unit

    def dual(self, theta: Array) -> Dual:
        mu, conjugate = self.dual_at(theta)
        return Dual(mu, conjugate - (mu * self.reference).sum())

    def slack(self, returns: np.ndarray) -> np.ndarray:
        """(..., C) by what share of its size each constraint is met."""
        first = len(self.preference) - self.constraints
        return self.measured(returns)[..., first:] / np.broadcast_to(self.sizes, len(self.preference))[first:]

    def allows(self, returns: np.ndarray) -> bool:
        return bool((self.slack(returns) >= -TOLERANCE).all())

    def beside_log(self, returns: np.ndarray) -> Self:
        """For a model in which the log has these `returns`. A floor at the log's own level moves to them."""
        return self

    def replace(self, **changes: Array) -> Self:
        return dataclasses.replace(self, **changes)

    def of_objectives(self, chosen: np.ndarray) -> Self:
        """Over the objectives that the (K,) mask marks."""
        names = ("preference", "sizes", "reference")
        return self.replace(**{name: np.broadcast_to(getattr(self, name), len(chosen))[chosen] for name in names})
