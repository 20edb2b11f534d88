"""A trained policy: an actor with its task and settings, in one file that opens anywhere."""

import secrets
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

from fairdice.actors import conditioned, counterfactual, doses, lookahead, modes, network, rules, simple, tree, wrappers  # noqa: F401  (importing them registers their kinds)
from fairdice.actors.acting import OUTSIDE, Acting
from fairdice.actors.actor import Actor
from fairdice.actors.arguments import Observations, read_observations
from fairdice.base.errors import InputError
from fairdice.base.tensors import load_tensors, save_tensors
from fairdice.config.fields import Flags
from fairdice.data.task import Label, Task
from fairdice.diagnostics.extent import Extent
from fairdice.networks.saved import pack, unpack

FILE_NAME = "policy.safetensors"
VERSION = 2
_MOSTLY_CERTAIN = 0.9


class Policy:
    """A trained policy. It takes raw observations, and gives actions as the log spells them."""

    def __init__(
        self, actor: Actor, task: Task, config: Flags, seen: np.ndarray | None = None, extent: Extent | None = None
    ) -> None:
        # Through the host, so that the policy is tied to no training device.
        self.actor: Actor = jax.device_put(jax.device_get(actor))
        self.task = task
        self.config = dict(config)
        self.seen = seen
        """`episode_marks` of its training data, so that scoring it on that data is noticed."""
        self.extent = extent

    def __repr__(self) -> str:
        return f"Policy({self.config.get('learner')}; {self.task})"

    @property
    def actions(self) -> tuple[Label, ...]:
        """The discrete actions, in the order of the columns of `probabilities`."""
        return self.task.actions.labels

    @property
    def preference(self) -> tuple[float, ...]:
        """What a preference-conditioned policy acts on unless told otherwise: its run's, else equal weights."""
        return tuple(self.config.get("preference") or [1.0] * len(self.task.counted))

    def preferring(self, preference: Sequence[float] | None) -> "Policy":
        """This policy with another default preference."""
        if preference is None:
            return self
        if "preference" not in self.actor.reads:
            raise InputError(f"A {self.config.get('learner')} policy cannot change its preference after training.")
        return Policy(self.actor, self.task, {**self.config, "preference": list(preference)}, self.seen, self.extent)

    def start(
        self, n: int, seed: int | None = None, preference: ArrayLike | None = None, sensitive: ArrayLike | None = None
    ) -> Acting:
        """Begin n episodes side by side. The result acts as the run's own evaluation did.

        Actors with the same `seed` share their random draws, row by row. Without one, each actor draws afresh, as
        people who are served one at a time need.
        """
        if n < 1:
            raise InputError(f"start needs at least one episode, not {n}.")
        seed = secrets.randbits(32) if seed is None else seed
        preference = self.preference if preference is None else preference
        return Acting(self.actor, self.task, n, seed, preference, sensitive, extent=self.extent)

    def act(self, observations: Observations, *, sample: bool | None = None, seed: int | None = None) -> np.ndarray:
        """Actions for (N, ...) raw observations, in the task's units.

        Discrete actions are the likeliest ones unless `sample` is true. A fair policy is often random, and its scores
        hold for sampled actions, so leaving `sample` unset warns where the choice matters.
        """
        actions, probabilities = self._decide(observations, np.random.default_rng(seed).integers(2**32))
        if sample or probabilities is None:
            return actions
        if sample is None and probabilities.max(axis=1).mean() < _MOSTLY_CERTAIN:
            warnings.warn(
                "This policy is random, and act() gave its likeliest actions, which can be less fair. Pass sample=True "
                "or use start() to act as it was evaluated, or sample=False to silence this.",
                stacklevel=2,
            )
        return self.task.actions.spell(probabilities.argmax(axis=1))

    def probabilities(self, observations: Observations) -> np.ndarray:
        """(N, A) for discrete actions. `actions` names the columns."""
        probabilities = self._decide(observations, 0)[1]
        if probabilities is None:
            raise InputError(f"This policy gives no probabilities: its actions are {self.task.actions}. Use act.")
        return probabilities

    def outside(self, observations: Observations) -> np.ndarray:
        """(N,) true where an observation lies outside what the training log covered."""
        if self.extent is None:
            raise InputError("This policy does not know what its log covered: it is for images, or an older file.")
        return self.extent.outside(read_observations(observations, self.task)[:, : len(self.extent.low)])

    def _decide(self, observations: Observations, seed: int | np.integer) -> tuple[np.ndarray, np.ndarray | None]:
        advice = "Use actor = policy.start(n), then actor.act(observations, last_actions, last_rewards) at each step."
        if self.actor.needs_memory:
            raise InputError(f"This policy needs more than one observation to decide. {advice}")
        array = read_observations(observations, self.task)
        if np.isnan(array).any() and not self.task.one_decision:
            raise InputError(f"Missing values are filled from an episode's earlier steps. {advice}")
        acting = self.start(len(array), int(seed))
        chosen = acting.choose(array)
        if acting.outside is not None and acting.outside.any():
            warnings.warn(OUTSIDE, stacklevel=3)
        return self.task.actions.respell(chosen), acting.probabilities

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, which holds no code."""
        arrays: dict[str, np.ndarray] = {} if self.seen is None else {"seen": self.seen}
        arrays |= self.extent.to_arrays() if self.extent else {}
        about = {"actor": pack(self.actor, arrays), "task": self.task.to_json(), "config": self.config}
        save_tensors(Path(path), "policy", VERSION, arrays, about)


def load_policy(path: str | Path) -> Policy:
    """Open the policy of a run folder, or a policy file. Needs no dataset and no simulator."""
    path = Path(path).expanduser()
    file = path / FILE_NAME if path.is_dir() else path
    if not file.is_file():
        unfinished = (
            " The run has not finished: run its train command again." if (path / "config.yaml").is_file() else ""
        )
        raise InputError(f"There is no policy at {file}.{unfinished}")
    arrays, about = load_tensors(file, "policy", VERSION)
    actor = unpack(about["actor"], arrays)
    return Policy(actor, Task.from_json(about["task"]), about["config"], arrays.get("seen"), Extent.from_arrays(arrays))
