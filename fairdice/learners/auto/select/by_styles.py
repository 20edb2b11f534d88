"""The styles route, for continuous control.

One ensemble learns the clone, the weighted clone and the best episodes' own ways of acting, each under a code. Another
learns a simulator from the log, and the candidate that does best there is kept.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.network import architecture
from fairdice.actors.styled import StyledEnsemble, member_outputs, styled_output
from fairdice.config.learners import AutoConfig
from fairdice.data.store import Batch, Store
from fairdice.learners.auto.reweight.rows import NO_GAIN, draw, step_welfare, weighted_rows
from fairdice.learners.auto.select import styles
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import require_reached
from fairdice.maths import losses
from fairdice.maths.social import Welfare
from fairdice.models import dynamics
from fairdice.networks.ensembles import member_keys
from fairdice.networks.modules import Smooth
from fairdice.networks.soap import Soap

_WEIGHED_BESIDE_STYLES = 30_000
_CODE_SIZE = 8
_CODE_SCALE = 5.0
_CODE_NOISE = 0.1
_KNEE = 0.03
_OPENING_SHARE = 0.15
_OPENING_STEPS = 30
_SHARED_PART = 16  # one row in so many teaches the clone, and another the weighted clone


class Styles(NamedTuple):
    policy: Soap
    """Its arrays lead with the member."""
    model: dynamics.Dynamics
    episodes: jax.Array
    rows: jax.Array
    mu: jax.Array
    seed: jax.Array


def _network(store: Store, config: AutoConfig) -> Smooth:
    return Smooth(config.hidden_dim, config.num_layers, store.task.actions.size)


def _judged(store: Store, config: AutoConfig) -> tuple[np.ndarray, Welfare]:
    """The episodes' (E, K) returns and their welfare, in the units in which the criterion takes them."""
    rewards = store.scaled_rewards()
    starts = np.asarray(store.episode_starts)
    returns = np.add.reduceat(rewards, starts[:-1], dtype=np.float64)
    if store.within:
        return returns, store.within.welfare
    return returns, step_welfare(config, rewards)._replace(unit=store.size / len(returns))


