"""Acting on a preference, from a window of recent steps and the return that is still to be earned."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.network import Architecture, rebuilt
from fairdice.maths.arrays import Array
from fairdice.models.features import Features, Regressor
from fairdice.networks.fitting import Params
from fairdice.networks.saved import Saved, static
from fairdice.networks.sequences import DecisionTransformer, Window, WindowMlp


class Conditioning(Saved):
    """How preferences and returns become a network's inputs, in training and in acting alike.

    Both are held within the range that the data shows.
    """

    kind = "conditioning"
    target: Regressor
    """From a preference to a whole episode's return."""
    goals: Features
    horizon: int = static()
    per_step: bool = static()
    """The goal is the return to go for each step that the horizon has left."""

    def preference(self, preference: Array) -> Array:
        return self.target.features.standardise(preference)

    def goal(self, to_go: Array, step: Array) -> Array:
        """(n, K) from (n, K) and (n,)."""
        return self.goals.standardise(per_remaining_step(to_go, step, self.horizon) if self.per_step else to_go)


def per_remaining_step(to_go: Array, step: Array, horizon: int) -> Array:
    return to_go / (horizon - step).clip(1)[:, None]


def action_vectors(action: jax.Array, size: int) -> jax.Array:
    return action if jnp.issubdtype(action.dtype, jnp.floating) else jax.nn.one_hot(action, size)


class ConditionedActor(Actor):
    kind = "conditioned"
    params: Params
    conditioning: Conditioning
    architecture: Architecture = static()
    context: int = static()
    discrete: bool = static()

    @property
    def network(self) -> DecisionTransformer | WindowMlp:
        if "heads" in dict(self.architecture):
            return rebuilt(DecisionTransformer, self.architecture)
        return rebuilt(WindowMlp, self.architecture)

    @property
    def reads(self) -> frozenset[str]:
        if isinstance(network := self.network, DecisionTransformer):
            return frozenset({"preference", "last_reward", "last_action"})
        return frozenset({"preference", "last_reward"} if network.sees_goal else {"preference"})

    def step(self, memory: tuple[jax.Array, Sequence[jax.Array]] | None, inputs: Inputs) -> tuple[object, Decision]:
        count = len(inputs.observation)
        size = self.network.outputs
        if memory is None:
            to_go = self.conditioning.target(inputs.preference)
            time = jnp.zeros(count, int)
            past = None
        else:
            to_go, past = memory
            to_go = to_go - (0 if inputs.last_reward is None else inputs.last_reward)
            time = past[3][:, -1] + 1
            if inputs.last_action is not None:
                past = (past[0], past[1].at[:, -1].set(action_vectors(inputs.last_action, size)), *past[2:])
        now = (inputs.observation, jnp.zeros((count, size)), self.conditioning.goal(to_go, time), time, time >= 0)
        past = past or [jnp.zeros((count, self.context, *part.shape[1:]), part.dtype) for part in now]
        steps = tuple(jnp.concatenate([old[:, 1:], new[:, None]], axis=1) for old, new in zip(past, now, strict=True))
        window = Window._make((*steps, self.conditioning.preference(inputs.preference)))
        outputs = jnp.asarray(self.network.apply(self.params, window))[:, -1]
        if self.discrete:
            return (to_go, steps), Decision(
                jax.vmap(jax.random.categorical)(inputs.keys, outputs), jax.nn.softmax(outputs)
            )
        return (to_go, steps), Decision(jnp.tanh(outputs))
