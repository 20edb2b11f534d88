"""FairDICE (Kim et al., 2025), and OptiDICE (Lee et al., 2021), which is its case alpha = 0.

    e = mu . r + gamma (1 - terminal) nu(s') - nu(s)
    L(nu, mu) = (1 - gamma) E_p0[nu] + beta E_D[f*(e / beta)] + sum_i u*(mu_i) + lambda * gradient penalty
    w = max(0, (f')^-1(e / beta))
    L(pi) = -E_D[w log pi(a | s)], with no gradient through w

A preference p weighs the utilities, sum_i p_i u(k_i). Then mu_i = p_i m_i, and the last term is p_i u*(m_i). Another
welfare, a floor or a budget changes only that term, and which mu are allowed.
docs/methods.md lists where this departs from the released code.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from fairdice.base.errors import InputError, listing
from fairdice.config.fields import is_off
from fairdice.config.learners import FairDiceConfig
from fairdice.data.store import Batch, Store
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import (
    ROUGH_TOLERANCE,
    default_beta,
    discount_warnings,
    ending_warnings,
    first_point,
    occupancy_mass,
    require_met,
    require_reached,
    require_suited,
    welfare_of,
    without_interval,
)
from fairdice.learners.shared.policies import PolicyFit, clone, fair_actor, start_policy
from fairdice.maths import divergence, losses
from fairdice.networks.fitting import Fit, Params, initialise
from fairdice.networks.modules import Critic
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare

_DIAGNOSED_ROWS = 25_000
_ANNEALED_SHARE = 0.3
_SHORTEST_PAIRED = 8
_COLLAPSED_SHARE = 0.02
_FLOW_TOLERANCE = 0.25
_LOG_MU_LIMIT = 35.0  # Adam squares gradients of this order in float32


class State(NamedTuple):
    nu: Fit[Params]
    log_m: Fit[jax.Array]
    """The welfare's theta."""
    policy: PolicyFit
    nu_scale: jax.Array


