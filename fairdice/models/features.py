"""A fitted regression. The same code runs on NumPy's float64 while fitting, and under `jit` while acting."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from scipy import special

from fairdice.maths.arrays import Array, namespace
from fairdice.maths.solving import residuals
from fairdice.networks.saved import Saved

_LEAST_VARIANCE = 0.05
_MOST_DIRECTIONS = 6


Layers = Sequence[tuple[Array, Array]]
"""Each one's weights and bias."""


def hidden_units(layers: Layers, x: Array) -> Array:
    """The last layer of a network of SiLU units."""
    for weights, bias in layers:
        if namespace(x) is np:  # its float64 tanh takes over twice as long
            x = x @ np.asarray(weights) + np.asarray(bias)
            x *= special.expit(x)
        else:
            x = x @ (weights / 2) + bias[None] / 2
            x = x + x * jnp.tanh(x)
    return x


def network_outputs(layers: Layers, x: Array) -> Array:
    """The last of the `layers` is linear."""
    weights, bias = layers[-1]
    return hidden_units(layers[:-1], x) @ weights + bias[None]


class Features(Saved):
    """(n, D) inputs to (n, F) features: products of the standardised inputs, then any hidden units."""

    kind = "features"
    low: Array
    high: Array
    """Inputs are held within these bounds, so that no polynomial runs away from its data."""
    mean: Array
    factor: Array
    terms: Array
    """(T, degree) the factors of each product: 0 is a constant, 1 to D the inputs, and D + 1 to 2 D their tanh."""
    layers: tuple[tuple[Array, Array], ...] = ()

    def standardise(self, x: Array) -> Array:
        return (namespace(x).clip(x, self.low[None], self.high[None]) - self.mean[None]) * self.factor[None]

    def outside(self, x: Array) -> Array:
        """(n,) whether an input lies far from all that were fitted."""
        return (((x < self.low[None]) | (x > self.high[None])) & (self.factor[None] > 0)).any(axis=1)

    def __call__(self, x: Array) -> Array:
        if namespace(x) is np:
            return self._in_place(x)
        z = self.standardise(x)
        padded = jnp.concatenate([jnp.ones((1, len(z))), z.T, jnp.tanh(z.T)])
        products = functools.reduce(operator.mul, (padded[self.terms[:, i]] for i in range(self.terms.shape[1]))).T
        return jnp.concatenate([products, hidden_units(self.layers, z)], axis=1) if self.layers else products

    def _in_place(self, x: np.ndarray) -> np.ndarray:
        """NumPy fuses nothing, so this makes only what is used, with each feature's values side by side."""
        terms = np.asarray(self.terms)
        low, high, mean, factor = np.array([self.low, self.high, self.mean, self.factor])[:, :, None]
        width = x.shape[1]
        bent = np.unique(terms[terms > width])
        padded = np.empty((1 + 2 * width, len(x)))
        padded[0] = 1
        z = np.clip(x.T, low, high, out=padded[1 : 1 + width])
        z -= mean
        z *= factor
        padded[bent] = np.tanh(padded[bent - width])
        products = padded[terms[:, 0]]
        for factors in terms.T[1:]:
            products *= padded[factors]
        return np.hstack([products.T, hidden_units(self.layers, z.T)]) if self.layers else products.T


def polynomial(
    x: np.ndarray, degree: int, most: float = math.inf, bends: bool = False, used: np.ndarray | bool = True
) -> Features | None:
    """Every product of up to `degree` of the (D,) `used` columns of `x`, or None if there could be more than `most`.

    `bends` adds effects that level off: the tanh of each column, alone and times each two-valued one, where they fit.
    """
    low = x.min(axis=0)
    high = x.max(axis=0)
    varies = used & (high - low > 1e-9 * np.maximum(np.abs(low), np.abs(high)))
    if math.comb(int(varies.sum()) + degree, degree) > most:
        return None
    # A power of a two-valued column adds nothing.
    binary = 1 + np.flatnonzero(((x == low) | (x == high)).all(axis=0) if degree > 1 else ())
    products = itertools.combinations_with_replacement([0, *(1 + np.flatnonzero(varies))], degree)
    terms = [term for term in products if not any(a == b and a in binary for a, b in itertools.pairwise(term))]
    bent = len(low) + np.setdiff1d(1 + np.flatnonzero(varies), binary) if bends else ()
    for partners in ([0], binary[varies[binary - 1]]) if bends else ():
        more = [(0,) * (degree - 2) + pair for pair in itertools.product(partners, bent)]
        terms += more if len(terms) + len(more) <= most else []
    factor = np.divide(1, x.std(axis=0), out=np.zeros(len(low)), where=varies)
    margin = (high - low) / 2
    return Features(low - margin, high + margin, x.mean(axis=0), factor, np.array(terms, np.int32))


def linear(x: np.ndarray, used: np.ndarray | bool = True) -> Features:
    features = polynomial(x, 1, used=used)
    assert features is not None
    return features


def quadratic(x: np.ndarray, most: float) -> Features:
    """Every product of two columns or, if there could be more than `most`, only the squares."""
    line = linear(x)
    entries = line.terms[1:]
    squares = line.replace(terms=np.vstack([np.pad(line.terms, [(0, 0), (1, 0)]), np.hstack([entries, entries])]))
    return polynomial(x, 2, most) or squares


class Regressor(Saved):
    """Shared features, with a linear head for each action or level."""

    kind = "regressor"
    features: Features
    weights: Array
    """(heads, F, outputs)."""

    def every_head(self, x: Array) -> Array:
        """(n, heads, outputs)."""
        return apply_heads(self.features(x), self.weights)

    def __call__(self, x: Array, head: Array = 0) -> Array:
        """(n, outputs), each row from its own head."""
        return self.every_head(x)[np.arange(len(x)), head]


def apply_heads(features: Array, weights: Array) -> Array:
    heads, width, outputs = weights.shape
    return (features @ weights.transpose(1, 0, 2).reshape(width, heads * outputs)).reshape(-1, heads, outputs)


def further_directions(known: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(D, P) the few directions in which standardised `others` vary beyond a linear function of centred `known`.

    What is left out has so little variance that a value function would extrapolate along it, and diverge.
    """
    left = residuals(known, others)
    variances, directions = np.linalg.eigh(left.T @ left / len(left))
    return directions[:, variances > _LEAST_VARIANCE][:, -_MOST_DIRECTIONS:]
