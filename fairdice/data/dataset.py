"""A log on the host: rows end to end, indexed by episode."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fairdice.base.errors import InputError
from fairdice.data.task import Task
from fairdice.maths.attrition import episode_sums

if TYPE_CHECKING:
    import pandas as pd

NO_SUCCESSOR = -1
_BLOCK_VALUES = 2**22


def blocks(array: np.ndarray) -> Iterator[slice]:
    """Slices that cover `array`'s rows a few megabytes at a time, so that passes over a log need little memory."""
    rows = max(1, _BLOCK_VALUES // max(1, int(np.prod(array.shape[1:]))))
    return (slice(start, min(start + rows, len(array))) for start in range(0, len(array), rows))


def starts_of(lengths: ArrayLike) -> np.ndarray:
    """The first row of each episode, then the number of rows."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def rows_of(starts: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """The rows of `episodes`, in that order."""
    lengths = np.diff(starts)[episodes]
    return np.repeat(starts[episodes] - starts_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


class Described(Protocol):
    """An array, whose values may still lie in a file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


class TableRows(NamedTuple):
    """Where a log's steps stand in its table, so that a further column can be read."""

    values: Any  # the reader's own, from a layer above
    rows: np.ndarray
    """(N, 2) the table's row for each step's state, and for its action."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """N steps in E episodes. Arrays keep the dtypes they came with, and may be memory-mapped.

    Each observation is stored once: a row points at its successor, which is usually the next row.
    """

    task: Task
    observations: np.ndarray
    """(N, ...)."""
    actions: np.ndarray
    """(N,) positions among `task.actions.labels`, or (N, A) in the environment's units."""
    rewards: np.ndarray
    """(N, K)."""
    successors: np.ndarray
    """(N,) indices into `observations` followed by `extra_observations`, or `NO_SUCCESSOR`."""
    extra_observations: np.ndarray
    """Next observations that are no row's own, such as each episode's final one."""
    episode_starts: np.ndarray
    """(E + 1,)."""
    terminated: np.ndarray
    """(E,) true where the episode really ended, false where it was cut off."""
    episode_ids: np.ndarray
    """(E,) as the source names them."""
    preferences: np.ndarray | None = None
    """(E, K)."""
    groups: np.ndarray | None = None
    """(E, C) positions among the values of each of `task.sensitive`."""
    reading: dict[str, str] = field(default_factory=dict)
    """How the source was read, for `inspect`."""
    warnings: tuple[str, ...] = ()
    propensities: np.ndarray | None = None
    """(N,) the known chance of each logged action."""
    clusters: np.ndarray | None = None
    """(E,) equal for episodes that are not independent, such as the patients of one ward."""
    table: TableRows | None = None
    """For a log that was read from a table. It is not saved."""
    staying: np.ndarray | None = None
    """(N,) once censored outcomes have stand-ins: the chance of not being `lost` after each step, and 0 if one was."""
    outlived: np.ndarray | None = None
    """(E,) true where an episode is known to have gone on after the log stopped following it."""
    calendar: np.ndarray | None = None
    """(N, C) the date or the weekday of each step, if that drove both the decisions and the outcomes."""

    @classmethod
    def from_arrays(cls, **arrays_and_settings: object) -> "Dataset":
        """From flat arrays under the keys of docs/data.md. Other keywords are reading flags."""
        from fairdice.readers.loading import from_arrays

        return from_arrays(arrays_and_settings)

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame", **settings: object) -> "Dataset":
        """From a pandas DataFrame with a row for each step. Keywords are reading flags."""
        from fairdice.readers.loading import from_frame

        return from_frame(frame, settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the native format."""
        from fairdice.readers.formats.native import write_native

        write_native(self, os.fspath(path))

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        return f"Dataset({self.episodes:,} episodes, {len(self):,} steps; {self.task})"

    @property
    def episodes(self) -> int:
        return len(self.terminated)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.episode_starts)

    @property
    def last_rows(self) -> np.ndarray:
        return self.episode_starts[1:] - 1

    @property
    def episode_of(self) -> np.ndarray:
        """(N,) each row's episode."""
        return np.repeat(np.arange(self.episodes), self.lengths)

    @property
    def times(self) -> np.ndarray:
        """(N,) each row's step within its episode, from 0."""
        return np.arange(len(self)) - np.repeat(self.episode_starts[:-1], self.lengths)

    @property
    def units(self) -> np.ndarray:
        """(E,) each episode's independent unit, numbered from 0: its cluster, or else itself."""
        return np.arange(self.episodes) if self.clusters is None else np.unique(self.clusters, return_inverse=True)[1]

    @property
    def lost(self) -> np.ndarray:
        """(E,) true where an episode stops early, with no real end and an empty outcome."""
        if self.staying is not None:
            return self.staying[self.last_rows] == 0
        unseen = np.isnan(self.rewards[self.last_rows]).any(axis=1)
        return unseen & ~self.terminated & (self.lengths < self.lengths.max())

    @property
    def goes_on(self) -> np.ndarray:
        """(E,) those that `outlived` the log, if any did."""
        return np.zeros(self.episodes, bool) if self.outlived is None else self.outlived

    @property
    def terminals(self) -> np.ndarray:
        """(N,) true on the last row of each episode that really ended."""
        return self._mark(self.terminated)

    @property
    def timeouts(self) -> np.ndarray:
        """(N,) true on the last row of each episode that was cut off."""
        return self._mark(~self.terminated)

    def _mark(self, episodes: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(self), bool)
        flags[self.last_rows[episodes]] = True
        return flags

    @property
    def complete(self) -> np.ndarray:
        """(N,) true where what followed is known: a successor, or the episode's real end."""
        return (self.successors != NO_SUCCESSOR) | self.terminals

    @property
    def row_bytes(self) -> int:
        return device_row_bytes(self.observations, self.actions, self.rewards)

    def next_observations(self, rows: np.ndarray) -> np.ndarray:
        """The successors of `rows`, which must all have one."""
        index = self.successors[rows]
        if (index == NO_SUCCESSOR).any():
            raise InputError(f"Row {np.asarray(rows)[index == NO_SUCCESSOR][0]} has no known successor.")
        extra = index >= len(self)
        found = self.observations[np.where(extra, 0, index)]
        found[extra] = self.extra_observations[index[extra] - len(self)]
        return found

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(E, K) over each episode's steps, from (N, K). With `staying`, their mean is as if nobody were lost."""
        return episode_sums(values, self.episode_starts, self.staying)

    def returns(self) -> np.ndarray:
        """(E, K) undiscounted `sums` of each episode's rewards."""
        return self.sums(self.rewards)

    @property
    def whole_lengths(self) -> np.ndarray:
        """(E,) the `sums` of its steps."""
        return self.lengths if self.staying is None else self.sums(np.ones((len(self), 1)))[:, 0]

    def replace(self, **changes: Any) -> "Dataset":
        return dataclasses.replace(self, **changes)

    def warn(self, *warnings: str) -> "Dataset":
        return dataclasses.replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *warnings))))

    def select(self, episodes: np.ndarray | Sequence[int] | slice) -> "Dataset":
        """The episodes at these positions, in this order."""
        episodes = np.arange(self.episodes)[episodes]
        if np.array_equal(episodes, np.arange(self.episodes)):
            return self
        if not len(episodes):
            raise InputError("No episodes were selected.")
        rows = rows_of(self.episode_starts, episodes)
        old = self.successors[rows]
        extra = old >= len(self)
        successors = np.where(old == NO_SUCCESSOR, old, old - rows + np.arange(len(rows)))
        successors[extra] = len(rows) + np.arange(extra.sum())
        return self.replace(
            observations=self.observations[rows],
            actions=self.actions[rows],
            rewards=self.rewards[rows],
            successors=successors.astype(np.int32),
            extra_observations=self.extra_observations[old[extra] - len(self)],
            episode_starts=starts_of(self.lengths[episodes]),
            terminated=self.terminated[episodes],
            episode_ids=self.episode_ids[episodes],
            preferences=None if self.preferences is None else self.preferences[episodes],
            groups=None if self.groups is None else self.groups[episodes],
            propensities=None if self.propensities is None else self.propensities[rows],
            clusters=None if self.clusters is None else self.clusters[episodes],
            staying=None if self.staying is None else self.staying[rows],
            calendar=None if self.calendar is None else self.calendar[rows],
            outlived=None if self.outlived is None else self.outlived[episodes],
            table=self.table and self.table._replace(rows=self.table.rows[rows]),
        )

    def _shuffled_units(self, seed: int) -> np.ndarray:
        units = self.units
        return np.random.default_rng([seed, 1]).permutation(units.max() + 1)[units]

    def _count_units(self) -> str:
        return f"{self.units.max() + 1} {'episodes' if self.clusters is None else 'clusters'}"

    def held_out(self, share: float, seed: int = 0) -> np.ndarray:
        """(E,) true for a random `share` of the episodes, or of their clusters: at least one, and never all."""
        places = self._shuffled_units(seed)
        count = int(places.max()) + 1
        if not 0 < share < 1 or count < 2:
            raise InputError(f"Cannot hold out a share of {share} from {self._count_units()}.")
        return places < min(max(round(share * count), 1), count - 1)

    def folds(self, count: int, seed: int = 0) -> np.ndarray:
        """(E,) each episode's fold, from 0. A cluster is never split."""
        places = self._shuffled_units(seed)
        if places.max() + 1 < count:
            raise InputError(f"Cannot make {count} folds from {self._count_units()}.")
        return places % count

    def split(self, share: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The episodes that remain, and a random `share` held out."""
        held = self.held_out(share, seed)
        return self.select(~held), self.select(held)

    def fingerprint(self) -> str:
        """A hash of everything that training reads."""
        digest = hashlib.sha256(
            repr((self.task.actions.labels, self.task.actions.low, self.task.actions.high)).encode()
        )
        for array in (
            *(self.observations, self.actions, self.rewards, self.successors, self.extra_observations),
            *(self.episode_starts, self.terminated, self.preferences, self.groups, self.propensities, self.clusters),
        ):
            for block in () if array is None else blocks(array):
                digest.update(np.ascontiguousarray(array[block]).tobytes())  # type: ignore[index]
        return digest.hexdigest()


def device_row_bytes(observations: Described, actions: Described, rewards: Described) -> int:
    """What one step of arrays like these takes in a `Store`, with its indices."""
    values = [int(np.prod(array.shape[1:])) for array in (observations, actions, rewards)]
    return values[0] * min(observations.dtype.itemsize, 4) + 4 * (values[1] + values[2]) + 13
