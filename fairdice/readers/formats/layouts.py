"""Other ways in which people store episodes in arrays. Each is read under our keys, or refused with its cause."""

from collections.abc import Mapping

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.data.checks import as_flags

_OTHER_NAMES = {
    "observations": ("obs", "observation", "states"),
    "actions": ("action", "acts"),
    "rewards": ("reward", "rews"),
    "terminals": ("terminal", "terminations", "terminated", "is_terminal"),
    "timeouts": ("timeout", "truncations", "truncated"),
    "dones": ("done", "is_last"),
    "next_observations": ("next_obs", "next_observation", "next_states"),
    "episode_ids": ("episode_id", "episode", "episodes", "episode_index"),
    "episode_starts": ("episode_start", "is_first"),
}
BOUNDARIES = ("dones", "episode_ids", "episode_starts", "episode_ends", "episode_lengths")
"""Keys that say where episodes end, but not how."""
ALIASES = {other: key for key, others in _OTHER_NAMES.items() for other in others}
_PADDING = ("mask", "valid", "valids", "padding", "padding_mask", "filled")
_END_TO_END = "Put the episodes end to end, one step in each row, without padding, and flag each one's last row."


def our_keys(present: list[str]) -> dict[str, str]:
    """The file's own name for each of our keys. Ours go first."""
    return {ALIASES[name]: name for name in reversed(present) if name in ALIASES} | {name: name for name in present}


def refuse_other_shapes(arrays: Mapping[str, np.ndarray], name: str) -> None:
    """From shapes alone."""
    observations, actions, rewards = (arrays[key].shape for key in ("observations", "actions", "rewards"))
    flags = [arrays[key].shape for key in ("terminals", "timeouts", "dones") if key in arrays]
    stepped = len(observations) > 2 and len(actions) > 1 and len(rewards) > 1 and actions[1] > 1
    if (stepped and actions[1] == rewards[1] and observations[1] - actions[1] in (0, 1)) or any(
        len(shape) > 1 and shape[1] > 1 and shape[:2] == actions[:2] for shape in flags
    ):
        raise InputError(
            f"{name} seems to have one axis for episodes, environments or agents and another for steps: observations "
            f"has shape {observations}, actions {actions} and rewards {rewards}. {_END_TO_END} If each row is one step "
            "already, flatten its observation."
        )
    if actions and rewards[:1] == actions[:1] and 0 < observations[0] - actions[0] <= actions[0]:
        raise InputError(
            f"{name}: actions has {actions[0]} rows, but observations has {observations[0]}. If it also holds each "
            "episode's final observation, pass observations and next_observations, each with a row for every action."
        )
    pixels = arrays["observations"].dtype == np.uint8 and len(observations) == 4
    if pixels and observations[1] <= 4 and observations[2] == observations[3] > 16:
        raise InputError(
            f"{name}: observations of shape {observations} seem to be images with their channels first. Pass "
            "observations.transpose(0, 2, 3, 1)."
        )


def marked_ends(key: str, values: np.ndarray, rows: int, name: str) -> np.ndarray:
    """(rows,) true on each episode's last row, from the array under one of `BOUNDARIES`."""
    what = f"{name}: {key}"
    if key == "episode_ids":
        if values.size != rows:
            raise InputError(f"{what} must have an id for each of the {rows} rows, not shape {values.shape}.")
        values = values.reshape(-1)
        ends = np.append(values[1:] != values[:-1], True)
        if len(set(values[ends].tolist())) < ends.sum():
            raise InputError(f"{what} shows that the rows of several episodes are interleaved. {_END_TO_END}")
        return ends
    is_flags = values.size == rows and key != "episode_lengths" and np.isin(values, (0, 1)).all()
    if key == "dones" or is_flags:
        if values.size != rows:
            raise InputError(f"{what} has {len(values)} rows, but observations has {rows}.")
        flags = as_flags(values, what, "row {}".format)
        return np.append(flags[1:], True) if key == "episode_starts" else flags
    edges = np.cumsum(values) if key == "episode_lengths" else values.reshape(-1)
    if key == "episode_starts" and len(edges) and edges[0] == 0:
        edges = np.append(edges[1:][edges[1:] != rows], rows)
    if edges.dtype.kind not in "iu" or edges[-1:].tolist() != [rows] or (np.diff(edges, prepend=0) <= 0).any():
        raise InputError(f"{what} holds {listing(values.flat)}, which do not divide the {rows} rows into episodes.")
    return np.isin(np.arange(1, rows + 1), edges)


def refuse_padding(arrays: Mapping[str, np.ndarray], rows: int, name: str) -> None:
    for key in _PADDING:
        if key in arrays and getattr(arrays[key], "shape", ()) in ((rows,), (rows, 1)):
            mask = np.asarray(arrays[key][:])
            if np.isin(mask, (0, 1)).all() and mask.any() and not mask.all():
                raise InputError(f"{name}: {key} seems to mark rows that are only padding. Drop those rows, and it.")


def padding_warnings(observations: np.ndarray, rewards: np.ndarray, starts: np.ndarray) -> tuple[str, ...]:
    """An end flag that stays true through an episode's padding makes each of those rows an episode."""
    lengths = np.diff(starts)
    single = starts[:-1][lengths == 1]
    single = single[single > 0]
    if lengths.max() == 1 or not len(single):
        return ()
    states = observations[single].reshape(len(single), -1)
    still = ~states.any(axis=1) | (states == observations[single - 1].reshape(states.shape)).all(axis=1)
    if not (still & ~rewards[single].any(axis=1)).all():
        return ()
    return (
        f"All {len(single):,} episode(s) of one step have no reward, and an empty or repeated observation, first in "
        f"row {single[0]}. If those rows are padding, drop them.",
    )
