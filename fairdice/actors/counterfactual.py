"""Counterfactual preprocessing at decision time."""

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.actor import Decision, Inputs
from fairdice.actors.wrappers import Wrapper
from fairdice.counterfactual.means import MeanCounterfactuals
from fairdice.counterfactual.model import Counterfactuals

_Memory = tuple[jax.Array, jax.Array, jax.Array, object]
"""The last state, its counterfactuals, its (n,) time, and the inner actor's memory."""


class FairInputs(Wrapper):
    """Gives the inner actor the state at every level and the fair reward, and never the level itself."""

    kind = "fair-inputs"
    model: Counterfactuals | MeanCounterfactuals
    table: jax.Array
    """The level of each combination of sensitive values, -1 where it has none."""
    shown: jax.Array | None
    """(L, A) whether the log shows each action at each level."""

    @property
    def reads(self) -> frozenset[str]:
        return self.inner.reads | {"groups", "last_action"}

    @property
    def needs_memory(self) -> bool:
        return True

    def knows(self, groups: np.ndarray) -> np.ndarray:
        return np.asarray(self.table)[tuple(groups.T)] >= 0

    def step(self, memory: _Memory | None, inputs: Inputs) -> tuple[object, Decision]:
        assert inputs.groups is not None
        level = self.table[tuple(inputs.groups.T)]
        state = inputs.observation.astype(jnp.float32)
        reward = None
        if memory is None:
            counterfactuals = self.model.start(state, level)
            time = jnp.zeros(len(state), int)
            inner = None
        else:
            earlier, counterfactuals, time, inner = memory
            if inputs.last_reward is not None:
                reward = self.model.fair(
                    self.model.rewards(earlier, counterfactuals, inputs.last_action, inputs.last_reward, level)
                )
            counterfactuals = self.model.advance(earlier, counterfactuals, inputs.last_action, state, level, time)
            time = jnp.minimum(time + 1, self.model.last_time)  # a clock that runs on would burden the estimators
        told = self.model.told(state, counterfactuals).reshape(len(state), -1)
        fair = inputs._replace(observation=told, last_reward=reward, groups=None)
        inner, decision = self.inner.step(inner, fair)
        if self.shown is not None:
            unseen = ~self.shown[level, decision.action]
            decision = decision._replace(
                unsupported=unseen if decision.unsupported is None else unseen | decision.unsupported
            )
        return (state, counterfactuals, time, inner), decision
