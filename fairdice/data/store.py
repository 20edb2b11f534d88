"""A log on the device. Learners ask it for rows, windows and first states, inside compiled code."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from numpy.typing import DTypeLike

from fairdice.base.errors import InputError
from fairdice.data.dataset import NO_SUCCESSOR, Dataset, blocks
from fairdice.data.goal import Goal
from fairdice.data.scaling import Scaler, action_scaler, observation_scaler, reward_scaler
from fairdice.data.task import Task
from fairdice.maths.arrays import Array, namespace
from fairdice.maths.attrition import episode_sums
from fairdice.maths.sums import sums_to_go
from fairdice.welfare.welfare import Welfare

LONG = 100
"""Effects can build up in episodes of this many steps, which one state hardly shows."""
_ALIGNMENT = 64  # the CPU backend uses memory aligned like this in place, without a copy


class Batch(NamedTuple):
    """Rows on the learner's scales: observations standardised and stacked, continuous actions in [-1, 1]."""

    observation: jax.Array
    """(B, ...)."""
    action: jax.Array
    """(B,) or (B, A)."""
    reward: jax.Array
    """(B, K), the objectives that count."""
    next_observation: jax.Array
    """(B, ...); repeats `observation` where the log has no successor."""
    terminal: jax.Array
    """(B,) bool: nothing follows, so do not bootstrap."""
    complete: jax.Array
    """(B,) bool: the successor is known, or the row is terminal."""
    episode: jax.Array
    """(B,)."""
    step: jax.Array
    """(B,) from 0 within the episode."""


class RewardStatistics(NamedTuple):
    """Over complete rows, on the learner's scale. The first three are (K,)."""

    mean: Array
    deviation: Array
    highest: Array
    terminal_share: Array
    ongoing_deviation: Array
    """(K,) over the rows that are not terminal."""
    size: Array
    """(K,) the mean absolute reward."""


class Forecast(Protocol):
    """From (n, K) returns after (n,) steps."""

    def __call__(self, so_far: Array, time: Array) -> Array:
        """(n, C) the context."""

    def final(self, so_far: Array, time: Array) -> Array:
        """(n, K) the returns that the episodes are expected to end with."""


@struct.dataclass
class EpisodeCriterion:
    """What `--criterion episode` adds to a log. `transforms/episode_criterion.py` makes it."""

    context: Array  # (N, C) before each row
    gain: Array  # (N, 1), or one for each of the things that `--across_welfare` compares
    forecast: Forecast
    welfare: Welfare = struct.field(pytree_node=False)
    """With tuples for its arrays, so that it can be hashed."""
    first: tuple[float, ...] = struct.field(pytree_node=False)
    """The forecast welfare at an episode's start, which its gains add to."""


def joined(observation: Array, context: Array) -> Array:
    """A batch of observations with (B, C) numbers appended on the last axis: for images, as constant planes."""
    xp = namespace(observation)
    middle = tuple(range(1, observation.ndim - 1))
    spread = xp.broadcast_to(xp.expand_dims(context, middle), (*observation.shape[:-1], context.shape[1]))
    return xp.concatenate([observation, spread], axis=-1)


