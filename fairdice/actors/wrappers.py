"""Actors around actors. Each does at decision time what training did to the log."""

from typing import cast

import chex
import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.tree import TreeActor
from fairdice.data.scaling import Scaler, action_scaler
from fairdice.data.store import Store, joined
from fairdice.data.task import ActionSpace
from fairdice.models.support import restricted
from fairdice.networks.saved import static
from fairdice.transforms.episode_criterion import ReturnForecast


class Wrapper(Actor):
    inner: Actor

    @property
    def reads(self) -> frozenset[str]:
        return self.inner.reads

    @property
    def needs_memory(self) -> bool:
        return self.inner.needs_memory

    def knows(self, groups: np.ndarray) -> np.ndarray:
        return self.inner.knows(groups)


class ScaleInputs(Wrapper):
    """Puts raw observations and rewards on the scales that the learner saw."""

    kind = "scale-inputs"
    observation_scaler: tuple[jax.Array, jax.Array]
    reward_scaler: tuple[jax.Array, jax.Array]
    counted: tuple[int, ...] = static()

    def step(self, memory: object, inputs: Inputs) -> tuple[object, Decision]:
        inputs = inputs._replace(observation=Scaler(*self.observation_scaler)(inputs.observation))
        if inputs.last_reward is not None:
            inputs = inputs._replace(last_reward=Scaler(*self.reward_scaler)(inputs.last_reward[:, self.counted]))
        return self.inner.step(memory, inputs)


class ScaleActions(Wrapper):
    """Maps continuous actions between the task's bounds and the learner's [-1, 1]."""

    kind = "scale-actions"
    low: tuple[float, ...] = static()
    high: tuple[float, ...] = static()

    def step(self, memory: object, inputs: Inputs) -> tuple[object, Decision]:
        if inputs.last_action is not None:
            scaler = action_scaler(ActionSpace(low=self.low, high=self.high))
            inputs = inputs._replace(last_action=scaler(inputs.last_action))
        memory, decision = self.inner.step(memory, inputs)
        chex.assert_rank(decision.action, 2)
        low, high = np.array([[self.low], [self.high]], np.float32)
        return memory, Decision(jnp.clip(low + (decision.action + 1) / 2 * (high - low), low, high))


class FrameStack(Wrapper):
    """Joins the last `depth` observations on their last axis, oldest first. The first one fills the start."""

    kind = "frame-stack"
    depth: int = static()

    @property
    def needs_memory(self) -> bool:
        return True

    def step(self, memory: tuple[tuple[jax.Array, ...], object] | None, inputs: Inputs) -> tuple[object, Decision]:
        earlier, inner = memory or ((inputs.observation,) * (self.depth - 1), None)
        frames = (*earlier, inputs.observation)
        inner, decision = self.inner.step(inner, inputs._replace(observation=jnp.concatenate(frames, axis=-1)))
        return (frames[1:], inner), decision


Accrued = tuple[jax.Array, jax.Array]
"""(n, K) returns after (n,) steps."""


def accrued(before: Accrued | None, inputs: Inputs, objectives: int) -> Accrued:
    count = len(inputs.observation)
    so_far, time = before or (jnp.zeros((count, objectives)), jnp.zeros(count))
    return (so_far, time) if inputs.last_reward is None else (so_far + inputs.last_reward, time + 1)


class ReturnSoFar(Wrapper):
    """Appends features of the returns so far, and of their forecast, to the observation, for `--criterion episode`."""

    kind = "return-so-far"
    outlook: ReturnForecast

    @property
    def reads(self) -> frozenset[str]:
        return self.inner.reads | {"last_reward"}

    @property
    def needs_memory(self) -> bool:
        return True

    def step(self, memory: tuple[jax.Array, jax.Array, object] | None, inputs: Inputs) -> tuple[object, Decision]:
        so_far, time = accrued(memory and memory[:2], inputs, len(self.outlook.shift))
        observation = joined(inputs.observation, self.outlook(so_far, time))
        inner, decision = self.inner.step(memory and memory[2], inputs._replace(observation=observation))
        return (so_far, time, inner), decision


class Likeliest(Wrapper):
    """Takes the likeliest of the allowed discrete actions."""

    kind = "likeliest"

    def step(self, memory: object, inputs: Inputs) -> tuple[object, Decision]:
        memory, decision = self.inner.step(memory, inputs)
        if (odds := decision.probabilities) is None:
            return memory, decision
        action = (odds if inputs.allowed is None else jnp.where(inputs.allowed, odds, -1)).argmax(axis=1)
        return memory, decision._replace(action=action, probabilities=jax.nn.one_hot(action, odds.shape[1]))


