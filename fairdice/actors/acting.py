"""Episodes in progress: an actor with its memory, behind checked NumPy inputs."""

from collections.abc import Mapping

import jax
import numpy as np
from numpy.typing import ArrayLike

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.base.errors import InputError, listing
from fairdice.config.fields import Value
from fairdice.counterfactual.levels import group_name
from fairdice.data.checks import check_values
from fairdice.data.task import Task, encode_labels
from fairdice.maths.arrays import Array


@jax.jit
def _step(
    actor: Actor, memory: object, seed: int, time: int, rows: jax.Array, told: Mapping[str, Array]
) -> tuple[object, Decision]:
    key = jax.random.fold_in(jax.random.key(seed), time)
    return actor.step(memory, Inputs(keys=jax.vmap(jax.random.fold_in, (None, 0))(key, rows), **told))


def read_observations(observations: ArrayLike, task: Task) -> np.ndarray:
    """Raw observations as a checked (n, ...) array. A policy from a table also takes a DataFrame of its columns."""
    if task.columns and hasattr(observations, "columns"):
        from fairdice.readers.tables.replay import frame_states

        return frame_states(observations, task)
    array = np.asarray(observations)
    if task.observation_shape == (1,) and array.ndim == 1:
        array = array[:, None]
    if array.shape[1:] != task.observation_shape:
        wanted = f"({listing(('n', *task.observation_shape))})"
        features = f" The entries are {listing(task.columns.features(), 30)}." if task.columns else ""
        raise InputError(f"The policy takes observations of shape {wanted}, not {array.shape}.{features}")
    remedy = None if task.carry_missing else "Fill them in, or train with --missing carry"
    check_values(array, "observations", "row {}".format, remedy)
    return array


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
    ) -> None:
        self._actor = actor
        self._task = task
        self._n = n
        self._seed = np.uint32(seed % 2**32)
        self._rows = jax.device_put(np.arange(first_row, first_row + n, dtype=np.int32))
        self._time = 0
        self.memory: object = None
        self._last_action = np.empty(0)
        given = {"preference": self._preference(preference), "groups": self._groups(sensitive)}
        self._context = {name: self._needed(name, value) for name, value in given.items() if name in actor.reads}
        self.probabilities: np.ndarray | None = None
        """(n, A) behind the latest discrete actions."""
        self.unsupported: np.ndarray | None = None
        """(n,) true where the log hardly showed the latest action in such a state. Not every learner can tell."""

    def act(
        self, observations: ArrayLike, last_actions: ArrayLike | None = None, last_rewards: ArrayLike | None = None
    ) -> np.ndarray:
        """Actions in the task's units. Call once a step. `last_actions`, if given, overrules the actor's own."""
        told = {"observation": _for_device(read_observations(observations, self._task), self._task), **self._context}
        self._check_shape("observations", told["observation"], (self._n, *self._task.observation_shape))
        flags = self._task.allowed_columns
        if flags and not (some := (told["observation"][:, -len(flags) :] > 0).any(axis=1)).all():
            raise InputError(f"Row {some.argmin()} allows no action: none of {listing(flags)} is true.")
        if self._time and "last_action" in self._actor.reads:
            taken = (
                self._last_action
                if last_actions is None
                else self._task.actions.encode(np.asarray(last_actions), "last_actions")
            )
            told["last_action"] = self._check_shape("last_actions", taken, np.shape(self._last_action))
        if self._time and "last_reward" in self._actor.reads:
            rewards = np.asarray(self._needed("last_rewards", last_rewards), np.float32).reshape(self._n, -1)
            told["last_reward"] = (
                self._check_shape("last_rewards", rewards, (self._n, len(self._task.objectives))) * self._task.signs
            )
        self.memory, decision = _step(self._actor, self.memory, self._seed, self._time, self._rows, told)
        self._time += 1
        self._last_action = np.array(decision.action)
        self.probabilities = None if decision.probabilities is None else np.array(decision.probabilities)
        self.unsupported = None if decision.unsupported is None else np.array(decision.unsupported)
        if not np.isfinite(self._last_action if self.probabilities is None else self.probabilities).all():
            raise InputError("The policy's output is not finite. These observations lie far outside its training data.")
        return self._task.actions.decode(self._last_action.copy())

    def _preference(self, preference: ArrayLike | None) -> np.ndarray | None:
        if preference is None:
            return None
        array = np.asarray(preference, np.float32)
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
        array = np.asarray(sensitive, object)
        array = self._check_shape("sensitive", array.reshape(len(array), -1), (self._n, len(self._task.sensitive)))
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
