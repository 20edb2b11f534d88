"""Fitting dynamics models of one member each, to be played in.

On a small and noisy log a network learns some of the noise. That is a few percent of a step's error, but it adds up
over an episode, and can be larger than any gain. A `Prior` that shrinks removes most of it, but blurs sharp steps. So
held-out episodes choose.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.base.progress import tracked
from fairdice.data.store import Batch, Store, read_rows
from fairdice.maths.intervals import resample
from fairdice.models.dynamics import Dynamics, ending_chance, loss_gradient, squared_errors, start_dynamics
from fairdice.models.dynamics_prior import Prior, surprise
from fairdice.models.fitting import HELD_SHARE, fold_positions, one_standard_error
from fairdice.networks.fitting import Params
from fairdice.networks.soap import Soap

_BATCH = 256
_RATE = 3e-3
_ROTATE_EVERY = 40
_NO_KNEE = 1e9
_EPOCHS = 20
_FEWEST_UPDATES = 1500
_MOST_UPDATES = 5000
_CHECKED_ROWS = 20_000
_MOST_TREND_ENTRIES = 50


class Recipe(NamedTuple):
    """The first three are as for `start_dynamics`."""

    width: int
    zero: np.ndarray | float = 0
    components: int = 1
    prior: Prior | None = None

    def fit(self, store: Store, weight: np.ndarray, keys: jax.Array) -> Dynamics:
        """With (E,) weights on the episodes, and two `keys`."""
        updates = int(round(np.clip(_EPOCHS * store.size / _BATCH, _FEWEST_UPDATES, _MOST_UPDATES), -2))
        weight = weight.astype(np.float32)
        model = start_dynamics(store, self.width, keys[:1], self.zero, self.components)
        bonds = None
        if self.prior:
            bonds = _Bonds(self.prior.wiring(model), self.prior.shrinks / (store.size * len(model.centre)))
            model = self.prior.start(model, weight)
        return jax.block_until_ready(_train(model, store, weight, bonds, keys[1], updates))


class _Bonds(NamedTuple):
    wiring: Params
    penalty: float
    """On the weights' `surprise`, beside a loss that is a mean over rows and targets."""


@functools.partial(jax.jit, static_argnums=5)
def _train(
    model: Dynamics, store: Store, weight: jax.Array, bonds: _Bonds | None, key: jax.Array, updates: int
) -> Dynamics:
    def learn(fit: Soap[Params], rows: jax.Array) -> tuple[Soap[Params], None]:
        gradient, _ = loss_gradient(model, fit.params, store.rows(rows), _NO_KNEE, jnp.ones(len(rows), bool))
        if bonds is None:
            return fit.step(gradient, _RATE, updates, _ROTATE_EVERY), None
        gradient = optax.tree.add_scale(gradient, bonds.penalty, jax.grad(surprise)(fit.params))
        fit = fit.step(optax.tree.mul(gradient, bonds.wiring), _RATE, updates, _ROTATE_EVERY)
        return fit._replace(params=optax.tree.mul(fit.params, bonds.wiring)), None

    weights = weight[store.episode_of]
    rows = jax.random.choice(key, store.size, (updates, _BATCH), p=weights / weights.sum())
    fit = jax.lax.scan(learn, jax.tree.map(lambda leaf: leaf[0], model.fit), rows)[0]
    return model._replace(fit=jax.tree.map(lambda leaf: leaf[None], fit))


def resampled_models(store: Store, units: np.ndarray, count: int, recipe: Recipe, seed: int) -> list[Dynamics]:
    """Each from a resample of the episodes' (E,) `units`, so that they differ as they would on another log."""
    keys = jax.random.split(jax.random.key(seed), (count, 2))
    weights = np.vstack(list(resample(units, count, seed)))
    return [recipe.fit(store, *own) for own in tracked("dynamics models", list(zip(weights, keys, strict=True)))]


def validated_model(store: Store, units: np.ndarray, recipe: Recipe, seed: int) -> tuple[Dynamics, Recipe]:
    """Shrunken, with a trend too, or neither: the first that foretells held-out `units` about as well as any.

    A mixture is for sharp steps, so it has no prior.
    """
    if recipe.components > 1:
        return resampled_models(store, units, 1, recipe, seed)[0], recipe
    held = fold_positions(units, seed) < HELD_SHARE
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(held[np.asarray(store.episode_of)]))
    checked = read_rows(store, rows[:_CHECKED_ROWS])
    keys = jax.random.split(jax.random.key(seed))
    prior = Prior.of(store)
    trends = [prior._replace(trend=True)] * (len(prior.inputs) <= _MOST_TREND_ENTRIES)
    recipes = [recipe._replace(prior=own) for own in (prior, *trends, prior._replace(shrinks=False))]
    fits = [(own.fit(store, ~held, keys), own) for own in tracked("trial models", recipes)]
    losses = np.array([_losses(model, checked) for model, _ in fits])
    return fits[one_standard_error(losses, units[np.asarray(checked.episode)])]


@jax.jit
def _losses(model: Dynamics, batch: Batch) -> jax.Array:
    """(B,) each row's part of the shares that it leaves, of each target's variance and of the early ends'."""
    early = batch.step + 1 < model.longest
    misses = ending_chance(model, batch.observation, batch.action) - batch.terminal
    ends = misses**2 * early / jnp.maximum(jnp.sum(batch.terminal & early), 1)
    return squared_errors(model, batch).sum(axis=1) + ends
