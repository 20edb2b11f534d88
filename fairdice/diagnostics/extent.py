"""The region of states that a log covered, which a policy keeps in order to say when it is asked beyond it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fairdice.data.dataset import blocks

_MARGIN = 0.1  # of an entry's range, since a fresh person often passes the log's extreme by a little
_FURTHER = 1.5  # times the distance of the log's furthest state
_RIDGE = 1e-4
_MOST_JOINT_ENTRIES = 100
_PREFIX = "extent/"


class Extent(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    """(D,) with their margins."""
    centre: np.ndarray
    whitening: np.ndarray
    """(D, D) scaled so that a state within the extent lands within the unit ball. (D, 0) for very wide states."""

    def entries_outside(self, states: np.ndarray) -> np.ndarray:
        """(n, D). A missing value is not outside."""
        return (states < self.low[None]) | (states > self.high[None])

    def distances(self, states: np.ndarray) -> np.ndarray:
        """(n,) Mahalanobis distances, above 1 for a combination unlike any logged. 0 where a value is missing."""
        return np.nan_to_num(np.linalg.norm((states - self.centre[None]) @ self.whitening, axis=1))

    def outside(self, states: np.ndarray) -> np.ndarray:
        """(n,)."""
        return self.entries_outside(states).any(axis=1) | (self.distances(states) > 1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extent | None":
        return cls(*(arrays[_PREFIX + name] for name in cls._fields)) if f"{_PREFIX}low" in arrays else None


def find_extent(states: np.ndarray) -> Extent | None:
    """Of (N, D) raw states. Images have none."""
    if states.ndim != 2:
        return None
    low = np.fmin.reduce(states, axis=0).astype(np.float64)
    high = np.fmax.reduce(states, axis=0).astype(np.float64)
    margin = _MARGIN * (high - low) + 1e-6 * np.abs(high) * (high == low)
    extent = Extent(low - margin, high + margin, (low + high) / 2, np.zeros((len(low), 0)))
    sample = states[:: max(1, len(states) // 20_000)].astype(np.float64)
    sample = sample[~np.isnan(sample).any(axis=1)]
    if len(low) > _MOST_JOINT_ENTRIES or len(sample) < 20 * len(low):
        return extent
    centre = sample.mean(axis=0)
    factor = np.divide(1, high - low, out=np.zeros(len(low)), where=high > low)
    scaled = (sample - centre[None]) * factor[None]
    variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    extent = extent._replace(centre=centre, whitening=factor[:, None] * directions / np.sqrt(variances + _RIDGE)[None])
    furthest = max(extent.distances(states[block]).max() for block in blocks(states))
    return extent._replace(whitening=extent.whitening / (_FURTHER * furthest or 1))
