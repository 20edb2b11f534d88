"""Playing styles in a learned simulator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from fairdice.data.store import Store
from fairdice.models.dynamics import Dynamics, horizons, imagine

LEAST_NOISE = 0.5
MOST_NOISE = 2.5
"""As multiples of the simulator's own error, at a stress of 1."""
_PLAUSIBLE_STRAYS = 0.1
_LEAST_STRESS = 0.25
_PROBES = 16

Act = Callable[[Any, Any], tuple[Any, Any]]
"""From (n, D) observations and (n,) styles, the ensemble's (n, A) actions and (n,) spreads among its members."""


class Played(NamedTuple):
    returns: np.ndarray  # (styles, episodes, K)
    strayed: np.ndarray  # (styles,) the share of those episodes that left the log's range
    spreads: np.ndarray  # (styles,) the mean along them


class Trials:
    def __init__(self, model: Dynamics, act: Act, store: Store, stress: float, rng: np.random.Generator) -> None:
        self.model = model
        self.act = act
        self.store = store
        self.stress = stress
        self.rng = rng
        self.followed = horizons(np.diff(np.asarray(store.episode_starts)), np.asarray(store.terminated), rng)

    def play(self, styles: np.ndarray, noise: np.ndarray) -> Played:
        """An episode of each style at each level of `noise`. All styles meet the same first states and luck."""
        drawn: Any = self.rng.integers(len(self.followed), size=len(noise))
        firsts = np.asarray(self.store.first_observations(drawn))
        seed = int(self.rng.integers(2**32))
        own = jax.device_put(np.repeat(styles, len(noise)))
        spreads = []

        def choose(observation: np.ndarray, _: Any) -> Any:
            action, spread = self.act(observation, own)
            spreads.append(spread)
            return action

        steps = self.followed[drawn]
        shape = (len(styles), len(noise))
        found = imagine(self.model, self.store, choose, firsts, steps, self.stress * noise, seed, len(styles))
        played = found.lengths - found.lost
        spread = np.sum(np.array(spreads) * (np.arange(len(spreads))[:, None] < played), axis=0) / played
        strayed, spread = (values.reshape(shape).mean(axis=1) for values in (found.strayed, spread))
        return Played(found.returns.reshape(*shape, -1), strayed, spread)

    def ease(self, styles: np.ndarray) -> None:
        """Halve the stress while the best `styles` often leave the log's range. The episodes they copy never do."""
        probes = np.full(_PROBES, LEAST_NOISE)
        while self.stress > _LEAST_STRESS and self.play(styles, probes).strayed.mean() > _PLAUSIBLE_STRAYS:
            self.stress /= 2