@struct.dataclass
class Store:
    """A log on the device. Its methods that return a `Batch` work inside compiled code."""

    observations: jax.Array
    """Every row's observation, then the extra ones; raw, in their own dtype (float64 becomes float32)."""
    actions: jax.Array
    rewards: jax.Array
    successors: jax.Array
    episode_of: jax.Array
    episode_starts: jax.Array
    terminated: jax.Array
    complete_rows: jax.Array
    preferences: jax.Array | None
    returns_to_go: jax.Array | None
    """(N, K) on the learner's scale, for a config that is `conditioned`."""
    groups: jax.Array | None
    allowed: jax.Array | None
    """For each of `observations`, which actions may be chosen there."""
    observation_scaler: Scaler
    reward_scaler: Scaler
    statistics: RewardStatistics
    task: Task = struct.field(pytree_node=False)
    """Its `actions` have `discrete` and `size`."""
    frame_stack: int = struct.field(pytree_node=False)
    within: EpisodeCriterion | None = None
    """Under `--criterion episode`. Batches then hold its context in their observations, and its gain as reward."""
    propensities: jax.Array | None = None
    clusters: jax.Array | None = None
    goal: Goal | None = struct.field(pytree_node=False, default=None)
    """For a config that `pursues_goal`, where that has reshaped the batches' rewards."""
    staying: jax.Array | None = None
    outlived: jax.Array | None = None
    calendar: jax.Array | None = None
    lost_steps: float = struct.field(pytree_node=False, default=0.0)
    """How many more a mean episode would have, if nobody were lost to follow-up."""
    false_clock: bool = struct.field(pytree_node=False, default=False)
    """For a `timeless` config: whether an entry that actions move may pass for the time that is left."""

    @property
    def size(self) -> int:
        return len(self.rewards)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """Of one observation in a `Batch`: frames are joined on the last axis, oldest first."""
        *lead, last = self.task.observation_shape
        return (*lead, last * self.frame_stack + (self.within.context.shape[1] if self.within else 0))

    @property
    def mean_length(self) -> float:
        return self.size / len(self.terminated) + self.lost_steps

    @property
    def long_episodes(self) -> bool:
        return self.size >= LONG * len(self.terminated)

    @property
    def plain(self) -> "Store":
        """With the log's own observations and rewards in its batches, whatever the criterion."""
        return self.replace(within=None, goal=None if self.within else self.goal)  # type: ignore[attr-defined]

    def scaled_rewards(self) -> np.ndarray:
        """(N, K) on the host, on the learner's scale."""
        return (np.asarray(self.rewards) - np.asarray(self.reward_scaler.shift)) * np.asarray(self.reward_scaler.factor)

    def returns(self) -> np.ndarray:
        """(E, K) undiscounted, likewise."""
        return episode_sums(self.scaled_rewards(), *jax.device_get((self.episode_starts, self.staying)))

    def to_dataset(self) -> Dataset:
        """This log on the host and on the learner's scales, with only the objectives that count."""
        host = jax.device_get(self)
        task = self.task
        observations = host.observation_scaler(host.observations)
        return Dataset(
            task=Task(task.observation_shape, task.actions, tuple(task.counted_names), sensitive=task.sensitive),
            observations=observations[: self.size],
            actions=host.actions,
            rewards=self.scaled_rewards(),
            successors=host.successors,
            extra_observations=observations[self.size :],
            episode_starts=host.episode_starts,
            terminated=host.terminated,
            episode_ids=np.arange(len(host.terminated)),
            groups=host.groups,
            propensities=host.propensities,
            clusters=host.clusters,
            staying=host.staying,
            calendar=host.calendar,
            outlived=host.outlived,
        )

    def judging_episodes(self, welfare: Welfare) -> "Store":
        """This log for `--criterion episode`."""
        from fairdice.transforms.episode_criterion import for_episode_criterion

        return for_episode_criterion(self, welfare, apart=False, checked=False)

    def judged_by(self, within: EpisodeCriterion) -> "Store":
        """This log with `within`'s gain as its reward."""
        rows = np.arange(self.size, dtype=np.int32)
        ends = np.asarray(self.episode_starts)[1:] - 1
        statistics = _statistics(within.gain, rows, Scaler(np.zeros(1), np.ones(1)), ends)
        return jax.device_put(self.replace(within=within, complete_rows=rows, statistics=statistics))  # type: ignore[attr-defined]

    def pursuing(self, goal: Goal, paid: np.ndarray) -> "Store":
        """This log with (N, K) `paid` as its batches' rewards."""
        paid = paid.astype(np.float32)
        if self.within:
            return self.judged_by(self.within.replace(gain=paid)).replace(goal=goal)  # type: ignore[attr-defined]
        scaler = Scaler(np.zeros(len(goal.names), np.float32), np.ones(len(goal.names), np.float32))
        ends = (np.asarray(self.episode_starts)[1:] - 1)[np.asarray(self.terminated)]
        statistics = _statistics(paid, np.asarray(self.complete_rows), scaler, ends)
        task = self.task.replace(
            objectives=goal.names, scored=None, minimised=(), reward_offset=None, reward_scale=None
        )
        changes = {"rewards": paid, "reward_scaler": scaler, "statistics": statistics, "task": task, "goal": goal}
        return jax.device_put(self.replace(**changes))  # type: ignore[attr-defined]

    def rows(self, index: jax.Array) -> Batch:
        """The rows at (B,) positions."""
        episode = self.episode_of[index]
        start = self.episode_starts[episode]
        successor = self.successors[index]
        terminal = (self.terminated[episode] | bool(self.within)) & (index + 1 == self.episode_starts[episode + 1])
        frames = [jnp.maximum(index - back, start) for back in reversed(range(self.frame_stack))]
        action = self.actions[index]
        return Batch(
            observation=self._stack(frames, index),
            action=action if self.task.actions.discrete else action_scaler(self.task.actions)(action),
            reward=self.within.gain[index] if self.within else self.reward_scaler(self.rewards[index]),
            next_observation=self._stack(
                [*frames[1:], jnp.where(successor == NO_SUCCESSOR, index, successor)], index + 1
            ),
            terminal=terminal,
            complete=terminal | (successor != NO_SUCCESSOR),
            episode=episode,
            step=index - start,
        )

    def sample(self, key: jax.Array, count: int) -> Batch:
        """Uniformly drawn complete rows: the ones that a critic may learn from."""
        return self.rows(self._draw_complete(key, count))

    def sample_pairs(self, key: jax.Array, pairs: int) -> tuple[Batch, jax.Array]:
        """2 x `pairs` complete rows, each as likely as under `sample`, and (pairs,) flags `linked`.

        Where linked, row `pairs + i` is the step after row i, so a critic needs three passes for the two. Elsewhere it
        is row i again. Steps pair up as (0, 1), (2, 3) and so on, and a drawn row brings its partner.
        """
        drawn = self._draw_complete(key, pairs)
        even = drawn - (drawn - self.episode_starts[self.episode_of[drawn]]) % 2
        odd = jnp.minimum(even + 1, self.size - 1)
        linked = (self.successors[even] == odd) & self.rows(odd).complete
        return self.rows(jnp.concatenate([jnp.where(linked, even, drawn), jnp.where(linked, odd, drawn)])), linked

    def _draw_complete(self, key: jax.Array, count: int) -> jax.Array:
        return self.complete_rows[jax.random.randint(key, (count,), 0, len(self.complete_rows))]

    def sample_any(self, key: jax.Array, count: int) -> Batch:
        """Uniformly drawn rows, with those whose successor is unknown."""
        return self.rows(jax.random.randint(key, (count,), 0, self.size))

    def windows(self, index: jax.Array, length: int) -> tuple[Batch, jax.Array]:
        """The `length` steps up to each row, as (B, length, ...), and a mask that is false before the episode began."""
        wanted = index[:, None] + jnp.arange(1 - length, 1)[None, :]
        start = self.episode_starts[self.episode_of[index]][:, None]
        return jax.vmap(self.rows)(jnp.maximum(wanted, start)), wanted >= start

    def first_observations(self, episodes: Array) -> jax.Array:
        return self._stack([self.episode_starts[episodes]] * self.frame_stack, self.episode_starts[episodes])

    def sample_first(self, key: jax.Array, count: int) -> jax.Array:
        """The first observations of uniformly drawn episodes."""
        return self.first_observations(jax.random.randint(key, (count,), 0, len(self.terminated)))

    def require_transitions(self) -> None:
        """Refuse a log from which no critic can learn."""
        if not len(self.complete_rows):
            raise InputError(
                "Every episode has one step and no next state, so the log shows nothing about what follows. "
                "If each decision really ends its episode, pass --episode_end terminal."
            )

    def _stack(self, frames: Sequence[jax.Array], row: jax.Array) -> jax.Array:
        stack = jnp.concatenate([self.observation_scaler(self.observations[frame]) for frame in frames], axis=-1)
        return joined(stack, self.within.context[jnp.minimum(row, self.size - 1)]) if self.within else stack