class Tabu(Wrapper):
    """Bars the actions that it took in this very state within the last `span` steps, while any other is left.

    Its `inner` has no memory. From one observation it decides as that does.
    """

    kind = "tabu"
    choices: int = static()
    span: int = static()

    @property
    def reads(self) -> frozenset[str]:
        return self.inner.reads | {"last_action"}

    def step(self, memory: tuple[jax.Array, jax.Array] | None, inputs: Inputs) -> tuple[object, Decision]:
        """The memory holds (n, span, D) states, the latest first, and the (n, span) actions before each, or -1."""
        now = inputs.observation[:, None]
        if memory is None:
            return (now.repeat(self.span, axis=1), jnp.full((len(now), self.span), -1)), self.inner.step(None, inputs)[
                1
            ]
        states, before = memory
        taken = jnp.column_stack([cast(jax.Array, inputs.last_action), before[:, :-1]])
        tried = jax.nn.one_hot(taken, self.choices, dtype=bool) & (states == now).all(axis=2, keepdims=True)
        left = ~tried.any(axis=1)
        decision = self.inner.step(None, inputs._replace(allowed=left | ~left.any(axis=1, keepdims=True)))[1]
        return (jnp.concatenate([now, states[:, :-1]], axis=1), taken), decision


class CarryMissing(Wrapper):
    """Fills NaN from the episode's earlier steps, and appends an indicator for each entry in `flagged`."""

    kind = "carry-missing"
    defaults: jax.Array
    flagged: tuple[int, ...] = static()

    def step(self, memory: tuple[jax.Array, object] | None, inputs: Inputs) -> tuple[object, Decision]:
        last_seen, inner = memory or (self.defaults[None], None)
        missing = jnp.isnan(inputs.observation)
        filled = jnp.where(missing, last_seen, inputs.observation)
        observation = jnp.concatenate([filled, missing[:, np.array(self.flagged, int)]], axis=1)
        inner, decision = self.inner.step(inner, inputs._replace(observation=observation))
        return (filled, inner), decision


class OnlyAllowed(Wrapper):
    """Takes the flags of the allowed actions off the observation. A forbidden choice is drawn again among those."""

    kind = "only-allowed"
    choices: int = static()

    def step(self, memory: object, inputs: Inputs) -> tuple[object, Decision]:
        observation = inputs.observation[:, : -self.choices]
        allowed = inputs.observation[:, -self.choices :] > 0
        memory, decision = self.inner.step(memory, inputs._replace(observation=observation, allowed=allowed))
        own = (
            jax.nn.one_hot(decision.action, self.choices) if decision.probabilities is None else decision.probabilities
        )
        odds = restricted(own, allowed)
        again = jax.vmap(lambda key, p: jax.random.categorical(jax.random.fold_in(key, 1), jnp.log(p)))(
            inputs.keys, odds
        )
        action = jnp.where(allowed[jnp.arange(len(again)), decision.action], decision.action, again)
        return memory, decision._replace(action=action, probabilities=odds)


class SeesAllowed(Wrapper):
    """Within `OnlyAllowed`, it puts the flags back on the observation."""

    kind = "sees-allowed"

    def step(self, memory: object, inputs: Inputs) -> tuple[object, Decision]:
        assert inputs.allowed is not None
        observation = jnp.hstack([inputs.observation, inputs.allowed.astype(inputs.observation.dtype)])
        return self.inner.step(memory, inputs._replace(observation=observation))


def for_raw_inputs(actor: Actor, store: Store) -> Actor:
    """Wrap an actor that was trained on `store`'s batches, so that it takes and gives the task's own units."""
    if isinstance(actor, TreeActor):  # it is in those already, since rounding would part it from its rules
        return actor
    if store.within:
        actor = ReturnSoFar(actor, cast(ReturnForecast, store.within.forecast))
    if store.frame_stack > 1:
        actor = FrameStack(actor, store.frame_stack)
    if not store.task.actions.discrete:
        actor = ScaleActions(actor, store.task.actions.low, store.task.actions.high)
    return ScaleInputs(actor, tuple(store.observation_scaler), tuple(store.reward_scaler), tuple(store.task.counted))  # type: ignore[arg-type]
