"""Reading a pickle of containers and NumPy arrays without running anything that it names.

No NumPy constructor sees the file's arguments: arrays come back as `StoredArray`, which holds a checked shape and
dtype and the place of its values in the file. A 13 GB pickle therefore opens in a few hundred megabytes.
"""

import io
import math
import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar

import numpy as np

from fairdice.base.errors import InputError


@dataclass(slots=True)
class _Span:
    offset: int
    size: int

    def __len__(self) -> int:
        return self.size


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "fiubU":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}, and only numbers and text are read")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class StoredArray:
    """An array whose values are still in the file."""

    __slots__ = ("_data", "_order", "dtype", "shape")

    def __init__(self, *_: object) -> None:
        self.__setstate__((1, (0,), _Dtype("f8"), False, b""))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.shape = tuple(map(int, shape))
        self.dtype = dtype.dtype
        self._order = "CF"[fortran]
        self._data = data
        if min(self.shape, default=0) < 0 or math.prod(self.shape) * self.dtype.itemsize != len(data):
            raise pickle.UnpicklingError(f"an array claims shape {self.shape} but holds {len(data):,} bytes")

    def read(self, file: BinaryIO) -> np.ndarray:
        data = self._data
        if isinstance(data, _Span):
            file.seek(data.offset)
            data = file.read(data.size)
        return np.frombuffer(data, self.dtype).reshape(self.shape, order=self._order)  # type: ignore[call-overload]


def _from_buffer(data: bytes, dtype: _Dtype, shape: Sequence[int], order: str, *_: object) -> StoredArray:
    if order not in ("C", "F"):
        raise pickle.UnpicklingError(f"an array has the memory order {order!r}")
    array = StoredArray()
    array.__setstate__((1, shape, dtype, order == "F", data))
    return array


def _array_class(*_: object) -> None:
    raise pickle.UnpicklingError("it claims an array without holding its values")


class Record:
    """A stand-in for a class whose instances are only bags of attributes."""


class _Dict(dict[object, object]):
    def __init__(self, *_: object) -> None:
        super().__init__()


_PLAIN: dict[tuple[str, str], Callable[..., object]] = {
    ("collections", "defaultdict"): _Dict,
    ("collections", "OrderedDict"): _Dict,
    ("builtins", "list"): lambda: [],
    ("builtins", "dict"): lambda: {},
    ("builtins", "bytes"): lambda: b"",
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),  # bytes under protocol 2
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _array_class,
    ("numpy.core.multiarray", "_reconstruct"): StoredArray,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: _from_buffer(data, dtype, (), "C"),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
}


class SafeUnpickler(pickle._Unpickler):
    """The standard library's Python unpickler, which unlike its C twin lets a subclass leave bytes unread."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)  # type: ignore[misc]

    def __init__(
        self, file: BinaryIO, name: str, stand_ins: Mapping[tuple[str, str], Callable[..., object]] | None = None
    ) -> None:
        """`stand_ins` maps further (module, name) pairs to harmless replacements."""
        start = file.tell()
        self._file = file
        self._name = name
        self._size = file.seek(0, io.SEEK_END)
        file.seek(start)
        super().__init__(self)  # type: ignore[arg-type]
        self._allowed = {**_PLAIN, **(stand_ins or {})}

    def read(self, size: int) -> bytes:
        if size > self._size or len(data := self._file.read(size)) < size:
            raise EOFError
        return data

    def readline(self) -> bytes:
        return self._file.readline()

    def load(self) -> Any:
        try:
            return super().load()
        except EOFError as error:
            raise InputError(f"{self._name} is cut off, or claims more data than it holds.") from error
        except Exception as error:  # a damaged pickle can fail in any way
            raise InputError(f"{self._name} was refused, and nothing in it was run: {error}.") from error

    def find_class(self, module: str, name: str) -> object:
        key = (module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name)
        if key not in self._allowed:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only plain containers and arrays are read")
        if self._allowed[key] is Record:
            return type(name, (Record,), {})
        # The pickle gets a wrapper of its own, so that it cannot set attributes on ours.
        return lambda *arguments: self._allowed[key](*arguments)

    def _leave_bytes(self, layout: str) -> None:
        (size,) = struct.unpack(layout, self.read(struct.calcsize(layout)))
        offset = self._file.tell()
        if offset + size > self._size:
            raise EOFError
        self._file.seek(size, io.SEEK_CUR)
        self.append(_Span(offset, size))  # type: ignore[attr-defined]

    dispatch[pickle.FRAME[0]] = lambda self: self.read(8)  # frames only hint at what to read ahead
    dispatch[pickle.READONLY_BUFFER[0]] = lambda self: None
    dispatch[pickle.BINBYTES[0]] = lambda self: self._leave_bytes("<I")
    dispatch[pickle.BINBYTES8[0]] = dispatch[pickle.BYTEARRAY8[0]] = lambda self: self._leave_bytes("<Q")
