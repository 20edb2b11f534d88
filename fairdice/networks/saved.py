"""Models that are saved with a policy: pytrees that can be described in JSON, with their arrays set aside."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import numpy as np
from flax import struct

from fairdice.base.errors import InputError

_KINDS: dict[str, type["Saved"]] = {}


def static(**options: object) -> Any:
    """A field that is no array: a number, text, or tuples of those."""
    return struct.field(pytree_node=False, **options)


class Saved(struct.PyTreeNode):
    """A subclass with a `kind` of its own can be packed. The kind and the field names are part of the file format."""

    kind: ClassVar[str]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls


def pack(value: object, arrays: dict[str, np.ndarray], path: str = "actor") -> Any:
    """A JSON description of an actor, whose arrays go into `arrays` by path."""
    if isinstance(value, Saved):
        if _KINDS.get(getattr(value, "kind", "")) is not type(value):
            raise TypeError(f"{type(value).__name__} needs a `kind` of its own to be saved.")
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"kind": value.kind, **pack(fields, arrays, path)}
    if isinstance(value, dict):
        return {"fields": {name: pack(item, arrays, f"{path}/{name}") for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [pack(item, arrays, f"{path}/{position}") for position, item in enumerate(value)]
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        arrays[path] = np.asarray(value)
        return {"array": path}
    return value


def unpack(packed: object, arrays: Mapping[str, np.ndarray]) -> Any:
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
