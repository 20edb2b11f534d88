"""Behaviour cloning: fit the policy to the logged actions, with equal weights."""

import jax
import jax.numpy as jnp

from fairdice.config.learners import CloningConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.policies import PolicyFit, clone, policy_actor, policy_defaults, start_policy


class Cloning:
    def complete(self, store: Store, config: CloningConfig) -> dict[str, object]:
        return policy_defaults(store, config)

    def prepare(self, store: Store, config: CloningConfig, key: jax.Array) -> PolicyFit:
        return start_policy(store, config, key)

    def update(
        self, policy: PolicyFit, store: Store, config: CloningConfig, key: jax.Array
    ) -> tuple[PolicyFit, Metrics]:
        batch = store.sample_any(key, config.batch_size)
        policy, loss = clone(policy, batch, jnp.ones(config.batch_size), store, config, key)
        return policy, {"policy/loss": loss}

    def finish(self, policy: PolicyFit, store: Store, config: CloningConfig) -> Result:
        return Result(policy_actor(policy, store, config), {"effective_sample_share": 1.0})
