"""Named arrays with a JSON description in one safetensors file: the container of policies and checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from fairdice.base.errors import InputError
from fairdice.base.files import Stored, atomic, check_version


def save_tensors(
    path: Path, kind: str, version: int, arrays: Mapping[str, ArrayLike], about: Mapping[str, object]
) -> None:
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"format": f"fairdice-{kind}", "format_version": str(version), "about": json.dumps(about)}
    with atomic(path) as partial:
        partial.write_bytes(safetensors.numpy.save(contiguous, metadata))


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], Stored]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"fairdice-{kind}":
                raise InputError(f"{path} is not a fairdice {kind}.")
            check_version(path, int(metadata["format_version"]), version)
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, json.loads(metadata["about"])
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a fairdice {kind}: {error}.") from error
