"""Two signs that a style will fail, which do not rest on the simulator foreseeing it."""

import jax
import numpy as np

from fairdice.data.store import Store
from fairdice.learners.auto.select.trials import Act

_KIN = 10
_COMPARED_EPISODES = 1000
_COMPARED_STEPS = 16
_LEAST_SPREAD = 0.003  # of actions in [-1, 1]; members this close agree


def doubtfulness(spreads: np.ndarray, usual: float) -> np.ndarray:
    """By how many factors of e the members disagree more than is `usual`. Agreeing better than that earns nothing."""
    return np.log(np.maximum(spreads / max(usual, _LEAST_SPREAD), 1))


def kin_count(episodes: int) -> int:
    """How many of a log's episodes are taken to speak for one style."""
    return max(1, min(episodes // _KIN, _KIN))


def kin_returns(
    act: Act, styles: np.ndarray, own: np.ndarray, store: Store, logged: np.ndarray, followed: np.ndarray
) -> np.ndarray:
    """(styles, kin, K) of the `logged` returns: those of the episodes that acted most like each style.

    A style's `own` episode is left out, because it may have been picked for its luck. Episodes may be `followed` for
    unequal times, so each style's are scaled to the log's mean time.
    """
    starts = np.asarray(store.episode_starts)
    count = min(len(logged), _COMPARED_EPISODES)
    episodes = np.linspace(0, len(logged) - 1, count).round().astype(int)
    offsets = np.outer(np.diff(starts)[episodes], (np.arange(_COMPARED_STEPS) + 0.5) / _COMPARED_STEPS).astype(int)
    batch = store.rows(jax.device_put((starts[episodes, None] + offsets).ravel()))
    kin = []
    actions = np.asarray(batch.action)
    for style, episode in zip(styles, own, strict=True):
        gaps = np.linalg.norm(np.clip(act(batch.observation, np.full(offsets.size, style))[0], -1, 1) - actions, axis=1)
        distances = np.where(episodes == episode, np.inf, np.median(gaps.reshape(offsets.shape), axis=1))
        kin.append(episodes[np.argsort(distances, kind="stable")[: kin_count(count)]])
    return logged[np.array(kin)] * (followed.mean() / followed[np.array(kin)].mean(axis=1))[:, None, None]
