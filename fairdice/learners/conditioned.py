"""The preference-conditioned baselines of PEDA (Zhu, Dang and Grover, 2023): BC(P), MORvS(P) and MODT(P).

Each imitates the log's actions from a window of recent steps and the episode's preference: by squared error after a
tanh, or by cross-entropy for discrete actions. docs/methods.md lists where this departs from the released code.
"""

from typing import Generic, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.actors.conditioned import ConditionedActor, Conditioning, action_vectors, per_remaining_step
from fairdice.actors.network import architecture
from fairdice.config.learners import BcpConfig, ConditionedConfig, ModtConfig, MorvsConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Metrics, Result
from fairdice.maths.losses import imitation
from fairdice.models.features import Features, Regressor, linear, polynomial
from fairdice.models.least_squares import LeastSquares
from fairdice.networks.fitting import Fit, Params
from fairdice.networks.sequences import DecisionTransformer, Window, WindowMlp

_MOST_TARGET_TERMS = 50

Config = TypeVar("Config", bound=ConditionedConfig)


class State(NamedTuple):
    policy: Fit[Params]
    conditioning: Conditioning


class Conditioned(Generic[Config]):
    per_step_goal = False

    def network(self, config: Config, outputs: int, horizon: int) -> nn.Module:
        raise NotImplementedError

    def prepare(self, store: Store, config: Config, key: jax.Array) -> State:
        conditioning = _conditioning(store, getattr(config, "target_degree", 1), self.per_step_goal)
        network = self.network(config, store.task.actions.size, conditioning.horizon)

        @jax.jit
        def start(store: Store, conditioning: Conditioning, key: jax.Array) -> Fit:
            return Fit.start(network.init(key, _windows(store, conditioning, jnp.zeros(1, int), _context(config))))

        return State(start(store, conditioning, key), conditioning)

    def update(self, state: State, store: Store, config: Config, key: jax.Array) -> tuple[State, Metrics]:
        rows_key, dropout_key = jax.random.split(key)
        rows = jax.random.randint(rows_key, (config.batch_size,), 0, store.size)
        window = _windows(store, state.conditioning, rows, _context(config))
        network = self.network(config, store.task.actions.size, state.conditioning.horizon)

        def policy_loss(params: Params) -> jax.Array:
            outputs = jnp.asarray(network.apply(params, window, True, rngs={"dropout": dropout_key}))
            newest = slice(-outputs.shape[1], None)
            return imitation(outputs, window.action[:, newest], window.real[:, newest], store.task.actions.discrete)

        loss, gradient = jax.value_and_grad(policy_loss)(state.policy.params)
        if config.clip_norm:
            gradient = optax.clip_by_global_norm(config.clip_norm).update(gradient, optax.EmptyState())[0]
        rate = config.policy_lr * jnp.minimum(1, (state.policy.adam.count + 1) / max(config.warmup_steps, 1))
        decay = config.total_train_steps if config.lr_decay else None
        policy = state.policy.step(gradient, rate, decay, config.weight_decay)
        return state._replace(policy=policy), {"policy/loss": loss}

    def finish(self, state: State, store: Store, config: Config) -> Result:
        actions = store.task.actions
        context = getattr(config, "eval_context", None) or _context(config)
        network = architecture(self.network(config, actions.size, state.conditioning.horizon))
        return Result(ConditionedActor(state.policy.params, state.conditioning, network, context, actions.discrete))


class Bcp(Conditioned[BcpConfig]):
    """Recent observations, and no return."""

    def network(self, config: BcpConfig, outputs: int, horizon: int) -> nn.Module:
        return WindowMlp(config.hidden_dim, config.num_layers, outputs, config.dropout, sees_goal=False)


class Morvs(Conditioned[MorvsConfig]):
    """One observation, and the mean reward that each remaining step should earn."""

    per_step_goal = True

    def network(self, config: MorvsConfig, outputs: int, horizon: int) -> nn.Module:
        return WindowMlp(config.hidden_dim, config.num_layers, outputs, config.dropout, sees_goal=True)


class Modt(Conditioned[ModtConfig]):
    """A causal transformer over returns to go, observations and actions."""

    def network(self, config: ModtConfig, outputs: int, horizon: int) -> nn.Module:
        heads = config.attention_heads
        return DecisionTransformer(config.hidden_dim, config.num_layers, outputs, config.dropout, heads, horizon)


def _context(config: ConditionedConfig) -> int:
    return int(getattr(config, "context", 1))


def _windows(store: Store, conditioning: Conditioning, rows: jax.Array, length: int) -> Window:
    assert store.returns_to_go is not None and store.preferences is not None
    batch, real = store.windows(rows, length)
    to_go = store.returns_to_go[store.episode_starts[batch.episode] + batch.step]
    return Window(
        observation=batch.observation,
        action=action_vectors(batch.action, store.task.actions.size),
        goal=jax.vmap(conditioning.goal)(to_go, batch.step),
        step=batch.step,
        real=real,
        preference=conditioning.preference(store.preferences[batch.episode[:, -1]]),
    )


def _conditioning(store: Store, degree: int, per_step: bool) -> Conditioning:
    def within(features: Features | None, x: np.ndarray) -> Features:
        return (features or linear(x)).replace(low=x.min(axis=0), high=x.max(axis=0))

    starts = np.asarray(store.episode_starts)
    goals = np.asarray(store.returns_to_go)
    preferences = np.asarray(store.preferences, float)
    returns = np.asarray(goals[starts[:-1]], float)
    horizon = int(np.diff(starts).max())
    features = within(polynomial(preferences, degree, _MOST_TARGET_TERMS), preferences)
    target = Regressor(features, LeastSquares(features(preferences), np.zeros(len(returns)), 1)(returns))
    if per_step:
        goals = per_remaining_step(goals, np.arange(len(goals)) - starts[np.asarray(store.episode_of)], horizon)
    return jax.device_put(Conditioning(target, within(None, np.asarray(goals, float)), horizon, per_step))
