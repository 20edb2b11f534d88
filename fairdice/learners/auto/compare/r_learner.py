"""Models of the effects of discrete actions by the R-learner (Nie and Wager, 2021):

    advantage = sum_a effect_a(s) (1[a was taken] - b(a | s)) + noise

It divides by no estimated propensity. A known one may depend on more than the state, so each row then counts
b(a | s) / propensity times. That makes the log one in which the state alone drove the decisions. So it is with compared
groups that the state does not show, or each would count by how much its decisions vary.
"""

import numpy as np

from fairdice.actors.effects import Effects, InUnitsOfNoise, Masked, Preferences
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.groups import pooling
from fairdice.learners.auto.compare.residuals import Residuals
from fairdice.learners.auto.compare.stacks import boosted_effects
from fairdice.learners.shared.groups import memberships
from fairdice.maths import solving
from fairdice.maths.arrays import one_hot
from fairdice.models.additive import additive
from fairdice.models.features import Regressor, linear
from fairdice.models.least_squares import LeastSquares
from fairdice.models.screening import component_slopes
from fairdice.models.support import restricted
from fairdice.models.trees import Trees

MOST_OUTPUTS = 200  # actions times objectives, for boosted trees
_ROUNDING = 1e-6
_EVEN_NOISE = 0.1  # a spread that is too small to matter


class RLearner:
    def __init__(self, problem: DiscreteProblem, advantages: np.ndarray, at_once: np.ndarray | None = None) -> None:
        """The (N, K) `advantages` are what followed each logged action, less what is usual in its state.

        `at_once` is their part that the next state shows, if there is another. It is biased, but far less noisy.
        """
        self._problem = problem
        actions = problem.log.data.actions
        habits = problem.habits
        known = problem.log.data.propensities
        if _hides_groups(problem):
            habits = restricted(problem.chances, problem.allowed)[problem.log.line.steps]
            known = problem.log.propensities
        self._root = root = 1 if known is None else np.sqrt(habits[np.arange(len(actions)), actions] / known)[:, None]
        surprises = one_hot(actions, habits.shape[1]) - habits
        self._at_once = None if at_once is None else root * at_once
        errors = problem.log.reward_errors if problem.one_step else None
        self.residuals = Residuals(problem, problem.x, root * surprises, root * advantages, errors)

    def models(self, rows: np.ndarray) -> dict[str, Effects]:
        """From those `rows`. Each one's mean over the actions is 0."""
        residuals = self.residuals
        y = residuals.scaled[rows]
        plain: dict[str, Effects] = {
            "additive effects": self._additive(rows, residuals.left[rows]),
            "linear effects": self._linear(rows, residuals.left[rows]),
        }
        scaled: dict[str, Effects] = {"the log's preferences": self._preferences(rows, y)}
        if self._at_once is not None:
            plain["additive effects at once"] = self._additive(rows, self._at_once[rows])
        if residuals.noise.std(axis=0).max() > _EVEN_NOISE:
            scaled["additive effects in units of noise"] = self._additive(rows, y)
        if self._affords_trees:
            scaled["boosted trees"] = self._boosted(rows, y)
        store = self._problem.store
        if store.goal and (mask := self._problem.group_mask) is not None:
            pooled = residuals.left[rows] @ pooling(store.goal, store.task)
            plain["additive effects, pooled"] = Masked(self._additive(rows, pooled), mask)
            if self._affords_trees:
                plain["boosted trees, pooled"] = Masked(self._boosted(rows, pooled), mask)
        return plain | {name: InUnitsOfNoise(own, residuals.noise_model) for name, own in scaled.items()}

    def effects_on(self, outcomes: np.ndarray, rows: np.ndarray) -> list[Effects]:
        """Flexible models for other (N, K) `outcomes`, which are also less what is usual in their state."""
        y = (self._root * outcomes)[rows]
        return [self._additive(rows, y), *([self._boosted(rows, y)] if self._affords_trees else [])]

    @property
    def _affords_trees(self) -> bool:
        return self.residuals.multipliers.shape[1] * self.residuals.left.shape[1] <= MOST_OUTPUTS

    def _preferences(self, rows: np.ndarray, y: np.ndarray) -> Preferences:
        logits = Preferences(self._problem.behaviour, np.ones(1))
        design = np.column_stack([np.ones(len(rows)), self.residuals.explained(logits, rows)])
        return logits.replace(slope=LeastSquares(design, 0 * rows, 1).sparse(y)[0, 1])

    def _additive(self, rows: np.ndarray, y: np.ndarray) -> Regressor:
        surprises = self.residuals.multipliers[rows]
        functions = additive(self._problem.x[rows], y, surprises, kinds=np.zeros(surprises.shape[1], int)).functions
        return _as_contrasts(functions)

    def _boosted(self, rows: np.ndarray, y: np.ndarray) -> Trees:
        trees = boosted_effects(self._problem, rows, y, self.residuals.multipliers[rows])
        return trees.replace(value=trees.value - trees.value.mean(axis=2, keepdims=True))

    def _linear(self, rows: np.ndarray, y: np.ndarray) -> Regressor:
        return _as_contrasts(component_slopes(self._problem.x[rows], y, self.residuals.multipliers[rows]))


def _hides_groups(problem: DiscreteProblem) -> bool:
    """Whether groups are compared that no linear function of the state tells apart."""
    data = problem.log.data
    task = problem.store.task
    if not task.compared_groups:
        return False
    members = memberships(data, task)
    x = np.column_stack([linear(problem.x).standardise(problem.x), np.ones(len(members))])
    return bool(solving.residuals(x, members).var(axis=0).max() > _ROUNDING)


def _as_contrasts(effects: Regressor) -> Regressor:
    return effects.replace(weights=effects.weights - effects.weights.mean(axis=0))
