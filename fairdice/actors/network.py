"""Acting from a policy network."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import flax.linen as nn
import jax

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.config.learners import CloningConfig
from fairdice.data.task import ActionSpace
from fairdice.maths.distributions import Categorical
from fairdice.networks.fitting import Params
from fairdice.networks.modules import PolicyNetwork, action_distribution
from fairdice.networks.saved import static

Architecture = tuple[tuple[str, float], ...]
"""A Flax module's settings, as they are saved."""
Module = TypeVar("Module", bound=nn.Module)


def policy_network(config: CloningConfig, actions: ActionSpace) -> PolicyNetwork:
    return PolicyNetwork(
        hidden_dim=config.hidden_dim,
        num_layers=config.num_layers,
        layer_norm=config.layer_norm,
        action_size=actions.size,
        discrete=actions.discrete,
        squash=config.tanh_squash_distribution,
        temperature=config.temperature,
        state_dependent_std=config.state_dependent_std,
    )


def architecture(network: nn.Module) -> Architecture:
    names = [field.name for field in dataclasses.fields(network) if field.name not in ("parent", "name")]
    return tuple((name, getattr(network, name)) for name in names)


def rebuilt(kind: Callable[..., Module], stored: Architecture) -> Module:
    return kind(**dict(stored))


class NetworkActor(Actor):
    """Samples discrete actions, because a fair optimum is often random. Takes the centre of continuous ones."""

    kind = "network"
    params: Params
    architecture: Architecture = static()

    @classmethod
    def of(cls, network: PolicyNetwork, params: Params) -> "NetworkActor":
        return cls(params, architecture(network))

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        distribution = action_distribution(rebuilt(PolicyNetwork, self.architecture), self.params, inputs.observation)
        if isinstance(distribution, Categorical):
            action = jax.vmap(jax.random.categorical)(inputs.keys, distribution.logits)
            return None, Decision(action, jax.nn.softmax(distribution.logits))
        return None, Decision(distribution.centre())
