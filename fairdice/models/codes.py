"""Columns of numbers that act as categories, such as a doctor's number or a date.

No curve or small tree follows them, so each value gets its shrunken mean error: target encoding (Micci-Barreca, 2001).
"""

import functools
from typing import NamedTuple

import numpy as np

from fairdice.maths.arrays import one_hot, sums_by
from fairdice.models.directions import main_outputs
from fairdice.models.features import linear
from fairdice.models.fitting import Rows, fold_positions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.ridges import KNOTS, beyond_curve, tamed

_MOST_CODES = 4
_VALUES_PER_KNOT = 3
_MOST_DISTINCT = 0.75  # of the rows
_CLEARLY = 4.0  # standard errors
_FOLDS = 10
_NEGLIGIBLE = 1e-6  # of an output's variance


class Encoding(NamedTuple):
    entry: int
    values: np.ndarray
    """(V,) rising."""
    means: np.ndarray
    """(V, K)."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(n, K), and 0 for a value that it does not know."""
        place = np.minimum(np.searchsorted(self.values, x[:, self.entry]), len(self.values) - 1)
        return self.means[place] * (self.values[place] == x[:, self.entry])[:, None]


class Stays:
    """The rows of an (N,) column by value and person, since a person's own rows go together anyway."""

    def __init__(self, column: np.ndarray, person: np.ndarray) -> None:
        self.values, self.level = np.unique(column, return_inverse=True)
        persons = int(person.max()) + 1
        stays, self._stay = np.unique(self.level * persons + person, return_inverse=True)
        self._level_of_stay = stays // persons

    @property
    def people(self) -> np.ndarray:
        """(N,) how many have each row's value."""
        return np.bincount(self._level_of_stay)[self.level]

    def pairs(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (K,) sum of products of (N, K) `y` over pairs of people at one value, and its standard error."""
        own = sums_by(self._stay, y, len(self._level_of_stay))

        def products(each: np.ndarray) -> np.ndarray:
            return np.sum(sums_by(self._level_of_stay, each, len(self.values)) ** 2, axis=0) - np.sum(each**2, axis=0)

        return products(own), np.sqrt(np.maximum(2 * products(own**2), 0))


class Code:
    """One `entry` of some rows' inputs, and their (N, K) errors by its value."""

    def __init__(self, rows: Rows, entry: int, errors: np.ndarray) -> None:
        self.entry = entry
        self._stays = Stays(rows.x[:, entry], rows.person)
        self._values = self._stays.values
        self._level = self._stays.level
        self._person = rows.person
        self._errors = errors

    @functools.cached_property
    def z(self) -> float:
        """How clearly people at one value err alike, beyond a curve in it."""
        knots = min(KNOTS, len(self._values) // _VALUES_PER_KNOT)
        total, error = self._stays.pairs(beyond_curve(self._values[self._level], self._errors, knots))
        return float(np.max(total / (error + _NEGLIGIBLE * len(self._level))))

    @functools.cached_property
    def _prior_rows(self) -> np.ndarray:
        """(K,) the variance within a value, over that between values."""
        between = self._stays.pairs(self._errors)[0] / self._stays.pairs(np.ones((len(self._level), 1)))[0]
        return np.maximum(self._errors.var(axis=0) - between, _NEGLIGIBLE) / np.maximum(between, _NEGLIGIBLE)

    def encoding(self, chosen: np.ndarray) -> Encoding:
        """From the rows that an (N,) mask marks."""
        sums = sums_by(self._level[chosen], self._errors[chosen], len(self._values))
        counts = np.bincount(self._level[chosen], minlength=len(self._values))[:, None]
        return Encoding(self.entry, self._values, sums / (counts + self._prior_rows))

    def left_out(self, chosen: np.ndarray, seed: int) -> np.ndarray:
        """(n, K) for those rows, each from other people among them, or a model would learn to trust a row's own."""
        fold = (fold_positions(self._person, seed + 1) * _FOLDS).astype(int)
        found = np.zeros(self._errors.shape)
        for number in range(_FOLDS):
            found[fold == number] = self.encoding(chosen & (fold != number)).means[self._level[fold == number]]
        return found[chosen]


def find_codes(rows: Rows) -> list[Code]:
    """Each explains some of what a linear model and the codes before it leave."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(rows.x, axis=0), axis=0), axis=0)
    entries = np.flatnonzero((distinct >= 2 * _VALUES_PER_KNOT) & (distinct < _MOST_DISTINCT * len(rows.x))).tolist()
    if not entries:
        return []
    errors = _linear_errors(rows)
    found: list[Code] = []
    while errors.size and len(found) < _MOST_CODES:
        clear = [code for entry in entries if (code := Code(rows, entry, errors)).z > _CLEARLY]
        if not clear:
            break
        found.append(max(clear, key=lambda code: code.z))
        entries = [code.entry for code in clear if code is not found[-1]]
        errors = errors - found[-1].encoding(np.ones(len(errors), bool))(rows.x)
    return found


def _linear_errors(rows: Rows) -> np.ndarray:
    """(N, K) of the main outputs."""
    y = main_outputs(rows.y)
    terms = np.hstack([linear(rows.x)(rows.x), one_hot(rows.head, rows.heads)])
    return tamed(y - terms @ LeastSquares(terms, np.zeros(len(y)), 1)(y)[0])
