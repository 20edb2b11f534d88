"""D4MORL's files: a pickled list of episodes, each a dictionary of arrays."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.config.data import ReadSettings
from fairdice.data import d4morl
from fairdice.data.checks import Locator, as_flags, check_numeric, check_values, per_episode
from fairdice.data.dataset import Dataset, device_row_bytes, starts_of
from fairdice.readers.adapting import adopt
from fairdice.readers.assembly import assemble, separate_extras
from fairdice.readers.formats.unpickling import SafeUnpickler, StoredArray

_REQUIRED = ("observations", "actions", "raw_rewards", "terminals")
_OPTIONAL = ("next_observations", "preference", "timeouts")


class PickleSource:
    def __init__(self, file: BinaryIO, path: Path, settings: ReadSettings) -> None:
        self.file = file
        self.path = path
        self.settings = settings
        self.episodes: list[dict[str, StoredArray]] = SafeUnpickler(file, str(path)).load()
        if not isinstance(self.episodes, list) or not all(isinstance(episode, dict) for episode in self.episodes):
            raise InputError(f"{path} must hold a list of episodes, each a dictionary of arrays, as D4MORL's files do.")
        if not self.episodes:
            raise InputError(f"{path} is empty: it holds no episodes.")
        self.keys = [*_REQUIRED, *(key for key in _OPTIONAL if key in self.episodes[0])]
        self.lengths = np.array([self._checked_length(index) for index in range(len(self.episodes))])
        self.row_bytes = device_row_bytes(*(self.episodes[0][key] for key in _REQUIRED[:3]))

    def _checked_length(self, index: int) -> int:
        episode = self.episodes[index]
        first = self.episodes[0]
        if "raw_rewards" not in episode and "rewards" in episode:
            episode["raw_rewards"] = episode["rewards"]
        for key in self.keys:
            what = f"{self.path}: {key} of episode {index}"
            if not isinstance(episode.get(key), StoredArray) or not episode[key].shape:
                raise InputError(f"{what} is missing or is not an array. The episode holds: {listing(episode)}.")
            check_numeric(episode[key], what)
            shape = episode[key].shape
            rows = episode["observations"].shape[0]
            expected = (rows, *first[key.removeprefix("next_")].shape[1:])
            if not rows:
                raise InputError(f"{what} is empty.")
            if shape != expected:
                raise InputError(f"{what} has shape {shape}, where {expected} matches the other arrays.")
        return rows

    def _read(self, index: int, key: str) -> np.ndarray:
        return self.episodes[index][key].read(self.file)

    def _preferences(self, episodes: np.ndarray | range) -> np.ndarray | None:
        if "preference" not in self.keys:
            return None
        found = []
        for index in episodes:
            values = self._read(index, "preference")
            what = f"{self.path}: preference"
            check_values(values, what, _within(index))
            found.append(per_episode(values.reshape(len(values), -1), np.array([0, len(values)]), what, _within(index)))
        return np.concatenate(found)

    @property
    def preferences(self) -> np.ndarray | None:
        return self._preferences(range(len(self.episodes)))

    def _join(self, key: str, episodes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        dtype = np.result_type(*{self.episodes[index][key].dtype for index in episodes})
        joined = np.empty((starts[-1], *self.episodes[0][key].shape[1:]), dtype)
        for index, start, stop in zip(episodes, starts, starts[1:], strict=False):
            joined[start:stop] = self._read(index, key)
        return joined

    def _extras(
        self, episodes: np.ndarray, starts: np.ndarray, observations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = []
        extras = []
        for index, start, stop in zip(episodes, starts, starts[1:], strict=False):
            following = self._read(index, "next_observations")
            own_rows, extra = separate_extras(observations[start:stop], following, np.array([0, stop - start]))
            rows.append(start + own_rows)
            extras.append(extra)
        return np.concatenate(rows), np.concatenate(extras)

    def _last_flags(self, key: str, episodes: np.ndarray, starts: np.ndarray, locate: Locator) -> np.ndarray:
        flags = as_flags(self._join(key, episodes, starts), f"{self.path}: {key}", locate)
        if len(early := np.setdiff1d(np.flatnonzero(flags), starts[1:] - 1)):
            raise InputError(f"{self.path}: {key} is true in {locate(int(early[0]))}, before the episode's last row.")
        return flags[starts[1:] - 1]

    def select(self, episodes: np.ndarray) -> Dataset:
        starts = starts_of(self.lengths[episodes])

        def locate(row: int) -> str:
            position = np.searchsorted(starts, row, side="right") - 1
            return _within(episodes[position])(row - starts[position])

        observations = self._join("observations", episodes, starts)
        terminated = self._last_flags("terminals", episodes, starts, locate)
        if "timeouts" in self.keys:
            terminated &= ~self._last_flags("timeouts", episodes, starts, locate)
        dataset = assemble(
            str(self.path),
            self.settings,
            locate,
            observations=observations,
            actions=self._join("actions", episodes, starts),
            rewards=self._join("raw_rewards", episodes, starts),
            starts=starts,
            extras=self._extras(episodes, starts, observations) if "next_observations" in self.keys else None,
            terminated=terminated,
            episode_ids=episodes,
            preferences=self._preferences(episodes),
            reading={"format": "D4MORL pickle", "keys": listing(self.keys)},
        )
        dataset = self._identify(dataset)
        return dataset if "timeouts" in self.keys else self._tell_timeouts(dataset)

    def _identify(self, dataset: Dataset) -> Dataset:
        """Take the task from an official file name, or else from --env_name."""
        named = d4morl.FILE_NAME.search(self.path.name)
        robot, quality, spread = named.groups() if named else (self.settings.env_name, None, None)
        if (robot := d4morl.robot_name(robot)) is None:
            return dataset
        dataset = dataset.replace(task=dataset.task.replace(preference_dist=spread))
        return adopt(dataset, d4morl.d4morl_task(robot, quality))

    def _tell_timeouts(self, dataset: Dataset) -> Dataset:
        """D4MORL flags every episode's last row. One at the time limit is a real end only if the robot fell there."""
        horizon = self.settings.horizon or d4morl.HORIZON
        longest = int(self.lengths.max())
        if longest > horizon:
            raise InputError(
                f"{self.path} has an episode of {longest} steps, past the time limit of {horizon}. The file does not "
                "tell time-outs from real ends, so give its time limit with --horizon."
            )
        real = dataset.lengths < horizon
        robot = d4morl.robot_name(dataset.task.env_name)
        if robot and "next_observations" in self.keys:
            real |= ~d4morl.ROBOTS[robot].healthy(dataset.next_observations(dataset.last_rows))
        if longest < horizon and not self.settings.horizon and (dataset.lengths == longest).sum() > 1:
            dataset = dataset.warn(
                f"No episode reaches D4MORL's time limit of {horizon} steps, so each flagged end counts as a real one. "
                f"If episodes were cut off after {longest} steps, pass --horizon {longest}."
            )
        return dataset.replace(terminated=dataset.terminated & real)


def _within(episode: int) -> Locator:
    return lambda row: f"episode {episode}, row {row}"
