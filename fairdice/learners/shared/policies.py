"""Weighted behaviour cloning, in either form of `--policy_network`.

`likelihood` minimises -E[w log pi(a | s)] with Adam. `ensemble` is for continuous control, where small errors compound
and a robot falls. Several smooth networks each minimise the weighted distance to the logged action with SOAP, from
slightly noisy observations, and the policy is their mean.
"""

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor
from fairdice.actors.modes import ModeEnsemble
from fairdice.actors.network import NetworkActor, architecture, policy_network
from fairdice.actors.wrappers import Likeliest
from fairdice.base.errors import InputError
from fairdice.config.learners import ENSEMBLE, LIKELIHOOD, CloningConfig
from fairdice.data.store import Batch, Store
from fairdice.maths import losses
from fairdice.networks.ensembles import member_keys
from fairdice.networks.fitting import Fit, Params, initialise
from fairdice.networks.modules import Smooth, action_distribution
from fairdice.networks.soap import Soap, start_members

PolicyFit = Fit[Params] | Soap[Params]
"""An ensemble's arrays lead with the member."""


def _suits_ensemble(store: Store) -> bool:
    return not store.task.actions.discrete and len(store.observation_shape) == 1


def policy_defaults(store: Store, config: CloningConfig) -> dict[str, object]:
    """The ensemble where it suits the log, unless a flag of the Gaussian asks for that."""
    gaussian = config.tanh_squash_distribution or not config.state_dependent_std or config.temperature != 1
    name = config.policy_network or (ENSEMBLE if _suits_ensemble(store) and not gaussian else LIKELIHOOD)
    if name == ENSEMBLE:
        return {"policy_network": name, "num_layers": 3, "policy_lr": 3e-3}
    return {"policy_network": name, "num_layers": CloningConfig.num_layers, "policy_lr": CloningConfig.policy_lr}


def smooth_network(store: Store, config: CloningConfig) -> Smooth:
    return Smooth(config.hidden_dim, config.num_layers, store.task.actions.size)


def unit_noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Uniform with variance 1, which is quicker to draw than normal."""
    return jax.random.uniform(key, shape, minval=-(3**0.5), maxval=3**0.5)


def start_policy(store: Store, config: CloningConfig, key: jax.Array) -> PolicyFit:
    if config.policy_network != ENSEMBLE:
        return initialise(policy_network(config, store.task.actions), store.observation_shape, key)
    if not _suits_ensemble(store):
        raise InputError(f"--policy_network ensemble needs continuous actions and flat states, not {store.task}.")
    return start_members(smooth_network(store, config), store.observation_shape[0], member_keys(key, config.ensemble))


def clone(
    policy: PolicyFit, batch: Batch, weight: jax.Array, store: Store, config: CloningConfig, key: jax.Array
) -> tuple[PolicyFit, jax.Array]:
    """One update under (B,) weights, and its loss."""

    def likelihood_loss(params: Params) -> jax.Array:
        distribution = action_distribution(policy_network(config, store.task.actions), params, batch.observation)
        return losses.weighted_nll(distribution.log_prob(batch.action), weight)

    def distance(params: Params, key: jax.Array) -> jax.Array:
        observation = batch.observation + config.input_noise * unit_noise(key, batch.observation.shape)
        output = jnp.asarray(smooth_network(store, config).apply(params, observation))
        return losses.saturated_distance(output, batch.action, config.action_knee, weight)

    def learn(member: tuple[Soap[Params], jax.Array]) -> tuple[Soap[Params], jax.Array]:
        fit, key = member
        loss, gradient = jax.value_and_grad(distance)(fit.params, key)
        return fit.step(gradient, config.policy_lr, config.total_train_steps, config.rotate_every), loss

    if isinstance(policy, Soap):
        members, each = jax.lax.map(learn, (policy, member_keys(jax.random.fold_in(key, 2**30), config.ensemble)))
        return members, each.mean()
    loss, gradient = jax.value_and_grad(likelihood_loss)(policy.params)
    return policy.step(gradient, config.policy_lr, config.total_train_steps), loss


def policy_actor(policy: PolicyFit, store: Store, config: CloningConfig) -> Actor:
    if isinstance(policy, Fit):
        return NetworkActor.of(policy_network(config, store.task.actions), policy.params)
    network = architecture(smooth_network(store, config))
    return ModeEnsemble(
        policy.params, jnp.zeros((config.ensemble, 1, 0)), jnp.ones(1), network, *store.observation_shape
    )


def fair_actor(policy: PolicyFit, store: Store, config: CloningConfig) -> Actor:
    """Under `--criterion episode` the optimum is not random, unless a goal joins it."""
    actor = policy_actor(policy, store, config)
    return Likeliest(actor) if store.within and not store.goal and store.task.actions.discrete else actor
