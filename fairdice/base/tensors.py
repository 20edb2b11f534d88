"""Named arrays with a JSON description in one safetensors file: the container of policies and checkpoints."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from fairdice.base.errors import DamagedError, InputError
from fairdice.base.files import Stored, atomic, check_version

_CHECKSUM = "sha256"
_DESCRIPTION = ("format", "format_version", "about")
_REMEDY = "Copy it again, or repeat the train command, which rebuilds a run's damaged files."


def _checksum(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> str:
    shapes = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
    description = {name: metadata[name] for name in _DESCRIPTION}
    digest = hashlib.sha256(json.dumps([description, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def save_tensors(
    path: Path, kind: str, version: int, arrays: Mapping[str, ArrayLike], about: Mapping[str, object]
) -> None:
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"format": f"fairdice-{kind}", "format_version": str(version), "about": json.dumps(about)}
    metadata[_CHECKSUM] = _checksum(contiguous, metadata)
    with atomic(path) as partial:
        partial.write_bytes(safetensors.numpy.save(contiguous, metadata))


def verify_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of a file that is whole. One from an earlier release has no checksum."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise DamagedError(f"{path} is damaged, or is not a file of fairdice's: {error}. {_REMEDY}") from error
    described = metadata.keys() >= {*_DESCRIPTION}
    checked = _CHECKSUM in metadata or (described and len(metadata) > len(_DESCRIPTION))  # its name may be damaged
    if checked and not (described and metadata.get(_CHECKSUM) == _checksum(arrays, metadata)):
        raise DamagedError(f"{path} is damaged: it does not match its checksum. {_REMEDY}")
    return arrays, metadata


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], Stored]:
    arrays, metadata = verify_tensors(path)
    if metadata.get("format") != f"fairdice-{kind}":
        raise InputError(f"{path} is not a fairdice {kind}.")
    check_version(path, int(metadata["format_version"]), version)
    return arrays, json.loads(metadata["about"])
