"""Candidates that model each action's effect, and take the best: the DR-learner (Kennedy, 2023).

Each step gives every action a score whose mean is what the returns would be, had that action been taken there.
Regressions of those scores on the state go from a constant to boosted trees, and `stacked` takes their best mean.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.rules import Effects, Greedy, Stack, best_actions, choosable
from fairdice.learners.auto.compare.problem import Fitted, Problem, Solver
from fairdice.maths.arrays import one_hot
from fairdice.models.boosting import Boosting, boosted
from fairdice.models.decision_trees import Split
from fairdice.models.features import Features, Regressor, linear, polynomial
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.regression_trees import Grower, leaf_means
from fairdice.models.stacking import closest_weights
from fairdice.models.trees import Trees
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_OUTPUTS = 200  # actions times objectives
_MOST_ROWS = 30_000
_CURVED_COLUMNS = 8
_JITTER = 1e-3
_ONLY_STACKED = ("linear effects", "quadratic effects", "boosted trees")


class EffectModels(NamedTuple):
    models: dict[str, Effects]
    """By name, the simplest first."""
    rows: np.ndarray
    """Of the problem's `log`, that they were fitted to."""

    def solvers(self, problem: Problem) -> dict[str, Solver]:
        return {name: functools.partial(_greedy, problem, model, self.rows) for name, model in self.models.items()}


def advantage_scores(problem: Problem, td_errors: np.ndarray, propensities: np.ndarray) -> np.ndarray:
    """(N, A, K) scores over several steps, from the behaviour policy's (N, K) TD errors.

    That is right to first order (Kakade and Langford, 2002): it ignores that a new policy meets other states.
    """
    steps = problem.log.data
    ratios = one_hot(steps.actions, steps.task.actions.size) / propensities[:, None]
    return problem.logged + problem.store.mean_length * (ratios - 1)[:, :, None] * td_errors[:, None]


def effect_models(problem: Problem, scores: np.ndarray, episodes: np.ndarray) -> EffectModels:
    """From the `episodes` that an (E,) mask marks. Beside a finite model of several steps, only the constant rule."""
    rows = _shuffled_rows(problem, episodes)
    flexible = problem.one_step or not problem.finite
    # What all actions share in a state says nothing about the choice, and is most of the variance.
    contrasts = scores[rows] - scores[rows].mean(axis=1, keepdims=True) + scores[rows].mean(axis=(0, 1))
    base = linear(problem.x[rows])
    models: dict[str, Effects] = {
        "constant rule": Regressor(base.replace(terms=base.terms[:1]), contrasts.mean(axis=0)[:, None])
    }
    if flexible and contrasts[0].size <= _MOST_OUTPUTS and len(rows) >= 2 * problem.config.min_leaf_rows:
        models |= _flexible_models(problem, rows[:_MOST_ROWS], contrasts[:_MOST_ROWS])
    return EffectModels(models, rows)


