"""Acting by a decision tree."""

import jax
import jax.numpy as jnp

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.maths.arrays import Array, namespace, one_hot
from fairdice.models.trees import Trees
from fairdice.networks.saved import static


def tree_inputs(observation: Array, groups: Array | None, sizes: tuple[int, ...]) -> Array:
    """The observation, and then each sensitive column that has one of the `sizes`, one-hot."""
    marks = [one_hot(groups[:, column], size) for column, size in enumerate(sizes) if groups is not None]
    return namespace(observation).concatenate([observation, *marks], axis=1)


class TreeActor(Actor):
    """Each leaf holds probabilities, or a continuous action."""

    kind = "tree"
    tree: Trees
    discrete: bool = static(default=True)
    sensitive: tuple[int, ...] = static(default=())

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({"groups"} if self.sensitive else ())

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        leaf = self.tree.every_head(tree_inputs(inputs.observation, inputs.groups, self.sensitive))[:, :, 0]
        if not self.discrete:
            return None, Decision(leaf)
        return None, Decision(jax.vmap(jax.random.categorical)(inputs.keys, jnp.log(leaf)), leaf)
