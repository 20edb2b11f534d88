"""HDF5 files as D4RL writes them, and their conversion to two objectives."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import Dataset
from fairdice.data.parts import parts_of
from fairdice.readers.formats.flat import KEYS, OBSERVATIONS, FlatSource, cut_at_horizon
from fairdice.readers.formats.layouts import ALIASES, BOUNDARIES
from fairdice.readers.formats.npz import MOST_COMPRESSION, check_unpacked, most_unpacked

D4RL_HORIZON = 1000
D4RL_TASKS = {
    # robot: (environment, seconds per step)
    "hopper": ("D4RL-Hopper-v0", 0.008),
    "walker2d": ("D4RL-Walker2d-v0", 0.008),
    "halfcheetah": ("D4RL-HalfCheetah-v0", 0.05),
    "ant": ("D4RL-Ant-v0", 0.05),
}
_ALWAYS_AFFORDABLE = 2**26


def speed_and_energy(speed: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The two objectives of a D4RL locomotion task, (n, 2)."""
    return np.stack([speed + 1, 5 - np.sum(actions**2, axis=1)], axis=1)


def open_hdf5(file: h5py.File, path: Path, settings: ReadSettings) -> FlatSource:
    arrays: dict[str, Any] = dict(file)
    if "infos/qpos" in file and settings.d4rl_objectives:
        arrays["infos/qpos"] = file["infos/qpos"]
    unpacked = 0
    for key in sorted(arrays.keys() & {*KEYS, *ALIASES, *BOUNDARIES, "infos/qpos"}):
        if isinstance(arrays[key], h5py.Group) and ALIASES.get(key, key) not in OBSERVATIONS:
            if key in KEYS:
                raise InputError(f"{path}: {key} is a group, where an array is expected.")
            del arrays[key]
            continue
        for part in parts_of(arrays[key]):
            array: h5py.Dataset = part.take(arrays[key])
            if array.nbytes > max(path.stat().st_size * MOST_COMPRESSION, _ALWAYS_AFFORDABLE):
                raise InputError(f"{path}: {key} claims shape {array.shape}, which is more than the file holds.")
            unpacked += array.nbytes
    check_unpacked(path, unpacked, most_unpacked(path, settings.memory_gb))
    if settings.d4rl_objectives:
        return _D4rlSource(arrays, str(path), settings)
    return FlatSource(arrays, str(path), "HDF5", settings)


class _D4rlSource(FlatSource):
    """The file's own reward replaced by speed and energy, as FairDICE's conversion does."""

    def __init__(self, arrays: dict[str, Any], name: str, settings: ReadSettings) -> None:
        super().__init__(arrays, name, "HDF5 (D4RL, speed and energy)", settings)
        if "infos/qpos" not in arrays or arrays["infos/qpos"].shape[:-1] != (self.starts[-1],):
            raise InputError(
                f"{name} needs infos/qpos with a row for each step to give speeds. D4RL's v2 files have it."
            )
        self.env_name, seconds = D4RL_TASKS[str(settings.d4rl_objectives)]
        speed = np.append(np.diff(arrays["infos/qpos"][:, 0]) / seconds, 0)
        # No position follows an episode's last row, so it repeats the speed before it.
        last = self.starts[1:] - 1
        speed[last] = np.where(self.lengths > 1, speed[last - 1], 0)
        self.arrays["rewards"] = speed_and_energy(speed, self.arrays["actions"][:])
        if not (self.terminals[-1] or self._flags("timeouts")[-1] or self.lengths[-1] == D4RL_HORIZON):
            self.warnings += (f"The last {self.lengths[-1]} rows are an unfinished episode, and were dropped.",)
            self.starts = self.starts[:-1]
            self.lengths = self.lengths[:-1]
        if not len(self.lengths):
            raise InputError(f"{name} holds no finished episode.")
        returns = np.add.reduceat(self.arrays["rewards"][: self.starts[-1]], self.starts[:-1], dtype=np.float64)
        self.preferences = returns / np.abs(returns).sum(axis=1, keepdims=True)

    def _find_starts(self, ends: np.ndarray) -> np.ndarray:
        return cut_at_horizon(ends, D4RL_HORIZON)

    def select(self, episodes: np.ndarray) -> Dataset:
        dataset = super().select(episodes)
        task = dataset.task.replace(objectives=("speed", "energy"), env_name=f"fairdice/{self.env_name}")
        return dataset.replace(task=task)
