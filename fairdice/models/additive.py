"""An additive model (Hastie and Tibshirani, 1986), with the few interactions of two columns that the rows clearly show.

It has a function of the state for each of M multipliers, such as a constant or an action's indicator:

    y = constant + sum_m multiplier_m f_m(x) + noise

Each group of terms is shrunk by how little evidence there is for it (MacKay, 1994).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.models.features import Features, Regressor
from fairdice.models.least_squares import LeastSquares
from fairdice.models.screening import screening_ranks
from fairdice.models.splines import Basis, spline_basis

_ABSENT = -1
_MOST_TERMS = 300  # that may join at once
_ROUNDS = 6  # of shrinking
_MOST_PRODUCTS = 200
_SEARCH = 10**9  # rows times multipliers times outputs, times the square of the entries whose products are tested
_FALSE_INTERACTIONS = 0.5  # that chance lets in, on average


class Additive(NamedTuple):
    constant: np.ndarray
    """(outputs,)."""
    functions: Regressor
    """With a head for each multiplier."""

    def __call__(self, x: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        return self.constant + np.einsum("nm,nmk->nk", multipliers, self.functions.every_head(x))


class _Fit(NamedTuple):
    model: Additive
    left: np.ndarray
    """(N, outputs) its errors."""


def additive(x: np.ndarray, y: np.ndarray, multipliers: np.ndarray, kinds: np.ndarray) -> Additive:
    """For (N, outputs) `y` and (N, M) `multipliers`. Those of the same of the (M,) `kinds` are shrunk alike.

    A first fit takes the groups that go with `y`. A second adds the groups and interactions that go with its errors.
    """
    centred = y - y.mean(axis=0)
    rank = screening_ranks(x, (multipliers[:, :, None] * centred[:, None]).reshape(len(x), -1))
    basis = spline_basis(x, rank)
    features = basis.features
    values = features(x)
    groups = kinds[:, None] * (basis.groups.max() + 1) + basis.groups
    constants = basis.groups == 0
    taken = constants | _promising(values, groups, multipliers, centred)
    first = _fitted(features, values, np.where(taken, groups, _ABSENT), multipliers, y)
    taken = constants | first.model.functions.weights.any(axis=2) | _promising(values, groups, multipliers, first.left)
    pairs, paired = _interactions(basis, x, rank, multipliers, first.left)
    paired = np.where(paired == _ABSENT, _ABSENT, paired + groups.max() + 1)
    groups = np.insert(np.where(taken, groups, _ABSENT), [len(features.terms)], paired, axis=1)
    products = features.replace(terms=1 + pairs, layers=())
    values = np.insert(values, [len(features.terms)], products(x), axis=1) if len(pairs) else values
    features = features.replace(terms=np.vstack([features.terms, products.terms]).astype(np.int32))
    constant, functions = _fitted(features, values, groups, multipliers, y).model
    return Additive(constant, _without_idle_bends(functions))


def _without_idle_bends(functions: Regressor) -> Regressor:
    """Shrinking leaves most of them no weight, and they are most of what a prediction costs."""
    features = functions.features
    ((slopes, biases),) = features.layers
    kept = functions.weights.any(axis=(0, 2))
    kept[: len(features.terms)] = True
    bends = kept[len(features.terms) :]
    layers = ((slopes[:, bends], biases[bends]),) if bends.any() else ()
    return Regressor(features.replace(layers=layers), functions.weights[:, kept])


def additive_regressor(x: np.ndarray, y: np.ndarray, heads: np.ndarray | None = None) -> Regressor:
    """With a function for each of the one-hot (N, H) `heads`, or else one for all rows."""
    heads = np.ones((len(x), 1)) if heads is None else heads
    constant, functions = additive(x, y, heads, np.zeros(heads.shape[1], int))
    functions.weights[:, 0] += constant
    return functions


def _fitted(features: Features, values: np.ndarray, groups: np.ndarray, multipliers: np.ndarray, y: np.ndarray) -> _Fit:
    """`values` are the (N, F) `features`, and (M, F) `groups` say which join with each multiplier."""
    head, feature = np.nonzero(groups != _ABSENT)
    means = np.append(0, values[:, 1:].mean(axis=0))
    design = np.vstack([np.ones(len(y)), multipliers.T[head] * (values - means).T[feature]]).T
    found = LeastSquares(design, np.zeros(len(y)), 1).sparse(y, np.append(0, 1 + groups[head, feature]), _ROUNDS)[0]
    weights = np.zeros((*groups.shape, y.shape[1]))
    weights[head, feature] = found[1:]
    weights[:, 0] -= means @ weights
    return _Fit(Additive(found[0], Regressor(features, weights)), y - design @ found)


def _promising(values: np.ndarray, groups: np.ndarray, multipliers: np.ndarray, left: np.ndarray) -> np.ndarray:
    """(M, F) the terms whose groups go with some output of `left` more than by chance, as far as there is room."""
    values = values - values.mean(axis=0)
    left = left / (np.sqrt(np.mean(left**2, axis=0)) + 1e-300)
    group = groups.ravel()
    expected = np.bincount(group, ((multipliers**2).T @ values**2).ravel()) + 1e-30
    seen = [np.bincount(group, np.square((multipliers.T * own) @ values).ravel()) for own in left.T]
    z = ((np.max(seen, axis=0) / expected - 1) * np.sqrt(np.bincount(group) / 2))[group]
    return ((z > 0) & (np.argsort(np.argsort(-z, kind="stable")) < _MOST_TERMS)).reshape(groups.shape)


def _interactions(
    basis: Basis, x: np.ndarray, rank: np.ndarray, multipliers: np.ndarray, left: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(P, 2) entries, and the (M, P) groups of their products. A group is all the products of two columns."""
    affordable = np.sqrt(_SEARCH / (np.count_nonzero(multipliers) * left.shape[1] + 1))
    entries = np.flatnonzero((basis.features.factor > 0) & (rank < affordable))
    z = basis.features.standardise(x)[:, entries]
    columns = basis.columns[entries]
    one, other = np.nonzero(columns[:, None] < columns)
    group = np.unique(columns[one] * x.shape[1] + columns[other], return_inverse=True)[1]
    chances = np.ones((multipliers.shape[1], len(one)))
    sizes = np.zeros(chances.shape)
    for head, multiplier in enumerate(multipliers.T):
        own = z[multiplier != 0]
        for errors in (multiplier[:, None] * left)[multiplier != 0].T:
            weighted = own.T * errors
            # Each product's variance comes from its own errors (White, 1980), so that one outlier shows nothing.
            sizes[head] = (weighted**2 @ own**2)[one, other]
            squares = (weighted @ own)[one, other] ** 2 / (sizes[head] + 1e-30)
            chance = special.chdtrc(np.maximum(np.bincount(group, sizes[head] > 0), 1), np.bincount(group, squares))
            chances[head] = np.minimum(chances[head], chance[group])
    tests = len(chances) * len(np.unique(group)) * left.shape[1]
    shown = (chances * tests < _FALSE_INTERACTIONS) & (sizes > 0)
    heads, pair = np.array(np.nonzero(shown))[:, np.lexsort([-sizes[shown], chances[shown]])[:_MOST_PRODUCTS]]
    groups = np.where(np.arange(len(chances))[:, None] == heads, heads * len(one) + group[pair], _ABSENT)
    return entries[np.column_stack([one, other])[pair]], groups