class Dice:
    def complete(self, store: Store, config: FairDiceConfig) -> dict[str, float]:
        return {"beta": default_beta(store, config)}

    def prepare(self, store: Store, config: FairDiceConfig, key: jax.Array) -> State:
        store.require_transitions()
        require_suited(store, config)
        log_m, nu_scale = _starting_point(store, config)
        nu_key, policy_key = jax.random.split(key)
        return State(
            nu=initialise(_critic(config), store.observation_shape, nu_key),
            log_m=Fit.start(log_m),
            policy=start_policy(store, config, policy_key),
            nu_scale=nu_scale,
        )

    def update(self, state: State, store: Store, config: FairDiceConfig, key: jax.Array) -> tuple[State, Metrics]:
        beta = _annealed_beta(state, config)
        welfare = _welfare(store, config)
        batch_key, first_key, mix_key = jax.random.split(key, 3)
        batch, linked = _draw(store, config, batch_key)
        first = store.sample_first(first_key, config.start_batch_size)

        def critic_loss(nu_params: Params, log_m: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            nu = functools.partial(_nu, nu_params, state.nu_scale, config=config)
            mu, conjugate = welfare.dual(log_m)
            e, first_nu = _residual(_values(nu, batch, linked, first), mu, batch, store, config)
            loss = losses.dual(e, first_nu, _start_weight(store, config), beta, config.divergence) + conjugate
            if is_off(config.gradient_penalty_coeff):
                return loss, (e, jnp.zeros(()))
            mix = jax.random.uniform(mix_key)
            # Every second row estimates the same mean, at half the cost of the second derivative.
            between = mix * store.first_observations(batch.episode[::2]) + (1 - mix) * batch.next_observation[::2]
            # Rows do not interact in the critic, so the gradient of the sum holds each row's own gradient.
            slopes = jax.grad(lambda x: jnp.sum(nu(x)))(between)
            penalty = config.gradient_penalty_coeff * losses.gradient_penalty(slopes.reshape(len(slopes), -1))
            return loss + penalty, (e, penalty)

        (nu_loss, (e, penalty)), (nu_gradient, m_gradient) = jax.value_and_grad(critic_loss, (0, 1), has_aux=True)(
            state.nu.params, state.log_m.params
        )
        weight = losses.policy_weights(e, beta, config.divergence, config.loss_kind)
        policy, pi_loss = clone(state.policy, batch, weight, store, config, key)
        decay = config.total_train_steps if config.critic_lr_decay else None
        metrics = {
            "critic/loss": nu_loss,
            "critic/penalty": penalty,
            "policy/loss": pi_loss,
            "critic/beta": beta,
            "mu": welfare.dual(state.log_m.params).mu,
            "weights/mean": jnp.mean(weight),
            "weights/max": jnp.max(weight),
            "weights/effective_share": losses.effective_share(weight),
        }
        return state._replace(
            nu=state.nu.step(nu_gradient, config.nu_lr, decay),
            log_m=state.log_m.step(m_gradient, config.mu_lr, decay),
            policy=policy,
        ), metrics

    def finish(self, state: State, store: Store, config: FairDiceConfig) -> Result:
        share, flow, k = jax.device_get(_diagnose(state, store, *config.split()))
        welfare = welfare_of(store, config, float(occupancy_mass(store, config)))
        mu = welfare.dual(np.asarray(state.log_m.params, float)).mu
        require_reached(store, config, welfare.measured(k))
        discounted = discount_warnings(store, config)
        unfinished = "Or training has not converged: see --total_train_steps."
        require_met(store, welfare.slack(k), ROUGH_TOLERANCE, unfinished, *discounted)
        actor = fair_actor(state.policy, store, config)
        summary = {"beta": config.beta, "mu": mu, "effective_sample_share": share}
        warnings = (*_warnings(share, flow, config), *ending_warnings(store, config), *discounted)
        return Result(actor, summary, warnings, without_interval(welfare.slack(k)))


def _welfare(store: Store, config: FairDiceConfig) -> Welfare:
    return welfare_of(store, config, occupancy_mass(store, config), traced=True)


def _critic(config: FairDiceConfig) -> Critic:
    return Critic(config.hidden_dim, config.num_layers, config.layer_norm)


def _nu(params: Params, scale: jax.Array, observation: jax.Array, config: FairDiceConfig) -> jax.Array:
    return scale * jnp.asarray(_critic(config).apply(params, observation))


def _leak(store: Store, config: FairDiceConfig) -> jax.Array:
    """E_D[1 - gamma (1 - terminal)]: the share of the log's flow that is lost at each step."""
    return 1 - config.gamma + config.gamma * store.statistics.terminal_share


def _start_weight(store: Store, config: FairDiceConfig) -> ArrayLike:
    return _leak(store, config) if config.terminal_correction else 1 - config.gamma


def _draw(store: Store, config: FairDiceConfig, key: jax.Array) -> tuple[Batch, jax.Array | None]:
    """A batch, and which of its rows are linked if it comes in pairs. Short episodes have too few pairs to gain."""
    long = len(store.complete_rows) >= _SHORTEST_PAIRED * len(store.terminated)
    if config.adjacent_rows and long and config.batch_size % 2 == 0:
        return store.sample_pairs(key, config.batch_size // 2)
    return store.sample(key, config.batch_size), None


def _values(
    nu: Callable[[jax.Array], jax.Array], batch: Batch, linked: jax.Array | None, first: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """nu at the batch's observations, at their successors and at `first`, from one pass."""
    size = len(batch.reward)
    own = size if linked is None else len(linked)
    values = nu(jnp.concatenate([batch.observation[:own], batch.next_observation, first]))
    now, following, start = jnp.split(values, [own, own + size])
    if linked is not None:
        now = jnp.concatenate([now, jnp.where(linked, following[:own], now)])
    return now, following, start


def _residual(
    values: tuple[jax.Array, ...], mu: jax.Array, batch: Batch, store: Store, config: FairDiceConfig
) -> tuple[jax.Array, jax.Array]:
    """e for each row of `batch`, and nu at the first states.

    With `precondition`, nu is the network plus the value of earning the log's mean reward for ever. That offset is
    most of nu, and Adam would take many thousands of steps to climb to it.
    """
    now, following, start = values
    offset = store.statistics.mean @ mu / _leak(store, config) if config.precondition else 0.0
    discount = config.gamma * (1.0 - batch.terminal)
    return losses.residual(batch.reward, mu, now, following, discount) - (1 - discount) * offset, start + offset


def _annealed_beta(state: State, config: FairDiceConfig) -> jax.Array:
    """With `precondition`, beta falls geometrically from the scale of e to its own value, early in training.

    Starting at a small beta makes the first gradients huge, and Adam then stalls short of the optimum.
    """
    if not config.precondition:
        return jnp.asarray(config.beta)
    left = jnp.maximum(0, 1 - state.nu.adam.count / (_ANNEALED_SHARE * config.total_train_steps))
    return config.beta * jnp.maximum(1, state.nu_scale / config.beta) ** left


def _starting_point(store: Store, config: FairDiceConfig) -> tuple[jax.Array, jax.Array]:
    """log m, and the factor on the critic's output. With `precondition`, m is u' at the log's own mean reward."""
    mean = np.asarray(store.statistics.mean, np.float64)
    deviation = np.asarray(store.statistics.deviation, np.float64)
    # The published objective starts from the mean reward. A reference point must be on the same scale as k.
    mass = float(occupancy_mass(store, config)) if store.goal else 1.0
    welfare = welfare_of(store, config, mass)
    log_m = first_point(store, welfare, mass)
    if not config.precondition:
        return jnp.asarray(log_m * (not isinstance(welfare, Separable)), jnp.float32), jnp.ones(())
    if log_m.max() > _LOG_MU_LIMIT:
        raise InputError(
            f"At --alpha {config.alpha:g}, mean rewards of {listing(mean.round(6))} need objective weights of "
            f"e^{log_m.max():.0f}, beyond float32. Lower --alpha, or measure them against the log with --relative."
        )
    spread = np.linalg.norm(welfare.dual(log_m).mu * deviation)
    return jnp.asarray(log_m, jnp.float32), jnp.asarray(max(spread, min(config.beta, 1.0)), jnp.float32)


def _warnings(share: float, flow: float, config: FairDiceConfig) -> Iterator[str]:
    if share < _COLLAPSED_SHARE:
        yield (
            f"The weights collapsed: the effective sample share is {share:.2%}, so the policy copies very few rows. "
            "Raise --beta."
        )
    if abs(flow - 1) > _FLOW_TOLERANCE and config.loss_kind in ("exact", "fixed-fairdice"):
        yield (
            f"The critic has not converged: the weights carry {flow:.2f} times the flow that they should. "
            "Train for longer, or raise --beta."
        )


@functools.partial(jax.jit, static_argnums=2)
def _diagnose(
    state: State, store: Store, static: FairDiceConfig, traced: Mapping[str, object]
) -> tuple[jax.Array, ...]:
    """On rows from all over the log: the policy weights' effective share, the flow ratio (1 at the optimum), and k."""
    config = static.joined(traced)
    total = len(store.complete_rows)
    batches = -(-min(total, _DIAGNOSED_ROWS) // config.batch_size)
    count = batches * config.batch_size
    # A small log is covered whole, and a large one by a random sample.
    key = jax.random.key(0)
    picks = jax.random.permutation(key, count) if total <= count else jax.random.randint(key, (count,), 0, total)
    nu = functools.partial(_nu, state.nu.params, state.nu_scale, config=config)
    mu = _welfare(store, config).dual(state.log_m.params).mu

    def one(rows: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        batch = store.rows(store.complete_rows[rows % total])
        e, _ = _residual(_values(nu, batch, None, batch.observation[:0]), mu, batch, store, config)
        counted = rows < total  # the others only fill the batches
        exact = counted * divergence.weight(e / config.beta, config.divergence)
        weights = counted * losses.policy_weights(e, config.beta, config.divergence, config.loss_kind)
        return weights, exact @ (1 - config.gamma * (1.0 - batch.terminal)), exact @ batch.reward

    weights, lost, k = jax.lax.map(one, picks.reshape(batches, -1))
    used = min(total, count)
    share = losses.effective_share(weights.ravel()) * count / used
    return share, lost.sum() / used / _start_weight(store, config), k.sum(axis=0) / used
