"""JAX's primitives as ONNX operators.

Shapes are those for one person, so all are known. Whatever only moves entries around then becomes one Gather, whose
indices come from running the primitive itself on the entries' positions.
"""

import functools
import math
import string
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.dtypes import prng_key
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from fairdice.base.errors import InputError
from fairdice.exporting.graph import Graph, Operand, Value

_SAME = "abs add and asinh ceil div erf exp floor log max min mul neg not or pow sign sqrt sub tanh xor"
_ELEMENTWISE = {name: name.capitalize() for name in _SAME.split()} | {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "lt": "Less",
    "le": "LessOrEqual",
    "stop_gradient": "Identity",
    "copy": "Identity",
}
_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}
_MOVES = "broadcast_in_dim concatenate pad reshape rev slice split squeeze stack tile transpose unstack"
_INDEXED = {"gather": [0], "dynamic_slice": [0], "scatter": [0, 2], "dynamic_update_slice": [0, 1]}
"""Which operands hold the entries. The others are indices."""
_CLIPPED = {"mode": jax.lax.GatherScatterMode.CLIP, "fill_value": None}
_NAMES = {"conv_general_dilated": "a convolution of images"}


def convert(graph: Graph, jaxpr: Jaxpr, constants: Sequence[object], inputs: Sequence[Operand]) -> list[Operand]:
    known: dict[Var, Operand] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    known |= zip(jaxpr.invars, inputs, strict=True)

    def read(atom: Var | Literal) -> Operand:
        return np.asarray(atom.val, _array(atom).dtype) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        known |= zip(equation.outvars, _apply(graph, equation, [*map(read, equation.invars)]), strict=True)
    return [*map(read, jaxpr.outvars)]


def _array(atom: Var | Literal) -> ShapedArray:
    assert isinstance(atom.aval, ShapedArray)
    return atom.aval


def _run(equation: JaxprEqn, operands: Sequence[object]) -> list[np.ndarray]:
    found = equation.primitive.bind(*operands, **equation.params)
    return [np.asarray(own) for own in (found if equation.primitive.multiple_results else [found])]


