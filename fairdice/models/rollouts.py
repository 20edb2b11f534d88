"""Episodes in a learned dynamics model (Janner et al., 2019). The policy and the model both step on the device."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from fairdice.base.progress import tracked
from fairdice.data.store import Store
from fairdice.maths.arrays import Array, full_precision
from fairdice.models.coins import Coins
from fairdice.models.dynamics import Dynamics, logged_shocks, transition, watched_entries

_CHUNK = 50  # steps in one call, between which Ctrl-C is heard


class Simulator(NamedTuple):
    model: Dynamics
    watched: Array
    """(D,) the entries of the state that can leave the log's support."""
    shocks: Array | None = None
    """What its noise is drawn from, if that is not Gaussian."""
    coins: Coins | None = None

    @classmethod
    def of(cls, model: Dynamics, store: Store, gaussian: bool = True) -> "Simulator":
        model = jax.device_put(model)
        shocks = None if gaussian else jax.device_put(logged_shocks(model, store))
        return cls(model, watched_entries(model, store), shocks)


class Position(NamedTuple):
    """Where n episodes stand. The arrays are as a `Batch` holds them."""

    time: Array
    observation: Array
    reward: Array
    """Of the last step, and 0 before the first."""
    memory: chex.ArrayTree | None
    """The policy's own."""


Choose = jax.tree_util.Partial
"""From a `Position` to the policy's next memory, its actions, and any rows that the caller wants noted."""


class Episodes(NamedTuple):
    returns: np.ndarray  # (n, K)
    discounted: np.ndarray  # (n, K)
    lengths: np.ndarray  # (n,)
    lost: np.ndarray  # (n,) how many of those steps came after it had left the log's range
    notes: np.ndarray  # (T, ...) the policy's at each step

    @property
    def out_of_support(self) -> np.ndarray:
        return self.lost > 0

    @property
    def within(self) -> np.ndarray:
        """(T, n) the steps that were played in the log's range."""
        return np.arange(len(self.notes))[:, None] < self.lengths - self.lost

    def had_none_left(self, least: np.ndarray, gamma: float = 1.0) -> "Episodes":
        """Had each gone on earning at its own rate where it left the log's range, in place of the (K,) `least`."""
        kept = self.lengths - self.lost
        return self.paying_lost((self.returns - np.outer(self.lost, least)) / kept[:, None] - least, gamma)

    def paying_lost(self, more: np.ndarray, gamma: float) -> "Episodes":
        """With so much (n, K) `more` at each step that was lost."""
        discounts = np.append(0, np.cumsum(gamma ** np.arange(self.lengths.max())))
        weight = discounts[self.lengths] - discounts[self.lengths - self.lost]
        return self._replace(
            returns=self.returns + self.lost[:, None] * more, discounted=self.discounted + weight[:, None] * more
        )


class Step(NamedTuple):
    reward: Array  # (n, K)
    ends: Array  # (n,)
    leaves: Array  # (n,) whether it leaves the log's range
    note: Array


