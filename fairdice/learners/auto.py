"""FairDICE without tuning, `--beta auto`. docs/auto.md has the equations.

- **Steps.** Rows are weighed by FairDICE on learned expectations, at a beta chosen on held-out episodes, and cloned
  under those weights.
- **Styles.** In continuous control that clone is one candidate among many. One network also learns the best episodes'
  own ways of acting, another learns a simulator from the log, and the candidate that does best there is kept.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.network import NetworkActor, architecture, fair_actor, policy_network
from fairdice.actors.styled import StyledActor, styled_output
from fairdice.config.learners import AutoConfig
from fairdice.data.objectives import require_paid, require_reached, welfare_of
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store
from fairdice.learners.protocol import Metrics, Result
from fairdice.maths import losses
from fairdice.maths.social import Welfare
from fairdice.networks.fitting import Fit, initialise
from fairdice.networks.modules import Smooth
from fairdice.networks.soap import Soap
from fairdice.planning import dynamics, styles
from fairdice.planning.foresight import planned_gains, state_matters
from fairdice.planning.table import read_table
from fairdice.planning.weighting import weigh_rows

_EPOCHS, _FEWEST_UPDATES, _MOST_UPDATES = 40, 1000, 10_000
_WEIGHED_ROWS, _WEIGHED_BESIDE_STYLES, _DRAWN_ROWS, _LEAST_WEIGHT = 500_000, 30_000, 2**20, 0.002
_CODE_SIZE, _CODE_SCALE, _CODE_NOISE, _KNEE = 8, 5.0, 0.1, 0.03
_OPENING_SHARE, _OPENING_STEPS = 0.15, 30
_SHARED_PART = 16  # one row in so many teaches the clone, and another the weighted clone
_FAR, _LONG = 0.3, 100
_SLOW_EFFECTS = (
    "The policy is far from the log, and episodes are long. Its estimated gain misses effects that build up slowly, so "
    "it may be worse than the log. Compare it with a number for --beta, such as 1."
)
_NO_GAIN = "The log cannot show an improvement on its own practice"


class Steps(NamedTuple):
    policy: Fit
    rows: jax.Array
    """Each about as often as its weight says."""
    found: dict[str, Any]


class Styles(NamedTuple):
    policy: Soap
    model: dynamics.Dynamics
    episodes: jax.Array
    rows: jax.Array
    mu: jax.Array
    seed: jax.Array


class Auto:
    def complete(self, store: Store, config: AutoConfig) -> dict[str, Any]:
        updates = np.clip(_EPOCHS * store.size / config.batch_size, _FEWEST_UPDATES, _MOST_UPDATES)
        horizon = max(100, store.size / len(store.terminated))
        return {"total_train_steps": int(round(updates, -2)), "gamma": float(f"{1 - 1 / horizon:.6f}")}

    def prepare(self, store: Store, config: AutoConfig, key: jax.Array) -> Steps | Styles:
        store.require_transitions()
        require_paid(store, config)
        seed = int(jax.random.bits(key)) // 2
        if config.styles and styles.can_simulate(store.plain):
            return _start_styles(store, config, key, seed)
        return _start_steps(store, config, key, seed)

    def update(self, state: Any, store: Store, config: AutoConfig, key: jax.Array) -> tuple[Any, Metrics]:
        if isinstance(state, Styles):
            return _update_styles(state, store.plain, config, key)
        return _update_steps(state, store, config, key)

    def finish(self, state: Steps | Styles, store: Store, config: AutoConfig) -> Result:
        if isinstance(state, Styles):
            return _finish_styles(state, store, config)
        return _finish_steps(state, store, config)


def _welfare(config: AutoConfig, rewards: np.ndarray) -> Welfare:
    """Of mean rewards per step. One objective needs no fairness, whatever its sign."""
    welfare = welfare_of(config, np.abs(rewards).mean(axis=0, dtype=np.float64))
    return welfare._replace(alpha=0.0) if np.count_nonzero(welfare.preference) == 1 else welfare


def _weighted_rows(store: Store, config: AutoConfig, most: int, seed: int) -> tuple[jax.Array, dict[str, Any]]:
    table, actions = read_table(store, most), store.task.actions
    welfare, choices = _welfare(config, table.reward), actions.size * actions.discrete
    gamma = config.gamma
    if store.within and choices:
        table = table._replace(planned=planned_gains(store, table, seed))
        gamma *= state_matters(store, table, seed)
    history = config.history and not store.within  # which holds the history already
    found = weigh_rows(table, welfare, gamma, choices, history, bool(store.within), config.evidence, seed)._asdict()
    weights = found.pop("weights")
    found["effective_sample_share"] = weights.mean() ** 2 / np.mean(weights**2)
    # The least weight keeps the log's own choices in states that have no other.
    ends, count = np.cumsum(weights + _LEAST_WEIGHT * weights.mean()), min(_DRAWN_ROWS, 64 * len(weights))
    rows = table.rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    return jnp.asarray(rows), jax.tree.map(np.float32, found)


def _start_steps(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> Steps:
    rows, found = _weighted_rows(store, config, _WEIGHED_ROWS // (2 if store.within else 1), seed)
    space, actions = store.task.actions, np.asarray(store.actions)[np.asarray(rows)]
    policy = initialise(policy_network(config, space), store.observation_shape, key)
    # It starts at the average choice. Where states are all alike, only this bias could learn it, and slowly.
    if space.discrete:
        bias = np.log((np.bincount(actions, minlength=space.size) + 1) / len(actions) * space.size)
    else:
        bias = np.arctanh(np.clip(action_scaler(space)(jnp.asarray(actions.mean(axis=0))[None])[0], -0.99, 0.99))
    policy.params["params"]["head"]["bias"] = jnp.asarray(bias, jnp.float32)
    return Steps(policy, rows, found)


def _draw(rows: jax.Array, count: int, key: jax.Array) -> jax.Array:
    return rows[jax.random.randint(key, (count,), 0, len(rows))]


def _update_steps(state: Steps, store: Store, config: AutoConfig, key: jax.Array) -> tuple[Steps, Metrics]:
    batch = store.rows(_draw(state.rows, config.batch_size, key))

    def policy_loss(params: Any) -> jax.Array:
        distribution: Any = policy_network(config, store.task.actions).apply(params, batch.observation)
        return losses.weighted_nll(distribution.log_prob(batch.action), jnp.ones(config.batch_size))

    loss, gradient = jax.value_and_grad(policy_loss)(state.policy.params)
    metrics = {
        "policy/loss": loss,
        "mu": state.found["mu"],
        "weights/effective_share": state.found["effective_sample_share"],
    }
    return state._replace(policy=state.policy.step(gradient, config.policy_lr, config.total_train_steps)), metrics


def _finish_steps(state: Steps, store: Store, config: AutoConfig) -> Result:
    found = state.found
    if len(found["mu"]) > 1:
        require_reached(store, config, found["reached"])
    about = {"route": "steps", "improves": bool(found["beta"])}
    about |= {} if store.within else {"gain": found["gain"], "standard_error": found["error"]}
    summary = {"beta": found["beta"] or None, "auto": about} | {
        name: found[name] for name in ("mu", "effective_sample_share")
    }
    if found["beta"]:
        far = (
            found["effective_sample_share"] < _FAR and store.size >= _LONG * len(store.terminated) and not store.within
        )
        return Result(
            fair_actor(config, store.task.actions, state.policy.params), summary, (_SLOW_EFFECTS,) * bool(far)
        )
    clone = NetworkActor.of(policy_network(config, store.task.actions), state.policy.params)
    return Result(clone, summary, (f"{_NO_GAIN} in held-out episodes, so the policy is its clone.",))


def _network(store: Store, config: AutoConfig) -> Smooth:
    return Smooth(config.hidden_dim, config.num_layers, store.task.actions.size)


def _judged(store: Store, config: AutoConfig) -> tuple[np.ndarray, Welfare]:
    """The episodes' (E, K) returns and their welfare, in the units in which the criterion takes them."""
    rewards, starts = store.scaled_rewards(), np.asarray(store.episode_starts)
    returns = np.add.reduceat(rewards, starts[:-1], dtype=np.float64)
    if store.within:
        return returns, store.within.welfare
    return returns, _welfare(config, rewards)._replace(unit=store.size / len(returns))