def _apply(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> Sequence[Operand]:
    name = equation.primitive.name
    if inner := equation.params.get("call_jaxpr") or (name in ("jit", "pjit") and equation.params["jaxpr"]):
        return convert(graph, inner.jaxpr, inner.consts, operands)
    if name.startswith("random_") or any(jnp.issubdtype(_array(own).dtype, prng_key) for own in equation.invars):
        raise InputError("it draws at random before it decides, or has no probabilities to give")
    if not any(isinstance(own, Value) for own in operands):
        return _run(equation, operands)
    if name == "gather":  # its indices are found by running it on whole numbers, which have no NaN to fill in
        equation = equation.replace(params=equation.params | _CLIPPED)
    results = [(_array(own).shape, _array(own).dtype) for own in equation.outvars]
    if not all(math.prod(shape) for shape, _ in results):
        return [np.zeros(*own) for own in results]
    moved = range(len(operands)) if name in _MOVES.split() else _INDEXED.get(name, [])
    if moved and not any(isinstance(own, Value) for at, own in enumerate(operands) if at not in moved):
        names = _move(graph, equation, operands, moved)
    elif name in _OTHERS or name.removeprefix("reduce_") in _REDUCTIONS.keys() - {name}:
        names = _OTHERS.get(name, _reduce)(graph, equation, operands)
    else:
        names = [_elementwise(graph, equation, [graph.aligned(own, len(results[0][0])) for own in operands])]
    return [Value(name, *own) for name, own in zip(names, results, strict=True)]


def _move(graph: Graph, equation: JaxprEqn, operands: list[Operand], moved: Sequence[int]) -> list[str]:
    numbered = list[object](operands)
    flats = []
    count = 0
    for at in moved:
        size = math.prod(operands[at].shape)
        numbered[at] = np.arange(count, count + size, dtype=np.int32).reshape(operands[at].shape)
        flats += [graph.flat(operands[at])] if size else []
        count += size
    source = graph.op("Concat", *flats, axis=1) if flats[1:] else flats[0]
    return [
        graph.reshaped(source, own.shape)
        if np.array_equal(own.ravel(), np.arange(count))
        else graph.picked(source, own)
        for own in _run(equation, numbered)
    ]


def _gather(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    """At indices that depend on the person. A position is that at index 0, plus each index times its stride."""
    table, indices = operands
    numbers = equation.params["dimension_numbers"]
    shape = _array(equation.outvars[0]).shape
    positions = np.arange(math.prod(table.shape), dtype=np.int32).reshape(table.shape)
    starts = _run(equation, [positions, np.zeros(indices.shape, np.int32)])
    axes = list(numbers.start_index_map)
    last = np.subtract(table.shape, equation.params["slice_sizes"])[axes].astype(np.int64)
    strides = np.array([math.prod(table.shape[axis + 1 :]) for axis in axes], np.int64)
    within = graph.op(
        "Min", graph.op("Max", graph.cast(graph.aligned(indices, len(indices.shape)), np.int64), 0 * last), last
    )
    offsets = graph.op("ReduceSum", graph.op("Mul", within, strides), np.array([-1]), keepdims=0)
    offsets = graph.reshaped(
        offsets, tuple(1 if axis in numbers.offset_dims else size for axis, size in enumerate(shape))
    )
    wanted = graph.op("Add", offsets, starts[0].astype(np.int64))
    if not isinstance(table, Value):
        return [graph.op("Gather", table.ravel(), wanted)]
    return [graph.reshaped(graph.op("GatherElements", graph.flat(table), graph.reshaped(wanted, (-1,)), axis=1), shape)]


def _dot(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    (summed, other_summed), (paired, other_paired) = equation.params["dimension_numbers"]
    left = list(string.ascii_lowercase[: len(operands[0].shape)])
    right = list(string.ascii_lowercase[len(left) :][: len(operands[1].shape)])
    for ours, theirs in zip((*summed, *paired), (*other_summed, *other_paired), strict=True):
        right[theirs] = left[ours]
    result = [left[axis] for axis in paired] + [own for own in left + right if (own in left) != (own in right)]
    terms = ("z" * isinstance(own, Value) + "".join(axes) for own, axes in zip(operands, (left, right), strict=True))
    inputs = (graph.cast(graph.aligned(own, len(own.shape)), np.float32) for own in operands)
    found = graph.op("Einsum", *inputs, equation=f"{','.join(terms)}->z{''.join(result)}")
    return [graph.cast(found, _array(equation.outvars[0]).dtype)]


def _only(operands: list[Operand]) -> Value:
    assert isinstance(operands[0], Value)
    return operands[0]


def _reduce(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    value = _only(operands)
    kind = _REDUCTIONS[equation.primitive.name.removeprefix("reduce_")]
    numbers = graph.cast(value.name, np.int32) if value.dtype == bool else value.name
    axes = 1 + np.array(equation.params["axes"], np.int64)
    return [graph.cast(graph.op(f"Reduce{kind}", numbers, axes, keepdims=0, noop_with_empty_axes=1), value.dtype)]


def _arg(kind: str, graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    found = graph.op(
        kind, graph.cast(_only(operands).name, np.float32), axis=1 + equation.params["axes"][0], keepdims=0
    )
    return [graph.cast(found, _array(equation.outvars[0]).dtype)]


def _top(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    indices = graph.op("TopK", _only(operands).name, np.array([equation.params["k"]], np.int64), outputs=2)
    return [graph.nodes[-1].output[0], graph.cast(indices, np.int32)]


def _cumsum(graph: Graph, equation: JaxprEqn, operands: list[Operand]) -> list[str]:
    axis = np.array(1 + equation.params["axis"], np.int64)
    return [graph.op("CumSum", _only(operands).name, axis, reverse=int(equation.params["reverse"]))]


_OTHERS: dict[str, Callable[[Graph, JaxprEqn, list[Operand]], list[str]]] = {
    "gather": _gather,
    "dot_general": _dot,
    "argmax": functools.partial(_arg, "ArgMax"),
    "argmin": functools.partial(_arg, "ArgMin"),
    "top_k": _top,
    "cumsum": _cumsum,
}


def _elementwise(graph: Graph, equation: JaxprEqn, inputs: list[str | np.ndarray]) -> str:
    name = equation.primitive.name
    op = graph.op
    x = inputs[0]
    dtype = np.dtype(_array(equation.outvars[0]).dtype)
    one = np.ones((), dtype)
    if name in _ELEMENTWISE:
        return op(_ELEMENTWISE[name], *inputs)
    if name == "select_n" and len(inputs) == 3:
        yes, no = (graph.cast(own, np.int32) if dtype.kind == "b" else own for own in inputs[:0:-1])
        return graph.cast(op("Where", graph.cast(x, bool), yes, no), dtype)
    composed: dict[str, Callable[[], str]] = {
        "convert_element_type": lambda: graph.cast(x, dtype),
        "ne": lambda: op("Not", op("Equal", *inputs)),
        "rem": lambda: op("Mod", *inputs, fmod=1),
        "square": lambda: op("Mul", x, x),
        "integer_pow": lambda: op("Pow", x, one * equation.params["y"]),
        "rsqrt": lambda: op("Reciprocal", op("Sqrt", x)),
        "log1p": lambda: op("Log", op("Add", x, one)),
        "expm1": lambda: op("Sub", op("Exp", x), one),
        "erfc": lambda: op("Sub", one, op("Erf", x)),
        "clamp": lambda: op("Min", op("Max", x, inputs[1]), inputs[2]),
        "is_finite": lambda: op("Not", op("Or", op("IsNaN", x), op("IsInf", x))),
    }
    if name not in composed:
        raise InputError(f"it uses {_NAMES.get(name, f'the operation {name}')}")
    return composed[name]()
