"""Learning the candidates, and the model that they are compared in.

One ensemble learns the clone, any weighted clone and the best episodes' behaviour modes, each under a latent embedding
of its own (as in Z. Wang et al., 2017). Another learns the dynamics.
"""

import dataclasses
import functools
from typing import NamedTuple, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from fairdice.actors.modes import ModeEnsemble, member_outputs, mode_output
from fairdice.actors.network import architecture, rebuilt
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Batch, Store
from fairdice.diagnostics.stops import UNHERALDED, unheralded_outcome
from fairdice.learners.auto.fronts import describe_tradeoff, front_grid, total_weights
from fairdice.learners.auto.reweight.resampling import NO_GAIN, draw, resampled_rows, unguarded
from fairdice.learners.auto.select import halving
from fairdice.learners.auto.select.front import front_modes
from fairdice.learners.auto.select.rollouts import Act, Pair, Rollouts
from fairdice.learners.protocol import Metrics, Result, one_by_one
from fairdice.learners.shared.objectives import ROUGH_TOLERANCE, require_met, require_reached
from fairdice.learners.shared.policies import smooth_network, unit_noise
from fairdice.learners.shared.welfares import return_factor, return_welfare
from fairdice.maths import losses
from fairdice.maths.intervals import interval, standard_error
from fairdice.models import dynamics
from fairdice.models.rollouts import Simulator
from fairdice.networks.ensembles import member_keys
from fairdice.networks.fitting import Params, Tree
from fairdice.networks.modules import Smooth
from fairdice.networks.soap import Soap

_MISLED = f"The log cannot tell the policy's gain, and it may do worse than the log. {UNHERALDED}"
_MOST_INPUTS = 500


class ModeParams(TypedDict):
    network: Params
    codes: jax.Array
    """(modes, Z) the embeddings."""


class State(NamedTuple):
    policy: Soap[ModeParams]
    """Its arrays lead with the member."""
    model: dynamics.Dynamics
    episodes: jax.Array
    """Those that have a mode."""
    rows: jax.Array
    """What the weighted clone learns from, if there is one."""
    mu: jax.Array
    seed: jax.Array


def applies(store: Store, config: AutoConfig) -> bool:
    """Whether this is continuous control. It depends on no traced setting, so that all runs of a group agree."""
    if store.within and store.goal:
        return False
    store = store.plain
    shape = store.observation_shape
    if store.task.actions.discrete or store.frame_stack > 1 or len(shape) > 1 or shape[0] > _MOST_INPUTS:
        return False
    return config.behaviour_modes > 0 and len(store.complete_rows) >= config.min_control_steps * len(store.terminated)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _start_modes(network: Smooth, inputs: int, embeddings: tuple[int, int], keys: jax.Array) -> Soap[ModeParams]:
    def member(key: jax.Array) -> Soap[ModeParams]:
        return Soap.start(ModeParams(network=network.init(key, jnp.zeros((1, inputs))), codes=jnp.zeros(embeddings)))

    return jax.vmap(member)(keys)


def _weighted_rows(store: Store, config: AutoConfig, seed: int) -> jax.Array:
    if not config.clone_weighed_rows:
        return jax.device_put(np.zeros(0, np.int32))
    plain = dataclasses.replace(unguarded(config), front_points=0)
    return resampled_rows(store, plain, config.clone_weighed_rows, seed)[0]


