"""Model rollouts (Janner et al., 2019) of behaviour modes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.base.progress import listening, tracked
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.maths.arrays import Array
from fairdice.models.dynamics import Dynamics
from fairdice.models.rollouts import Choose, Position, horizons, roll_out

_PROBES = 16
_BLOCK = 128  # episodes at once: all rounds then share one compiled program, whose arrays stay in cache

Act = jax.tree_util.Partial
"""From (n, D) observations and (n,) modes, the ensemble's (n, A) actions and (n,) spreads among its members."""


class Played(NamedTuple):
    returns: np.ndarray  # (modes, episodes, K)
    out_of_support: np.ndarray  # (modes,) the share of those episodes that left the log's range
    spreads: np.ndarray  # (modes,) the mean along them


@jax.jit
def _first_observations(store: Store) -> jax.Array:
    return store.first_observations(jnp.arange(len(store.terminated)))


def _in_modes(act: Act, modes: Array, position: Position) -> tuple[None, Array, Array]:
    actions, spreads = act(position.observation, modes)
    return None, actions, spreads


class Rollouts:
    def __init__(self, model: Dynamics, act: Act, store: Store, config: AutoConfig, rng: np.random.Generator) -> None:
        self.model = model
        self.act = act
        self.store = store
        self.config = config
        self.rng = rng
        self.noise_scale = 1.0 if config.rollout_noise_scale is None else config.rollout_noise_scale
        self.usual_spread = 0.0
        self._firsts = jax.device_get(_first_observations(store))
        self.followed = horizons(np.diff(np.asarray(store.episode_starts)), np.asarray(store.terminated), rng)

    def play(self, modes: np.ndarray, noise: np.ndarray) -> Played:
        """An episode of each mode at each level of `noise`, with common random numbers."""
        drawn = self.rng.integers(len(self.followed), size=len(noise))
        seed = int(self.rng.integers(2**32))
        count = len(modes) * len(noise)
        size = max(_BLOCK, len(noise))
        blocks = np.resize(np.arange(count), (-(-count // size), size))
        parts = []
        for block in tracked("model rollouts", list(blocks)):
            mode, level = np.divmod(block, len(noise))
            parts.append(self._play_block(modes[mode], drawn[level], noise[level], level, seed))
        returns, exits, spreads = (
            np.concatenate(own)[:count].reshape(len(modes), len(noise), -1) for own in zip(*parts, strict=True)
        )
        return Played(returns, exits.mean(axis=(1, 2)), spreads.mean(axis=(1, 2)))

    def _play_block(
        self, modes: np.ndarray, episodes: np.ndarray, noise: np.ndarray, stream: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Played`, for each row. It starts where one of the logged `episodes` did."""
        choose = Choose(_in_modes, self.act, modes)
        firsts = self._firsts[episodes]
        steps = self.followed[episodes]
        with listening(lambda name, share: None):
            found = roll_out(self.model, self.store, choose, firsts, steps, self.noise_scale * noise, seed, stream)
        played = found.lengths - found.lost
        spreads = np.sum(found.notes * (np.arange(len(found.notes))[:, None] < played), axis=0) / played
        return found.returns, found.out_of_support, spreads

    def calibrate_noise(self, modes: np.ndarray) -> None:
        """Halve the noise while the best `modes` often leave the log's range. The episodes they copy never do."""
        config = self.config
        probes = np.full(_PROBES, config.rollout_noise[0])
        while self.noise_scale > config.min_noise_scale:
            if self.play(modes, probes).out_of_support.mean() <= config.tolerated_exits:
                return
            self.noise_scale /= 2
