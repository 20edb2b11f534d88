"""A dynamics model learned from a log with flat states: the mean of an ensemble of networks.

It gives a Gaussian for the next state and the reward, and a chance that the episode ends. Where steps are of unlike
kinds, such as flight, a bounce and a crash, one Gaussian would blur them all. So a model of one member can have several
components, each with its own Gaussian and chance of ending: a mixture density network (Bishop, 1994).

Outside the range of the log's states it knows nothing, so an episode that goes there is out of support, and earns the
least for the rest of its time (as in Kidambi et al., 2020).
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.stats import norm

from fairdice.data.store import Batch, Store
from fairdice.maths.arrays import Array, namespace
from fairdice.maths.losses import scaled_gaussian_nll
from fairdice.models.coins import Coins
from fairdice.models.features import Regressor
from fairdice.networks.ensembles import each
from fairdice.networks.fitting import Params
from fairdice.networks.modules import Smooth
from fairdice.networks.soap import Soap, start_members

LAYERS = 3
_MEASURED_ROWS = 50_000
_CHECKED_ROWS = 4096
_LEAST_DEVIATION = 0.003
_ROUNDING = 1e-5
_CHANCE_WEIGHT = 0.1  # of the losses of the end and of the component
_FOLDS = 10
_MARGIN = 0.3  # standard deviations beyond the log's range
_RULED_BY_CHANCE = 0.5  # standard deviations of some entry that one step leaves unexplained
_RARE_END = -6.0  # the logit that the chance of ending starts from
_STAGGER = 0.8  # each component starts so much rarer and wider than the one before, on their log scales


class Dynamics(NamedTuple):
    fit: Soap[Params]
    """Its arrays lead with the member."""
    centre: jax.Array  # (D + K,) of the change of state and the reward
    spread: jax.Array
    low: jax.Array  # (D,)
    high: jax.Array
    least_reward: jax.Array  # (K,)
    longest: jax.Array
    """The longest episode. An end there may be a time limit, so that step says nothing of the chance of ending."""
    trend: Regressor | None = None
    """Of the `trend_inputs`, for the standardised targets. The networks then give only what it leaves."""


class _Prediction(NamedTuple):
    """For n rows and M components. The T targets are the standardised change of state and reward."""

    log_share: jax.Array  # (n, M)
    mean: jax.Array  # (n, M, T)
    deviation: jax.Array  # (n, M, T)
    end_logit: jax.Array  # (n, M)

    @property
    def expected(self) -> jax.Array:
        """(n, T)."""
        return jnp.sum(jnp.exp(self.log_share)[:, :, None] * self.mean, axis=1)

    def component(self, luck: jax.Array) -> tuple[jax.Array, ...]:
        """The mean, deviation and end's logit of the one that (n,) uniform `luck` draws."""
        drawn = jnp.sum(luck[:, None] > jnp.cumsum(jnp.exp(self.log_share[:, :-1]), axis=1), axis=1)
        return tuple(part[jnp.arange(len(luck)), drawn] for part in self[1:])


@jax.jit
def _sampled_moves(store: Store) -> tuple[jax.Array, jax.Array]:
    batch = store.sample(jax.random.key(0), _MEASURED_ROWS)
    moves = batch.next_observation - batch.observation
    return moves.mean(axis=0), moves.std(axis=0)


def _moments(store: Store) -> tuple[jax.Array, jax.Array]:
    """A last row with no next state still shows its reward. A counter's change has no spread, whatever its rounding."""
    centre, spread = jax.device_get(_sampled_moves(store))
    rewards = store.scaled_rewards().astype(np.float64)
    moments = np.append(centre, rewards.mean(axis=0)), np.append(spread * (spread > _ROUNDING), rewards.std(axis=0))
    return jax.device_put(tuple(own.astype(np.float32) for own in moments))


def start_dynamics(
    store: Store, width: int, keys: jax.Array, zero: np.ndarray | float = 0, components: int = 1
) -> Dynamics:
    """With a member for each of `keys`.

    `zero` is the reward that welfare counts as nothing. A step outside the log earns it, or the worst episode's.
    """
    centre, spread = _moments(store)
    observations = np.asarray(store.observations)
    starts = np.asarray(store.episode_starts)
    low, high = store.observation_scaler(jnp.asarray(np.stack([observations.min(axis=0), observations.max(axis=0)])))
    per_step = np.add.reduceat(store.scaled_rewards(), starts[:-1]) / np.diff(starts)[:, None]
    network = Smooth(width, LAYERS, components * (2 * len(centre) + 2) - 1)
    return Dynamics(
        fit=start_members(network, len(low) + store.task.actions.size, keys),
        centre=centre,
        spread=spread,
        low=low - _MARGIN,
        high=high + _MARGIN,
        least_reward=jnp.asarray(np.minimum(per_step.min(axis=0), zero), jnp.float32),
        longest=jnp.asarray(np.diff(starts).max()),
    )


