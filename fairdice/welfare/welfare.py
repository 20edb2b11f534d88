"""What a welfare is: W(k) = sum_i p_i u(k_i), for a preference p and a concave, rising utility u.

Its gradient is mu = p m, where m = u'(k) are the objective weights that learners train.
Objectives lie on the last axis.
"""

import dataclasses
import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.config.welfare import WELFARES
from fairdice.maths.arrays import Array, namespace


@dataclass(frozen=True)
class Welfare(ABC):
    """A subclass gives u in four forms. All but `utility` and `best_returns` must run under `jit`, at any alpha."""

    alpha: float
    """How averse it is to inequality. At 0, every welfare is the weighted sum."""
    preference: Array
    """(K,) p."""
    floor: Array = np.finfo(float).tiny
    """(K,) below this, a u that is `positive_only` goes on along its tangent, so that any return has a welfare."""
    unit: float = 1.0
    reference: Array = 0.0
    """(K,) k is the returns divided by `unit`, less this."""
    positive_only: ClassVar[bool] = False
    """Whether u needs k > 0. Scaling all of k must then scale all of u'(k) alike."""

    @abstractmethod
    def utility(self, k: np.ndarray) -> np.ndarray:
        """u(k)."""

    @abstractmethod
    def log_marginal(self, k: Array) -> Array:
        """log u'(k), which is 0 at alpha = 0."""

    @abstractmethod
    def utility_conjugate(self, log_m: Array) -> Array:
        """u*(m) = max over k of u(k) - m k. At alpha = 0 it may be anything with a finite gradient."""

    @abstractmethod
    def best_returns(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The k that attains u*(m), and its derivative in m, for Newton's method."""

    def marginal(self, k: np.ndarray) -> np.ndarray:
        """u'(k)."""
        return np.exp(self.log_marginal(k))

    def value(self, returns: np.ndarray) -> np.ndarray:
        """(...) from (..., K)."""
        k = returns / self.unit - self.reference
        return (self.utility(k) if self.alpha else k) @ self.preference

    def gradient(self, returns: np.ndarray) -> np.ndarray:
        """mu, at an optimum."""
        return self.preference * self.marginal(returns / self.unit - self.reference) / self.unit

    def conjugate(self, log_m: Array) -> Array:
        """max over k of W(k) - mu . k: the welfare's term in the DICE dual."""
        xp = namespace(log_m)
        shift = xp.exp(log_m) * self.reference if np.any(self.reference) else 0
        return xp.asarray(self.preference) @ (self.utility_conjugate(log_m) - shift)

    @property
    def needs_positive_returns(self) -> bool:
        return self.positive_only and self.alpha > 0

    def replace(self, **changes: Array) -> Self:
        return dataclasses.replace(self, **changes)

    def in_own_units(self) -> Self:
        """With a `unit` of 1, if that changes no choice."""
        if self.alpha and not self.positive_only:
            return self
        return self.replace(floor=self.floor * self.unit, reference=self.reference * self.unit, unit=1.0)

    def of_objectives(self, chosen: np.ndarray) -> Self:
        """Over the objectives that the (K,) mask marks."""
        names = ("preference", "floor", "reference")
        return self.replace(**{name: np.broadcast_to(getattr(self, name), len(chosen))[chosen] for name in names})


def welfare_class(name: str) -> type[Welfare]:
    if name not in WELFARES:
        raise InputError(
            f"The welfare {name!r} is not among {listing(WELFARES)}. Import the module that adds it first."
        )
    return pkgutil.resolve_name(WELFARES[name])
