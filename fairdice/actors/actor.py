"""The actor: a pure step over explicit memory, for n episodes side by side."""

from typing import Any, NamedTuple

import jax
import numpy as np

from fairdice.networks.saved import Saved


class Inputs(NamedTuple):
    """What an actor is told at one step. It gets `last_action` to `groups` only if it lists them in `reads`."""

    observation: jax.Array
    """(n, ...)."""
    keys: jax.Array
    """(n,) a random key for each row."""
    last_action: jax.Array | None = None
    """the action really taken; None at the first step."""
    last_reward: jax.Array | None = None
    """(n, K); None at the first step."""
    preference: jax.Array | None = None
    """(n, K)."""
    groups: jax.Array | None = None
    """(n, C) positions among the task's sensitive values."""
    allowed: jax.Array | None = None
    """(n, A) where the log says which actions are allowed."""


class Decision(NamedTuple):
    """What an actor answers for n episodes."""

    action: jax.Array
    """(n,) positions among the task's labels, or (n, A)."""
    probabilities: jax.Array | None = None
    """(n, A) for discrete actions."""
    unsupported: jax.Array | None = None
    """(n,) true where the log hardly shows this action in such a state."""


class Actor(Saved):
    """Subclass it with a unique `kind`, fields for its arrays, and `step`. It is then saved with its policy."""

    @property
    def reads(self) -> frozenset[str]:
        """The optional fields of `Inputs` that it needs."""
        return frozenset()

    @property
    def needs_memory(self) -> bool:
        """Whether one complete observation is not enough to decide."""
        return bool(self.reads)

    def knows(self, groups: np.ndarray) -> np.ndarray:
        """(n,) whether it can act for each row of (n, C) sensitive values."""
        return np.ones(len(groups), bool)

    def step(self, memory: Any, inputs: Inputs) -> tuple[object, Decision]:
        """The next memory, any pytree, and a decision. `memory` is None at a first step. Must work under `jit`."""
        raise NotImplementedError
