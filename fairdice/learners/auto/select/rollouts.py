"""Model rollouts (Janner et al., 2019) of behaviour modes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.maths.arrays import Array
from fairdice.models.rollouts import Choose, Position, Simulator, horizons, roll_out

_BLOCK = 128  # episodes at once: all rounds then share one compiled program, whose arrays stay in cache

Act = jax.tree_util.Partial
"""From (n, D) observations and (n,) modes, the ensemble's (n, A) actions and (n,) spreads among its members."""


class Pair(NamedTuple):
    """The modes' policy, and the model that it acts in."""

    simulator: Simulator
    act: Act


class Played(NamedTuple):
    returns: np.ndarray  # (modes, episodes, K)
    out_of_support: np.ndarray  # (modes, episodes) whether it left the log's range
    spreads: np.ndarray  # (modes, episodes) the mean along it


@jax.jit
def _first_observations(store: Store) -> jax.Array:
    return store.first_observations(jnp.arange(len(store.terminated)))


def _in_modes(act: Act, position: Position) -> tuple[Array, Array, Array]:
    actions, spreads = act(position.observation, position.memory)
    return position.memory, actions, spreads


class Rollouts:
    def __init__(
        self, ensemble: Pair, members: Sequence[Pair], store: Store, config: AutoConfig, rng: np.random.Generator
    ) -> None:
        self.ensemble = ensemble
        self._members = members
        self.store = store
        self.config = config
        self.rng = rng
        self.noise_scale = 1.0 if config.rollout_noise_scale is None else config.rollout_noise_scale
        self.usual_spread = 0.0
        self._firsts = jax.device_get(_first_observations(store))
        self.followed = horizons(np.diff(np.asarray(store.episode_starts)), np.asarray(store.terminated), rng)

    def play(self, modes: np.ndarray, noise: np.ndarray, pair: Pair | None = None) -> Played:
        """An episode of each mode at each level of `noise`, with common random numbers. By default, of the ensemble."""
        simulator, act = pair or self.ensemble
        mode, level = np.divmod(np.arange(len(modes) * len(noise)), len(noise))
        episodes = self.rng.integers(len(self.followed), size=len(noise))[level]
        found = roll_out(
            simulator,
            Choose(_in_modes, act),
            self._firsts[episodes],
            self.followed[episodes],
            self.noise_scale * noise[level],
            int(self.rng.integers(2**32)),
            stream=level,
            memory=modes[mode],
            block=max(_BLOCK, len(noise)),
        )
        spreads = np.sum(found.notes * found.within, axis=0) / found.within.sum(axis=0)
        parts = found.returns, found.out_of_support, spreads
        return Played(*(part.reshape(len(modes), len(noise), *part.shape[1:]) for part in parts))

    def play_apart(self, modes: np.ndarray, noise: np.ndarray) -> Played:
        """The same, but the members take turns, each for whole episodes: trajectory sampling (Chua et al., 2018).

        A mode that stands only where the members' errors cancel falls here.
        """
        count = min(len(self._members), len(noise))
        turns = [np.arange(first, len(noise), count) for first in range(count)]
        each = [self.play(modes, noise[levels], pair) for levels, pair in zip(turns, self._members, strict=False)]
        order = np.argsort(np.concatenate(turns))
        return Played(*(np.concatenate(parts, axis=1)[:, order] for parts in zip(*each, strict=True)))

    def calibrate_noise(self, modes: np.ndarray) -> None:
        """Halve the noise while the best `modes` often leave the log's range. The episodes they copy never do."""
        config = self.config
        probes = np.full(config.noise_probes, config.rollout_noise[0])
        while self.noise_scale > config.min_noise_scale:
            if self.play(modes, probes).out_of_support.mean() <= config.tolerated_exits:
                return
            self.noise_scale /= 2
