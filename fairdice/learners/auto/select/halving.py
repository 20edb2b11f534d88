"""Which episodes' behaviour modes to learn, and which to act in: successive halving (Karnin et al., 2013)."""

from typing import NamedTuple

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.fronts import front_grid
from fairdice.learners.auto.select.penalties import neighbour_count, penalised_returns
from fairdice.learners.auto.select.rollouts import Rollouts
from fairdice.maths.fronts import nearness
from fairdice.models.dynamics import held_out_residuals
from fairdice.welfare.mixtures import best_mixture
from fairdice.welfare.welfare import Welfare

CLONE, WEIGHTED, FIRST_EPISODE = range(3)
"""The modes: the whole log's, its rows' under FairDICE's weights if asked for, and then each candidate episode's."""
_NEGLIGIBLE = 1e-9


class Choice(NamedTuple):
    modes: np.ndarray
    chances: np.ndarray
    returns: np.ndarray
    """(n, K) of model rollouts under that mixture."""
    out_of_support: float
    noise_scale: float


class Verdict(NamedTuple):
    choice: Choice
    gain: float
    """In welfare, from the log's episodes to the model's."""
    error: float
    improves: bool


def candidate_episodes(
    returns: np.ndarray, welfare: Welfare, config: AutoConfig, rng: np.random.Generator
) -> np.ndarray:
    """Best first: by their own welfare, their worth to the best mixture and to any front, in turn. Then at random."""
    count = min(config.behaviour_modes, len(returns))
    mu = best_mixture(returns, welfare).mu
    rankings = [np.argsort(-score, kind="stable") for score in (welfare.value(returns), returns @ mu)]
    if len(grid := front_grid(welfare, config.front_points)):
        rankings.append(np.argsort(-nearness(returns, grid), axis=0, kind="stable").ravel()[: len(returns)])
    in_turn = np.stack(rankings, axis=1).ravel()
    ranked = in_turn[np.sort(np.unique(in_turn, return_index=True)[1])]
    best = count - int(config.random_modes * count)
    return np.concatenate([ranked[:best], rng.permutation(ranked[best:])[: count - best]])


def learned_modes(episodes: np.ndarray, config: AutoConfig) -> tuple[np.ndarray, np.ndarray]:
    """Those that run; and for every mode, its episode or -1."""
    sources = np.append(np.full(FIRST_EPISODE, -1), episodes)
    return np.delete(np.arange(len(sources)), [] if config.clone_weighed_rows else WEIGHTED), sources


def select_modes(
    rollouts: Rollouts, episodes: np.ndarray, logged: np.ndarray, welfare: Welfare, config: AutoConfig
) -> Verdict:
    """The best mode, or mixture of modes, in the learned model. The candidate `episodes` have one each.

    A choice that clearly beats neither the `logged` returns nor the clone yields to the clone. Only one that beats both
    improves on the log.
    """
    if config.selection_rollouts:
        choice = _estimate(rollouts, *_halve(rollouts, episodes, logged, welfare, config))
    else:
        choice = _estimate(rollouts, np.array([FIRST_EPISODE]), np.ones(1))
    gain, error = _difference(choice.returns, logged, welfare, config)
    overfit = 0.0
    model = rollouts.ensemble.simulator.model
    if (choice.modes >= FIRST_EPISODE).any() and len(residuals := held_out_residuals(model, rollouts.store)):
        # The model may have learned the luck of the few episodes that act in this mode.
        along = residuals @ welfare.gradient(choice.returns.mean(axis=0))
        overfit = np.mean(np.square(along)) / neighbour_count(len(logged), config)
    error = float(np.sqrt(error**2 + overfit))
    # The model's own bias is in the gain over the log. It cancels out of the lead over the clone.
    clone = _estimate(rollouts, np.array([CLONE]), np.ones(1))
    lead, lead_error = _difference(choice.returns, clone.returns, welfare, config)
    if (choice.modes != CLONE).any() and gain > config.gain_z * error + _NEGLIGIBLE:
        leads = lead > config.gain_z * np.sqrt(lead_error**2 + overfit) + _NEGLIGIBLE
        return Verdict(choice, gain, error, bool(leads))
    if not (config.selection_rollouts and welfare.allows(logged.mean(axis=0))):
        return Verdict(choice, gain, error, False)
    if config.plays_apart:  # the clone is a blend of gaits, and the ensemble's model often misses its falls
        ours, theirs = (_estimate(rollouts, own.modes, own.chances, apart=True).returns for own in (choice, clone))
        lead, lead_error = _difference(ours, theirs, welfare, config)
    if lead <= config.gain_z * max(lead_error, error) + _NEGLIGIBLE:
        return Verdict(clone, *_difference(clone.returns, logged, welfare, config), False)
    return Verdict(choice, gain, error, False)


def _halve(
    rollouts: Rollouts, episodes: np.ndarray, logged: np.ndarray, welfare: Welfare, config: AutoConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The modes that are left after rounds with ever fewer, and their chances."""
    modes, sources = learned_modes(episodes, config)
    for number, kept in enumerate((*config.finalists, 1)):
        returns, weights = penalised_returns(rollouts, modes, sources[modes] if number else None, logged)
        scores, mixture = _rank(returns, weights, welfare, config)
        needed = mixture >= min(config.min_mixture_chance, mixture.max())
        order = np.lexsort([-scores, ~needed])[: max(kept, needed.sum())]
        modes = modes[order]
        chances = mixture[order] / mixture[order].sum()
        if number == 0 and config.rollout_noise_scale is None:
            rollouts.calibrate_noise(modes)
    return modes, chances


def _rank(
    returns: np.ndarray, weights: np.ndarray, welfare: Welfare, config: AutoConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's score and its chance, from (modes, n, K) returns with (n,) weights."""
    each_episode = config.criterion == "episode"
    means = weights @ returns
    scores = welfare.value(returns) @ weights if each_episode else welfare.value(means)
    mixture, mu = best_mixture(means, welfare)
    mixed = mixture @ means
    if welfare.constraints:
        return means @ mu, mixture
    if each_episode or welfare.value(mixed - config.min_mixture_gain * np.abs(mixed)) <= scores.max():
        return scores, 1.0 * (np.arange(len(scores)) == scores.argmax())
    return means @ mu, mixture


def _estimate(rollouts: Rollouts, modes: np.ndarray, chances: np.ndarray, apart: bool = False) -> Choice:
    count = rollouts.config.final_rollouts
    play = rollouts.play_apart if apart else rollouts.play
    played = play(modes, np.full(count, rollouts.config.rollout_noise[0]))
    picks = rollouts.rng.choice(len(modes), count, p=chances)
    returns = played.returns[picks, np.arange(count)]
    return Choice(modes, chances, returns, float(chances @ played.out_of_support.mean(axis=1)), rollouts.noise_scale)


def _difference(ours: np.ndarray, theirs: np.ndarray, welfare: Welfare, config: AutoConfig) -> tuple[float, float]:
    """Between the welfares of two sets of (n, K) returns, with its standard error."""
    means = []
    variances = []
    for returns in (ours, theirs):
        mean = returns.mean(axis=0)
        if config.criterion == "episode":
            scores = welfare.value(returns)
        else:
            scores = welfare.value(mean) + (returns - mean) @ welfare.gradient(mean)
        means.append(scores.mean())
        variances.append(scores.var() / max(len(scores) - 1, 1))
    return float(means[0] - means[1]), float(np.sqrt(sum(variances)))
