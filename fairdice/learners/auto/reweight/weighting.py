"""A weight for each row of a log: FairDICE's, at the beta that held-out episodes favour. See docs/auto.md."""

from typing import NamedTuple

import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.learners.auto.reweight.expectations import Expectations
from fairdice.learners.auto.reweight.path import Problem, Solution, weight_of, weights_at
from fairdice.learners.auto.reweight.slow import strays
from fairdice.learners.auto.reweight.table import Table
from fairdice.learners.auto.reweight.validation import held_out_changes, trusted
from fairdice.maths.social import Welfare
from fairdice.models.support import LEAST_SUPPORT

FAR = 0.3
"""The effective share of the weights below which a policy is far from the log."""
_FEWEST_EPISODES = 8
_MOST_ODDS = 100.0
_STATE_WEIGHTS = (0.1, 10.0)
_ENOUGH = 0.98
_NEGLIGIBLE = 1e-4


class Weighting(NamedTuple):
    weights: np.ndarray  # (N,)
    beta: float
    """0 if no gain showed. The weights are then all 1."""
    mu: np.ndarray
    gain: float
    """In welfare, on held-out episodes."""
    error: float
    reached: np.ndarray
    """(K,) the mean reward that the weights promise."""
    held_back: bool = False
    """Whether `guard_slow` ended the path while its gain was still growing."""


def _guarded(problem: Problem, table: Table, gamma: float, path: list[Solution]) -> list[Solution]:
    """The path until its policy would lean on what a log cannot vouch for.

    That is a slow entry of the state far from its usual values; or, over long episodes, a policy far from the practice
    whose gain comes mostly later. Held-out episodes do not test either, since they share the value that predicts both.
    """
    advantages = np.stack([solution.advantage for solution in path], axis=2)
    own, usual = weights_at(problem.expectations, advantages, np.arange(len(table.x)))
    far = np.zeros(len(path), bool)
    if problem.slow.any():
        far |= strays(table, problem.slow, np.minimum((own + 1e-200) / (usual + 1e-200), _MOST_ODDS), gamma)
    if table.long:
        slope = problem.welfare.slope(problem.mean)
        now, in_all = (
            gain @ (own - usual)
            for gain in ((table.reward - problem.mean) @ slope, problem.delta @ (problem.back @ slope))
        )
        far |= (np.array([solution.effective_share for solution in path]) < FAR) & (now < in_all / 2)
    return path[: max(1, int(far.argmax()))] if far.any() else path


def cloning_weights(model: Expectations, table: Table, advantage: np.ndarray, greedy: bool) -> np.ndarray:
    """(N,) weights with w's odds between the actions of a state. States count by w too, but within bounds.

    `greedy` keeps only the best of the actions that the log shows in a state.
    """
    chances, others = model.alternatives
    rows = np.arange(len(table.x))
    each = model.predict_each(advantage, rows, others)[:, :, 0]
    if greedy:
        best = np.where(chances * chances.shape[1] >= LEAST_SUPPORT, each, -np.inf).argmax(axis=1)
        return (table.action == best) / chances[rows, table.action].clip(1 / _MOST_ODDS)
    usual = np.sum(chances * weight_of(each), axis=1) + 1e-200
    odds = np.minimum(weight_of(model.predict(advantage)[:, 0]) / usual, _MOST_ODDS)
    return odds * np.clip(usual / usual.mean(), *_STATE_WEIGHTS)


def weigh_rows(table: Table, welfare: Welfare, config: AutoConfig, choices: int, greedy: bool, seed: int) -> Weighting:
    """The largest beta that is about as good as any on held-out episodes, if some gain exceeds `evidence` errors."""
    mean = table.reward.mean(axis=0, dtype=np.float64)
    cloning = Weighting(np.ones(len(table.x)), 0.0, welfare.slope(mean), 0.0, 0.0, mean)
    if len(table.starts) <= _FEWEST_EPISODES:
        return cloning
    problem = Problem(table, welfare, config, choices, seed)
    if not (path := problem.useful_path()):
        return cloning
    whole = len(path)
    if config.guard_slow and (table.long or problem.slow.any()):
        path = _guarded(problem, table, config.gamma, path)
    changes = held_out_changes(problem, table, np.array([solution.beta for solution in path]), seed)
    gains, errors = trusted(*changes.gains(), np.array([solution.effective_share for solution in path]))
    shown = gains - config.evidence * errors > _NEGLIGIBLE * problem.scale
    best = int((gains - max(1, config.caution) * errors).argmax())
    if not shown.any():
        return cloning._replace(gain=gains[best], error=errors[best], reached=path[-1].reached)
    lag, doubt = (part[: len(gains)] for part in changes.gains(changes.moves[best]))
    chosen = int(np.argmax((gains >= _ENOUGH * gains[best]) | (lag + config.caution * doubt > 0)))
    solution = path[chosen]
    weights = cloning_weights(problem.expectations, table, solution.advantage[:, :, None], greedy and choices > 0)
    held_back = chosen + 1 == len(path) < whole
    return Weighting(weights, solution.beta, solution.mu, gains[chosen], errors[chosen], solution.reached, held_back)