def start(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> State:
    returns = store.returns()
    welfare = return_welfare(store, config)
    policy_key, model_key = jax.random.split(key)
    episodes = halving.candidate_episodes(returns, welfare, config, np.random.default_rng(seed))
    inputs = store.plain.observation_shape[0] + config.embedding_size
    embeddings = halving.FIRST_EPISODE + len(episodes), config.embedding_size
    return State(
        policy=_start_modes(
            smooth_network(store, config), inputs, embeddings, member_keys(policy_key, config.ensemble)
        ),
        model=dynamics.start_dynamics(store.plain, config.hidden_dim, member_keys(model_key, config.ensemble)),
        episodes=jnp.asarray(episodes),
        rows=_weighted_rows(store, config, seed),
        mu=jnp.asarray(welfare.unit * welfare.stakes(returns.mean(axis=0))),
        seed=jnp.asarray(seed),
    )


def _draw_rows(store: Store, episodes: jax.Array, config: AutoConfig, key: jax.Array) -> jax.Array:
    """A row of each episode. Every episode passes through its opening, so that is drawn more often."""
    first = store.episode_starts[episodes]
    lengths = store.episode_starts[episodes + 1] - first
    place, kind = jax.random.uniform(key, (2, len(episodes)))
    step = jnp.where(kind < config.opening_share, -config.opening_steps * jnp.log1p(-place), place * lengths)
    return first + step.astype(jnp.int32) % lengths


def noise_scales(batch: Batch, config: AutoConfig) -> jax.Array:
    """(1, D) the deviation of the noise on each entry of an observation.

    Noise teaches a policy to return to the log's paths, but blurs its feedback. With `noise_by_change` it falls mostly
    on entries that a step changes much, such as velocities, since that is where an error of the action lands.
    """
    if not config.noise_by_change:
        return config.input_noise * jnp.ones((1, batch.observation.shape[1]))
    moved = (batch.next_observation - batch.observation) * (batch.complete & ~batch.terminal)[:, None]
    change = moved.std(axis=0, keepdims=True) + 1e-9
    return config.input_noise * change / change.mean()


class _Lesson(NamedTuple):
    """What one member learns from in one update."""

    observation: jax.Array
    action: jax.Array
    mode: jax.Array
    embedding_noise: jax.Array
    moves: jax.Array
    """The rows for its dynamics model."""


def _draw_lesson(state: State, store: Store, config: AutoConfig, key: jax.Array) -> _Lesson:
    size = config.batch_size
    width = config.embedding_size
    mode_key, row_key, any_key, weighted_key, noise_key = jax.random.split(key, 5)
    part = -(-size // config.clone_every)
    mode = jax.random.randint(mode_key, (size,), 0, len(state.episodes))
    own = _draw_rows(store, state.episodes[mode], config, row_key)
    anywhere = jax.random.randint(any_key, (size,), 0, store.size)
    cloned = {halving.CLONE: anywhere[:part]}
    if config.clone_weighed_rows:
        cloned[halving.WEIGHTED] = draw(state.rows, part, weighted_key)
    batch = store.rows(jnp.concatenate([*cloned.values(), own])[:size])
    clones = jnp.repeat(jnp.array([*cloned]), part)
    noise = unit_noise(noise_key, (size, width + store.observation_shape[0]))
    return _Lesson(
        observation=batch.observation + noise_scales(batch, config) * noise[:, width:],
        action=batch.action,
        mode=jnp.append(clones, halving.FIRST_EPISODE + mode)[:size],
        embedding_noise=config.embedding_noise * noise[:, :width],
        moves=jnp.append(own[: size // 2], anywhere[size // 2 :]),
    )


_Member = tuple[jax.Array, Soap[ModeParams], Soap[Params], jax.Array]


def updates(state: State, store: Store, config: AutoConfig, keys: jax.Array, count: ArrayLike) -> tuple[State, Metrics]:
    """One for each of the first `count` keys. A network takes them all before the next does, and so stays in cache."""

    def step(fit: Soap[Tree], gradient: Tree) -> Soap[Tree]:
        return fit.step(gradient, config.policy_lr, config.total_train_steps, config.rotate_every)

    def learn_modes(policy: Soap[ModeParams], lesson: _Lesson) -> tuple[Soap[ModeParams], Metrics]:
        def policy_loss(params: ModeParams) -> jax.Array:
            embedding = config.embedding_scale * params["codes"][lesson.mode] + lesson.embedding_noise
            output = mode_output(smooth_network(store, config), params["network"], lesson.observation, embedding)
            return losses.saturated_distance(output, lesson.action, config.action_knee, jnp.ones(config.batch_size))

        loss, gradient = jax.value_and_grad(policy_loss)(policy.params)
        return step(policy, gradient), {"policy/loss": loss, "mu": state.mu}

    def learn_moves(fit: Soap[Params], lesson: tuple[Batch, jax.Array]) -> tuple[Soap[Params], Metrics]:
        batch, seen = lesson
        gradient, error = dynamics.loss_gradient(state.model, fit.params, batch, config.model_knee, seen)
        return step(fit, gradient), {"model/error": error}

    def learn(member: _Member) -> tuple[Soap[ModeParams], Soap[Params], Metrics]:
        index, policy, fit, keys = member
        lessons = jax.vmap(functools.partial(_draw_lesson, state, store, config))(keys)
        moves = jax.vmap(store.rows)(lessons.moves)
        seen = moves.complete & dynamics.studied(moves.episode, index, config.ensemble, len(store.terminated))
        policy, of_policy = one_by_one(learn_modes, policy, lessons, count)
        fit, of_model = one_by_one(learn_moves, fit, (moves, seen), count)
        return policy, fit, of_policy | of_model

    each_keys = jax.vmap(lambda key: member_keys(key, config.ensemble), out_axes=1)(keys)
    policy, fit, metrics = jax.lax.map(learn, (jnp.arange(config.ensemble), state.policy, state.model.fit, each_keys))
    metrics = {name: values.mean(axis=0) for name, values in metrics.items()}
    return state._replace(policy=policy, model=state.model._replace(fit=fit)), metrics


def update(state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
    state, metrics = updates(state, store, config, key[None], 1)
    return state, {name: values[0] for name, values in metrics.items()}


@jax.jit
def _act(modes: ModeEnsemble, observation: jax.Array, mode: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs = member_outputs(rebuilt(Smooth, modes.architecture), modes.params, modes.codes, observation, mode)
    return outputs.mean(axis=0), jnp.linalg.norm(jnp.clip(outputs, -1, 1).std(axis=0), axis=1)


def _pair(model: dynamics.Dynamics, modes: ModeEnsemble, store: Store, members: list[int]) -> Pair:
    """The mean of some members' policies, in the mean of their models."""
    fit, params, codes = jax.tree.map(lambda leaf: np.asarray(leaf)[members], (model.fit, modes.params, modes.codes))
    act = Act(_act, jax.device_put(modes.replace(params=params, codes=codes)))
    return Pair(Simulator.of(model._replace(fit=fit), store), act)


def finish(state: State, store: Store, config: AutoConfig) -> Result:
    returns = store.returns()
    welfare = return_welfare(store, config)
    embeddings = config.embedding_scale * np.asarray(state.policy.params["codes"])
    every_mode = ModeEnsemble(
        params=state.policy.params["network"],
        codes=embeddings,
        chances=jax.device_put(np.ones(1, np.float32)),
        architecture=architecture(smooth_network(store, config)),
        observed=store.plain.observation_shape[0],
    )
    rng = np.random.default_rng(int(state.seed))
    episodes = np.asarray(state.episodes)
    apart = range(config.ensemble) if config.plays_apart else ()
    members = [_pair(state.model, every_mode, store.plain, [member]) for member in apart]
    ensemble = _pair(state.model, every_mode, store.plain, list(range(config.ensemble)))
    rollouts = Rollouts(ensemble, members, store.plain, config, rng)
    verdict = halving.select_modes(rollouts, episodes, returns, welfare, config)
    choice = verdict.choice
    reached = choice.returns.mean(axis=0)
    if len(reached) > 1:
        require_reached(store, config, welfare.measured(reached))
    slack = welfare.slack(choice.returns)
    require_met(store.plain, slack.mean(axis=0), ROUGH_TOLERANCE)
    actor = every_mode.replace(codes=embeddings[:, choice.modes], chances=choice.chances.astype(np.float32))
    names = ["the clone", "the weighted clone", *(f"training episode {episode}" for episode in episodes)]
    factor = return_factor(store, config)
    misled = unheralded_outcome(store.plain.to_dataset())
    about = {
        "route": "styles",
        "improves": verdict.improves and not misled,
        "gain": factor * verdict.gain,
        "standard_error": factor * verdict.error,
        "styles": [names[mode] for mode in choice.modes],
        "chances": choice.chances,
        "strayed": choice.out_of_support,
        "stress": choice.noise_scale,
    }
    summary = {"mu": welfare.unit * welfare.gradient(reached), "auto": about}
    copied = "the whole log" if choice.modes[0] == halving.CLONE else "the behaviour that did best there"
    warning = f"{NO_GAIN} in the model learned from it. The policy copies {copied}, and may do worse than the log."
    front = []
    if config.front_points:
        grid = front_grid(welfare, config.front_points)
        modes, others = front_modes(rollouts, episodes, returns, grid, total_weights(store, welfare))
        error = np.hypot(standard_error(choice.returns), standard_error(returns))
        summary["tradeoff"] = describe_tradeoff(store, welfare, "a learned model", reached, error, others)
        actors = (every_mode.replace(codes=embeddings[:, [mode]]) for mode in modes[1:])
        front = list(zip(grid, actors, strict=True))
    needless = verdict.improves or not welfare.allows(returns.mean(axis=0))
    warnings = (_MISLED,) if misled else () if needless else (warning,)
    return Result(actor, summary, warnings, np.column_stack([slack.mean(axis=0), interval(slack)]), front)
