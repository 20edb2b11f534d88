"""Behaviour cloning: minimise -E_D[log pi(a | s)]."""

import jax
import jax.numpy as jnp

from fairdice.actors.network import NetworkActor, policy_network
from fairdice.config.learners import CloningConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Metrics, Result
from fairdice.maths.losses import weighted_nll
from fairdice.networks.fitting import Fit, Params, initialise
from fairdice.networks.modules import action_distribution


class Cloning:
    def prepare(self, store: Store, config: CloningConfig, key: jax.Array) -> Fit:
        return initialise(policy_network(config, store.task.actions), store.observation_shape, key)

    def update(self, policy: Fit, store: Store, config: CloningConfig, key: jax.Array) -> tuple[Fit, Metrics]:
        batch = store.sample_any(key, config.batch_size)

        def policy_loss(params: Params) -> jax.Array:
            distribution = action_distribution(policy_network(config, store.task.actions), params, batch.observation)
            return weighted_nll(distribution.log_prob(batch.action), jnp.ones(config.batch_size))

        loss, gradient = jax.value_and_grad(policy_loss)(policy.params)
        return policy.step(gradient, config.policy_lr, config.total_train_steps), {"policy/loss": loss}

    def finish(self, policy: Fit, store: Store, config: CloningConfig) -> Result:
        actor = NetworkActor.of(policy_network(config, store.task.actions), policy.params)
        return Result(actor, {"effective_sample_share": 1.0})
