"""Episodes in a learned dynamics model (Janner et al., 2019). The policy and the model both step on the device."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from fairdice.base.progress import tracked
from fairdice.data.store import Store
from fairdice.maths.arrays import Array, full_precision
from fairdice.models.dynamics import Dynamics, transition, watched_entries

_CHUNK = 50  # steps in one call, between which Ctrl-C is heard


class Position(NamedTuple):
    """Where n episodes stand. The arrays are as a `Batch` holds them."""

    time: Array
    observation: Array
    reward: Array
    """Of the last step, and 0 before the first."""
    memory: chex.ArrayTree | None
    """The policy's own, and None at first."""


Choose = jax.tree_util.Partial
"""From a `Position` to the policy's next memory, its actions, and any array that the caller wants noted."""


class Episodes(NamedTuple):
    returns: np.ndarray  # (n, K)
    discounted: np.ndarray  # (n, K)
    lengths: np.ndarray  # (n,)
    lost: np.ndarray  # (n,) how many of those steps came after it had left the log's range
    notes: np.ndarray  # (T, ...) the policy's at each step

    @property
    def out_of_support(self) -> np.ndarray:
        return self.lost > 0

    def had_none_left(self, least: np.ndarray, gamma: float = 1.0) -> "Episodes":
        """Had each gone on earning at its own rate where it left the log's range, in place of the (K,) `least`."""
        kept = self.lengths - self.lost
        more = (self.returns - np.outer(self.lost, least)) / kept[:, None] - least
        discounts = np.append(0, np.cumsum(gamma ** np.arange(self.lengths.max())))
        weight = discounts[self.lengths.astype(int)] - discounts[kept.astype(int)]
        return self._replace(
            returns=self.returns + self.lost[:, None] * more, discounted=self.discounted + weight[:, None] * more
        )


class Step(NamedTuple):
    reward: Array  # (n, K)
    ends: Array  # (n,)
    leaves: Array  # (n,) whether it leaves the log's range
    note: Array


def horizons(lengths: np.ndarray, terminated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(E,) how long each episode would have been followed. After a real end: as long as some later cut-off one."""
    cuts = np.sort(np.append(lengths[~terminated], lengths.max()))
    return np.where(terminated, cuts[rng.integers(np.searchsorted(cuts, lengths), len(cuts))], lengths)


class _Setting(NamedTuple):
    """What stays the same at every step."""

    model: Dynamics
    choose: Choose
    noise_scale: Array  # (n,)
    stream: Array  # (n,)
    watched: Array  # (D,)
    seed: Array


@jax.jit
def _step(setting: _Setting, position: Position) -> tuple[Position, Step]:
    key = jax.random.fold_in(jax.random.key(setting.seed), position.time)
    with full_precision():
        memory, action, note = setting.choose(position)
        drawn = transition(setting.model, position.observation, action, setting.noise_scale, key, setting.stream)
    observation, reward, ends, held = drawn
    leaves = jnp.any(held & setting.watched[None], axis=1)
    return Position(position.time + 1, observation, reward, memory), Step(reward, ends, leaves, note)


@functools.partial(jax.jit, static_argnums=2)
def step_on(setting: _Setting, position: Position, length: int) -> tuple[Position, Step]:
    """Up to `length` steps, whose arrays lead with the step.

    A scan cannot carry a memory whose shape changes, as it does at a first step. Such a step is taken alone.
    """
    if _shapes(_step.eval_shape(setting, position)[0]) == _shapes(position):
        return jax.lax.scan(lambda now, _: _step(setting, now), position, length=length)
    position, alone = _step(setting, position)
    return position, jax.tree.map(lambda part: part[None], alone)


def _shapes(position: Position) -> object:
    return jax.tree.flatten(jax.tree.map(lambda part: str((part.shape, part.dtype)), position))


def roll_out(
    model: Dynamics,
    store: Store,
    choose: Choose,
    firsts: np.ndarray,
    steps: np.ndarray,
    noise_scale: np.ndarray | float,
    seed: int,
    stream: np.ndarray | None = None,
    gamma: float = 1.0,
) -> Episodes:
    """Episodes from (n, D) `firsts` for up to (n,) `steps`, whose states get `noise_scale` times the model's noise.

    Those with the same of the (n,) `stream`, each below n, have common random numbers. Rewards are expected ones.
    """
    stream = np.arange(len(steps)) if stream is None else stream
    least = np.asarray(jax.device_get(model.least_reward))
    shape = len(steps), len(least)
    start = Position(np.int32(0), firsts, np.zeros(shape, np.float32), None)
    noise = np.broadcast_to(np.float32(noise_scale), len(firsts))
    returns, discounted = np.zeros((2, *shape))
    lengths, lost_steps = np.zeros((2, len(steps)))
    alive = np.ones(len(steps), bool)
    outside = ~alive
    notes = []
    setting = _Setting(model, choose, noise, stream, watched_entries(model, store), np.uint32(seed))
    setting, start = jax.device_put((setting, start))
    for time, step in enumerate(_steps(setting, start, steps.max())):
        lost = outside & (time < steps)
        paid = np.where(alive[:, None], step.reward, lost[:, None] * least)
        returns += paid
        discounted += gamma**time * paid
        lengths += alive | lost
        lost_steps += lost
        notes.append(step.note)
        alive = alive & ~step.ends & (time + 1 < steps)
        outside |= alive & step.leaves
        alive &= ~step.leaves
    return Episodes(returns, discounted, lengths, lost_steps, np.array(notes))


def _steps(setting: _Setting, position: Position, count: int) -> Iterator[Step]:
    """On the host, a chunk at a time."""
    length = min(_CHUNK, int(jax.device_get(setting.model.longest)))
    done = 0
    for stop in tracked("model rollouts", [*range(length, count, length), count]):
        while done < stop:
            position, chunk = step_on(setting, position, length)
            yield from map(Step, *(part[: count - done] for part in jax.device_get(chunk)))
            done += len(chunk.ends)