def _start_styles(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> Styles:
    (returns, welfare), (policy_key, model_key) = _judged(store, config), jax.random.split(key)
    episodes = styles.candidates(returns, welfare, config.styles, np.random.default_rng(seed))
    inputs = jnp.zeros((1, store.plain.observation_shape[0] + _CODE_SIZE))
    network = jax.jit(_network(store, config).init)(policy_key, inputs)
    return Styles(
        policy=Soap.start({"network": network, "codes": jnp.zeros((styles.FIRST_EPISODE + len(episodes), _CODE_SIZE))}),
        model=dynamics.start_dynamics(store.plain, config.hidden_dim, model_key),
        episodes=jnp.asarray(episodes),
        rows=_weighted_rows(store, config, _WEIGHED_BESIDE_STYLES, seed)[0],
        mu=jnp.asarray(welfare.unit * welfare.slope(returns.mean(axis=0))),
        seed=jnp.asarray(seed),
    )


def _draw_rows(store: Store, episodes: jax.Array, key: jax.Array) -> jax.Array:
    """A row of each episode. Every episode passes through its opening, so that is drawn more often."""
    first = store.episode_starts[episodes]
    lengths, (place, kind) = store.episode_starts[episodes + 1] - first, jax.random.uniform(key, (2, len(episodes)))
    step = jnp.where(kind < _OPENING_SHARE, -_OPENING_STEPS * jnp.log1p(-place), place * lengths)
    return first + step.astype(jnp.int32) % lengths


def _update_styles(state: Styles, store: Store, config: AutoConfig, key: jax.Array) -> tuple[Styles, Metrics]:
    size, (style_key, row_key, any_key, weighted_key, noise_key) = config.batch_size, jax.random.split(key, 5)
    part, style = -(-size // _SHARED_PART), jax.random.randint(style_key, (size,), 0, len(state.episodes))
    own = _draw_rows(store, state.episodes[style], row_key)
    anywhere = jax.random.randint(any_key, (size,), 0, store.size)
    batch = store.rows(jnp.concatenate([anywhere[:part], _draw(state.rows, part, weighted_key), own])[:size])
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

    loss, gradient = jax.value_and_grad(policy_loss)(state.policy.params)
    moves = store.rows(jnp.append(own[: size // 2], anywhere[size // 2 :]))
    model, error = dynamics.learn_dynamics(state.model, moves, config.policy_lr, config.total_train_steps)
    policy = state.policy.step(gradient, config.policy_lr, config.total_train_steps)
    return state._replace(policy=policy, model=model), {"policy/loss": loss, "model/error": error, "mu": state.mu}


@functools.partial(jax.jit, static_argnums=0)
def _act(network: Smooth, params: Any, observation: jax.Array, style: jax.Array) -> jax.Array:
    return styled_output(network, params["network"], observation, _CODE_SCALE * params["codes"][style])


def _finish_styles(state: Styles, store: Store, config: AutoConfig) -> Result:
    returns, welfare = _judged(store, config)
    network, params = _network(store, config), jax.device_put(state.policy.params)
    act, rng = functools.partial(_act, network, params), np.random.default_rng(int(state.seed))
    choice, gain, error, improves = styles.choose_style(
        state.model, act, len(params["codes"]), store.plain, returns, welfare, config, rng
    )
    reached = choice.returns.mean(axis=0)
    if len(reached) > 1:
        require_reached(store, config, reached)
    codes, observed = _CODE_SCALE * params["codes"][choice.styles], store.plain.observation_shape[0]
    actor = StyledActor(params["network"], codes, jnp.asarray(choice.chances), architecture(network), observed)
    names = ["the clone", "the weighted clone", *(f"training episode {episode}" for episode in state.episodes)]
    about = {"route": "styles", "improves": improves, "gain": gain, "standard_error": error}
    about |= {"styles": [names[style] for style in choice.styles], "chances": choice.chances, "strayed": choice.strayed}
    share = len(state.episodes) / len(returns)
    summary = {"mu": welfare.unit * welfare.slope(reached), "effective_sample_share": share, "auto": about}
    copied = "the whole log" if choice.styles[0] == styles.CLONE else "the behaviour that did best there"
    doubt = f"{_NO_GAIN} in the simulator learned from it. The policy copies {copied}."
    return Result(actor, summary, () if improves else (doubt,))
