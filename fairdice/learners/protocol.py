"""What a learner is. One training loop drives all of them, so a learner never logs, prints or touches files."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from fairdice.actors.actor import Actor
from fairdice.config.learners import LearnerConfig
from fairdice.data.store import Store
from fairdice.maths.arrays import Array

Metrics = dict[str, Array]
State = TypeVar("State")
Input = TypeVar("Input")
Config = TypeVar("Config", bound=LearnerConfig, contravariant=True)


@dataclass(frozen=True)
class Result:
    """What a learner's `finish` returns."""

    actor: Actor
    """Takes observations and gives actions as a `Batch` holds them. Training adds the scalers."""
    summary: Mapping[str, object] = field(default_factory=dict)
    """Entries for the run's summary.json."""
    warnings: tuple[str, ...] = ()
    slack: Array | None = None
    """(C, 3) its own estimate of the slack of each of the goal's limits, and the ends of a 95% interval or NaN."""
    front: Sequence[tuple[Array, Actor]] = ()
    """Actors for other (K,) preferences, which are saved and evaluated beside it."""


class Learner(Protocol[State, Config]):
    """A class without constructor arguments. Its attribute `Config`, a `LearnerConfig`, declares its flags.

    The state is any pytree of arrays. A method without gradient steps does its work in `prepare` or `finish`, and
    sets `total_train_steps` to 0. An optional method `complete(store, config)` returns values for the settings that
    are None until the data is known. They are stored with the run. An optional method `update_many(state, store,
    config, keys, count)` gives what `one_by_one` would make of `update`, where that is faster done together.
    """

    def prepare(self, store: Store, config: Config, key: jax.Array) -> State:
        """The first state. Plain Python: it may look at the data, and refuse it with `InputError`."""

    def update(self, state: State, store: Store, config: Config, key: jax.Array) -> tuple[State, Metrics]:
        """One update, with scalar or vector metrics. Compiled and batched: `config`'s traced fields are arrays."""

    def finish(self, state: State, store: Store, config: Config) -> Result:
        """The policy. Plain Python: it may raise `TrainingError` rather than return a bad one."""


def one_by_one(
    update: Callable[[State, Input], tuple[State, Metrics]], state: State, inputs: Input, count: ArrayLike
) -> tuple[State, Metrics]:
    """An `update` with each of the first `count` inputs. The metrics lead with the input, and are 0 for the others."""
    traced_once = jax.jit(update)
    shapes = traced_once.eval_shape(state, jax.tree.map(operator.itemgetter(0), inputs))[1]
    blank = jax.tree.map(lambda one: jnp.zeros((len(jax.tree.leaves(inputs)[0]), *one.shape), one.dtype), shapes)

    def step(index: jax.Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, metrics = traced_once(carry[0], jax.tree.map(operator.itemgetter(index), inputs))
        return state, jax.tree.map(lambda all, one: all.at[index].set(one), carry[1], metrics)

    return jax.lax.fori_loop(0, count, step, (state, blank))


class WithoutUpdates(Generic[Config]):
    """The base of a learner that does all its work in `finish`. Its state is its random key."""

    def prepare(self, store: Store, config: Config, key: jax.Array) -> jax.Array:
        return key

    def update(self, key: jax.Array, store: Store, config: Config, _: jax.Array) -> tuple[jax.Array, Metrics]:
        return key, {}
