"""Candidates that model each action's effect, and take the best: the DR-learner (Kennedy, 2023).

Each step gives every action a score whose mean is what the returns would be, had that action been taken there.
Regressions of those scores on the state go from a constant to boosted trees, and `stacks.py` takes their best mean.
An additive model is fitted by the R-learner (Nie and Wager, 2021), which divides by no propensity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.rules import Effects, Greedy, best_actions, choosable
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.learners.auto.compare.stacks import MOST_ROWS, EffectModels, boosting
from fairdice.maths.arrays import one_hot
from fairdice.models.additive import additive
from fairdice.models.boosting import boosted
from fairdice.models.decision_trees import Split
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.regression_trees import Grower, leaf_means
from fairdice.models.screening import screening_ranks, shrunken
from fairdice.models.trees import Trees
from fairdice.ope.scores import one_step_scores
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_OUTPUTS = 200  # actions times objectives; beyond that only the small trees and the additive model are fitted
_JITTER = 1e-3


class Scores(NamedTuple):
    each: np.ndarray
    """(N, A, K) of every action."""
    advantages: np.ndarray
    """(N, K) what followed the logged action, less what is usual in its state."""
    at_once: np.ndarray | None = None
    """The part of that which the next state shows, if there is another. It is biased, but far less noisy."""


def reward_scores(problem: DiscreteProblem) -> Scores:
    """For one step."""
    log = problem.log
    usual = np.einsum("na,nak->nk", problem.habits, log.expected_rewards)
    return Scores(one_step_scores(log), log.data.rewards - usual)


def advantage_scores(problem: DiscreteProblem, td_errors: np.ndarray, propensities: np.ndarray) -> Scores:
    """Over several steps, from the behaviour policy's (N, K) TD errors.

    That is right to first order (Kakade and Langford, 2002): it ignores that a new policy meets other states.
    """
    steps = problem.log.data
    ratios = one_hot(steps.actions, steps.task.actions.size) / propensities[:, None]
    advantages = problem.store.mean_length * td_errors
    return Scores(problem.logged + (ratios - 1)[:, :, None] * advantages[:, None], advantages)


def effect_models(problem: DiscreteProblem, scores: Scores, episodes: np.ndarray) -> EffectModels:
    """From the `episodes` that an (E,) mask marks. Beside a finite model of several steps, only the constant rule."""
    rows = problem.shuffled_rows(episodes)
    flexible = problem.one_step or not problem.finite
    # What all actions share in a state says nothing about the choice, and is most of the variance.
    each = scores.each[rows]
    level = each.mean(axis=(0, 1))
    contrasts = each - each.mean(axis=1, keepdims=True) + level
    base = linear(problem.x[rows])
    models: dict[str, Effects] = {
        "constant rule": Regressor(base.replace(terms=base.terms[:1]), contrasts.mean(axis=0)[:, None])
    }
    if flexible and len(rows) >= 2 * problem.config.min_leaf_rows:
        affordable = min(MOST_ROWS, MOST_ROWS * _MOST_OUTPUTS // contrasts[0].size)
        models |= _flexible_models(problem, rows[:affordable], contrasts[:affordable])
        models["additive effects"] = _additive_effects(problem, rows[:MOST_ROWS], scores.advantages, level)
        if scores.at_once is not None:
            models["additive effects at once"] = _additive_effects(problem, rows[:MOST_ROWS], scores.at_once, level)
    return EffectModels(models, rows)


def effect_errors(problem: DiscreteProblem, scores: Scores, model: Effects, rows: np.ndarray) -> np.ndarray:
    """(n, A, K) of the differences between actions."""
    misses = model.every_head(problem.x[rows]) - scores.each[rows]
    return misses - misses.mean(axis=1, keepdims=True)


def greedy(problem: DiscreteProblem, model: Effects, rows: np.ndarray, welfare: Welfare) -> Fitted:
    places = problem.log.line.steps[rows[:MOST_ROWS]]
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
    return problem.fitted(rule, blend.returns, blend.mu)


def _flexible_models(problem: DiscreteProblem, rows: np.ndarray, y: np.ndarray) -> dict[str, Effects]:
    config = problem.config
    x = problem.x[rows]
    bins = problem.binned.bins[:, rows]
    scale = problem.stakes
    flat = (y * scale).reshape(len(y), -1)

    def summed(trees: Sequence[Split | None], values: Sequence[np.ndarray]) -> Trees:
        return problem.binned.as_arrays(trees, [own.reshape(-1, *y.shape[1:]) / scale for own in values])

    grown = Grower(bins, config.min_leaf_rows).grow(flat, max(config.tree_leaves, default=1)).trees
    models: dict[str, Effects] = {}
    for leaves in config.tree_leaves:
        tree = grown[:leaves][-1]
        models[f"tree of {leaves} leaves"] = summed([tree], [leaf_means(tree, bins, flat)])
    if flat.shape[1] > _MOST_OUTPUTS:
        return models
    models["linear effects"] = shrunken(linear(x, screening_ranks(x, flat) < config.max_features), x, y)
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    models["boosted trees"] = summed(*boosted(bins, flat, held, boosting(config)))
    return models


def _additive_effects(
    problem: DiscreteProblem, rows: np.ndarray, advantages: np.ndarray, level: np.ndarray
) -> Regressor:
    """Their mean over the actions is the (K,) `level` in every state."""
    count = problem.habits.shape[1]
    surprises = one_hot(problem.log.data.actions[rows], count) - problem.habits[rows]
    functions = additive(problem.x[rows], advantages[rows], surprises, kinds=np.zeros(count, int)).functions
    weights = functions.weights - functions.weights.mean(axis=0)
    weights[:, 0] += level
    return functions.replace(weights=weights)
