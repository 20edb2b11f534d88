"""Actors without a policy network: greedy in a fitted Q, a table, and uniformly random."""

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.maths.arrays import Array, namespace
from fairdice.models.features import Regressor
from fairdice.models.inputs import group_inputs
from fairdice.models.support import supported, usable
from fairdice.networks.saved import static


def q_inputs(observation: Array, basis: Array | None, groups: Array | None, sizes: tuple[int, ...]) -> Array:
    observation = observation if basis is None else observation @ basis
    if not sizes:
        return observation
    return namespace(observation).concatenate([observation, group_inputs(groups, sizes)], axis=1)


class GreedyActor(Actor):
    """The best action among those that are allowed, and that the log shows in similar states."""

    kind = "greedy"
    q: Regressor
    behaviour: Regressor
    basis: Array | None
    """Projects the observation first."""
    min_support: float = static()
    sensitive: tuple[int, ...] = static()
    """The sizes of the sensitive columns that it sees."""

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({"groups"} if self.sensitive else ())

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        x = q_inputs(inputs.observation, self.basis, inputs.groups, self.sensitive)
        values = self.q.every_head(x)[:, :, 0]
        choosable = usable(supported(self.behaviour, x, self.min_support), inputs.allowed)
        action = jnp.where(choosable, values, -jnp.inf).argmax(axis=1)
        rare = ~supported(self.behaviour, x)[jnp.arange(len(x)), action]
        return None, Decision(
            action, jax.nn.one_hot(action, values.shape[1]), rare | self.behaviour.features.outside(x)
        )


def nearest_state(x: jax.Array, states: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each of (n, D) observations, the nearest of (S, D) states, and whether even that one is not it."""
    # A product finds a few candidates quickly, but is too coarse to tell close states apart.
    closeness = 2 * jnp.matmul(x, states.T, precision="highest") - jnp.sum(states**2, axis=1)[None]
    near = jax.lax.top_k(closeness, min(4, len(states)))[1]
    nearest = near[jnp.arange(len(x)), jnp.abs(states[near] - x[:, None]).max(axis=2).argmin(axis=1)]
    return nearest, (jnp.abs(states[nearest] - x) > 1e-4 * (1 + jnp.abs(x))).any(axis=1)


class TableActor(Actor):
    """Samples from a row for each known state. In any other it acts at random, and says so."""

    kind = "table"
    states: Array
    probabilities: Array

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        nearest, unknown = nearest_state(inputs.observation.reshape(len(inputs.observation), -1), self.states)
        probabilities = jnp.where(unknown[:, None], 1 / self.probabilities.shape[1], self.probabilities[nearest])
        return None, Decision(
            jax.vmap(jax.random.categorical)(inputs.keys, jnp.log(probabilities)), probabilities, unknown
        )


class UniformActor(Actor):
    kind = "uniform"
    size: int = static()
    discrete: bool = static()

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        draws = jax.vmap(lambda key: jax.random.uniform(key, (self.size,), minval=-1))(inputs.keys)
        if self.discrete:
            return None, Decision(draws.argmax(axis=1), jnp.full(draws.shape, 1 / self.size))
        return None, Decision(draws)
