"""Recognising a policy's training episodes in a log."""

import itertools
import zlib

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.task import tidy_label

_ENTRIES = 256  # of an observation
_ROWS_AT_ONCE = 10_000
_ROUGH = 128  # parts of a number that count, so about two digits
_CLEARLY = 4.0  # standard deviations of a count


def episode_marks(dataset: Dataset) -> np.ndarray:
    """(E, 4) hashes: of each episode's length, first state and returns; its id; all its steps; and how it begins.

    Policies of format 1 have only the first two.
    """
    states = dataset.observations.reshape(len(dataset), -1)[:, :_ENTRIES]
    outline = np.hstack(
        [dataset.lengths[:, None], np.nan_to_num(states[dataset.episode_starts[:-1]]), dataset.returns()]
    )
    actions = dataset.actions.reshape(len(dataset), -1)
    marks = np.empty((dataset.episodes, 4), np.uint32)
    marks[:, 0] = [zlib.crc32(row) for row in outline.astype(np.float32) + 0.0]
    marks[:, 1] = [zlib.crc32(str(tidy_label(id)).encode()) for id in dataset.episode_ids.tolist()]
    for episodes in np.array_split(np.arange(dataset.episodes), min(1 + len(dataset) // _ROWS_AT_ONCE, len(marks))):
        starts = dataset.episode_starts[episodes[0] : episodes[-1] + 2]
        parts = [own[starts[0] : starts[-1]] for own in (states, actions, dataset.rewards)]
        steps = np.concatenate(parts, axis=1, dtype=np.float32)
        steps = np.ascontiguousarray(np.where(np.isnan(steps), np.inf, steps + 0.0))
        marks[episodes, 2] = [
            zlib.crc32(steps[first:end].data) for first, end in itertools.pairwise(starts - starts[0])
        ]
    firsts = dataset.episode_starts[:-1]
    opening = np.nan_to_num(states[firsts].astype(np.float32))
    largest = np.take_along_axis(opening, np.abs(opening).argmax(axis=1, keepdims=True), axis=1)  # rounding spares it
    fractions, powers = np.frexp(np.hstack([largest, actions[firsts]], dtype=np.float32))
    marks[:, 3] = [zlib.crc32(row) for row in np.ldexp(np.round(_ROUGH * fractions) / _ROUGH, powers) + 0.0]
    return marks


def unseen_episodes(dataset: Dataset, seen: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """Which episodes to score a policy on, and a warning if it was trained on some of those.

    Episodes are left out only where the log holds the whole training data. Elsewhere any one match may be chance, as
    short episodes in a small world repeat, and leaving those out would bias the score.
    """
    everyone = np.ones(dataset.episodes, bool)
    if seen is None:
        return everyone, []
    marks = episode_marks(dataset)
    whole = [0 if seen.shape[1] == 2 else 2, 1]
    own = _joined(marks[:, whole])
    trained = _joined(seen[:, whole])
    holds_all = np.isin(trained, own).all()
    if holds_all and (fresh := ~np.isin(own, trained)).sum() > 1:
        return fresh, []
    advice = "these scores flatter the policy. Train with --holdout 0.2 or --cross_fit 5, or score another log."
    total = f"of the {dataset.episodes:,} scored episodes"
    count = _with_their_ids(marks[:, whole], seen[:, whole]) or _renamed(marks[:, whole[0]], seen[:, whole[0]])
    count = len(trained) if holds_all else count
    begun = _with_their_ids(marks[:, [3, 1]], seen[:, [3, 1]]) if seen.shape[1] > 3 else 0
    if count > begun / 2:
        return everyone, [f"{count:,} {total} are the policy's training data, or equal to it, so {advice}"]
    if begun > _CLEARLY:
        return everyone, [f"{begun:,} {total} begin as in training. If they are the same records, {advice}"]
    return everyone, []


def _joined(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs).view(np.uint64)[:, 0]


def _with_their_ids(marks: np.ndarray, seen: np.ndarray) -> int:
    """How many episodes have the contents and the id of a training one, if a fresh log would show fewer."""
    count = int(np.isin(_joined(marks), _joined(seen)).sum())
    _, position, counts = np.unique(seen[:, 0], return_inverse=True, return_counts=True)
    # A fresh episode equals the training one of its id as often as the other training episodes do.
    expected = np.sum((counts[position] - 1)[np.isin(seen[:, 1], marks[:, 1])]) / max(len(seen) - 1, 1)
    return count if count > expected + (counts > 1).any() * _CLEARLY * np.sqrt(expected + 1) else 0


def _renamed(marks: np.ndarray, seen: np.ndarray) -> int:
    """The same by their contents alone."""
    contents, counts = np.unique(seen, return_counts=True)
    # By chance, an episode equals one that training shows just once at this rate (Good, 1953).
    rate = (2 * np.sum(counts == 2) + (counts > 1).any()) / len(seen)
    variance = len(marks) * rate * (1 + 2 * len(marks) / len(seen))
    if np.isin(marks, contents[counts == 1]).sum() > len(marks) * rate + _CLEARLY * np.sqrt(variance):
        return int(np.isin(marks, contents).sum())
    return 0
