"""Acting in one of the styles of a log's episodes."""

from typing import Any

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.networks.ensembles import each
from fairdice.networks.modules import Smooth
from fairdice.networks.saved import static


def styled_output(network: Smooth, params: Any, observation: jax.Array, code: jax.Array) -> jax.Array:
    return jnp.asarray(network.apply(params, jnp.concatenate([observation, code], axis=1)))


def member_outputs(network: Smooth, params: Any, codes: jax.Array, observation: jax.Array, style: Any) -> jax.Array:
    """(members, n, A) in (n,) styles. Each member has (M, Z) codes of its own."""
    return each(lambda own: styled_output(network, own[0], observation, own[1][style]), (params, codes))


class StyledActor(Actor):
    """Of several styles it draws one at an episode's start, and keeps to it."""

    kind = "styled"
    params: Any
    codes: jax.Array  # (M, Z)
    chances: jax.Array  # (M,)
    architecture: tuple[tuple[str, Any], ...] = static()
    observed: int = static()
    """How many leading entries of an observation it uses."""

    @property
    def needs_memory(self) -> bool:
        return len(self.chances) > 1

    def output(self, network: Smooth, observation: jax.Array, style: jax.Array) -> jax.Array:
        return styled_output(network, self.params, observation, self.codes[style])

    def step(self, memory: Any, inputs: Inputs) -> tuple[Any, Decision]:
        if memory is None:
            memory = jax.vmap(jax.random.categorical, (0, None))(inputs.keys, jnp.log(self.chances))
        network = Smooth(**dict(self.architecture))
        observation = inputs.observation[:, : self.observed]
        return memory, Decision(jnp.clip(self.output(network, observation, memory), -1, 1))


class StyledEnsemble(StyledActor):
    """Its `params` and `codes` lead with the member."""

    kind = "styled-ensemble"

    def output(self, network: Smooth, observation: jax.Array, style: jax.Array) -> jax.Array:
        return member_outputs(network, self.params, self.codes, observation, style).mean(axis=0)
