"""Candidates that model each action's effect, and take the best: the DR-learner (Kennedy, 2023).

Each step gives every action a score whose mean is what the returns would be, had that action been taken there.
Regressions of those scores on the state go from a constant to boosted trees.
"""

import functools
from collections.abc import Sequence

import numpy as np

from fairdice.actors.rules import Greedy, best_actions, choosable
from fairdice.learners.auto.compare.problem import Fitted, Problem, Solver
from fairdice.maths.arrays import one_hot
from fairdice.models.boosting import Boosting, boosted
from fairdice.models.decision_trees import Split
from fairdice.models.features import Features, Regressor, linear, polynomial
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.least_squares import LeastSquares
from fairdice.models.regression_trees import Grower, leaf_means
from fairdice.models.trees import Trees
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_OUTPUTS = 200  # actions times objectives
_MOST_ROWS = 30_000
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
    bins = problem.binned.bins[:, rows]
    scale = problem.mu + 1e-9 * problem.mu.max()  # so that a split counts by the welfare at stake
    flat = (y * scale).reshape(len(y), -1)

    def summed(trees: Sequence[Split | None], values: Sequence[np.ndarray]) -> Trees:
        return problem.binned.as_arrays(trees, [own.reshape(-1, *y.shape[1:]) / scale for own in values])

    grown = Grower(bins, config.min_leaf_rows).grow(flat, max(config.tree_leaves, default=1)).trees
    models: dict[str, Regressor | Trees] = {}
    for leaves in config.tree_leaves:
        tree = grown[:leaves][-1]
        models[f"tree of {leaves} leaves"] = summed([tree], [leaf_means(tree, bins, flat)])
    models["linear effects"] = _shrunken(linear(x), x, y)
    if curved := polynomial(x, 2, config.max_features, bends=True):
        models["quadratic effects"] = _shrunken(curved, x, y)
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    boosting = Boosting(config.boosting_rate, config.boosting_leaves, config.boosting_rounds, config.min_leaf_rows)
    models["boosted trees"] = summed(*boosted(bins, flat, held, boosting))
    return models


def _shrunken(features: Features, x: np.ndarray, y: np.ndarray) -> Regressor:
    """Each slope is shrunk by how little evidence there is for it. Each action's overall effect is not."""
    weights = LeastSquares(features(x), np.zeros(len(x)), 1).sparse(y.reshape(len(y), -1))[0]
    return Regressor(features, weights.reshape(-1, *y.shape[1:]).swapaxes(0, 1))
