"""A log as a table of flat states on the host, for regressions."""

from typing import NamedTuple

import jax
import numpy as np

from fairdice.data.dataset import starts_of
from fairdice.data.store import Store
from fairdice.models.directions import main_directions

_MOST_COLUMNS = 400
_COMPONENTS = 96
_FEWEST_EPISODES = 20
_SHORTEST_PIECE = 20
_MOST_CELLS = 3 * 10**7
_CELLS_AT_ONCE = 2**22
_FITTED_CELLS = 6 * 10**7


class Table(NamedTuple):
    """The complete rows of some episodes, in order. Images and very wide states become their principal components."""

    rows: np.ndarray  # (N,) in the store
    x: np.ndarray  # (N, D)
    next_x: np.ndarray
    action: np.ndarray
    reward: np.ndarray  # (N, K) in float32
    terminal: np.ndarray
    episode: np.ndarray  # (N,) from 0 in this table
    starts: np.ndarray  # (E + 1,)
    long: bool
    """Whether the log's episodes are, so that effects can build up in them."""
    planned: np.ndarray | None = None
    """(N, A) the part of each discrete action's one reward that is known without regression."""


def read_table(store: Store, most_rows: int) -> Table:
    """Of a larger log, random episodes, cut short if too few would fit.

    A few long episodes are cut into pieces, so that some can be held out.
    """
    rng = np.random.default_rng(0)
    size = int(np.prod(store.observation_shape))
    complete = np.asarray(store.complete_rows)
    read = jax.jit(Store.rows)
    most_rows = min(
        most_rows, _MOST_CELLS // max(size if size <= _MOST_COLUMNS else _COMPONENTS, store.task.actions.size)
    )
    starts = np.unique(np.searchsorted(complete, np.asarray(store.episode_starts)))
    if len(starts) <= _FEWEST_EPISODES and len(complete) >= _FEWEST_EPISODES * _SHORTEST_PIECE and not store.within:
        starts = np.union1d(starts, np.linspace(0, len(complete), 2 * _FEWEST_EPISODES + 1).astype(int))
    lengths = np.diff(starts)
    order = rng.permutation(len(starts) - 1)
    lengths = (
        lengths if len(complete) <= most_rows else np.minimum(lengths, most_rows // min(_FEWEST_EPISODES, len(order)))
    )
    chosen = np.sort(order[np.cumsum(lengths[order]) <= most_rows])
    own = starts_of(lengths[chosen])
    rows = complete[np.repeat(starts[chosen] - own[:-1], lengths[chosen]) + np.arange(own[-1])]
    shift = np.zeros(size)
    basis = None
    if size > _MOST_COLUMNS:
        sample = np.asarray(read(store, rng.permutation(rows)[: _FITTED_CELLS // size]).observation).reshape(-1, size)
        shift, basis = main_directions(sample, _COMPONENTS, 1e-6, standardise=False)
        basis = basis.astype(np.float32)

    def flat(observation: np.ndarray) -> np.ndarray:
        x = observation.reshape(len(observation), -1)
        return (x if basis is None else (x - shift) @ basis).astype(np.float64)

    parts = []
    width = min(len(rows), max(1, _CELLS_AT_ONCE // size))
    for first in range(0, len(rows), width):
        batch = jax.device_get(read(store, np.resize(rows[first : first + width], width)))
        parts.append(
            (flat(batch.observation), flat(batch.next_observation), batch.action, batch.reward, batch.terminal)
        )
    x, next_x, action, reward, terminal = (np.concatenate(part)[: len(rows)] for part in zip(*parts, strict=True))
    episode = np.repeat(np.arange(len(chosen)), lengths[chosen])
    return Table(rows, x, next_x, action, reward, terminal, episode, own, store.long_episodes)