def trend_inputs(observation: Array, action: Array) -> tuple[Array, Array]:
    """The inputs and the heads. Each discrete action has a head, and continuous ones are inputs."""
    if action.ndim == 1:
        return observation, action
    xp = namespace(observation)
    return xp.concatenate([observation, xp.clip(action, -1, 1)], axis=1), xp.zeros(len(action), int)


def _predict(model: Dynamics, observation: jax.Array, action: jax.Array) -> _Prediction:
    members = each(lambda own: _predict_alone(model, own, observation, action), model.fit.params)
    return _Prediction(*(part.mean(axis=0) for part in members))


def _predict_alone(model: Dynamics, params: Params, observation: jax.Array, action: jax.Array) -> _Prediction:
    """The last component's share needs no output of its own."""
    targets = len(model.centre)
    trend = model.trend(*trend_inputs(observation, action))[:, None] if model.trend else 0
    width, outputs = params["params"][f"Dense_{LAYERS}"]["kernel"].shape
    if jnp.issubdtype(action.dtype, jnp.integer):
        action = jax.nn.one_hot(action, len(params["params"]["Dense_0"]["kernel"]) - observation.shape[1])
    action = jnp.clip(action, -1, 1)
    output = jnp.asarray(Smooth(width, LAYERS, outputs).apply(params, jnp.concatenate([observation, action], axis=1)))
    output = jnp.pad(output, [(0, 0), (0, 1)]).reshape(len(output), -1, 2 * targets + 2)
    logit, mean, spread, share = jnp.split(output, [1, 1 + targets, 1 + 2 * targets], axis=2)
    rank = np.arange(output.shape[1])[None, :, None]
    stagger = _STAGGER * (rank - rank.mean())
    return _Prediction(
        log_share=jax.nn.log_softmax(share - stagger, axis=1)[:, :, 0],
        mean=trend + mean,
        deviation=_LEAST_DEVIATION + jax.nn.softplus(spread + stagger),
        end_logit=(logit + _RARE_END + rank)[:, :, 0],
    )


