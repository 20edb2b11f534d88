"""The actor: a pure step over explicit memory, for n episodes side by side."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from flax import struct

from fairdice.base.errors import InputError

_KINDS: dict[str, type["Actor"]] = {}


class Inputs(NamedTuple):
    """What an actor is told at one step. It gets the last four only if it lists them in `reads`."""

    observation: jax.Array  # (n, ...)
    keys: jax.Array  # (n,) a random key for each row
    last_action: jax.Array | None = None  # the action really taken; None at the first step
    last_reward: jax.Array | None = None  # (n, K); None at the first step
    preference: jax.Array | None = None  # (n, K)
    groups: jax.Array | None = None  # (n, C) positions among the task's sensitive values


class Decision(NamedTuple):
    action: jax.Array  # (n,) positions among the task's labels, or (n, A)
    probabilities: jax.Array | None = None  # (n, A) for discrete actions


def static(**options: Any) -> Any:
    """An actor's field that is no array: a number, text, or tuples of those."""
    return struct.field(pytree_node=False, **options)


class Actor(struct.PyTreeNode):
    """Subclass it with a unique `kind`, fields for its arrays, and `step`. It is then saved with its policy."""

    kind: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @property
    def reads(self) -> frozenset[str]:
        """The optional fields of `Inputs` that it needs."""
        return frozenset()

    @property
    def needs_memory(self) -> bool:
        """Whether one complete observation is not enough to decide."""
        return bool(self.reads)

    def step(self, memory: Any, inputs: Inputs) -> tuple[Any, Decision]:
        """The next memory and a decision. `memory` is None at an episode's first step. Must work under `jit`."""
        raise NotImplementedError


def pack(value: Any, arrays: dict[str, Any], path: str = "actor") -> Any:
    """A JSON description of an actor, whose arrays go into `arrays` by path."""
    if isinstance(value, Actor):
        if _KINDS.get(getattr(value, "kind", "")) is not type(value):
            raise TypeError(f"{type(value).__name__} needs a `kind` of its own to be saved.")
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"kind": value.kind, **pack(fields, arrays, path)}
    if isinstance(value, dict):
        return {"fields": {name: pack(item, arrays, f"{path}/{name}") for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [pack(item, arrays, f"{path}/{position}") for position, item in enumerate(value)]
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        arrays[path] = value
        return {"array": path}
    return value


def unpack(packed: Any, arrays: dict[str, Any]) -> Any:
    """The inverse of `pack`. It imports nothing that the description names."""
    if isinstance(packed, list):
        return tuple(unpack(item, arrays) for item in packed)
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]]
    fields = {name: unpack(item, arrays) for name, item in packed["fields"].items()}
    if "kind" not in packed:
        return fields
    if packed["kind"] not in _KINDS:
        raise InputError(
            f"This policy uses an actor of the kind {packed['kind']!r}. Import the module that defines it first "
            "(on the command line, pass --learner package.module:Name), or upgrade fairdice."
        )
    return _KINDS[packed["kind"]](**fields)