def build_store(
    dataset: Dataset, normalize_reward: bool | None = None, frame_stack: int = 1, allowed: np.ndarray | None = None
) -> Store:
    """Put `dataset` on the default device. It must hold no missing values."""
    counted = dataset.task.counted
    complete = np.flatnonzero(dataset.complete)
    rewards = _packed([dataset.rewards if dataset.task.scored is None else dataset.rewards[:, counted]])
    scaler = reward_scaler(dataset, normalize_reward)
    observations = _packed([dataset.observations, dataset.extra_observations])
    store = Store(
        observations=observations,
        actions=_packed([dataset.actions]),
        rewards=rewards,
        successors=_packed([dataset.successors]),
        episode_of=_packed([np.repeat(np.arange(dataset.episodes, dtype=np.int32), dataset.lengths)]),
        episode_starts=_packed([dataset.episode_starts], np.int32),
        terminated=_packed([dataset.terminated]),
        complete_rows=_packed([complete], np.int32),
        preferences=None if dataset.preferences is None else _packed([dataset.preferences]),
        returns_to_go=None,
        groups=None if dataset.groups is None else _packed([dataset.groups], np.int32),
        allowed=None if allowed is None else _packed([allowed]),
        observation_scaler=observation_scaler(observations[: len(dataset)]),
        reward_scaler=scaler,
        statistics=_statistics(rewards, complete, scaler, dataset.last_rows[dataset.terminated]),
        task=dataset.task,
        frame_stack=frame_stack,
        propensities=None if dataset.propensities is None else _packed([dataset.propensities]),
        clusters=None if dataset.clusters is None else _packed([dataset.units], np.int32),
        staying=None if dataset.staying is None else _packed([dataset.staying]),
        outlived=None if dataset.outlived is None else _packed([dataset.outlived]),
        calendar=None if dataset.calendar is None else _packed([dataset.calendar]),
        lost_steps=float(np.mean(dataset.whole_lengths - dataset.lengths)),
    )
    if dataset.task.least_preference:
        to_go = sums_to_go(store.scaled_rewards().astype(np.float64), dataset.episode_starts)
        store = store.replace(returns_to_go=to_go.astype(np.float32))  # type: ignore[attr-defined]
    return jax.device_put(store)