def start(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> Styles:
    returns, welfare = _judged(store, config)
    policy_key, model_key = jax.random.split(key)
    episodes = styles.candidates(returns, welfare, config.styles, np.random.default_rng(seed))
    inputs = jnp.zeros((1, store.plain.observation_shape[0] + _CODE_SIZE))
    codes = jnp.zeros((styles.FIRST_EPISODE + len(episodes), _CODE_SIZE))

    def member(key: jax.Array) -> Soap:
        return Soap.start({"network": _network(store, config).init(key, inputs), "codes": codes})

    return Styles(
        policy=jax.jit(jax.vmap(member))(member_keys(policy_key, config.ensemble)),
        model=dynamics.start_dynamics(store.plain, config.hidden_dim, member_keys(model_key, config.ensemble)),
        episodes=jnp.asarray(episodes),
        rows=weighted_rows(store, config, _WEIGHED_BESIDE_STYLES, seed)[0],
        mu=jnp.asarray(welfare.unit * welfare.slope(returns.mean(axis=0))),
        seed=jnp.asarray(seed),
    )


def _draw_rows(store: Store, episodes: jax.Array, key: jax.Array) -> jax.Array:
    """A row of each episode. Every episode passes through its opening, so that is drawn more often."""
    first = store.episode_starts[episodes]
    lengths = store.episode_starts[episodes + 1] - first
    place, kind = jax.random.uniform(key, (2, len(episodes)))
    step = jnp.where(kind < _OPENING_SHARE, -_OPENING_STEPS * jnp.log1p(-place), place * lengths)
    return first + step.astype(jnp.int32) % lengths


def _learn(
    state: Styles, store: Store, config: AutoConfig, policy: Soap, key: jax.Array
) -> tuple[Soap, jax.Array, Batch]:
    """One member's update. Also returns its loss, and the rows for a member of the simulator."""
    size = config.batch_size
    style_key, row_key, any_key, weighted_key, noise_key = jax.random.split(key, 5)
    part = -(-size // _SHARED_PART)
    style = jax.random.randint(style_key, (size,), 0, len(state.episodes))
    own = _draw_rows(store, state.episodes[style], row_key)
    anywhere = jax.random.randint(any_key, (size,), 0, store.size)
    batch = store.rows(jnp.concatenate([anywhere[:part], draw(state.rows, part, weighted_key), own])[:size])
    shared = jnp.repeat(jnp.array([styles.CLONE, styles.WEIGHTED]), part)
    style = jnp.append(shared, styles.FIRST_EPISODE + style)[:size]
    noise = jax.random.uniform(
        noise_key, (size, _CODE_SIZE + store.observation_shape[0]), minval=-(3**0.5), maxval=3**0.5
    )

    def policy_loss(params: Any) -> jax.Array:
        code = _CODE_SCALE * params["codes"][style] + _CODE_NOISE * noise[:, :_CODE_SIZE]
        observation = batch.observation + config.input_noise * noise[:, _CODE_SIZE:]
        output = styled_output(_network(store, config), params["network"], observation, code)
        return losses.saturated_distance(output, batch.action, _KNEE)

    loss, gradient = jax.value_and_grad(policy_loss)(policy.params)
    moves = store.rows(jnp.append(own[: size // 2], anywhere[size // 2 :]))
    return policy.step(gradient, config.policy_lr, config.total_train_steps), loss, moves


def update(state: Styles, store: Store, config: AutoConfig, key: jax.Array) -> tuple[Styles, Metrics]:
    members = state.policy, member_keys(key, config.ensemble)
    policy, loss, moves = jax.lax.map(lambda member: _learn(state, store, config, *member), members)
    moves = dynamics.hold_out(moves, len(store.terminated))
    model, error = dynamics.learn_dynamics(state.model, moves, config.policy_lr, config.total_train_steps)
    metrics = {"policy/loss": loss.mean(), "model/error": error, "mu": state.mu}
    return state._replace(policy=policy, model=model), metrics


@functools.partial(jax.jit, static_argnums=0)
def _act(network: Smooth, params: Any, codes: jax.Array, observation: Any, style: Any) -> tuple[jax.Array, jax.Array]:
    outputs = member_outputs(network, params, codes, observation, style)
    return outputs.mean(axis=0), jnp.linalg.norm(jnp.clip(outputs, -1, 1).std(axis=0), axis=1)


def finish(state: Styles, store: Store, config: AutoConfig) -> Result:
    returns, welfare = _judged(store, config)
    network = _network(store, config)
    params = jax.device_put(state.policy.params)
    codes = _CODE_SCALE * params["codes"]
    rng = np.random.default_rng(int(state.seed))
    act = functools.partial(_act, network, params["network"], codes)
    choice, gain, error, improves = styles.choose_style(
        state.model, act, np.asarray(state.episodes), store.plain, returns, welfare, config, rng
    )
    reached = choice.returns.mean(axis=0)
    if len(reached) > 1:
        require_reached(store, config, reached)
    chances = jnp.asarray(choice.chances)
    observed = store.plain.observation_shape[0]
    actor = StyledEnsemble(params["network"], codes[:, choice.styles], chances, architecture(network), observed)
    names = ["the clone", "the weighted clone", *(f"training episode {episode}" for episode in state.episodes)]
    about = {"route": "styles", "improves": improves, "gain": gain, "standard_error": error}
    about |= {"styles": [names[style] for style in choice.styles], "chances": choice.chances}
    about |= {"strayed": choice.strayed, "stress": choice.stress}
    summary = {"mu": welfare.unit * welfare.slope(reached), "auto": about}
    copied = "the whole log" if choice.styles[0] == styles.CLONE else "the behaviour that did best there"
    doubt = f"{NO_GAIN} in the simulator learned from it. The policy copies {copied}."
    return Result(actor, summary, () if improves else (doubt,))
