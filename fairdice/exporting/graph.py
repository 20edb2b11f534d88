"""An ONNX graph of values that each have a row for every person, built from JAX's program for one person."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Value(NamedTuple):
    """A tensor of shape (N, *shape)."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


Operand = Value | np.ndarray
"""An array is the same for everyone."""


def onnx_type(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self, counted: str) -> None:
        """`counted` names an input, whose rows are the people."""
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], onnx.TensorProto] = {}
        self._names = (f"t{number}" for number in itertools.count())
        self._counted = counted

    @property
    def constants(self) -> list[onnx.TensorProto]:
        return list(self._constants.values())

    def op(self, kind: str, *inputs: str | np.ndarray, outputs: int = 1, **attributes: object) -> str:
        """The name of its last output."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        made = list(itertools.islice(self._names, outputs))
        self.nodes.append(helper.make_node(kind, names, made, **attributes))  # type: ignore[arg-type]
        return made[-1]

    def _constant(self, array: np.ndarray) -> str:
        array = np.asarray(array, order="C")
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, next(self._names))
        return self._constants[key].name

    def reshaped(self, name: str, shape: tuple[int, ...]) -> str:
        """With the people first."""
        return self.op("Reshape", name, np.array([0, *shape], np.int64))

    def flat(self, operand: Operand) -> str:
        """(N, entries)."""
        if isinstance(operand, Value):
            return self.reshaped(operand.name, (math.prod(operand.shape),))
        rows = self.op("Concat", self.op("Shape", self._counted, end=1), np.ones(1, np.int64), axis=0)
        return self.op("Expand", operand.reshape(1, -1), rows)

    def aligned(self, operand: Operand, rank: int) -> str | np.ndarray:
        """So that it broadcasts against a value of that rank."""
        if not isinstance(operand, Value):
            return operand
        return operand.name if len(operand.shape) == rank else self.reshaped(operand.name, (1,) * rank)

    def cast(self, name: str | np.ndarray, dtype: type | np.dtype) -> str:
        return self.op("Cast", name, to=onnx_type(np.dtype(dtype)))

    def picked(self, flat: str, positions: np.ndarray) -> str:
        """(N, *positions.shape) from (N, entries)."""
        return self.op("Gather", flat, positions.astype(np.int64), axis=1)
