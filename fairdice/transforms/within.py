"""`--criterion episode`: the episode so far joins the state, and the one reward is the gain in forecast welfare.

With the return so far R, and a forecast F of what the logged practice would still earn, a step's reward is its change
of U(c + R + F). F is 0 at the end, so an episode's rewards sum to U(c + its return) less a constant, whatever F is.
A good forecast only makes the critic's work easier: it pays a step at once for what that step will bring about later.
"""

from typing import Any

import jax
import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.store import Store, Within
from fairdice.maths.arrays import Array, namespace
from fairdice.maths.social import Welfare
from fairdice.maths.sums import returns_so_far, sums_to_go
from fairdice.models.directions import components, main_directions
from fairdice.models.features import hidden_units
from fairdice.models.fitting import HELD_SHARE, lots
from fairdice.models.neural import train_network
from fairdice.networks.saved import Saved
from fairdice.transforms.standing import Standing, standings

_MOST_DIRECTIONS = 12
_LEAST_SHARE = 1e-4
_FITTED_ROWS = 500_000
_MEASURED_ROWS = 20_000


class Outlook(Saved):
    """An episode's standing, and the final returns that follow from it."""

    kind = "outlook"
    standing: Standing
    layers: Any
    """From the standing to the returns still to come."""
    shift: Array  # (K,)
    basis: Array  # (K, P)

    def forecast(self, so_far: Array, standing: Array) -> Array:
        *hidden, (weights, bias) = self.layers
        return so_far + hidden_units(hidden, standing) @ weights + bias[None]

    def final(self, so_far: Array, time: Array) -> Array:
        """c + R + F."""
        return self.standing.head_start[None] + self.forecast(so_far, self.standing(so_far, time))

    def terms(self, forecast: Array) -> Array:
        return namespace(forecast).arcsinh(1 + forecast / self.standing.head_start[None])

    def __call__(self, so_far: Array, time: Array) -> Array:
        """(n, C) from (n, K) returns after (n,) steps."""
        standing = self.standing(so_far, time)
        ahead = (self.terms(self.forecast(so_far, standing)) - self.shift[None]) @ self.basis
        return namespace(so_far).concatenate([standing, ahead], axis=1)


def _fit_outlook(rewards: np.ndarray, starts: np.ndarray) -> Outlook:
    standing, x = standings(rewards, starts)
    episode = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    rows = np.random.default_rng(0).permutation(len(x))[:_FITTED_ROWS]
    to_go = sums_to_go(rewards, starts)[rows]
    y, back = components(to_go, _MOST_DIRECTIONS)
    held = lots(episode[rows], 0) < HELD_SHARE
    y[:, -1] = 0
    *hidden, (weights, bias) = train_network(x[rows], 0 * rows, y, held, 0)
    outlook = Outlook(standing, (*hidden, (weights @ back, bias @ back + back[-1])), None, None)
    rows = rows[:_MEASURED_ROWS]
    so_far = np.add.reduceat(rewards, starts[:-1], dtype=np.float64)[episode[rows]] - to_go[:_MEASURED_ROWS]
    shift, basis = main_directions(outlook.terms(outlook.forecast(so_far, x[rows])), _MOST_DIRECTIONS, _LEAST_SHARE)
    return jax.tree.map(np.float32, outlook.replace(shift=shift, basis=basis))


def within_episodes(rewards: np.ndarray, starts: np.ndarray, welfare: Welfare) -> Within:
    """From (N, K) rewards on the learner's scale. `welfare`'s floor is replaced by c."""
    outlook = _fit_outlook(rewards, starts)
    contexts = []
    gains = []
    head_start = np.asarray(outlook.standing.head_start, float)
    welfare = welfare._replace(preference=tuple(welfare.preference), floor=tuple(head_start))
    for rows, so_far, time in returns_so_far(rewards, starts):
        before = welfare(outlook.final(so_far, time))
        final = welfare(head_start + so_far + rewards[rows])
        gains.append(np.where(np.isin(rows + 1, starts), final, np.roll(before, -1)) - before)
        contexts.append(outlook(so_far, time).astype(np.float32))
    with np.errstate(over="ignore"):
        return Within(np.vstack(contexts), np.concatenate(gains)[:, None].astype(np.float32), outlook, welfare)


def judging_episodes(store: Store, welfare: Welfare) -> Store:
    """This log for `--criterion episode`."""
    within = within_episodes(store.scaled_rewards(), np.asarray(store.episode_starts), welfare)
    if not np.isfinite(within.gain).all():
        raise InputError("The episodes' welfare is beyond float32. Lower --alpha, or rescale the rewards.")
    return store.judged_by(within)
