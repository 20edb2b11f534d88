"""Acting from a policy network."""

import dataclasses
from typing import Any

import jax

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.wrappers import Likeliest
from fairdice.config.learners import CloningConfig
from fairdice.data.task import ActionSpace
from fairdice.maths.distributions import Categorical
from fairdice.networks.modules import PolicyNetwork
from fairdice.networks.saved import static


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


def architecture(network: Any) -> tuple[tuple[str, Any], ...]:
    """A Flax module's settings, to be saved."""
    names = [field.name for field in dataclasses.fields(network) if field.name not in ("parent", "name")]
    return tuple((name, getattr(network, name)) for name in names)


class NetworkActor(Actor):
    """Samples discrete actions, because a fair optimum is often random. Takes the centre of continuous ones."""

    kind = "network"
    params: Any
    architecture: tuple[tuple[str, Any], ...] = static()

    @classmethod
    def of(cls, network: PolicyNetwork, params: Any) -> "NetworkActor":
        return cls(params, architecture(network))

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        distribution: Any = PolicyNetwork(**dict(self.architecture)).apply(self.params, inputs.observation)
        if isinstance(distribution, Categorical):
            action = jax.vmap(jax.random.categorical)(inputs.keys, distribution.logits)
            return None, Decision(action, jax.nn.softmax(distribution.logits))
        return None, Decision(distribution.centre())


def fair_actor(config: Any, actions: ActionSpace, params: Any) -> Actor:
    """The actor of a fair learner's policy network. Under `--criterion episode` the optimum is not random."""
    actor = NetworkActor.of(policy_network(config, actions), params)
    return Likeliest(actor) if config.criterion == "episode" and actions.discrete else actor
