"""A log's transitions on the host, with flat states, for regressions."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from fairdice.data.dataset import starts_of
from fairdice.data.store import Store, read_rows
from fairdice.models.directions import main_directions
from fairdice.models.features import Regressor
from fairdice.models.fitting import HELD_SHARE, fold_positions

MOST_COLUMNS = 400
_FEWEST_EPISODES = 20
_SHORTEST_PIECE = 20
_MOST_CELLS = 3 * 10**7
_CELLS_AT_ONCE = 2**22
_FITTED_CELLS = 6 * 10**7


class Transitions(NamedTuple):
    """The complete rows of some episodes, in order. Images and very wide states become their principal components."""

    rows: np.ndarray  # (N,) in the store
    x: np.ndarray  # (N, D)
    next_x: np.ndarray
    action: np.ndarray
    reward: np.ndarray  # (N, K) in float32
    terminal: np.ndarray
    episode: np.ndarray  # (N,) from 0 among these episodes
    unit: np.ndarray
    """(N,) its cluster, or else its episode. No fold that judges a beta splits one."""
    starts: np.ndarray  # (E + 1,)
    choices: int
    """How many discrete actions there are. 0 for continuous ones."""
    long: bool
    """Whether the log's episodes are, so that effects can build up in them."""
    shaped: np.ndarray | None = None
    """(N, A) the part of each discrete action's one reward that is known without regression."""
    reward_model: Regressor | None = None
    """The expected rewards that it comes from."""
    carried: float = 1.0
    """The share that both count of what a reward foretells of later ones."""

    def folds(self, seed: int) -> np.ndarray:
        """(N,) of whole units. The first is what every fit to this log holds out."""
        return (fold_positions(self.unit, seed) / HELD_SHARE).astype(int)


def read_transitions(store: Store, most_rows: int, components: int) -> Transitions:
    size = int(np.prod(store.observation_shape))
    actions = store.task.actions
    columns = size if size <= MOST_COLUMNS else components
    rng = np.random.default_rng(0)
    rows, starts = _choose_rows(store, min(most_rows, _MOST_CELLS // max(columns, actions.size)), rng)
    flat = _flattening(store, rng.permutation(rows), components)
    parts = []
    width = min(len(rows), max(1, _CELLS_AT_ONCE // size))
    for first in range(0, len(rows), width):
        batch = jax.device_get(read_rows(store, np.resize(rows[first : first + width], width)))
        parts.append(
            (flat(batch.observation), flat(batch.next_observation), batch.action, batch.reward, batch.terminal)
        )
    x, next_x, action, reward, terminal = (np.concatenate(part)[: len(rows)] for part in zip(*parts, strict=True))
    episode = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    unit = episode if store.clusters is None else np.asarray(store.clusters)[np.asarray(store.episode_of)[rows]]
    choices = actions.size if actions.discrete else 0
    return Transitions(rows, x, next_x, action, reward, terminal, episode, unit, starts, choices, store.long_episodes)


def _choose_rows(store: Store, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and where their episodes start. Of a larger log, random episodes, cut short if too few would fit.

    A few long episodes are cut into pieces, so that some can be held out.
    """
    complete = np.asarray(store.complete_rows)
    starts = np.unique(np.searchsorted(complete, np.asarray(store.episode_starts)))
    if len(starts) <= _FEWEST_EPISODES and len(complete) >= _FEWEST_EPISODES * _SHORTEST_PIECE and not store.within:
        starts = np.union1d(starts, np.linspace(0, len(complete), 2 * _FEWEST_EPISODES + 1).astype(int))
    lengths = np.diff(starts)
    order = rng.permutation(len(lengths))
    if len(complete) > most:
        lengths = np.minimum(lengths, most // min(_FEWEST_EPISODES, len(order)))
    chosen = np.sort(order[np.cumsum(lengths[order]) <= most])
    own = starts_of(lengths[chosen])
    return complete[np.repeat(starts[chosen] - own[:-1], lengths[chosen]) + np.arange(own[-1])], own


def _flattening(store: Store, shuffled_rows: np.ndarray, components: int) -> Callable[[np.ndarray], np.ndarray]:
    """From observations to (n, D) in float64."""
    size = int(np.prod(store.observation_shape))
    if size <= MOST_COLUMNS:
        return lambda observation: observation.reshape(-1, size).astype(np.float64)
    sample = np.asarray(read_rows(store, shuffled_rows[: _FITTED_CELLS // size]).observation).reshape(-1, size)
    shift, basis = main_directions(sample, components, 1e-6, standardise=False)
    basis = basis.astype(np.float32)
    return lambda observation: ((observation.reshape(-1, size) - shift) @ basis).astype(np.float64)
