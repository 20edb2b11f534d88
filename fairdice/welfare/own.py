"""A user's welfare: a smooth, concave, rising function of the (K,) mean returns, written with `jax.numpy`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.base.errors import InputError
from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.welfare import Dual, Linearised, Welfare

Function = Callable[[jax.Array], jax.Array]


@functools.cache
def _compiled(function: Function, order: int) -> Function:
    """Its value, gradient or Hessian, over any leading axes."""
    derivative = (function, jax.grad(function), jax.hessian(function))[order]
    return jax.jit(jnp.vectorize(derivative, signature=("(k)->()", "(k)->(k)", "(k)->(k,k)")[order]))


@dataclass(frozen=True)
class Own(Welfare):
    """Its theta is k over the `sizes`."""

    function: Function = jnp.sum
    steps: Array = 1.0
    """Multiplies k to give mean returns."""

    def _derivative(self, order: int, k: Array) -> Array:
        if namespace(k) is jnp:
            return _compiled(self.function, order)(k * self.steps) * self.steps**order
        with jax.enable_x64(True):
            return np.asarray(_compiled(self.function, order)(np.float64(k) * self.steps)) * self.steps**order

    def of(self, k: np.ndarray) -> np.ndarray:
        return self._derivative(0, k)

    def slope(self, k: np.ndarray) -> np.ndarray:
        return self._derivative(1, k)

    def point(self, k: Array) -> Array:
        return k / self.sizes

    def dual_at(self, theta: Array) -> Dual:
        k = theta * self.sizes
        mu = self._derivative(1, k)
        return Dual(mu, self._derivative(0, k) - mu @ k)

    def linearised(self, theta: np.ndarray) -> Linearised:
        k = theta * self.sizes
        return Linearised(k, self.sizes, self._derivative(2, k) * self.sizes)

    def check(self, k: np.ndarray) -> None:
        """Refuse a function that is no welfare at the log's own `k`."""
        where = f"--welfare {getattr(self.function, '__name__', self.function)} at the log's returns {k * self.steps}"
        try:
            value, slope, curvature = (self._derivative(order, k) for order in range(3))
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(f"{where} must give one number, by way of jax.numpy: {error}") from error
        if not (np.isfinite(value) and np.isfinite(curvature).all() and (slope >= 0).all() and slope.any()):
            raise InputError(f"{where} is {value:g} with the gradient {slope}. It must be finite, and rise.")
        if np.linalg.eigvalsh(curvature * np.outer(self.sizes, self.sizes)).max() > 1e-6 * slope @ self.sizes:
            raise InputError(f"{where} is not concave.")
        if not curvature.any():
            raise InputError(
                f"{where} does not bend. For a weighted sum use --alpha 0 with --preference, and for one with corners "
                "use --welfare maxmin or gini."
            )
