"""A policy's step as an ONNX model: its inputs, its memory, and what a server must know of them."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.flatten_util import ravel_pytree
from jax.interpreters import partial_eval
from onnx import helper

from fairdice.actors.actor import Decision, Inputs
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError, listing
from fairdice.base.files import check_writable, write_bytes
from fairdice.base.version import __version__
from fairdice.exporting.graph import Graph, Value, onnx_type
from fairdice.exporting.primitives import convert

_OPSET = 18
_OBSERVATIONS = "observations"


class Port(NamedTuple):
    """An input, for one person."""

    shape: tuple[int, ...]
    dtype: type
    meaning: str


Step = Callable[[dict[str, jax.Array], jax.Array], dict[str, jax.Array]]


def _ports(policy: Policy, remembers: bool) -> dict[str, Port]:
    task = policy.task
    space = task.actions
    reads = policy.actor.reads
    raw = f"raw values of {listing(task.feature_names(), 12)}"
    # In float32, a timestamp would have lost its seconds before the model saw it.
    ports = {_OBSERVATIONS: Port(task.observation_shape, np.float64 if task.origin else np.float32, raw)}
    if "groups" in reads:
        names = listing(column.name for column in task.sensitive)
        ports["sensitive"] = Port((len(task.sensitive),), np.int64, f"for {names}, the position among its values")
    if remembers and "last_action" in reads:
        shape, dtype = ((), np.int64) if space.discrete else ((space.size,), np.float32)
        ports["last_actions"] = Port(shape, dtype, "the action really taken at the step before; any at a first step")
    if remembers and "last_reward" in reads:
        ports["last_rewards"] = Port((len(task.objectives),), np.float32, "its raw outcomes; any at a first step")
    return ports


def _told(policy: Policy, given: dict[str, jax.Array], key: jax.Array, first: bool) -> Inputs:
    rows = {name: own[None] for name, own in given.items()}
    preference = np.array([policy.preference], np.float32) / np.sum(policy.preference, dtype=np.float32)
    rewards = rows["last_rewards"] * policy.task.signs[None] if "last_rewards" in rows else None
    return Inputs(
        observation=rows[_OBSERVATIONS],
        keys=key[None],
        last_action=None if first else rows.get("last_actions"),
        last_reward=None if first else rewards,
        preference=jnp.asarray(preference) if "preference" in policy.actor.reads else None,
        groups=rows.get("sensitive"),
    )


def _answer(policy: Policy, decision: Decision, given: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """NaN for a person whom `Acting` would refuse."""
    task = policy.task
    name = "probabilities" if task.actions.discrete else "actions"
    answer = decision.action
    if task.actions.discrete:
        answer = jax.nn.one_hot(answer, task.actions.size) if decision.probabilities is None else decision.probabilities
    known = jnp.asarray(task.carry_missing) | ~jnp.isnan(given[_OBSERVATIONS]).any()
    if "sensitive" in given:
        groups = np.array(list(itertools.product(*(range(len(column.values)) for column in task.sensitive))))
        known &= (given["sensitive"][None] == groups[policy.actor.knows(groups)]).all(axis=1).any()
    return {name: jnp.where(known, answer[0], jnp.nan)}


def _step(policy: Policy, ports: dict[str, Port]) -> tuple[Step, int]:
    """One person's step, and the length of its memory. That starts with whether the episode has begun."""

    def first(given: dict[str, jax.Array], key: jax.Array) -> tuple[object, Decision]:
        return policy.actor.step(None, _told(policy, given, key, True))

    memory = jax.eval_shape(first, _examples(ports), jax.random.key(0))[0]
    flat, unflatten = ravel_pytree(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), memory))

    def step(given: dict[str, jax.Array], key: jax.Array) -> dict[str, jax.Array]:
        memory, decision = first(given, key)
        if "memory" not in given:
            return _answer(policy, decision, given)
        later = policy.actor.step(unflatten(given["memory"][1:].astype(flat.dtype)), _told(policy, given, key, False))
        outputs = [
            _answer(policy, own, given) | {"next_memory": jnp.append(1.0, ravel_pytree(kept)[0])}
            for kept, own in ((memory, decision), later)
        ]
        return jax.tree.map(lambda fresh, begun: jnp.where(given["memory"][0] > 0, begun, fresh), *outputs)

    return step, 1 + len(flat)