def horizons(lengths: np.ndarray, terminated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(E,) how long each episode would have been followed, had it not ended.

    After a real end that is a draw from the reverse Kaplan-Meier estimate. The cut-offs that are seen are too short,
    since an end hides more of the late ones.
    """
    cut = np.bincount(lengths, ~terminated)
    longer = len(lengths) - np.bincount(lengths).cumsum()
    beyond = np.append(np.cumprod(1 - cut / np.maximum(cut + longer, 1))[:-1], 0)  # the chance, at each length
    # 32 bits an episode, so that the later draws of a stored run stay as they were.
    drawn = (1 - rng.random(len(lengths), np.float32)) * beyond[lengths - 1]
    return np.where(terminated, np.searchsorted(-beyond, -drawn, "right"), lengths)


_Advance = Callable[[Position, int], tuple[Position, Step]]


class _Setting(NamedTuple):
    """What stays the same at every step."""

    simulator: Simulator
    noise_scale: Array  # (n,)
    stream: Array  # (n,)
    seed: Array


@jax.jit
def _move(setting: _Setting, time: Array, observation: Array, action: Array) -> tuple[Position, Step]:
    """The model's half of a step, which has no memory and no note."""
    model, watched, shocks, coins = setting.simulator
    key = jax.random.fold_in(jax.random.key(setting.seed), time)
    with full_precision():
        following, reward, ends, held = transition(
            model, observation, action, setting.noise_scale, key, setting.stream, shocks, coins
        )
    return Position(time + 1, following, reward, None), Step(reward, ends, jnp.any(held & watched[None], axis=1), time)


def _two_halves(setting: _Setting, choose: Choose, position: Position) -> tuple[Position, Step]:
    with full_precision():
        memory, action, note = choose(position)
    position, step = _move(setting, position.time, position.observation, action)
    return position._replace(memory=memory), step._replace(note=note)


_step = jax.jit(_two_halves)


@functools.partial(jax.jit, static_argnums=3)
def step_on(setting: _Setting, choose: Choose, position: Position, length: int) -> tuple[Position, Step]:
    """Up to `length` steps, whose arrays lead with the step.

    A scan cannot carry a memory whose shape changes, as it does at a first step. Such a step is taken alone.
    """
    if _shapes(_step.eval_shape(setting, choose, position)[0]) == _shapes(position):
        return jax.lax.scan(lambda now, _: _step(setting, choose, now), position, length=length)
    position, alone = _step(setting, choose, position)
    return position, jax.tree.map(lambda part: part[None], alone)


def _step_apart(setting: _Setting, choose: Choose, position: Position, length: int) -> tuple[Position, Step]:
    """The same, with no program around the halves. So a new policy does not compile the model again."""
    steps = []
    for _ in range(length):
        position, step = _two_halves(setting, choose, position)
        steps.append(step)
    return position, Step(*map(np.array, zip(*jax.device_get(steps), strict=True)))


def _shapes(position: Position) -> object:
    return jax.tree.flatten(jax.tree.map(lambda part: str((part.shape, part.dtype)), position))


def roll_out(
    simulator: Simulator,
    choose: Choose,
    firsts: np.ndarray,
    steps: np.ndarray,
    noise_scale: np.ndarray | float,
    seed: int,
    *,
    gamma: float = 1.0,
    stream: np.ndarray | None = None,
    memory: np.ndarray | None = None,
    block: int | None = None,
    apart: bool = False,
) -> Episodes:
    """Episodes from (n, D) `firsts` for up to (n,) `steps`, whose states get `noise_scale` times the model's noise.

    Rewards are expected ones. The policy starts with the (n, ...) `memory`, and sees a `block` of rows at a time, or
    all. Rows with the same of the (n,) `stream`, each below that many, have common random numbers.
    `apart` suits a compiled `choose` that plays too few episodes to repay a program of its own with the model. Its
    notes stop once no episode goes on within the log's range.
    """
    count = len(steps)
    stream = np.arange(count) if stream is None else stream
    noise = np.broadcast_to(np.float32(noise_scale), count)
    least, longest = jax.device_get((simulator.model.least_reward, simulator.model.longest))
    size = block or count
    settings = []
    starts = []
    for rows in np.resize(np.arange(count), (-(-count // size), size)):
        settings.append(_Setting(simulator, *jax.device_put((noise[rows], stream[rows], np.uint32(seed)))))
        unpaid = np.zeros((size, len(least)), np.float32)
        starts.append(Position(np.int32(0), firsts[rows], unpaid, None if memory is None else memory[rows]))
    returns, discounted = np.zeros((2, count, len(least)))
    kept = np.zeros(count, int)
    alive = np.ones(count, bool)
    outside = ~alive
    notes = []
    choose = jax.device_put(choose)
    advance = _step_apart if apart else step_on
    blocks = [functools.partial(advance, setting, choose) for setting in settings]
    for time, padded in enumerate(_steps(blocks, jax.device_put(starts), steps.max(), min(_CHUNK, int(longest)))):
        step = Step(*(part[:count] for part in padded))
        paid = np.where(alive[:, None], step.reward, 0.0).astype(float)
        returns += paid
        discounted += gamma**time * paid
        kept += alive
        notes.append(step.note)
        alive = alive & ~step.ends & (time + 1 < steps)
        outside |= alive & step.leaves
        alive &= ~step.leaves
        if apart and not alive.any():
            break
    lengths = np.where(outside, steps, kept)
    return Episodes(returns, discounted, lengths, lengths - kept, np.array(notes)).paying_lost(least[None], gamma)


def _steps(blocks: Sequence[_Advance], positions: Sequence[Position], count: int, length: int) -> Iterator[Step]:
    """Of all blocks side by side. They come to the host in chunks of this `length`."""
    done = 0
    for stop in tracked("model rollouts", [*range(length, count, length), count]):
        while done < stop:
            stepped = [advance(own, length) for advance, own in zip(blocks, positions, strict=True)]
            positions, chunks = zip(*stepped, strict=True)
            chunk = Step(*(np.concatenate(parts, axis=1) for parts in zip(*jax.device_get(chunks), strict=True)))
            yield from map(Step, *(part[: count - done] for part in chunk))
            done += len(chunk.ends)
