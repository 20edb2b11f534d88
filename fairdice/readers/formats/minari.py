"""Minari datasets, in and out, through the minari package."""

import json
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fairdice.base.errors import InputError, require
from fairdice.base.files import atomic, read_json
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import NO_SUCCESSOR, Dataset, device_row_bytes, starts_of
from fairdice.data.spaces import describe_actions, describe_observations, flatten_observations
from fairdice.data.task import Task
from fairdice.readers.assembly import assemble
from fairdice.transforms.allowed import join_allowed, split_allowed
from fairdice.transforms.missing import fill_missing

_OURS = "fairdice"  # the metadata key for what Minari has no place for


def find_minari(name: Path) -> Path | None:
    """The `data` folder of the dataset at this path, or of the local dataset with this id."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    folders = [name / "data", name, root / name / "data"]
    if name.name in ("main_data.hdf5", "metadata.json"):
        folders.append(name.parent)
    return next((folder for folder in folders if (folder / "metadata.json").is_file()), None)


class MinariSource:
    def __init__(self, folder: Path, settings: ReadSettings) -> None:
        require("minari", "Reading a Minari dataset", "minari")
        from minari.dataset.minari_storage import MinariStorage

        self.folder = folder
        self.settings = settings
        metadata = read_json(folder / "metadata.json")
        # Without stored spaces, Minari would import and run the environment that the file names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(f"{folder} does not store its spaces. Write it again with a current Minari.")
        self.storage = MinariStorage.read(folder)
        self.ours = json.loads(metadata.get(_OURS, "{}"))
        outlines = self.storage.get_episode_metadata(range(self.storage.total_episodes))
        self.lengths = np.array([outline["total_steps"] for outline in outlines], np.int64)
        if not len(self.lengths) or not self.lengths.all():
            raise InputError(f"{folder} is empty, or has an episode without steps.")
        self.preferences = self._ours("preferences", slice(None))
        first = self._read(np.array([0]))[0]
        self.row_bytes = device_row_bytes(first["observations"], first["actions"], first["rewards"])

    def _ours(self, key: str, episodes: np.ndarray | slice) -> np.ndarray | None:
        return None if self.ours.get(key) is None else np.array(self.ours[key])[episodes]

    def _read(self, episodes: np.ndarray) -> list[dict[str, Any]]:
        found = list(self.storage.get_episodes(episodes.tolist()))
        for index, episode in zip(episodes, found, strict=True):
            episode["observations"] = flatten_observations(self.storage.observation_space, episode["observations"])
            for key in ("observations", "actions", "rewards", "terminations"):
                expected = self.lengths[index] + (key == "observations")
                if len(episode[key]) != expected:
                    raise InputError(
                        f"{self.folder}: {key} of episode {index} has {len(episode[key])} rows, not {expected}."
                    )
        return found

    def select(self, episodes: np.ndarray) -> Dataset:
        space = describe_actions(self.storage.action_space, str(self.folder))
        found = self._read(episodes)
        starts = starts_of(self.lengths[episodes])

        def locate(row: int) -> str:
            position = np.searchsorted(starts, row, side="right") - 1
            return f"episode {episodes[position]}, row {row - starts[position]}"

        ids = self._ours("episode_ids", episodes)
        dataset = assemble(
            str(self.folder),
            self.settings,
            locate,
            observations=np.concatenate([episode["observations"][:-1] for episode in found]),
            actions=np.concatenate([episode["actions"] for episode in found]),
            rewards=np.concatenate([episode["rewards"] for episode in found]),
            starts=starts,
            extras=(starts[1:] - 1, np.stack([episode["observations"][-1] for episode in found])),
            terminated=np.array([episode["terminations"][-1] for episode in found], bool),
            episode_ids=episodes if ids is None else ids,
            preferences=self._ours("preferences", episodes),
            groups=self._ours("groups", episodes),
            reading={"format": "Minari"},
        )
        actions = space.adopt(dataset.actions, dataset.task.actions, f"{self.folder}: actions")
        if self.ours:
            return dataset.replace(task=Task.from_json(self.ours["task"]), actions=actions)
        dataset = dataset.replace(
            task=dataset.task.replace(parts=describe_observations(self.storage.observation_space))
        )
        if not np.isfinite([*space.low, *space.high]).all():
            return dataset
        return dataset.replace(task=dataset.task.replace(actions=space), actions=actions)


def write_minari(dataset: Dataset, folder: Path) -> list[str]:
    """Write a dataset that `minari.load_dataset` opens. Returns warnings about what Minari cannot hold."""
    minari = require("minari", "Writing a Minari dataset", "minari")
    from gymnasium import spaces
    from minari.dataset.minari_storage import MinariStorage

    if np.isnan(dataset.rewards).any():
        raise InputError("Minari has no place for censored outcomes. Convert to the native format.")
    names = dataset.task.allowed_columns
    states, allowed = split_allowed(dataset)
    dataset = fill_missing(states)[0]
    dataset = dataset if allowed is None else join_allowed(dataset, names, allowed)
    task = dataset.task.replace(flagged=())  # the indicators are entries like any other from here on
    inner = np.setdiff1d(np.arange(len(dataset)), dataset.last_rows)
    if (dataset.successors[inner] != inner + 1).any():
        raise InputError("Minari needs each next observation to be the following row's, and in this log some are not.")
    kept = np.flatnonzero(np.add.reduceat(dataset.complete, dataset.episode_starts[:-1], dtype=np.int64))
    if not len(kept):
        raise InputError("Minari needs a next observation for every step, and no step of this log has one.")
    dtype = (
        dataset.observations.dtype
        if dataset.observations.dtype == np.uint8
        else np.result_type(dataset.observations, np.float32)
    )
    lowest, highest = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
    action_space: spaces.Space = spaces.Discrete(task.actions.size)
    if not task.actions.discrete:
        low, high = np.array([task.actions.low, task.actions.high], dataset.actions.dtype)
        action_space = spaces.Box(low, high, dtype=dataset.actions.dtype.type)
    ours = {key: getattr(dataset, key) for key in ("episode_ids", "preferences", "groups")}
    ours = {key: None if values is None else values[kept].tolist() for key, values in ours.items()}
    with atomic(folder) as partial:
        partial.mkdir()
        observation_space = spaces.Box(lowest, highest, task.observation_shape, dtype.type)
        # Only Minari's HDF5 storage keeps vector rewards, and its JPEG option would change images.
        storage = MinariStorage.new(
            partial.absolute() / "data", observation_space, action_space, data_format="hdf5", jpeg_encoding=False
        )
        storage.update_episodes(
            _buffer(minari, dataset, episode, number, dtype) for number, episode in enumerate(kept.tolist())
        )
        name = folder.name if folder.name.rpartition("-v")[2].isdigit() else f"{folder.name}-v0"
        about = json.dumps({"task": task.to_json(), **ours})
        storage.update_metadata({"dataset_id": name, "minari_version": minari.__version__, _OURS: about})
    dropped = int((~dataset.complete).sum())
    note = (
        f"{dropped:,} last step(s) have no next observation, which Minari needs. They and their rewards were left out."
    )
    unkept = [name for name in ("propensities", "clusters", "calendar") if getattr(dataset, name) is not None]
    return [note] * bool(dropped) + [
        f"Minari has no place for the log's {name}, which the native format keeps." for name in unkept
    ]


def _buffer(minari: ModuleType, dataset: Dataset, episode: int, number: int, dtype: np.dtype) -> Any:
    start, stop = dataset.episode_starts[episode : episode + 2]
    terminated = bool(dataset.terminated[episode])
    final = dataset.observations[stop - 1 : stop]
    if dataset.successors[stop - 1] != NO_SUCCESSOR:
        final = dataset.next_observations(np.array([stop - 1]))
    elif not terminated:  # after a real end no learner reads the final observation, so a repeat stands in for it
        stop -= 1
    last = np.arange(start, stop) == stop - 1
    rewards = dataset.rewards[start:stop]
    return minari.data_collector.EpisodeBuffer(
        id=number,
        observations=np.concatenate([dataset.observations[start:stop], final]).astype(dtype),
        actions=dataset.actions[start:stop].astype(np.int64)
        if dataset.task.actions.discrete
        else dataset.actions[start:stop],
        rewards=rewards[:, 0] if rewards.shape[1] == 1 else rewards,
        terminations=last & terminated,
        truncations=last & (not terminated),
    )