def targets_of(model: Dynamics, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """(B, T) standardised, and which of them count. The state does only where the episode is seen to go on."""
    moved = jnp.arange(len(model.centre)) < batch.observation.shape[1]
    targets = jnp.concatenate([batch.next_observation - batch.observation, batch.reward], axis=1)
    targets = (targets - model.centre[None]) * jnp.where(model.spread > 0, 1 / model.spread, 0)[None]
    return targets, (batch.complete & ~batch.terminal)[:, None] | ~moved[None]


def loss_gradient(model: Dynamics, params: Params, batch: Batch, knee: float, seen: Array) -> tuple[Params, jax.Array]:
    """At one member's `params`, from the (B,) rows that it has `seen`; and its mean error in standard deviations.

    Each component learns from a row by the posterior chance that it made that row, as in expectation maximisation.
    """
    chex.assert_equal_shape([batch.terminal, seen])
    targets, known = targets_of(model, batch)
    known &= seen[:, None]
    telling = known & (model.spread > 0)[None]  # a constant would only favour whichever component starts narrowest

    def loss(params: Params) -> tuple[jax.Array, jax.Array]:
        found = _predict_alone(model, params, batch.observation, batch.action)
        error = found.mean - targets[:, None]
        ending = optax.sigmoid_binary_cross_entropy(found.end_logit, 1.0 * batch.terminal[:, None])
        surprise = ending * (batch.step + 1 < model.longest)[:, None] - found.log_share
        density = jnp.sum(norm.logpdf(error, scale=found.deviation), axis=2, where=telling[:, None])
        chex.assert_equal_shape([surprise, density])
        posterior = jax.lax.stop_gradient(jax.nn.softmax(density - surprise))
        weight = posterior[:, :, None] * known[:, None]
        moving = jax.vmap(scaled_gaussian_nll, (1, 1, 1, None))(error, found.deviation, weight, knee).sum()
        choosing = jnp.mean(jnp.sum(posterior * surprise, axis=1))
        return moving + _CHANCE_WEIGHT * choosing, jnp.mean(jnp.abs(found.expected - targets) * known)

    return jax.grad(loss, has_aux=True)(params)


def squared_errors(model: Dynamics, batch: Batch) -> jax.Array:
    """(B, D + K) each row's part of what is `unexplained`."""
    targets, known = targets_of(model, batch)
    error = _predict(model, batch.observation, batch.action).expected - targets
    return error**2 * known * ((model.spread > 0) / jnp.maximum(known.sum(axis=0), 1))[None]


@jax.jit
def unexplained(model: Dynamics, batch: Batch) -> jax.Array:
    """(D + K,) the share of each target's variance that the model's mean leaves."""
    return squared_errors(model, batch).sum(axis=0)


@jax.jit
def _shocks(model: Dynamics, store: Store) -> tuple[jax.Array, jax.Array]:
    batch = store.sample(jax.random.key(0), _MEASURED_ROWS)
    found = _predict(model, batch.observation, batch.action)
    targets, known = targets_of(model, batch)
    return (targets - found.expected) / found.deviation.squeeze(1), known.all(axis=1)


def logged_shocks(model: Dynamics, store: Store) -> np.ndarray | None:
    """(M, D + K) one component's errors on logged steps, in its deviations. They keep the world's skew and jumps."""
    shocks, known = jax.device_get(_shocks(model, store))
    return np.resize(shocks[known], shocks.shape) if known.any() else None


def studied(episode: jax.Array, member: jax.Array, members: int, episodes: int) -> jax.Array:
    """Whether a `member` of an ensemble learns from each `episode`. It ignores its own tenth of them."""
    return (episode % _FOLDS != member % _FOLDS) | (members == 1 or episodes < _FOLDS)


@jax.jit
def _reward_errors(model: Dynamics, store: Store, member: int, rows: Array) -> jax.Array:
    batch = store.rows(rows)
    params = jax.tree.map(lambda leaf: leaf[member], model.fit.params)
    expected = _predict_alone(model, params, batch.observation, batch.action).expected
    error = expected - targets_of(model, batch)[0]
    return (error * batch.complete[:, None] * model.spread[None])[:, len(model.low) :]


def held_out_residuals(model: Dynamics, store: Store) -> np.ndarray:
    """(n, K) how far episodes' returns lie from what the member that they were held out of expects of their steps."""
    members = len(model.fit.steps)
    episode = np.asarray(store.episode_of)
    found = [np.zeros((0, len(model.least_reward)))]
    for member in range(min(members, _FOLDS, len(store.terminated)) if members > 1 else 0):
        rows = np.flatnonzero(episode % _FOLDS == member)[:_MEASURED_ROWS]
        errors = np.asarray(_reward_errors(model, store, member, rows))
        found.append(np.add.reduceat(errors, np.unique(episode[rows], return_index=True)[1]))
    return np.vstack(found)


@jax.jit
def watched_entries(model: Dynamics, store: Store) -> jax.Array:
    """(D,) the entries of the state that can leave the support. Where chance rules, noisy ones are only clipped."""
    size = len(model.low)
    error = jnp.sqrt(unexplained(model, store.sample(jax.random.key(0), _CHECKED_ROWS))[:size]) * model.spread[:size]
    return (error.max() < _RULED_BY_CHANCE) | (error < _MARGIN / 2)


def ending_chance(model: Dynamics, observation: jax.Array, action: jax.Array) -> jax.Array:
    found = _predict(model, observation, action)
    return jnp.sum(jnp.exp(found.log_share) * jax.nn.sigmoid(found.end_logit), axis=1)


def transition(
    model: Dynamics,
    observation: jax.Array,
    action: jax.Array,
    noise_scale: jax.Array,
    key: jax.Array,
    stream: Array,
    shocks: Array | None = None,
    coins: Coins | None = None,
) -> tuple[jax.Array, ...]:
    """The next states, held within the log's range; the expected rewards; the ends; and the entries that were held.

    Rows with the same of the (n,) `stream`, each below n, have common random numbers. The noise is Gaussian, or
    drawn from the `logged_shocks`. The `coins` are tossed, and keep their means.
    """
    found = _predict(model, observation, action)
    mean, deviation, logit = found.component(jax.random.uniform(jax.random.fold_in(key, 3), stream.shape)[stream])
    noise_key, end_key = jax.random.split(key)
    size = observation.shape[1]
    if shocks is None:
        noise = jax.random.normal(noise_key, mean.shape)
    else:
        noise = jax.random.choice(noise_key, shocks, (len(mean),))

    def unscaled(targets: jax.Array) -> jax.Array:
        return targets * model.spread[None] + model.centre[None]

    following = observation + unscaled(mean + deviation * (noise[stream] * noise_scale[:, None]))[:, :size]
    if coins is not None:
        luck = jax.random.uniform(jax.random.fold_in(key, 2), following.shape)[stream]
        following = coins.tossed(following, observation + unscaled(mean)[:, :size], luck)
    inside = jnp.clip(following, model.low[None], model.high[None])
    ends = jax.random.uniform(end_key, logit.shape)[stream] < jax.nn.sigmoid(logit)
    return inside, unscaled(found.expected)[:, size:], ends, inside != following