def _examples(ports: dict[str, Port]) -> dict[str, jax.ShapeDtypeStruct]:
    return {
        name: jax.ShapeDtypeStruct(own.shape, jax.dtypes.canonicalize_dtype(own.dtype)) for name, own in ports.items()
    }


def _build(policy: Policy, ports: dict[str, Port], step: Step) -> onnx.GraphProto:
    examples = _examples(ports)
    traced, shapes = jax.make_jaxpr(step, return_shape=True)(examples, jax.random.key(0))
    jaxpr = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(shapes), instantiate=True)[0]  # drops the drawn action
    graph = Graph(_OBSERVATIONS)
    origin = np.array(policy.task.origin)
    values = []
    for name, example in sorted(examples.items()):
        moved = graph.op("Sub", name, origin) if name == _OBSERVATIONS and len(origin) else name
        values.append(Value(graph.cast(moved, example.dtype), example.shape, example.dtype))
    key = Value("", (), np.dtype(np.uint32))
    outputs = dict(zip(sorted(shapes), convert(graph, jaxpr, traced.consts, [*values, key]), strict=True))
    for name, value in outputs.items():
        graph.nodes.append(helper.make_node("Identity", [graph.flat(value)], [name]))

    def described(name: str, dtype: type, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx_type(np.dtype(dtype)), ["N", *shape])

    return helper.make_graph(
        graph.nodes,
        "policy",
        [described(name, own.dtype, own.shape) for name, own in ports.items()],
        [described(name, np.float32, shapes[name].shape) for name in sorted(shapes, key="next_memory".__eq__)],
        graph.constants,
    )


def write_onnx(policy: Policy, path: Path) -> dict[str, str]:
    """Returns what each input and output means."""
    check_writable(path)
    task = policy.task
    refusal = f"This {policy.config.get('learner')} policy cannot be exported to ONNX"
    if len(task.observation_shape) > 1:
        raise InputError(f"{refusal}: it takes images of shape {task.observation_shape}, and only flat states can be.")
    remembers = (policy.actor.needs_memory or task.carry_missing) and not task.one_decision
    ports = _ports(policy, remembers)
    step, size = _step(policy, ports)
    outputs = {"probabilities": f"of {listing(task.actions.labels)}; draw the action by them"}
    outputs = outputs if task.actions.discrete else {"actions": "in the log's units"}
    if remembers and size > 1:
        ports["memory"] = Port((size,), np.float32, "zeros at an episode's first step, and then the last next_memory")
        outputs["next_memory"] = "keep it for the person's next step"
    try:
        graph = _build(policy, ports, step)
    except InputError as error:
        raise InputError(f"{refusal}: {error}. Serve it with `fairdice.load_policy`.") from error
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="fairdice", producer_version=__version__
    )
    columns = task.columns
    about = {
        "features": task.feature_names(),
        "categories": {own.name: own.values for own in columns.categories} if columns else {},
        "actions": task.actions.labels,
        "objectives": task.objectives,
        "sensitive": {own.name: own.values for own in task.sensitive},
    }
    helper.set_model_props(model, {name: json.dumps(value) for name, value in about.items()})
    onnx.checker.check_model(model)
    write_bytes(path, model.SerializeToString())
    inputs = {
        name: f"({listing(('N', *own.shape))}) {np.dtype(own.dtype)}, {own.meaning}" for name, own in ports.items()
    }
    return inputs | outputs
