"""A weight for each row of a log: FairDICE's, at the beta that held-out episodes favour."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.base.progress import tracked
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.reweight.beta_path import Problem, Solution, weight_of, weights_at
from fairdice.learners.auto.reweight.expectations import Expectations
from fairdice.learners.auto.reweight.slow_states import drifts_out_of_support, slow_entries
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.learners.auto.reweight.validation import Changes, Gains, contradicts, held_out_changes, trusted
from fairdice.maths.negative_controls import other_errors
from fairdice.models.support import LEAST_SUPPORT
from fairdice.welfare.welfare import Welfare

_NEGLIGIBLE = 1e-4  # of one step's welfare


class Weighting(NamedTuple):
    weights: np.ndarray  # (N,)
    beta: float
    """0 if no gain showed, and the log meets the constraints. The weights are then all 1."""
    mu: np.ndarray
    gain: float
    """In welfare, on held-out episodes."""
    error: float
    reached: np.ndarray
    """(K,) the mean reward that the weights promise."""
    held_back: bool = False
    """Whether `guard_slow` ended the path while its gain was still growing."""
    myopic: bool = False
    """Whether the weights are those of gamma 0."""
    contradicted: bool = False
    """Whether the returns that followed fell short of the TD errors' gain, and so judged in their place."""
    confounded: bool = False
    """Whether the weights also gain on the errors of each episode's other steps, as a lasting confounder makes them."""
    moves: np.ndarray | None = None
    """(E, K) how far each held-out episode says that the mean reward would move."""
    problem: Problem | None = None
    """What was solved, unless the log is cloned."""


def weigh_rows(
    log: Transitions, welfares: Sequence[Welfare], config: AutoConfig, greedy: bool, seed: int
) -> Iterator[Weighting]:
    """For each of the `welfares`, from one fit of the expectations, which the first of them guides."""
    mean = log.reward.mean(axis=0, dtype=np.float64)
    clonings = [Weighting(np.ones(len(log.x)), 0.0, own.gradient(mean), 0.0, 0.0, mean) for own in welfares]
    if len(np.unique(log.unit)) < config.min_episodes:
        yield from clonings
        return
    problem = Problem(log, welfares[0], config, seed)
    yield _best_horizon(problem, log, clonings[0], config, greedy, seed)
    for welfare, cloning in tracked("the front", list(zip(welfares, clonings, strict=True))[1:]):
        yield _best_horizon(problem.under(welfare), log, cloning, config, greedy, seed)


def _best_horizon(
    problem: Problem, log: Transitions, cloning: Weighting, config: AutoConfig, greedy: bool, seed: int
) -> Weighting:
    """FairDICE's weights, or the myopic ones if they gain more over the same horizon.

    The flow constraints let a slow entry move only as far as reweighted rows can show it. That can forbid even an
    action that plainly pays. A shorter horizon is the simpler model, and can plan better (Jiang et al., 2015).
    """
    farsighted = _weigh(problem, problem, log, cloning, config, greedy, seed)
    if not (config.myopic_path and problem.gamma and slow_entries(log, config).any()):
        return farsighted
    myopic = _weigh(problem.myopic(), problem, log, cloning, config, greedy, seed)
    if myopic.moves is None or not problem.welfare.allows(problem.mean + myopic.moves.mean(axis=0)):
        return farsighted
    return max(farsighted, myopic._replace(myopic=True), key=lambda own: own.gain - config.gain_z * own.error)


