"""Candidates that model each action's effect, and take the best.

Each step gives every action a doubly robust score, whose mean is what the returns would be, had that action been taken
there. The constant rule and the small trees are regressions of those: the DR-learner (Kennedy, 2023). The other models
are from `r_learner.py`, and `stacks.py` takes the best mean of them all.
"""

from typing import NamedTuple

import numpy as np

from fairdice.actors.effects import Effects
from fairdice.actors.rules import Greedy, Partway, best_actions, choosable
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Exposure, Fitted
from fairdice.learners.auto.compare.r_learner import RLearner
from fairdice.learners.auto.compare.residuals import Residuals
from fairdice.learners.auto.compare.stacks import CONSTANT, EffectModels
from fairdice.maths.arrays import one_hot
from fairdice.models import pooling
from fairdice.models.decision_trees import Split, leaf_of
from fairdice.models.features import Regressor, linear
from fairdice.models.regression_trees import Grower, leaf_means
from fairdice.ope.log import Part
from fairdice.ope.scores import one_step_scores
from fairdice.welfare.mixtures import Response, best_blend
from fairdice.welfare.welfare import Welfare

_MOST_SCORES = 200 * MOST_FITTED_ROWS  # that a tree is grown on
_JITTER = 1e-3


class Scores(NamedTuple):
    each: np.ndarray
    """(N, A, K) of every action."""
    noise: np.ndarray
    """(K,) the variance of the errors that they weigh by the inverse of the propensity."""
    learner: RLearner | None
    """None beside a finite model of several steps, whose only rival is the constant rule."""


def reward_scores(problem: DiscreteProblem) -> Scores:
    """For one step."""
    log = problem.log
    noise = np.mean(log.reward_errors**2, axis=0)
    return Scores(one_step_scores(log), noise, RLearner(problem, log.data.rewards - problem.usual_rewards))


def exposure(problem: DiscreteProblem, residuals: Residuals) -> Exposure:
    """For one step: the noise that is usual in each row's state, times its weight under a policy or the log."""
    log = problem.log
    noise = residuals.noise * np.sqrt(np.mean((log.reward_errors / residuals.noise) ** 2, axis=0))

    def weighted(probabilities: np.ndarray | None, part: Part) -> np.ndarray:
        if probabilities is None:
            return noise[part.rows]
        weights = probabilities[log.line.steps, log.data.actions] / log.propensities
        return noise[part.rows] * weights[part.rows, None]

    return weighted


def advantage_scores(
    problem: DiscreteProblem, td_errors: np.ndarray, propensities: np.ndarray, at_once: np.ndarray | None = None
) -> Scores:
    """Over several steps, from the behaviour policy's (N, K) TD errors, and their part that shows `at_once`.

    That is right to first order (Kakade and Langford, 2002): it ignores that a new policy meets other states.
    """
    steps = problem.log.data
    length = problem.store.mean_length
    ratios = one_hot(steps.actions, steps.task.actions.size) / propensities[:, None]
    each = problem.logged + (ratios - 1)[:, :, None] * (length * td_errors)[:, None]
    noise = np.mean((length * td_errors) ** 2, axis=0)
    if problem.finite:
        return Scores(each, noise, None)
    return Scores(each, noise, RLearner(problem, length * td_errors, None if at_once is None else length * at_once))


def effect_models(problem: DiscreteProblem, scores: Scores, episodes: np.ndarray) -> EffectModels:
    """From the `episodes` that an (E,) mask marks."""
    rows = problem.shuffled_rows(episodes)
    each = scores.each[rows]
    means = each.mean(axis=0, keepdims=True)
    constant = linear(problem.x[rows], used=False)

    def for_everyone(effects: np.ndarray) -> Regressor:
        return Regressor(constant, effects[:, None])

    if scores.learner is None or len(rows) < 2 * problem.config.min_leaf_rows:
        return EffectModels({CONSTANT: for_everyone(means[0])}, {}, rows)
    counts = pooling.effective_counts(problem.habits[rows])
    overall = pooling.pooled(means, counts, scores.noise)[0]
    affordable = min(MOST_FITTED_ROWS, _MOST_SCORES // overall.size)
    models = {CONSTANT: for_everyone(overall), **_small_trees(problem, scores, rows[:affordable], overall)}
    members = scores.learner.models(rows[:MOST_FITTED_ROWS], for_everyone(overall.mean(axis=0, keepdims=True)))
    doubt = pooling.excess_errors(counts, scores.noise)[0]
    return EffectModels(models, members, rows, doubt=for_everyone(doubt) if doubt.any() else None)


def greedy(problem: DiscreteProblem, model: Effects, rows: np.ndarray, welfare: Welfare, share: float = 1) -> Fitted:
    """A `share` below 1 is a step of conservative policy iteration (Kakade and Langford, 2002)."""
    places = problem.log.line.steps[rows[:MOST_FITTED_ROWS]]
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
    if share == 1:
        return problem.fitted(rule, blend.returns, blend.mu)
    promised = share * blend.returns + (1 - share) * problem.logged
    return problem.fitted(Partway(rule, np.array(share)), promised, blend.mu)


def _small_trees(problem: DiscreteProblem, scores: Scores, rows: np.ndarray, overall: np.ndarray) -> dict[str, Effects]:
    """Of how the effects differ from the (A, K) `overall` ones."""
    config = problem.config
    bins = problem.binned.bins[:, rows]
    habits = problem.habits[rows]
    counts = pooling.effective_counts(habits)
    means = scores.each[rows].mean(axis=0, keepdims=True)
    y = scores.each[rows] - means
    # What all actions share in a state says nothing about the choice, and is most of the variance.
    y -= pooling.precise_mean(y, counts)
    say = np.sqrt(pooling.relative_precision(counts)[:, :, None] * pooling.trust(means, counts, scores.noise))
    targets = (y * say * problem.stakes).reshape(len(y), -1)
    grown = Grower(bins, config.min_leaf_rows).grow(targets, max(config.tree_leaves, default=1)).trees

    def model(tree: Split | None) -> Effects:
        own = leaf_means(tree, bins, y.reshape(len(y), -1)).reshape(-1, *overall.shape)
        own = pooling.pooled(own, pooling.effective_counts(habits, leaf_of(tree, bins)), scores.noise)
        return problem.binned.as_arrays([tree], [overall + own])

    return {f"tree of {leaves} leaves": model(grown[:leaves][-1]) for leaves in config.tree_leaves}
