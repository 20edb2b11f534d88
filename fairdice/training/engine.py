"""The compiled loop: sampling and updates inside one XLA loop, for a group of runs at once."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import chex
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fairdice.base.machine import core_count, mapping_share
from fairdice.config.learners import LearnerConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Metrics, one_by_one
from fairdice.maths.arrays import Array
from fairdice.networks.fitting import Tree

CHUNK = 50
"""Updates in one call. The loop can stop sooner, so the step count and log interval never cause a compilation."""
_AXIS = "runs"
_MOST_MAPPINGS = 0.5  # of the limit


class Runs(NamedTuple):
    """One run or, with arrays that lead with the run, a group."""

    state: chex.ArrayTree
    traced: Mapping[str, Array]
    seed: Array


class Advanced(NamedTuple):
    state: chex.ArrayTree
    metrics: Metrics
    """Each step's, as (runs, CHUNK, ...)."""
    finite: jax.Array
    """Whether each state still is."""


def make_room_to_compile() -> None:
    """Each compiled program holds memory mappings for good, and XLA crashes the process once it can have no more."""
    if mapping_share() > _MOST_MAPPINGS:
        jax.clear_caches()


def make_mesh(devices: Sequence[jax.Device]) -> Mesh:
    return Mesh(np.array(devices), (_AXIS,))


def replicate(store: Store, mesh: Mesh) -> Store:
    """`store` on every device of the mesh. CPU devices all read the one copy, through its NumPy view."""
    on_cpu = mesh.devices.flat[0].platform == "cpu"
    return jax.device_put(jax.tree.map(np.asarray, store) if on_cpu else store, NamedSharding(mesh, PartitionSpec()))


@jax.jit
def run_keys(seed: Array) -> tuple[jax.Array, jax.Array]:
    """The key for `prepare`, and the one that each update's key is folded from."""
    first, updates = jax.random.split(jax.random.key(seed))
    return first, updates


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def advance(
    learner: type, static: LearnerConfig, mesh: Mesh, runs: Runs, store: Store, start: int, stop: int
) -> Advanced:
    """Make updates `start` to `stop`, at most `CHUNK`, of each of `runs`."""

    def one_run(run: Runs, store: Store, start: int, stop: int) -> Advanced:
        state, traced, seed = run
        config = static.joined(traced)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(run_keys(seed)[1], start + jnp.arange(CHUNK))
        count = jnp.minimum(stop - start, CHUNK)
        own = learner()
        if hasattr(own, "update_many"):
            state, metrics = own.update_many(state, store, config, keys, count)
        else:
            state, metrics = one_by_one(lambda state, key: own.update(state, store, config, key), state, keys, count)
        floats = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.inexact)]
        return Advanced(state, metrics, jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in floats])))

    def one_device(runs: Runs, store: Store, start: int, stop: int) -> Advanced:
        shared = (store, start, stop)
        if len(runs.seed) == 1:  # batched products are slower on a CPU, even for a batch of one
            return jax.tree.map(lambda x: x[None], one_run(jax.tree.map(lambda x: x[0], runs), *shared))
        return jax.vmap(lambda run: one_run(run, *shared))(runs)

    split = PartitionSpec(_AXIS)
    whole = PartitionSpec()
    spread = jax.shard_map(
        one_device, mesh=mesh, in_specs=(split, whole, whole, whole), out_specs=split, check_vma=False
    )
    return spread(runs, store, start, stop)


_advance_apart = jax.jit(
    inspect.unwrap(advance),
    static_argnums=(0, 1, 2),
    compiler_options={"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"},
)


def advancer(mesh: Mesh) -> Callable[..., Advanced]:
    """`advance` for this mesh. Where every core has runs of its own, sharing out single operations only costs time."""
    return _advance_apart if mesh.devices.flat[0].platform == "cpu" and mesh.size >= max(2, core_count()) else advance


def to_host(leaf: Array) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def is_key(leaf: Array) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def stack(trees: Sequence[Tree], mesh: Mesh) -> Tree:
    """One tree whose leaves lead with the run, spread over the devices. Stacked on the host, which compiles nothing."""

    def join(*leaves: Array) -> Array:
        joined: Array = np.stack([to_host(leaf) for leaf in leaves])
        return jax.random.wrap_key_data(joined) if is_key(leaves[0]) else joined

    return jax.device_put(jax.tree.map(join, *trees), NamedSharding(mesh, PartitionSpec(_AXIS)))


def unstack(tree: Tree, index: int) -> Tree:
    """One run's part of a stacked tree, on the host."""
    return jax.tree.map(
        lambda leaf: jax.random.wrap_key_data(to_host(leaf)[index]) if is_key(leaf) else to_host(leaf)[index].copy(),
        tree,
    )


def traced_arrays(config: LearnerConfig) -> dict[str, np.ndarray]:
    return {
        name: np.asarray(value, np.int32 if isinstance(value, int) else np.float32)
        for name, value in config.split()[1].items()
    }


def bytes_per_run(learner: type, config: LearnerConfig, state: chex.ArrayTree, store: Store) -> int:
    """An upper estimate: four copies of the state, and every value in an update held at once."""

    def size(jaxpr: jax.extend.core.Jaxpr) -> int:
        inner = sum(size(part) for equation in jaxpr.eqns for part in jax.extend.core.jaxprs_in_params(equation.params))
        return inner + sum(4 * getattr(out.aval, "size", 0) for equation in jaxpr.eqns for out in equation.outvars)

    traced = jax.make_jaxpr(lambda state, store, key: learner().update(state, store, config, key))(
        state, store, run_keys(0)[1]
    )
    return size(traced.jaxpr) + 4 * sum(to_host(leaf).nbytes for leaf in jax.tree.leaves(state))
