"""Recognising a policy's training episodes in a log."""

import zlib

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.task import tidy_label


def episode_marks(dataset: Dataset) -> np.ndarray:
    """(E, 2) hashes: of each episode's length, first state and returns; and of its id."""
    firsts = dataset.observations[dataset.episode_starts[:-1]].reshape(dataset.episodes, -1)[:, :256]
    facts = np.hstack([dataset.lengths[:, None], np.nan_to_num(firsts), dataset.returns()]).astype(np.float32) + 0.0
    ids = (str(tidy_label(id)).encode() for id in dataset.episode_ids.tolist())
    return np.array([(zlib.crc32(row), zlib.crc32(id)) for row, id in zip(facts, ids, strict=True)], np.uint32)


def unseen_episodes(dataset: Dataset, seen: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """Which episodes to score a policy on, and a warning if it was trained on some of those.

    Episodes are left out only where the log holds the whole training data. Elsewhere a match may be chance, as short
    episodes in a small world repeat, and leaving those out would bias the score.
    """
    everyone = np.ones(dataset.episodes, bool)
    if seen is None:
        return everyone, []
    marks = episode_marks(dataset)
    own, trained = (np.ascontiguousarray(pairs).view(np.uint64)[:, 0] for pairs in (marks, seen))
    if np.isin(trained, own).all() and (fresh := ~np.isin(own, trained)).sum() > 1:
        return fresh, []
    if not (count := np.isin(marks[:, 0], seen[:, 0]).sum()):
        return everyone, []
    return everyone, [
        f"{count:,} of the {dataset.episodes:,} scored episodes are the policy's training data, or equal to it, so "
        "these scores flatter the policy. Train with --holdout 0.2, or score another log."
    ]
