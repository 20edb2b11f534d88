"""What a dynamics model of one component can be told of a smooth world, so that it learns less of the noise.

- The exogenous entries have hidden units of their own, which see no other entry and no action.
- If no logged episode ends early, none does.
- Its hidden weights may be Gaussian, with a unit's number of inputs as their precision (Neal, 1996).
- A shrunken quadratic may come first, since a network rounds off the bowl of a squared cost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.data.store import Batch, Store, read_rows
from fairdice.maths.arrays import one_hot
from fairdice.models.dynamics import LAYERS, Dynamics, targets_of, trend_inputs
from fairdice.models.exogenous import exogenous_entries, terms_of
from fairdice.models.features import Regressor, quadratic
from fairdice.models.least_squares import LeastSquares
from fairdice.networks.fitting import Params

_MOST_ROWS = 20_000
_MOST_TERMS = 200
_EXOGENOUS_UNITS = 0.25  # of a layer
_NEVER = -30.0  # a logit


def _layers(params: Params) -> list[dict[str, jax.Array]]:
    return [params["params"][f"Dense_{number}"] for number in range(LAYERS + 1)]


def surprise(params: Params) -> jax.Array:
    """Minus the log density of one member's weights, but for a constant."""
    return jnp.stack([len(own["kernel"]) * jnp.sum(own["kernel"] ** 2) for own in _layers(params)[:-1]]).sum() / 2


class Prior(NamedTuple):
    steps: Batch
    """Some after which an episode is seen to go on."""
    heads: int
    """The discrete actions, or 1."""
    exogenous: np.ndarray
    """(D,) those that change."""
    inputs: np.ndarray
    """(D,) those too that never do."""
    ends_early: bool
    shrinks: bool = True
    trend: bool = False

    @classmethod
    def of(cls, store: Store) -> "Prior":
        steps = jax.device_get(read_rows(store, np.random.default_rng(0).permutation(store.size)[:_MOST_ROWS]))
        steps = Batch(*(own[steps.complete & ~steps.terminal] for own in steps))
        space = store.task.actions
        x = steps.observation.astype(np.float64)
        inputs = np.hstack([x, one_hot(steps.action, space.size) if space.discrete else steps.action])
        changes = np.asarray(steps.next_observation) - x
        found = exogenous_entries(quadratic(inputs, _MOST_TERMS), inputs, changes)
        lengths = np.diff(np.asarray(store.episode_starts))
        ends_early = bool((np.asarray(store.terminated) & (lengths < lengths.max())).any())
        return cls(steps, space.size if space.discrete else 1, found & changes.any(axis=0), found, ends_early)

    def start(self, model: Dynamics, weight: np.ndarray) -> Dynamics:
        """A fresh `model`, for episodes with these (E,) weights."""
        params = jax.tree.map(jnp.copy, model.fit.params)
        if not self.ends_early:
            last = _layers(params)[-1]
            last["bias"] = last["bias"].at[:, 0].set(_NEVER)
        trend = self._trend(model, weight) if self.trend else None
        return model._replace(fit=model.fit._replace(params=params), trend=trend)

    def wiring(self, model: Dynamics) -> Params:
        """For one member's weights, 1 where one may be other than 0."""
        found = jax.tree.map(lambda leaf: np.ones(leaf.shape[1:], np.float32), model.fit.params)
        first, *middle, last = (np.asarray(own["kernel"]) for own in _layers(found))
        units = int(_EXOGENOUS_UNITS * len(last)) * self.exogenous.any()
        first[np.setdiff1d(np.arange(len(first)), np.flatnonzero(self.inputs)), :units] = 0
        for kernel in middle:
            kernel[units:, :units] = 0
        means = 1 + np.flatnonzero(self.exogenous)
        last[units:, np.append(means, means + len(model.centre))] = 0
        return found

    def _trend(self, model: Dynamics, weight: np.ndarray) -> Regressor:
        """The squares are shrunk together, and so are the other products.

        That needs rows that count alike. So the episodes of more weight stand for a resample, as a half-sample does.
        """
        steps = self.steps
        x, head = trend_inputs(steps.observation.astype(np.float64), steps.action)
        y = np.asarray(targets_of(model, steps)[0], np.float64)
        counted = (weight >= np.median(weight))[steps.episode]
        features = quadratic(x, _MOST_TERMS)
        terms = features(x)
        one, other = features.terms.T
        groups = np.where(one == 0, other, x.shape[1] + 1 + (one == other))
        weights = LeastSquares(terms, head, self.heads, counted).sparse(y, groups)
        apart = np.flatnonzero(self.exogenous)
        theirs = terms * terms_of(self.inputs, features)
        weights[:, :, apart] = LeastSquares(theirs, 0 * head, 1, counted).sparse(y[:, apart], groups)
        return jax.device_put(Regressor(features, weights))