def _packed(parts: Sequence[np.ndarray], dtype: DTypeLike | None = None) -> Array:
    """`parts` joined in aligned memory, in `dtype` or their own. 64-bit values become float32."""
    own = parts[0].dtype
    dtype = np.dtype(dtype or (own.newbyteorder("=") if own.itemsize <= 4 else np.float32))
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    offset = -raw.ctypes.data % _ALIGNMENT
    return np.concatenate(parts, out=raw[offset : offset + size].view(dtype).reshape(shape), casting="unsafe")


def _statistics(rewards: np.ndarray, rows: np.ndarray, scaler: Scaler, ends: np.ndarray) -> RewardStatistics:
    """`ends` are the terminal rows."""

    def sums(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = np.zeros((3, rewards.shape[1]))
        highest = np.full(rewards.shape[1], -np.inf)
        for block in blocks(rewards[: len(rows)]):
            scaled = (rewards[rows[block]].astype(np.float64) - scaler.shift) * scaler.factor
            moments += scaled.sum(axis=0), np.square(scaled).sum(axis=0), np.abs(scaled).sum(axis=0)
            highest = np.maximum(highest, scaled.max(axis=0))
        return moments, highest

    def deviation(moments: np.ndarray, count: int) -> np.ndarray:
        mean, square, _ = moments / max(count, 1)
        return np.sqrt(np.maximum(square - mean**2, 0)) * (count > 0)

    moments, highest = sums(rows)
    count = max(len(rows), 1)
    ongoing = deviation(moments - sums(ends)[0], len(rows) - len(ends))
    values = (
        moments[0] / count,
        deviation(moments, len(rows)),
        highest,
        len(ends) / count,
        ongoing,
        moments[2] / count,
    )
    return RewardStatistics(*(np.asarray(value, np.float32) for value in values))


read_rows = jax.jit(Store.rows)
"""Outside compiled code, where each of its operations would be compiled by itself."""
