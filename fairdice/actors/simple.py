"""Actors without a policy network: greedy in a fitted Q, and uniformly random."""

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.counterfactual.levels import group_inputs
from fairdice.networks.saved import static
from fairdice.regression.models import Array, Regressor, namespace
from fairdice.regression.support import supported, usable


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
    basis: jax.Array | None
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


class UniformActor(Actor):
    kind = "uniform"
    size: int = static()
    discrete: bool = static()

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        draws = jax.vmap(lambda key: jax.random.uniform(key, (self.size,), minval=-1))(inputs.keys)
        if self.discrete:
            return None, Decision(draws.argmax(axis=1), jnp.full(draws.shape, 1 / self.size))
        return None, Decision(draws)
