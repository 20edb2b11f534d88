"""Episodes often keep to a style of acting. Which of them to learn, and which style to act in."""

from typing import Any, NamedTuple

import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.select.sturdiness import doubtfulness, kin_count, kin_returns
from fairdice.learners.auto.select.trials import LEAST_NOISE, MOST_NOISE, Act, Trials
from fairdice.maths.social import Welfare, best_lottery
from fairdice.models.dynamics import Dynamics, luck

_SHORTEST = 20
_MOST_INPUTS = 500
CLONE, WEIGHTED, FIRST_EPISODE = range(3)
"""The styles: the whole log's, its rows' under FairDICE's weights, and then one for each candidate episode."""
_RANDOM_SHARE = 0.2
_FINALISTS = (32, 8)
_REPORTED = 128
# Trials run at many levels of noise. The high ones count for little: they only part styles that are otherwise equal.
_NOISE_DECAY = 3.0
_LOTTERY_GAIN = 0.05
_LEAST_CHANCE = 0.02
_NEGLIGIBLE = 1e-9


class Choice(NamedTuple):
    styles: np.ndarray
    chances: np.ndarray
    returns: np.ndarray
    """(n, K) of simulated episodes under that lottery."""
    strayed: float
    stress: float


class Verdict(NamedTuple):
    choice: Choice
    gain: float
    """In welfare, from the log's episodes to the simulated ones."""
    error: float
    improves: bool


def can_simulate(store: Store) -> bool:
    """Whether this is continuous control. It depends on the log alone, so that all runs of a sweep agree."""
    shape = store.observation_shape
    episodes = len(store.terminated)
    if store.task.actions.discrete or store.frame_stack > 1 or len(shape) > 1 or shape[0] > _MOST_INPUTS:
        return False
    return len(store.complete_rows) >= _SHORTEST * episodes


def candidates(returns: np.ndarray, welfare: Welfare, most: int, rng: np.random.Generator) -> np.ndarray:
    """The episodes to learn a style from, best first. Some are drawn at random, in case the best were only lucky."""
    count = min(most, len(returns))
    mu = welfare.slope(best_lottery(returns, welfare) @ returns)
    both = np.stack([np.argsort(-score, kind="stable") for score in (welfare(returns), returns @ mu)], axis=1).ravel()
    ranked = both[np.sort(np.unique(both, return_index=True)[1])]
    best = count - int(_RANDOM_SHARE * count)
    return np.concatenate([ranked[:best], rng.permutation(ranked[best:])[: count - best]])


def _difference(ours: np.ndarray, theirs: np.ndarray, welfare: Welfare, each_episode: bool) -> tuple[float, float]:
    """Between the welfares of two sets of (n, K) returns, with its standard error."""
    means = []
    variances = []
    for returns in (ours, theirs):
        mean = returns.mean(axis=0)
        scores = welfare(returns) if each_episode else welfare(mean) + (returns - mean) @ welfare.slope(mean)
        means.append(scores.mean())
        variances.append(scores.var() / max(len(scores) - 1, 1))
    return float(means[0] - means[1]), float(np.sqrt(sum(variances)))


def _compete(
    trials: Trials, episodes: np.ndarray, logged: np.ndarray, welfare: Welfare, config: AutoConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The styles that are left after rounds with ever fewer, and their chances.

    A lottery between styles must be worth a twentieth of every return more than the best single one.
    """
    sources = np.append(np.full(FIRST_EPISODE, -1), episodes)
    each_episode = config.criterion == "episode"
    styles = np.arange(len(sources))
    usual = 0.0
    for kept in (*_FINALISTS, 1):
        first = kept == _FINALISTS[0]
        noise = np.geomspace(LEAST_NOISE, MOST_NOISE, max(2, config.trials // len(styles)))
        returns, _, spreads = trials.play(styles, noise)
        weights = noise**-_NOISE_DECAY / np.sum(noise**-_NOISE_DECAY)
        if first:
            usual = float(np.median(spreads))
        elif config.kinship:  # finding the kin of every candidate would take too long
            kin = kin_returns(trials.act, styles, sources[styles], trials.store, logged, trials.followed)
            returns = np.concatenate([returns, kin], axis=1)
            weights = np.append((1 - config.kinship) * weights, np.full(kin.shape[1], config.kinship / kin.shape[1]))
        forfeit = -np.expm1(-config.doubt * doubtfulness(spreads, usual))
        returns = returns - forfeit[:, None, None] * np.abs(returns)
        means = weights @ returns
        scores = welfare(returns) @ weights if each_episode else welfare(means)
        lottery = best_lottery(means, welfare)
        mixed = lottery @ means
        if each_episode or welfare(mixed - _LOTTERY_GAIN * np.abs(mixed)) <= scores.max():
            lottery = 1.0 * (np.arange(len(styles)) == scores.argmax())
        else:
            scores = means @ welfare.slope(mixed)
        needed = lottery >= min(_LEAST_CHANCE, lottery.max())
        order = np.lexsort([-scores, ~needed])[: max(kept, needed.sum())]
        styles = styles[order]
        chances = lottery[order] / lottery[order].sum()
        if first and config.stress is None:
            trials.ease(styles)
    return styles, chances


def _report(trials: Trials, styles: np.ndarray, chances: np.ndarray) -> Choice:
    returns, strayed, _ = trials.play(styles, np.full(_REPORTED, LEAST_NOISE))
    picks: Any = trials.rng.choice(len(styles), _REPORTED, p=chances)
    return Choice(styles, chances, returns[picks, np.arange(_REPORTED)], float(chances @ strayed), trials.stress)


def choose_style(
    model: Dynamics,
    act: Act,
    episodes: np.ndarray,
    store: Store,
    logged: np.ndarray,
    welfare: Welfare,
    config: AutoConfig,
    rng: np.random.Generator,
) -> Verdict:
    """The best style in the learned simulator. The candidate `episodes` have one each.

    A choice that clearly beats neither the `logged` returns nor the clone yields to the clone. Only one that beats both
    improves on the log.
    """
    each_episode = config.criterion == "episode"
    trials = Trials(model, act, store, 1.0 if config.stress is None else config.stress, rng)
    if config.trials:
        choice = _report(trials, *_compete(trials, episodes, logged, welfare, config))
    else:
        choice = _report(trials, np.array([FIRST_EPISODE]), np.ones(1))
    gain, error = _difference(choice.returns, logged, welfare, each_episode)
    variance = 0.0
    if (choice.styles >= FIRST_EPISODE).any() and len(lucky := luck(model, store)):
        # The simulator may have learned the luck of the few episodes that act in this style.
        variance = np.mean(np.square(lucky @ welfare.slope(choice.returns.mean(axis=0)))) / kin_count(len(logged))
    error = float(np.sqrt(error**2 + variance))
    # The simulator's own bias is in the gain over the log. It cancels out of the lead over the clone.
    clone = _report(trials, np.array([CLONE]), np.ones(1))
    lead, lead_error = _difference(choice.returns, clone.returns, welfare, each_episode)
    if choice.styles.any() and gain > config.evidence * error + _NEGLIGIBLE:
        leads = lead > config.evidence * np.sqrt(lead_error**2 + variance) + _NEGLIGIBLE
        return Verdict(choice, gain, error, bool(leads))
    if config.trials and lead <= config.evidence * max(lead_error, error) + _NEGLIGIBLE:
        return Verdict(clone, *_difference(clone.returns, logged, welfare, each_episode), False)
    return Verdict(choice, gain, error, False)