def stacked(
    problem: Problem, scores: np.ndarray, fits: Sequence[EffectModels], folds: np.ndarray
) -> list[EffectModels]:
    """The `fits` without each of the (E,) `folds`, and then the whole log's, with the flexible models as one stack.

    Squared error on the scores weighs models with less noise than their policies' values do (Han and Wu, 2022).
    No fold weighs the stack that it is to judge. The small trees also stay by themselves, since they can be read.
    """
    names = [name for name in fits[0].models if all(name in own.models for own in fits)]
    if len(names) == 1:
        return list(fits)
    errors = {}
    for fold, fit in enumerate(fits[:-1]):
        rows = _shuffled_rows(problem, folds == fold)[: _MOST_ROWS // len(fits)]
        predicted = np.array([fit.models[name].every_head(problem.x[rows]) for name in names])
        misses = (predicted - scores[rows]) * _stakes(problem)
        errors[fold] = (misses - misses.mean(axis=2, keepdims=True)).reshape(len(names), -1).T

    def with_stack(fold: int, fit: EffectModels) -> EffectModels:
        weights = closest_weights(np.vstack([own for other, own in errors.items() if other != fold]))
        members = tuple(fit.models[names[place]] for place in np.flatnonzero(weights))
        simple = {name: fit.models[name] for name in names if name not in _ONLY_STACKED}
        return fit._replace(models=simple | {"stacked effects": Stack(members, weights[weights > 0])})

    return [with_stack(fold, fit) for fold, fit in enumerate(fits)]


def _shuffled_rows(problem: Problem, episodes: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(episodes[problem.data.episode_of[problem.rows]])
    return np.random.default_rng(problem.seed).permutation(rows)


def _stakes(problem: Problem) -> np.ndarray:
    """(K,) so that an error counts by the welfare at stake."""
    return problem.mu + 1e-9 * problem.mu.max()


def _greedy(problem: Problem, model: Effects, rows: np.ndarray, welfare: Welfare) -> Fitted:
    places = problem.log.line.steps[rows[:_MOST_ROWS]]
    effects = model.every_head(problem.states[places])
    open_to = choosable(problem.chances, problem.allowed)[places]
    rng = np.random.default_rng(0)

    def best_response(mu: np.ndarray) -> Response[np.ndarray]:
        # The optimum's mu ties actions exactly, and a saved policy would part them by its own rounding.
        mu = mu / np.abs(mu).max() * (1 + _JITTER * rng.uniform(-1, 1, len(mu)))
        actions = best_actions(effects, mu[None], open_to)[:, 0]
        return Response(mu, effects[np.arange(len(effects)), actions].mean(axis=0))

    blend = best_blend(best_response, welfare, problem.logged, welfare.stakes(problem.logged))
    rule = Greedy(model, np.array([response.policy for response in blend.responses]), blend.chances)
    return Fitted(rule, problem.probabilities(rule), blend.returns, blend.mu)


def _flexible_models(problem: Problem, rows: np.ndarray, y: np.ndarray) -> dict[str, Effects]:
    config = problem.config
    x = problem.x[rows]
    bins = problem.binned.bins[:, rows]
    scale = _stakes(problem)
    flat = (y * scale).reshape(len(y), -1)

    def summed(trees: Sequence[Split | None], values: Sequence[np.ndarray]) -> Trees:
        return problem.binned.as_arrays(trees, [own.reshape(-1, *y.shape[1:]) / scale for own in values])

    grown = Grower(bins, config.min_leaf_rows).grow(flat, max(config.tree_leaves, default=1)).trees
    models: dict[str, Effects] = {}
    for leaves in config.tree_leaves:
        tree = grown[:leaves][-1]
        models[f"tree of {leaves} leaves"] = summed([tree], [leaf_means(tree, bins, flat)])
    rank = _screening_ranks(x, flat)
    models["linear effects"] = _shrunken(linear(x, rank < config.max_features), x, y)
    if curved := polynomial(x, 2, config.max_features, bends=True, used=rank < _CURVED_COLUMNS):
        models["quadratic effects"] = _shrunken(curved, x, y)
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    boosting = Boosting(config.boosting_rate, config.boosting_leaves, config.boosting_rounds, config.min_leaf_rows)
    models["boosted trees"] = summed(*boosted(bins, flat, held, boosting))
    return models


def _screening_ranks(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(D,) from 0, by how much of `y` a parabola in each column explains: independence screening (Fan et al., 2011)."""
    z = linear(x).standardise(x)
    bend = z**2 - np.mean(z**2, axis=0) - z * np.mean(z**3, axis=0)
    left = y - y.mean(axis=0)
    explained = sum(np.sum((own.T @ left) ** 2, axis=1) / (1 + np.sum(own**2, axis=0)) for own in (z, bend))
    return np.argsort(np.argsort(-explained, kind="stable"))


def _shrunken(features: Features, x: np.ndarray, y: np.ndarray) -> Regressor:
    """Each slope is shrunk by how little evidence there is for it. Each action's overall effect is not."""
    weights = LeastSquares(features(x), np.zeros(len(x)), 1).sparse(y.reshape(len(y), -1))[0]
    return Regressor(features, weights.reshape(-1, *y.shape[1:]).swapaxes(0, 1))
