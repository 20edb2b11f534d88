"""A learner's state on disk. Keys come from the step number, so the state and the step are all that resuming needs."""

import re
from pathlib import Path
from typing import NamedTuple

import chex
import jax
import numpy as np

from fairdice.base.errors import InputError
from fairdice.base.tensors import load_tensors, save_tensors
from fairdice.maths.arrays import Array
from fairdice.training.engine import is_key, to_host

VERSION = 3


class Checkpoint(NamedTuple):
    state: chex.ArrayTree
    step: int
    seconds: float


def _name(path: jax.tree_util.KeyPath) -> str:
    return "state/" + jax.tree_util.keystr(path, simple=True, separator="/")


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {_name(where): to_host(leaf) for where, leaf in jax.tree.leaves_with_path(checkpoint.state)}
    save_tensors(path, "checkpoint", VERSION, arrays, {"step": checkpoint.step, "seconds": checkpoint.seconds})


def checkpoint_step(path: Path) -> int:
    return int(load_tensors(path, "checkpoint", VERSION)[1]["step"]) if path.is_file() else 0


def _with_rotated_momenta(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Before version 3, SOAP kept each momentum as `mean`, and not in its eigenbases."""
    found = dict(arrays)
    for name, mean in arrays.items():
        if owner := re.fullmatch(r"(.*/moments/\d+)/mean", name):
            bases = [arrays.get(f"{owner[1]}/bases/{side}") for side in range(2)]
            found[f"{owner[1]}/momentum"] = mean if bases[0] is None else bases[0].mT @ mean @ bases[1]
    return found


def load_checkpoint(path: Path, template: chex.ArrayTree) -> Checkpoint:
    """The stored state, in the structure of a freshly prepared one."""
    arrays, about = load_tensors(path, "checkpoint", VERSION)
    arrays = _with_rotated_momenta(arrays)

    def restore(where: jax.tree_util.KeyPath, leaf: Array) -> Array:
        stored = arrays.get(_name(where))
        if stored is not None and to_host(leaf).shape == (1, *stored.shape):
            stored = stored[None]  # version 1 held a single network where there is now an ensemble
        if stored is None or stored.shape != to_host(leaf).shape:
            raise InputError(f"{path} does not fit the learner at {_name(where)}. Delete it to train from the start.")
        return jax.random.wrap_key_data(jax.device_put(stored)) if is_key(leaf) else stored

    return Checkpoint(jax.tree.map_with_path(restore, template), about["step"], about["seconds"])
