"""Acting in one of the behaviour modes of a log's episodes, or in a mixture of them."""

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.network import Architecture, rebuilt
from fairdice.networks.ensembles import each
from fairdice.networks.fitting import Params
from fairdice.networks.modules import Smooth
from fairdice.networks.saved import static


def mode_output(network: Smooth, params: Params, observation: jax.Array, embedding: jax.Array) -> jax.Array:
    return jnp.asarray(network.apply(params, jnp.concatenate([observation, embedding], axis=1)))


def member_outputs(
    network: Smooth, params: Params, embeddings: jax.Array, observation: jax.Array, mode: jax.Array
) -> jax.Array:
    """(members, n, A) in (n,) modes. Each member has (M, Z) embeddings of its own."""
    return each(lambda own: mode_output(network, own[0], observation, own[1][mode]), (params, embeddings))


class ModeActor(Actor):
    """Of several modes it draws one at an episode's start, and keeps to it."""

    kind = "styled"
    params: Params
    codes: jax.Array
    """(M, Z) each mode's latent embedding."""
    chances: jax.Array  # (M,)
    architecture: Architecture = static()
    observed: int = static()
    """How many leading entries of an observation it uses."""

    @property
    def needs_memory(self) -> bool:
        return len(self.chances) > 1

    def output(self, network: Smooth, observation: jax.Array, mode: jax.Array) -> jax.Array:
        return mode_output(network, self.params, observation, self.codes[mode])

    def step(self, mode: jax.Array | None, inputs: Inputs) -> tuple[jax.Array, Decision]:
        if len(self.chances) == 1:
            mode = jnp.zeros(len(inputs.observation), int)
        elif mode is None:
            mode = jax.vmap(jax.random.categorical, (0, None))(inputs.keys, jnp.log(self.chances))
        observation = inputs.observation[:, : self.observed]
        return mode, Decision(jnp.clip(self.output(rebuilt(Smooth, self.architecture), observation, mode), -1, 1))


class ModeEnsemble(ModeActor):
    """Its `params` and `codes` lead with the member."""

    kind = "styled-ensemble"

    def output(self, network: Smooth, observation: jax.Array, mode: jax.Array) -> jax.Array:
        return member_outputs(network, self.params, self.codes, observation, mode).mean(axis=0)
