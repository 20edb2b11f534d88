"""A few continuous actions, or one that moves the state, as a choice among regimens: clusters of the logged actions.

That is the problem with discrete actions, whose candidates and scores hold over several steps. The policy gives a
regimen's mean doses in that state, so it never lands between two habits, as a weighted mean of doses can.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import distance

from fairdice.actors.doses import Regimens, regimen_doses
from fairdice.actors.rules import Medoid, Rule, RuleActor
from fairdice.config.auto import AutoConfig
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store
from fairdice.data.task import ActionSpace
from fairdice.evaluation.measures import Outcomes
from fairdice.learners.auto.compare.clusters import clustered
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.maths.arrays import Array, one_hot
from fairdice.models.fitting import Rows
from fairdice.ope.estimator import Estimate
from fairdice.ope.log import Part

_SCATTERED = 1024
_regimen_doses = jax.jit(regimen_doses)


class RegimenProblem(DiscreteProblem):
    def __init__(self, store: Store, config: AutoConfig, seed: int) -> None:
        data = store.to_dataset()
        doses = np.asarray(action_scaler(data.task.actions)(store.actions), np.float64)
        rows = Rows(data.observations.astype(np.float64), 0 * data.episode_of, 1, doses, data.units[data.episode_of])
        self.logged_doses = rows
        order = np.random.default_rng(seed).permutation(len(data))
        self._found = found = clustered(rows.select(order), config, seed)
        back = np.argsort(order)
        self._squares = found.squares[back]
        task = store.task.replace(actions=ActionSpace(labels=tuple(range(len(found.centres)))))
        chosen = store.replace(task=task, actions=jnp.asarray(found.regimen[back], jnp.int32), propensities=None)  # type: ignore[attr-defined]
        super().__init__(chosen, config, seed)
        self.acted = store
        self._doses = jax.device_put((found.doses, found.exact))

    def actions(self, x: Array) -> Array:
        return _regimen_doses(*self._doses, x)

    @property
    def scatter(self) -> np.ndarray:
        found = self._found
        each = (found.misses[found.regimen == number] for number in range(len(found.centres)))
        return np.array([np.resize(own, (_SCATTERED, own.shape[1])) for own in each], np.float32)

    def nearest_regimens(self, doses: np.ndarray) -> np.ndarray:
        """(R, regimens) one-hot, for (R, A) `doses` at the log's `states`."""
        distances = np.linalg.norm(np.asarray(self.actions(self.states)) - doses[:, None], axis=2)
        return one_hot(distances.argmin(axis=1), distances.shape[1])

    @functools.cached_property
    def clone(self) -> Fitted:
        """The most central regimen in each state. A random one would add its spread to the error of the usual dose."""
        return self.fitted(Medoid(distance.cdist(self._found.centres, self._found.centres)), self.logged, self.mu)

    def actor(self, rule: Rule) -> Regimens:
        return Regimens(RuleActor(rule, self.behaviour), self._found.doses, self._found.exact)

    def estimate(self, probabilities: np.ndarray, part: Part) -> Estimate:
        """The scores are for a regimen as it was logged, with some spread. The interval also covers its centre.

        What that adds is read off a regression of the steps' errors on their squared distance from the centre.
        """
        found = super().estimate(probabilities, part)
        assert found.reweighting is not None
        weight = np.maximum(found.reweighting.weight, 0) + 1e-12
        squares = self._squares[self.rows[part.rows]]
        further = squares - np.average(squares, weights=weight)
        slope = (weight * further) @ found.reweighting.error / (weight @ further**2 + 1e-12)
        shift = -slope * (weight @ squares) / part.data.episodes
        return dataclasses.replace(found, readings=Outcomes(shift[None], *np.zeros((4, 1))).stacked())
