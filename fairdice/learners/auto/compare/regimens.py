"""A few continuous actions, or one that moves the state, as a choice among regimens: clusters of the logged actions.

That is the problem with discrete actions, whose candidates and scores hold over several steps. The policy gives a
regimen's mean doses in that state, so it never lands between two habits, as a weighted mean of doses can.

Each action is measured from its usual value in that state, unless its own values cluster more tightly.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
from scipy.cluster import vq
from scipy.spatial import distance

from fairdice.actors.doses import Regimens
from fairdice.actors.rules import Medoid, Rule, RuleActor, Stack
from fairdice.config.auto import AutoConfig
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store
from fairdice.data.task import ActionSpace
from fairdice.evaluation.measures import Outcomes
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.mean_doses import mean_doses
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.models.fitting import Rows
from fairdice.ope.estimator import Estimate
from fairdice.ope.log import Part

_CLUSTERED_ROWS = 3000
_STARTS = 5
_HABITS = 3  # clusters of one action, by which its two origins are compared
_LEAST_SPREAD = 1e-3  # of doses in [-1, 1]


class RegimenProblem(DiscreteProblem):
    def __init__(self, store: Store, config: AutoConfig, seed: int) -> None:
        assert config.regimens
        data = store.to_dataset()
        x = data.observations.astype(np.float64)
        doses = np.asarray(action_scaler(data.task.actions)(store.actions), np.float64)
        rows = np.random.default_rng(seed).permutation(len(x))
        problem = Rows(x, np.zeros(len(x), int), 1, doses, data.units[data.episode_of]).select(rows)
        usual = mean_doses(problem, config, seed)
        follows = np.array([_tighter(own - mean, own) for own, mean in zip(problem.y.T, usual.fitted.T, strict=True)])
        left = problem.y - follows * usual.fitted
        spread = np.maximum(left.std(axis=0), _LEAST_SPREAD)
        centres = _centres(left / spread, config.regimens)[0]
        taken, regimen = np.unique(vq.vq(left / spread, centres)[0], return_inverse=True)
        self._centres = centres[taken]
        count = len(taken)
        own = mean_doses(problem._replace(head=regimen, heads=count, y=left), config, seed)
        self._doses = Stack((usual.model, own.model), np.array([follows, np.ones(len(follows))]))
        order = np.argsort(rows)
        self._distances = np.sum(((left - own.fitted) / spread) ** 2, axis=1)[order]
        task = store.task.replace(actions=ActionSpace(labels=tuple(range(count))))
        chosen = store.replace(task=task, actions=jnp.asarray(regimen[order], jnp.int32), propensities=None)  # type: ignore[attr-defined]
        super().__init__(chosen, config, seed)

    @property
    def clone(self) -> Fitted:
        """The most central regimen in each state. A random one would add its spread to the error of the usual dose."""
        return self.fitted(Medoid(distance.cdist(self._centres, self._centres)), self.logged, self.mu)

    def fitted(self, rule: Rule, promised: np.ndarray, mu: np.ndarray, beta: float | None = None) -> Fitted:
        found = super().fitted(rule, promised, mu, beta)
        return found._replace(actor=Regimens(RuleActor(rule, self.behaviour), self._doses))

    def estimate(self, probabilities: np.ndarray, part: Part) -> Estimate:
        """The scores are for a regimen as it was logged, with some spread. The interval also covers its centre.

        What that adds is read off a regression of the steps' errors on their squared distance from the centre.
        """
        found = super().estimate(probabilities, part)
        assert found.reweighting is not None
        weight = np.maximum(found.reweighting.weight, 0) + 1e-12
        squares = self._distances[self.rows[part.rows]]
        further = squares - np.average(squares, weights=weight)
        slope = (weight * further) @ found.reweighting.error / (weight @ further**2 + 1e-12)
        shift = -slope * (weight @ squares) / part.data.episodes
        return dataclasses.replace(found, readings=Outcomes(shift[None], *np.zeros((4, 1))).stacked())


def _tighter(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether the first of two shuffled (N,) samples lies closer to a few centres."""
    return _centres(one[:, None], _HABITS)[1] < _centres(other[:, None], _HABITS)[1]


def _centres(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Up to `count` of them by k-means, for shuffled (N, A) `points`, and those points' mean distance from them."""
    points = points[:_CLUSTERED_ROWS]
    distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    starts = np.resize(distinct, (_STARTS, count, points.shape[1]))
    return min((vq.kmeans(points, start) for start in starts), key=lambda found: found[1])
