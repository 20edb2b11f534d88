"""Weighted sums of columns along which an outcome or a choice bends: projection pursuit (Friedman and Stuetzle, 1981).

Care often follows such an index: a risk score, a change from baseline or, as a difference of logarithms, a ratio.
Additive models and trees follow the axes, and miss much of it. What they miss of both the choice and the outcome
confounds every estimate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairdice.maths.arrays import one_hot
from fairdice.models.directions import NEGLIGIBLE_SHARE, main_directions, main_outputs
from fairdice.models.fitting import Rows
from fairdice.models.ridges import KNOTS, Ridges, hats
from fairdice.models.screening import screening_ranks

_MOST_INDICES = 4
_MOST_ROWS = 10_000
_MOST_ENTRIES = 60
_ROWS_PER_ENTRY = 20
_COMMON = 0.05  # of the rows, in which an entry must differ from its median
_SKEWED = 0.5
_AXIS_KNOTS = (0.2, 0.5, 0.8)  # quantiles
_MINOR_DIRECTIONS = 4
_BY_CHANCE = 3.0  # what a search may gain on noise, for each number that it fits


class Indices(NamedTuple):
    """P weighted sums of some of the inputs' `entries`, and of the logarithms of those that are `logged`."""

    entries: np.ndarray
    logged: np.ndarray
    floors: np.ndarray
    shift: np.ndarray
    weights: np.ndarray
    """(entries + logged, P)."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(n, P)."""
        return (_with_logs(x, self.entries, self.logged, self.floors) - self.shift) @ self.weights


class Found(NamedTuple):
    direction: np.ndarray
    """Among the whitened entries."""
    outputs: np.ndarray
    """The weighted sum of the main outputs that bends along it."""


class Pursuit:
    """The indices that some rows clearly show, beyond a curve in each entry and a level for each head."""

    def __init__(self, rows: Rows, seed: int) -> None:
        self._used = np.random.default_rng(seed).permutation(len(rows.x))[:_MOST_ROWS]
        rows = rows.select(self._used)
        self._y = main_outputs(rows.y)
        self._whitened = _whitened(rows.x.astype(float), self._y)
        self._z = self._whitened(rows.x)
        hinges = _hinges(rows.x[:, self._whitened.entries].T)
        self._axes = np.vstack([one_hot(rows.head, rows.heads).T, self._z.T, *hinges])
        self.found = list(self._search()) if self._z.shape[1] > 1 and self._y.size else []

    def _search(self) -> Iterator[Found]:
        z = self._z
        known = self._axes
        for _ in range(_MOST_INDICES):
            ridges = Ridges(z, known)
            left = ridges.errors(self._y)
            starts = list(_starts(z, self._y, left))
            gains = [ridges.gain(start, left) for start in starts]
            best = np.argmax([gain.size for gain in gains])
            direction = ridges.refined(starts[best], left @ gains[best].outputs)
            gain = ridges.gain(direction, left)
            if gain.size < _BY_CHANCE * (len(direction) + KNOTS):
                return
            yield Found(direction, gain.outputs)
            known = np.vstack([known, hats(z @ direction)[0]])

    def among(self, chosen: np.ndarray) -> Indices:
        """Those that were `found`, fitted anew to the rows that an (N,) mask marks. Each is fitted beside the rest."""
        own = chosen[self._used]
        z = self._z[own]
        directions = [found.direction for found in self.found]
        for place, (direction, outputs) in enumerate(self.found if own.any() else ()):
            others = [hats(z @ other)[0] for other in directions if other is not direction]
            ridges = Ridges(z, np.vstack([self._axes[:, own], *others]))
            directions[place] = ridges.refined(direction, ridges.errors(self._y[own]) @ outputs)
        return self._whitened._replace(weights=self._whitened.weights @ np.transpose(directions))


def _with_logs(x: np.ndarray, entries: np.ndarray, logged: np.ndarray, floors: np.ndarray) -> np.ndarray:
    return np.hstack([x[:, entries], np.log(np.maximum(x[:, logged], floors))])


def _whitened(x: np.ndarray, y: np.ndarray) -> Indices:
    """The principal components of the entries that go most with `y`, the largest first."""
    entries = np.flatnonzero(np.mean(x != np.median(x, axis=0), axis=0) >= _COMMON)
    entries = entries[screening_ranks(x[:, entries], y) < min(_MOST_ENTRIES, len(x) // _ROWS_PER_ENTRY)]
    own = x[:, entries]
    centred = own - own.mean(axis=0)
    skewed = np.mean(centred * centred**2, axis=0) > _SKEWED * own.std(axis=0) ** 3
    logged = entries[skewed & (own.min(axis=0) > 0)]
    floors = x[:, logged].min(axis=0)
    terms = _with_logs(x, entries, logged, floors)
    return Indices(entries, logged, floors, *main_directions(terms, terms.shape[1], NEGLIGIBLE_SHARE))


def _hinges(entries: np.ndarray) -> list[np.ndarray]:
    """Terms that bend each of the (D, N) `entries` that has more than two values."""
    inner = (entries > entries.min(axis=1, keepdims=True)) & (entries < entries.max(axis=1, keepdims=True))
    graded = entries[inner.any(axis=1)].astype(float)
    graded /= graded.std(axis=1, keepdims=True)
    return [np.maximum(graded - knots[:, None], 0) for knots in np.quantile(graded, _AXIS_KNOTS, axis=1)]


def _starts(z: np.ndarray, y: np.ndarray, left: np.ndarray) -> Iterator[np.ndarray]:
    """The slopes of `y`; the principal Hessian directions of what is `left` (Li, 1992); and the least components.

    The last are the differences between columns that go closely together.
    """
    yield from (slopes for slopes in y.T @ z if slopes.any())
    near = np.minimum(1, 2 * z.shape[1] / (np.sum(z**2, axis=1) + 1e-30))  # so that no far row decides
    for own in left.T * near:
        yield from np.linalg.eigh((z.T * (own - own.mean())) @ z)[1].T[[0, -1]]
    yield from np.eye(z.shape[1])[-_MINOR_DIRECTIONS:]
