"""Reading a PyTorch state dictionary without PyTorch, in its old format and its zip format."""

import io
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fairdice.base.errors import InputError
from fairdice.readers.formats.unpickling import SafeUnpickler


class _Tensor(NamedTuple):
    storage: tuple[str, str]  # its key and dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _TorchUnpickler(SafeUnpickler):
    def __init__(self, file: BinaryIO, name: str) -> None:
        stand_ins: dict[tuple[str, str], Callable[..., object]] = {
            ("torch._utils", "_rebuild_tensor_v2"): lambda *parts: _Tensor(*parts[:4]),
            ("torch", "DoubleStorage"): lambda: "<f8",
            ("torch", "FloatStorage"): lambda: "<f4",
        }
        super().__init__(file, name, stand_ins)

    def persistent_load(self, pid: tuple[str, Callable[[], str], str]) -> tuple[str, str]:
        return str(pid[2]), pid[1]()


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    try:
        tensors, storages = _read_zip(path) if zipfile.is_zipfile(path) else _read_legacy(path)
        return {name: _values(tensor, storages[tensor.storage[0]]) for name, tensor in tensors.items()}
    except (KeyError, IndexError, AttributeError, TypeError, StopIteration, struct.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a whole PyTorch state dictionary ({error!r}).") from error


def _values(tensor: _Tensor, storage: bytes) -> np.ndarray:
    flat = np.frombuffer(storage, tensor.storage[1], len(storage) // np.dtype(tensor.storage[1]).itemsize)
    if np.prod(tensor.shape) > len(flat):
        raise IndexError(f"a tensor of shape {tensor.shape} in {len(flat)} values")
    return flat[tensor.offset + np.tensordot(tensor.strides, np.indices(tensor.shape), 1).astype(int)]


def _read_zip(path: Path) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        root = next(name for name in archive.namelist() if name.endswith("/data.pkl")).removesuffix("data.pkl")
        tensors = _TorchUnpickler(io.BytesIO(archive.read(f"{root}data.pkl")), str(path)).load()
        return tensors, {key: archive.read(f"{root}data/{key}") for key, _ in (t.storage for t in tensors.values())}


def _read_legacy(path: Path) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Five pickles in a row, then each storage as a count and its values."""
    file = io.BytesIO(path.read_bytes())
    *_, tensors, keys = (_TorchUnpickler(file, str(path)).load() for _ in range(5))
    dtypes = dict(tensor.storage for tensor in tensors.values())
    storages = {}
    for key in keys:
        (count,) = struct.unpack("<q", file.read(8))
        storages[key] = file.read(count * np.dtype(dtypes[key]).itemsize)
    return tensors, storages
