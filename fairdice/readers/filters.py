"""Choosing a source's episodes before its rows are read, and refusing what would not fit in memory."""

from typing import Protocol

import numpy as np

from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import Dataset

_MOST_ROWS = 2**30  # row indices are int32 on the device


class Source(Protocol):
    """An opened log whose outline is known. A `Dataset` is one."""

    @property
    def lengths(self) -> np.ndarray: ...

    @property
    def preferences(self) -> np.ndarray | None: ...

    @property
    def row_bytes(self) -> int: ...

    def select(self, episodes: np.ndarray) -> Dataset: ...


def choose_episodes(source: Source, settings: ReadSettings) -> np.ndarray:
    """Positions of the episodes that pass the filters: preferences, then the random share, then the first N."""
    episodes = np.arange(len(source.lengths))
    if settings.drop_preferences:
        if len(settings.drop_preferences) != 2 or settings.drop_preferences[0] > settings.drop_preferences[1]:
            raise InputError("--drop_preferences takes LOW,HIGH, such as 0.4,0.6.")
        if source.preferences is None:
            raise InputError("--drop_preferences needs a log that records preferences, and this one has none.")
        low, high = np.array(settings.drop_preferences, np.result_type(source.preferences, np.float32))
        episodes = episodes[~((source.preferences >= low) & (source.preferences <= high)).all(axis=1)]
        if not len(episodes):
            raise InputError(f"--drop_preferences {low:g},{high:g} drops every episode. Narrow the range.")
    if settings.episode_share:
        count = max(1, round(settings.episode_share * len(episodes)))
        episodes = np.sort(np.random.default_rng([settings.data_seed, 0]).choice(episodes, count, replace=False))
    return episodes[: settings.first_episodes]


def check_fits(source: Source, episodes: np.ndarray, budget: float, name: str) -> None:
    rows = np.cumsum(source.lengths[episodes])
    room = min(budget // source.row_bytes, _MOST_ROWS)
    if rows[-1] > room:
        fitting = int(np.searchsorted(rows, room, side="right"))
        remedy = f"Pass --first_episodes {fitting} to use as many as fit" if fitting else "Not even one episode fits"
        raise InputError(
            f"{name} is too large: its {len(episodes):,} episodes need {rows[-1] * source.row_bytes / 1e9:.3g} GB, and "
            f"there is room for {room * source.row_bytes / 1e9:.3g} GB. {remedy}, or raise --memory_gb."
        )
