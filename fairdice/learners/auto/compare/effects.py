"""Candidates that model each action's effect, and take the best: the DR-learner (Kennedy, 2023).

Each step gives every action a score whose mean is what the returns would be, had that action been taken there.
Regressions of those scores on the state go from a constant to boosted trees.
"""

import functools
from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from fairdice.actors.rules import Greedy, best_actions, choosable
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.problem import Fitted, Problem, Solver
from fairdice.maths.arrays import one_hot
from fairdice.models.features import Features, Regressor, linear, polynomial
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.trees import Trees
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_OUTPUTS = 200  # actions times objectives
_MOST_ROWS = 30_000
_PATIENCE = 5
_JITTER = 1e-3


def advantage_scores(problem: Problem, td_errors: np.ndarray, propensities: np.ndarray) -> np.ndarray:
    """(N, A, K) scores over several steps, from the behaviour policy's (N, K) TD errors.

    That is right to first order (Kakade and Langford, 2002): it ignores that a new policy meets other states.
    """
    steps = problem.log.data
    ratios = one_hot(steps.actions, steps.task.actions.size) / propensities[:, None]
    return problem.logged + problem.store.mean_length * (ratios - 1)[:, :, None] * td_errors[:, None]


def effect_candidates(problem: Problem, scores: np.ndarray, episodes: np.ndarray, flexible: bool) -> dict[str, Solver]:
    """From the `episodes` that an (E,) mask marks. Unless `flexible`, only the constant rule."""
    rows = np.random.default_rng(problem.seed).permutation(
        np.flatnonzero(episodes[problem.data.episode_of[problem.rows]])
    )
    # What all actions share in a state says nothing about the choice, and is most of the variance.
    contrasts = scores[rows] - scores[rows].mean(axis=1, keepdims=True) + scores[rows].mean(axis=(0, 1))
    base = linear(problem.x[rows])
    models: dict[str, Regressor | Trees] = {
        "constant rule": Regressor(base.replace(terms=base.terms[:1]), contrasts.mean(axis=0)[:, None])
    }
    if flexible and contrasts[0].size <= _MOST_OUTPUTS and len(rows) >= 2 * problem.config.min_leaf_rows:
        models |= _flexible_models(problem, rows[:_MOST_ROWS], contrasts[:_MOST_ROWS])
    return {name: functools.partial(_greedy, problem, model, rows) for name, model in models.items()}


def _greedy(problem: Problem, model: Regressor | Trees, rows: np.ndarray, welfare: Welfare) -> Fitted:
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


def _flexible_models(problem: Problem, rows: np.ndarray, y: np.ndarray) -> dict[str, Regressor | Trees]:
    config = problem.config
    x = problem.x[rows]
    scale = problem.mu + 1e-9 * problem.mu.max()  # so that a split counts by the welfare at stake
    flat = (y * scale).reshape(len(y), -1)
    models: dict[str, Regressor | Trees] = {
        f"tree of {leaves} leaves": _as_arrays([_tree(x, flat, leaves, config)], 1, 0, scale)
        for leaves in config.tree_leaves
    }
    models["linear effects"] = _shrunken(linear(x), x, y)
    if curved := polynomial(x, 2, config.max_features, bends=True):
        models["quadratic effects"] = _shrunken(curved, x, y)
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    mean = flat.mean(axis=0)
    models["boosted trees"] = _as_arrays(_boosted(x, flat - mean, held, config), config.boosting_rate, mean, scale)
    return models


def _tree(x: np.ndarray, y: np.ndarray, leaves: int, config: AutoConfig) -> DecisionTreeRegressor:
    return DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=config.min_leaf_rows, random_state=0).fit(x, y)


def _boosted(x: np.ndarray, left: np.ndarray, held: np.ndarray, config: AutoConfig) -> list[DecisionTreeRegressor]:
    """Gradient boosting (Friedman, 2001) of all outputs together, stopped when the `held` rows gain no more."""
    trees = []
    losses = []
    for number in range(config.boosting_rounds):
        trees.append(_tree(x[~held], left[~held], config.boosting_leaves, config))
        left = left - config.boosting_rate * trees[-1].predict(x).reshape(left.shape)
        losses.append(np.square(left[held]).sum())
        if number - np.argmin(losses) >= _PATIENCE:
            break
    return trees[: np.argmin(losses) + 1]


def _shrunken(features: Features, x: np.ndarray, y: np.ndarray) -> Regressor:
    """Each slope is shrunk by how little evidence there is for it. Each action's overall effect is not."""
    weights = LeastSquares(features(x), np.zeros(len(x)), 1).sparse(y.reshape(len(y), -1))[0]
    return Regressor(features, weights.reshape(-1, *y.shape[1:]).swapaxes(0, 1))


def _as_arrays(
    fits: Sequence[DecisionTreeRegressor], rate: float, start: np.ndarray | float, scale: np.ndarray
) -> Trees:
    """`start` plus the trees times the `rate`. They were fitted to effects times (K,) `scale`, flattened."""
    size = max(fit.tree_.node_count for fit in fits)
    parts = []
    for fit in fits:
        tree = fit.tree_
        nodes = np.arange(tree.node_count)
        children = np.column_stack([tree.children_left, tree.children_right])
        value = (start / len(fits) + rate * tree.value[:, :, 0]).reshape(len(nodes), -1, len(scale)) / scale
        own = (np.maximum(tree.feature, 0), tree.threshold, np.where(children < 0, nodes[:, None], children), value)
        parts.append([np.resize(array, (size, *array.shape[1:])) for array in own])
    column, threshold, children, value = map(np.array, zip(*parts, strict=True))
    return Trees(column, threshold, children, value, max(fit.get_depth() for fit in fits))