def _weigh(
    solved: Problem, problem: Problem, log: Transitions, cloning: Weighting, config: AutoConfig, greedy: bool, seed: int
) -> Weighting:
    """The largest beta that is about as good as any on held-out episodes, if some gain's lower bound is above 0.

    The path is that of `solved`. The TD errors that judge it are the `problem`'s.
    """
    path = solved.useful_path()
    if not path:
        return cloning
    whole = len(path)
    if config.guard_slow and (log.long or problem.slow.any()):
        path = _guarded(problem, log, config, path)
    judges = [own for own in (problem.delta, problem.real) if own is not None]
    controls = list(other_errors(problem.delta, log.starts).swapaxes(0, 1)) if config.negative_controls else []
    betas = np.array([solution.beta for solution in path])
    judged = held_out_changes(solved, [*judges, *controls], log, betas, seed)
    changes, *real = judged[: len(judges)]
    sides = judged[len(judges) :]
    gains, best, chosen = _choose(changes, path, config)
    if contradicted := any(contradicts(own, changes, chosen, config.contradiction_z) for own in real):
        (changes,) = real
        gains, best, chosen = _choose(changes, path, config)
    cloning = cloning._replace(contradicted=contradicted)
    shows = (gains.lower_bound(config.gain_z) > _NEGLIGIBLE * problem.scale).any()
    if not shows and problem.welfare.allows(problem.mean):
        return cloning._replace(gain=gains.value[best], error=gains.error[best], reached=path[-1].reached)
    solution = path[chosen]
    return Weighting(
        weights=_cloning_weights(problem.expectations, log, solution.advantage, config, greedy and log.choices > 0),
        beta=solution.beta,
        mu=solution.mu,
        gain=gains.value[chosen],
        error=gains.error[chosen],
        reached=solution.reached,
        held_back=chosen + 1 == len(path) < whole,
        contradicted=contradicted,
        confounded=bool(sides) and all(side.gains().lower_bound(config.gain_z)[chosen] > 0 for side in sides),
        moves=changes.moves[chosen],
        problem=problem,
    )


def _choose(changes: Changes, path: list[Solution], config: AutoConfig) -> tuple[Gains, int, int]:
    """The gains that can be trusted, the beta with the best lower bound, and the largest that is about as good."""
    gains = trusted(changes.gains(), _shares(path) < config.concentrated_share)
    best = int(gains.lower_bound(max(1, config.beta_z)).argmax())
    lead = changes.gains(changes.moves[best]).first(len(gains.value))
    enough = gains.value >= config.enough_gain * gains.value[best]
    enough[best] = True
    return gains, best, int(np.argmax(enough | (lead.value + config.beta_z * lead.error > 0)))


def _shares(path: list[Solution]) -> np.ndarray:
    return np.array([solution.effective_share for solution in path])


def _guarded(problem: Problem, log: Transitions, config: AutoConfig, path: list[Solution]) -> list[Solution]:
    """The path until its policy would lean on what a log cannot vouch for.

    That is a slow entry of the state far from its usual values; or, over long episodes, a policy far from the log whose
    gain comes mostly later. Held-out episodes do not test either, since they share the value that predicts both.
    """
    advantages = np.stack([solution.advantage for solution in path], axis=2)
    own, usual = weights_at(problem.expectations, advantages, np.arange(len(log.x)))
    far = np.zeros(len(path), bool)
    if problem.slow.any():
        ratios = np.minimum((own + 1e-200) / (usual + 1e-200), config.max_ratio)
        far |= drifts_out_of_support(log, problem.slow, ratios, config)
    if log.long:
        at_once = ((log.reward - problem.mean) @ problem.mu) @ (own - usual)
        in_all = (problem.delta @ (problem.back @ problem.mu)) @ (own - usual)
        far |= (_shares(path) < config.far_share) & (at_once < in_all / 2)
    return path[: max(1, int(far.argmax()))] if far.any() else path


def _cloning_weights(
    model: Expectations, log: Transitions, advantage: np.ndarray, config: AutoConfig, greedy: bool
) -> np.ndarray:
    """(N,) weights with w's odds between the actions of a state. States count by w too, but within bounds.

    `greedy` keeps only the best of the actions that the log shows in a state.
    """
    chances = model.alternatives.chances
    rows = np.arange(len(log.x))
    each = model.predict_alternatives(advantage[:, :, None], rows)[:, :, 0]
    if greedy:
        best = np.where(chances * chances.shape[1] >= LEAST_SUPPORT, each, -np.inf).argmax(axis=1)
        return (log.action == best) / chances[rows, log.action].clip(1 / config.max_ratio)
    usual = np.sum(chances * weight_of(each), axis=1) + 1e-200
    ratios = np.minimum(weight_of(model.predict(advantage[:, :, None])[:, 0]) / usual, config.max_ratio)
    low, high = config.state_weight_range
    return ratios * np.clip(usual / usual.mean(), low, high)
