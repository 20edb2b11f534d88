"""Candidates that model the response to a dose, and take the best: the R-learner (Nie and Wager, 2021).

All people share one curve. Beyond that its slope and its bend may depend on the state.
"""

import numpy as np

from fairdice.actors.doses import BestDose, best_levels
from fairdice.actors.effects import Effects, Stack
from fairdice.learners.auto.compare.doses import DoseProblem
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Fitted
from fairdice.learners.auto.compare.stacks import CONSTANT, EffectModels, boosted_effects
from fairdice.models.additive import additive
from fairdice.models.features import Features, Regressor, linear
from fairdice.models.least_squares import LeastSquares
from fairdice.models.screening import screening_ranks
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_VARYING = 2  # the first shapes: the slope and the bend
_SOLVED_ROWS = 3000
_NEGLIGIBLE = 1e-3  # of the weighted returns


def response_models(problem: DoseProblem, episodes: np.ndarray) -> EffectModels:
    """From the `episodes` that an (E,) mask marks."""
    config = problem.config
    residuals = problem.residuals
    rows = problem.shuffled_rows(episodes)[:MOST_FITTED_ROWS]
    x = residuals.x[rows]
    shapes = residuals.multipliers[rows]
    y = residuals.left[rows]
    shared = _sizes(linear(x, False), x, shapes, y)
    if len(rows) < 2 * config.min_leaf_rows:
        return EffectModels({CONSTANT: shared}, {}, rows)
    left = y - residuals.explained(shared, rows)
    slopes = shapes[:, :1] * left * problem.stakes
    trees = boosted_effects(problem, rows, left, shapes[:, :1])
    trees = trees.replace(value=np.pad(trees.value, [(0, 0), (0, 0), (0, shapes.shape[1] - 1), (0, 0)]))
    members: dict[str, Effects] = {
        "linear effects": _sizes(linear(x, screening_ranks(x, slopes) < config.max_features // 2), x, shapes, y),
        "additive effects": _additive_sizes(shared, x, shapes, left),
        "boosted trees": Stack((shared, trees), np.ones(2)),
    }
    return EffectModels({CONSTANT: shared}, members, rows)


def _sizes(features: Features, x: np.ndarray, shapes: np.ndarray, y: np.ndarray) -> Regressor:
    """Only the sizes of the slope and the bend depend on the `features`. Each weight is shrunk by its evidence."""
    terms = features(x)
    free = (np.arange(shapes.shape[1])[:, None] < _VARYING) | (np.arange(terms.shape[1]) == 0)
    shape, term = np.nonzero(free)
    design = np.column_stack([np.ones(len(x)), shapes[:, shape] * terms[:, term]])
    weights = np.zeros((*free.shape, y.shape[1]))
    weights[free] = LeastSquares(design, np.zeros(len(x)), 1).sparse(y)[0, 1:]
    return Regressor(features, weights)


def _additive_sizes(shared: Regressor, x: np.ndarray, shapes: np.ndarray, left: np.ndarray) -> Regressor:
    """The `shared` curve, and an additive model of what that has `left`."""
    functions = additive(x, left, shapes[:, :_VARYING], kinds=np.arange(_VARYING)).functions
    weights = np.pad(functions.weights, [(0, shapes.shape[1] - _VARYING), (0, 0), (0, 0)])
    weights[:, :1] += shared.weights
    return functions.replace(weights=weights)


def best_doses(problem: DoseProblem, model: Effects, rows: np.ndarray, welfare: Welfare) -> Fitted:
    """One dose for each state, unless drawing between a few is clearly better."""
    rows = rows[:_SOLVED_ROWS]
    places = problem.log.line.steps[rows]
    shapes = problem.shapes(problem.practice.levels)
    every_size = model.every_head(problem.inputs)
    sizes = every_size[places]
    shown = problem.shown[places]

    def best_response(mu: np.ndarray) -> Response[np.ndarray]:
        moved = shapes[best_levels(sizes, shapes, mu[None], shown)[:, 0]] - problem.usual_shapes[rows]
        gain = np.einsum("nb,nbk->k", moved, sizes) / len(rows)
        return Response(mu / np.abs(mu).max(), problem.logged + problem.store.mean_length * gain)

    blend = best_blend(best_response, welfare, problem.logged, welfare.stakes(problem.logged))
    alone = best_response(blend.mu)
    loss = welfare.value(blend.returns) - welfare.value(alone.returns)
    if welfare.allows(alone.returns) and loss <= _NEGLIGIBLE * blend.mu @ np.abs(blend.returns):
        blend = blend._replace(responses=[alone], chances=np.ones(1))
    mu = np.array([response.policy for response in blend.responses])
    each = best_levels(every_size, shapes, mu, problem.shown)
    drawn = np.random.default_rng(problem.seed).choice(len(mu), len(each), p=blend.chances / blend.chances.sum())
    doses = problem.practice.levels[each[np.arange(len(each)), drawn], None]
    return Fitted(BestDose(problem.practice, shapes, model, mu, blend.chances), doses, blend.returns, blend.mu)
