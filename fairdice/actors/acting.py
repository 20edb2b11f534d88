"""Episodes in progress: an actor with its memory, behind checked NumPy inputs."""

import warnings
from collections.abc import Mapping

import jax
import numpy as np
from numpy.typing import ArrayLike

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.arguments import Observations, by_name, read_observations
from fairdice.base.errors import InputError, listing
from fairdice.config.fields import Value
from fairdice.counterfactual.levels import group_name
from fairdice.data.checks import check_values
from fairdice.data.labels import as_numbers, encode_labels
from fairdice.data.task import Task
from fairdice.diagnostics.extent import Extent
from fairdice.maths.arrays import Array, full_precision

OUTSIDE = (
    "Some observations lie outside what the training log covered, so the policy's advice for them rests on no "
    "evidence. `policy.outside(observations)`, or the actor's `outside`, says which."
)


@jax.jit
def actor_step(
    actor: Actor, memory: object, seed: Array, time: Array, rows: jax.Array, told: Mapping[str, Array]
) -> tuple[object, Decision]:
    """`told` holds the fields of `Inputs` but the keys."""
    key = jax.random.fold_in(jax.random.key(seed), time)
    with full_precision():
        return actor.step(memory, Inputs(keys=jax.vmap(jax.random.fold_in, (None, 0))(key, rows), **told))


def _for_device(observations: np.ndarray, task: Task) -> np.ndarray:
    moved = observations - np.array(task.origin) if task.origin else observations
    return moved if moved.dtype == np.uint8 else moved.astype(np.float32, copy=False)


class Acting:
    """n episodes side by side. Row i's random draws depend only on the seed, the step and `first_row + i`."""

    def __init__(
        self,
        actor: Actor,
        task: Task,
        n: int,
        seed: int,
        preference: ArrayLike | None,
        sensitive: ArrayLike | None,
        first_row: int = 0,
        extent: Extent | None = None,
    ) -> None:
        self._actor = actor
        self._task = task
        self._n = n
        self._extent = extent
        self._seed = np.uint32(seed % 2**32)
        self._rows = jax.device_put(np.arange(first_row, first_row + n, dtype=np.int32))
        self._time = 0
        self.memory: object = None
        self._last_action = np.empty(0)
        given = {"preference": self._preference(preference), "groups": self._groups(sensitive)}
        self.context = {name: self._needed(name, value) for name, value in given.items() if name in actor.reads}
        self.probabilities: np.ndarray | None = None
        """(n, A) behind the latest discrete actions."""
        self.unsupported: np.ndarray | None = None
        """(n,) true where the log hardly showed the latest action in such a state. Not every learner can tell."""
        self.outside: np.ndarray | None = None
        """(n,) true where the latest observation lies outside what the training log covered."""

    def act(
        self, observations: Observations, last_actions: ArrayLike | None = None, last_rewards: ArrayLike | None = None
    ) -> np.ndarray:
        """Actions as the log spells them. Call once a step. `last_actions`, if given, overrules the actor's own."""
        self.choose(observations, last_actions, last_rewards)
        if self.outside is not None and self.outside.any():
            warnings.warn(OUTSIDE, stacklevel=2)
        return self._task.actions.spell(self._last_action.copy())

    def choose(
        self, observations: Observations, last_actions: ArrayLike | None = None, last_rewards: ArrayLike | None = None
    ) -> np.ndarray:
        """`act` without its warning, and with one label for an action that the log spells as several numbers."""
        raw = read_observations(observations, self._task)
        told = {"observation": _for_device(raw, self._task), **self.context}
        self._check_shape("observations", told["observation"], (self._n, *self._task.observation_shape))
        flags = self._task.allowed_columns
        if flags and not (some := (told["observation"][:, -len(flags) :] > 0).any(axis=1)).all():
            raise InputError(f"Row {some.argmin()} allows no action: none of {listing(flags)} is true.")
        if self._time and "last_action" in self._actor.reads:
            told["last_action"] = self._last_action if last_actions is None else self._actions(last_actions)
        if self._time and "last_reward" in self._actor.reads:
            told["last_reward"] = self._rewards(self._needed("last_rewards", last_rewards))
        self.memory, decision = actor_step(self._actor, self.memory, self._seed, self._time, self._rows, told)
        self._time += 1
        self._last_action = np.array(decision.action)
        self.probabilities = None if decision.probabilities is None else np.array(decision.probabilities)
        self.unsupported = None if decision.unsupported is None else np.array(decision.unsupported)
        self.outside = None if self._extent is None else self._extent.outside(raw[:, : len(self._extent.low)])
        if not np.isfinite(self._last_action if self.probabilities is None else self.probabilities).all():
            raise InputError("The policy's output is not finite. These observations lie far outside its training data.")
        return self._task.actions.decode(self._last_action.copy())

    def _actions(self, given: ArrayLike) -> np.ndarray:
        columns = self._task.columns
        spelled = by_name(given, columns.actions if columns else (), "last_actions")
        taken = self._task.actions.encode(spelled, "last_actions")
        return self._check_shape("last_actions", taken, np.shape(self._last_action))

    def _rewards(self, given: ArrayLike) -> np.ndarray:
        rewards = as_numbers(by_name(given, self._task.objectives, "last_rewards"), "last_rewards")
        rewards = self._check_shape("last_rewards", rewards, (self._n, len(self._task.objectives)))
        check_values(rewards, "last_rewards", "row {}".format, "This policy decides by earlier outcomes")
        return rewards.astype(np.float32) * self._task.signs[None]

    def _preference(self, preference: ArrayLike | None) -> np.ndarray | None:
        if preference is None:
            return None
        array = as_numbers(preference, "preference").astype(np.float32)
        count = len(self._task.counted)
        if array.shape not in ((count,), (self._n, count)):
            raise InputError(
                f"The preference has shape {array.shape}, but {self._n} episodes of {count} objectives need "
                f"{(self._n, count)}."
            )
        if not ((array >= 0).all() and (array.sum(axis=-1) > 0).all() and np.isfinite(array).all()):
            raise InputError("A preference needs finite weights that are not negative, and not all zero.")
        return np.broadcast_to(array / array.sum(axis=-1, keepdims=True), (self._n, count))

    def _groups(self, sensitive: ArrayLike | None) -> np.ndarray | None:
        if sensitive is None or "groups" not in self._actor.reads:
            return None
        array = by_name(sensitive, [column.name for column in self._task.sensitive], "sensitive")
        array = self._check_shape("sensitive", array, (self._n, len(self._task.sensitive)))
        columns = zip(array.T, self._task.sensitive, strict=True)
        groups = np.stack([encode_labels(v, c.values, f"The sensitive column {c.name!r}") for v, c in columns], axis=1)
        if not (known := self._actor.knows(groups)).all():
            raise InputError(
                f"The policy was trained on nobody with {group_name(self._task, groups[known.argmin()])}, so it cannot "
                "tell what their states would be at another level. Train on data with that level."
            )
        return groups

    @staticmethod
    def _needed(name: str, value: Value | None) -> Value:
        if value is None:
            raise InputError(f"This policy needs `{name.replace('groups', 'sensitive')}` to act, and none was given.")
        return value

    @staticmethod
    def _check_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, but these episodes need {shape}.")
        return array
