"""Candidates that model the response to a dose, and take the best: the R-learner (Nie and Wager, 2021).

All people share one curve. Beyond that its slope and its bend may depend on the state.
"""

import numpy as np

from fairdice.actors.doses import BestDose, best_levels
from fairdice.actors.rules import Effects, Stack
from fairdice.learners.auto.compare.doses import DoseProblem
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.learners.auto.compare.stacks import MOST_ROWS, EffectModels, boosting
from fairdice.models.additive import additive
from fairdice.models.boosting import boosted
from fairdice.models.features import Features, Regressor, linear
from fairdice.models.fitting import HELD_SHARE, fold_positions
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
    rows = problem.shuffled_rows(episodes)[:MOST_ROWS]
    x = problem.inputs[problem.log.line.steps[rows]]
    shapes = problem.shapes_left[rows]
    y = problem.given.rewards_left[rows]
    shared = _sizes(linear(x, False), x, shapes, y)
    models: dict[str, Effects] = {"constant rule": shared}
    if len(rows) < 2 * config.min_leaf_rows:
        return EffectModels(models, rows)
    left = problem.errors(shared, rows)
    slopes = shapes[:, :1] * left * problem.stakes
    models["linear effects"] = _sizes(linear(x, screening_ranks(x, slopes) < config.max_features // 2), x, shapes, y)
    models["additive effects"] = _additive_sizes(shared, x, shapes, left)
    models["boosted trees"] = Stack((shared, _boosted_slopes(problem, rows, left)), np.ones(2))
    return EffectModels(models, rows)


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


def _boosted_slopes(problem: DoseProblem, rows: np.ndarray, left: np.ndarray) -> Effects:
    """A row's slope is its error over its dose's deviation, and counts as the square of that."""
    deviation = problem.shapes_left[rows, :1]
    counts = deviation[:, 0] ** 2 + 1e-12
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    y = left * problem.stakes * deviation / counts[:, None]
    trees, values = boosted(
        problem.binned.bins[:, rows], y, held, boosting(problem.config), counts=counts / counts.mean()
    )
    slope = np.eye(problem.shapes_left.shape[1])[0]
    return problem.binned.as_arrays(trees, [slope[:, None] * own[:, None] / problem.stakes for own in values])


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
