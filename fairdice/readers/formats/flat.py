"""Flat arrays with episodes end to end: from .npz, from HDF5 as D4RL writes it, or from memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.config.data import ReadSettings
from fairdice.data.checks import as_flags, check_numeric, check_values, per_episode
from fairdice.data.dataset import Dataset, device_row_bytes, rows_of, starts_of
from fairdice.data.labels import is_missing
from fairdice.data.parts import Part, join_parts, parts_of
from fairdice.readers.assembly import assemble, levels_of, separate_extras
from fairdice.readers.formats.layouts import (
    BOUNDARIES,
    marked_ends,
    our_keys,
    padding_warnings,
    refuse_other_shapes,
    refuse_padding,
)

REQUIRED = ("observations", "actions", "rewards")
KEYS = (*REQUIRED, "terminals", "timeouts", "next_observations", "preferences", "sensitive")
OBSERVATIONS = ("observations", "next_observations")
LABELLED = ("actions", "sensitive")


def cut_at_horizon(ends: np.ndarray, horizon: int) -> np.ndarray:
    """Episode starts, where an episode stops at a flagged row or after `horizon` rows."""
    starts = np.unique(np.concatenate([[0], np.flatnonzero(ends) + 1, [len(ends)]]))
    cuts = [np.arange(starts[long], starts[long + 1], horizon) for long in np.flatnonzero(np.diff(starts) > horizon)]
    return np.unique(np.concatenate([starts, *cuts]))


class FlatSource:
    """`arrays` need only a shape, a dtype and slicing, so rows that a filter drops are never read."""

    def __init__(self, arrays: Mapping[str, Any], name: str, kind: str, settings: ReadSettings) -> None:
        self.name = name
        self.settings = settings
        spelled = {key: own for key, own in our_keys(list(arrays)).items() if key in (*KEYS, *BOUNDARIES)}
        self.arrays = {key: arrays[own] for key, own in spelled.items() if key in KEYS}
        self.parts = self._join_parts()
        boundaries = {key: arrays[own] for key, own in spelled.items() if key in BOUNDARIES}
        self._check_shapes(list(arrays), boundaries)
        rows = len(self.arrays["observations"])
        refuse_padding(arrays, rows, name)
        self.reading = {"format": kind, "keys": listing(spelled.values(), 20)}
        if unused := [key for key in arrays if key not in spelled.values()]:
            self.reading["unused"] = listing(unused, 30)
        self.terminals = self._flags("terminals")
        timeouts = self._flags("timeouts")
        marked = {key: marked_ends(key, np.asarray(own[:]), rows, name) for key, own in boundaries.items()}
        # Other marks that agree with `terminals` tell nothing of time-outs.
        stops = np.any([self.terminals, *marked.values()], axis=0)
        if "terminals" not in self.arrays and "dones" in marked:
            self.terminals = marked["dones"] & ~timeouts
        self._knows_timeouts = "timeouts" in self.arrays or (stops & ~self.terminals)[:-1].any()
        self.warnings: tuple[str, ...] = ()
        self.starts = self._find_starts(stops | timeouts)
        self.lengths = np.diff(self.starts)
        self.row_bytes = device_row_bytes(*(self.arrays[key] for key in REQUIRED))
        self.preferences = self._episode_values("preferences")

    def _join_parts(self) -> tuple[Part, ...]:
        """Observations under several keys become one array."""
        if not isinstance(self.arrays.get("observations"), Mapping):
            return ()
        if not (parts := tuple(parts_of(self.arrays["observations"]))):
            raise InputError(f"{self.name} is empty: observations has no keys.")
        for key in self.arrays.keys() & set(OBSERVATIONS):
            self.arrays[key] = join_parts(parts, self.arrays[key])
        return parts

    def _check_shapes(self, present: list[str], boundaries: Mapping[str, np.ndarray]) -> None:
        if lacking := [key for key in REQUIRED if key not in self.arrays]:
            raise InputError(
                f"{self.name} lacks {listing(lacking)}. It holds: {listing(present, 20) or 'nothing'}. Each key needs "
                "one array, with all episodes end to end."
            )
        observations = self.arrays["observations"]
        if not observations.shape or not observations.shape[0]:
            raise InputError(f"{self.name} is empty: observations has no rows.")
        refuse_other_shapes(self.arrays | dict(boundaries), self.name)
        for key, array in self.arrays.items():
            if key not in LABELLED:
                check_numeric(array, f"{self.name}: {key}")
            if (rows := array.shape[0] if array.shape else 0) != len(observations):
                turned = " Steps go on the first axis: transpose it." * (len(observations) in array.shape)
                raise InputError(
                    f"{self.name}: {key} has {rows} rows, but observations has {len(observations)}.{turned}"
                )
            if key == "next_observations" and array.shape != observations.shape:
                raise InputError(f"{self.name}: {key} has shape {array.shape}, but observations {observations.shape}.")

    def _flags(self, key: str) -> np.ndarray:
        if key not in self.arrays:
            return np.zeros(len(self.arrays["observations"]), bool)
        return as_flags(self.arrays[key][:], f"{self.name}: {key}", "row {}".format)

    def _find_starts(self, ends: np.ndarray) -> np.ndarray:
        horizon = self.settings.horizon
        if not ends.any() and not horizon:
            raise InputError(
                f"{self.name} marks no episode boundaries. Set `terminals` (a real end) or `timeouts` (cut off) on the "
                "last row of each episode, or pass --horizon N if episodes are cut off after N steps."
            )
        if not (self._knows_timeouts or horizon or ends.all()):
            self.warnings += (
                "The log has no `timeouts`, so only `terminals` end episodes, and each counts as a real end. "
                "If episodes were also cut off after N steps, pass --horizon N.",
            )
        starts = cut_at_horizon(ends, horizon or len(ends))
        if horizon and not self._knows_timeouts:
            self.terminals[starts[1:][np.diff(starts) == horizon] - 1] = False
        return starts

    def _episode_values(self, key: str) -> np.ndarray | None:
        if key not in self.arrays:
            return None
        values = np.asarray(self.arrays[key][:])
        if values.dtype == object and any(missing := [is_missing(value) for value in values.flat]):
            raise InputError(
                f"{self.name}: {key} is missing in row {missing.index(True) * len(values) // values.size}."
            )
        if values.dtype.kind == "f":
            check_values(values, f"{self.name}: {key}", "row {}".format)
        return per_episode(values.reshape(len(values), -1), self.starts, f"{self.name}: {key}", "row {}".format)

    def _take(self, key: str, episodes: np.ndarray) -> np.ndarray:
        array = self.arrays[key]
        runs = np.split(episodes, np.flatnonzero(np.diff(episodes) != 1) + 1)
        parts = [array[self.starts[run[0]] : self.starts[run[-1] + 1]] for run in runs]
        # Joining also copies, so later changes to the caller's arrays or file cannot reach the dataset.
        return np.concatenate(parts)

    def select(self, episodes: np.ndarray) -> Dataset:
        starts = starts_of(self.lengths[episodes])
        observations = self._take("observations", episodes)
        extras = None
        if "next_observations" in self.arrays:
            extras = separate_extras(observations, self._take("next_observations", episodes), starts)
        dataset = assemble(
            self.name,
            self.settings,
            lambda row: f"row {rows_of(self.starts, episodes)[row]}",
            observations=observations,
            actions=self._take("actions", episodes),
            rewards=self._take("rewards", episodes),
            starts=starts,
            extras=extras,
            terminated=self.terminals[self.starts[episodes + 1] - 1],
            episode_ids=episodes,
            preferences=None if self.preferences is None else self.preferences[episodes],
            reading=self.reading,
            warnings=self.warnings,
        )
        dataset = dataset.warn(*padding_warnings(dataset.observations, dataset.rewards, starts))
        dataset = dataset.replace(task=dataset.task.replace(parts=self.parts))
        if (sensitive := self._episode_values("sensitive")) is None:
            return dataset
        levels, codes = zip(*(levels_of(c, f"z{i + 1}") for i, c in enumerate(sensitive[episodes].T)), strict=True)
        return dataset.replace(task=dataset.task.replace(sensitive=levels), groups=np.stack(codes, axis=1))
