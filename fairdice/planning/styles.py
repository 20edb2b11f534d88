"""Episodes often keep to a style of acting. Which of them to learn, and which style to act in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.data.store import Store
from fairdice.maths.social import Welfare, best_lottery
from fairdice.planning.dynamics import Dynamics, horizons, imagine

_SHORTEST, _MOST_INPUTS = 20, 500
CLONE, WEIGHTED, FIRST_EPISODE = range(3)
"""The styles: the whole log's, its rows' under FairDICE's weights, and then one for each candidate episode."""
_RANDOM_SHARE = 0.2
_FINALISTS, _REPORTED = (32, 8), 128
# Trials run at many levels of noise. The high ones count for little: they only part styles that are otherwise equal.
_NOISES, _NOISE_DECAY = (0.5, 2.5), 3.0
_LOTTERY_GAIN, _LEAST_CHANCE, _NEGLIGIBLE = 0.05, 0.02, 1e-9


class Choice(NamedTuple):
    styles: np.ndarray
    chances: np.ndarray
    returns: np.ndarray
    """(n, K) of simulated episodes under that lottery."""
    strayed: float


class Verdict(NamedTuple):
    choice: Choice
    gain: float
    """In welfare, from the log's episodes to the simulated ones."""
    error: float
    improves: bool


def can_simulate(store: Store) -> bool:
    """Whether this is continuous control. It depends on the log alone, so that all runs of a sweep agree."""
    shape, episodes = store.observation_shape, len(store.terminated)
    if store.task.actions.discrete or store.frame_stack > 1 or len(shape) > 1 or shape[0] > _MOST_INPUTS:
        return False
    return len(store.complete_rows) >= _SHORTEST * episodes


def candidates(returns: np.ndarray, welfare: Welfare, most: int, rng: np.random.Generator) -> np.ndarray:
    """The episodes to learn a style from, best first. Some are drawn at random, in case the best were only lucky."""
    count = min(most, len(returns))
    mu = welfare.slope(best_lottery(returns, welfare) @ returns)
    both = np.stack([np.argsort(-score, kind="stable") for score in (welfare(returns), returns @ mu)], axis=1).ravel()
    ranked, best = both[np.sort(np.unique(both, return_index=True)[1])], count - int(_RANDOM_SHARE * count)
    return np.concatenate([ranked[:best], rng.permutation(ranked[best:])[: count - best]])


def _difference(ours: np.ndarray, theirs: np.ndarray, welfare: Welfare, each_episode: bool) -> tuple[float, float]:
    """Between the welfares of two sets of (n, K) returns, with its standard error."""
    means, variances = [], []
    for returns in (ours, theirs):
        mean = returns.mean(axis=0)
        scores = welfare(returns) if each_episode else welfare(mean) + (returns - mean) @ welfare.slope(mean)
        means.append(scores.mean())
        variances.append(scores.var() / max(len(scores) - 1, 1))
    return float(means[0] - means[1]), float(np.sqrt(sum(variances)))


def choose_style(
    model: Dynamics,
    act: Callable[[Any, Any], Any],
    count: int,
    store: Store,
    logged: np.ndarray,
    welfare: Welfare,
    config: AutoConfig,
    rng: np.random.Generator,
) -> Verdict:
    """The best of `count` styles in the learned simulator, over rounds with ever fewer of them.

    `act` takes observations and a style for each. A lottery between styles must be worth a twentieth of every return
    more than the best single one. A choice that clearly beats neither the `logged` returns nor the clone yields to the
    clone.
    """
    each_episode, trials, stress = config.criterion == "episode", config.trials, config.stress
    lengths = np.diff(np.asarray(store.episode_starts))
    followed = horizons(lengths, np.asarray(store.terminated), rng)

    def trial(styles: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        drawn, own = rng.integers(len(lengths), size=len(noise)), jax.device_put(np.repeat(styles, len(noise)))
        firsts, seed = np.asarray(store.first_observations(drawn)), int(rng.integers(2**32))  # type: ignore[arg-type]
        found = imagine(
            model, store, lambda x, _: act(x, own), firsts, followed[drawn], stress * noise, seed, len(styles)
        )
        return found.returns.reshape(len(styles), len(noise), -1), found.strayed.reshape(len(styles), -1).mean(axis=1)

    styles, chances = np.arange(count) if trials else np.array([FIRST_EPISODE]), np.ones(1)
    for kept in (*_FINALISTS, 1) if trials else ():
        noise = np.geomspace(*_NOISES, max(2, trials // len(styles)))
        returns, weights = trial(styles, noise)[0], noise**-_NOISE_DECAY / np.sum(noise**-_NOISE_DECAY)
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
        styles, chances = styles[order], lottery[order] / lottery[order].sum()

    def report(styles: np.ndarray, chances: np.ndarray) -> Choice:
        returns, strayed = trial(styles, np.full(_REPORTED, _NOISES[0]))
        picks: Any = rng.choice(len(styles), _REPORTED, p=chances)
        return Choice(styles, chances, returns[picks, np.arange(_REPORTED)], float(chances @ strayed))

    choice = report(styles, chances)
    gain, error = _difference(choice.returns, logged, welfare, each_episode)
    if styles.any() and gain > config.evidence * error + _NEGLIGIBLE:
        return Verdict(choice, gain, error, True)
    clone = report(np.array([CLONE]), np.ones(1))
    lead, doubt = _difference(choice.returns, clone.returns, welfare, each_episode)
    if trials and lead <= config.evidence * max(doubt, error) + _NEGLIGIBLE:
        return Verdict(clone, *_difference(clone.returns, logged, welfare, each_episode), False)
    return Verdict(choice, gain, error, False)
