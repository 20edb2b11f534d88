"""Two signs that a behaviour mode will fail, which do not rest on the dynamics model foreseeing it.

They are the disagreement of its ensemble (Brantley et al., 2020), and the returns of its nearest neighbours among the
logged episodes (Stone, 1977).
"""

import jax
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import read_rows
from fairdice.learners.auto.select.rollouts import Rollouts

_COMPARED_EPISODES = 1000
_COMPARED_STEPS = 16


def disagreement_forfeit(spreads: np.ndarray, usual: float, config: AutoConfig) -> np.ndarray:
    """The share of its returns that each mode loses: 1 - x^-penalty, where it has x times the `usual` disagreement."""
    excess = np.log(np.maximum(spreads / max(usual, config.min_disagreement), 1))
    return -np.expm1(-config.disagreement_penalty * excess)


def neighbour_count(episodes: int, config: AutoConfig) -> int:
    """How many of a log's episodes are taken to speak for one mode."""
    return max(1, min(episodes // config.neighbour_episodes, config.neighbour_episodes))


def neighbour_returns(rollouts: Rollouts, modes: np.ndarray, own: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """(modes, neighbours, K) of the `logged` returns: those of the episodes that acted most like each mode.

    A mode's `own` episode is left out, because it may have been picked for its luck. Episodes may be followed for
    unequal times, so each mode's are scaled to the log's mean time.
    """
    starts = np.asarray(rollouts.store.episode_starts)
    count = min(len(logged), _COMPARED_EPISODES)
    episodes = np.linspace(0, len(logged) - 1, count).round().astype(int)
    offsets = np.outer(np.diff(starts)[episodes], (np.arange(_COMPARED_STEPS) + 0.5) / _COMPARED_STEPS).astype(int)
    batch = read_rows(rollouts.store, jax.device_put((starts[episodes, None] + offsets).ravel()))
    taken = jax.device_get(batch.action)
    # In blocks that stay in cache.
    blocks = jax.device_put(np.split(jax.device_get(batch.observation), _COMPARED_STEPS))
    nearest = []
    for mode, episode in zip(modes, own, strict=True):
        in_mode = jax.device_put(np.full(count, mode))
        actions = np.concatenate(jax.device_get([rollouts.ensemble.act(block, in_mode)[0] for block in blocks]))
        gaps = np.linalg.norm(np.clip(actions, -1, 1) - taken, axis=1)
        distances = np.where(episodes == episode, np.inf, np.median(gaps.reshape(offsets.shape), axis=1))
        nearest.append(episodes[np.argsort(distances, kind="stable")[: neighbour_count(count, rollouts.config)]])
    neighbours = np.array(nearest)
    return logged[neighbours] * (rollouts.followed.mean() / rollouts.followed[neighbours].mean(axis=1))[:, None, None]


def penalised_returns(
    rollouts: Rollouts, modes: np.ndarray, own: np.ndarray | None, logged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(modes, n, K) returns of one round, and their (n,) weights.

    Rollouts run at many levels of noise, so that of two equally good modes the sturdier wins.
    The first round has every mode. It sets the usual disagreement, and has no `own` episodes, since finding the
    neighbours of all would take too long.
    """
    config = rollouts.config
    least_noise, most_noise = config.rollout_noise
    noise = np.geomspace(least_noise, most_noise, max(2, config.selection_rollouts // len(modes)))
    played = rollouts.play_apart(modes, noise) if config.plays_apart else rollouts.play(modes, noise)
    returns = played.returns
    spreads = played.spreads.mean(axis=1)
    weights = noise**-config.rollout_noise_decay / np.sum(noise**-config.rollout_noise_decay)
    if own is None:
        rollouts.usual_spread = float(np.median(spreads))
    elif share := config.neighbour_weight:
        neighbours = neighbour_returns(rollouts, modes, own, logged)
        returns = np.concatenate([returns, neighbours], axis=1)
        weights = np.append((1 - share) * weights, np.full(neighbours.shape[1], share / neighbours.shape[1]))
    forfeit = disagreement_forfeit(spreads, rollouts.usual_spread, config)
    return returns - forfeit[:, None, None] * np.abs(returns), weights
