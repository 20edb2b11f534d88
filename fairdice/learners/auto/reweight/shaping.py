"""Under `--criterion episode`: what the return forecast, the potential that shapes the reward, says about an action."""

import dataclasses

import jax
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.maths.sums import returns_so_far, sums_to_go
from fairdice.models.directions import components
from fairdice.models.features import Regressor
from fairdice.models.fitting import HELD_SHARE, Rows, best_features, fold_positions, make_features, one_standard_error
from fairdice.models.least_squares import LeastSquares


def with_shaping(store: Store, log: Transitions, config: AutoConfig, seed: int) -> tuple[Transitions, AutoConfig]:
    """The log with each discrete action's expected gain, and settings that look ahead only if that is of use."""
    rewards = _reward_model(store, log, config, seed)
    log = log._replace(shaped=_expected_gains(store, log, rewards), reward_model=rewards)
    return log, dataclasses.replace(config, gamma=config.gamma * state_matters(store, log, config, seed))


def _reward_model(store: Store, log: Transitions, config: AutoConfig, seed: int) -> Regressor:
    assert store.within is not None
    parts, back = components(store.scaled_rewards()[log.rows])
    appended = store.within.context.shape[1] if len(store.observation_shape) == 1 else 0
    x = log.x[:, : log.x.shape[1] - appended]
    rows = Rows(x, log.action, log.choices, parts[:, :-1] if parts.shape[1] > 1 else parts, log.episode)
    features = best_features(rows, seed, config.shaping_features)[1]
    return Regressor(features, LeastSquares(features(x), log.action, log.choices)(parts) @ back)


def _expected_gains(store: Store, log: Transitions, rewards: Regressor) -> np.ndarray:
    """(N, A) the gain in forecast welfare if each action paid its expected rewards.

    The gain multiplies what an action pays by what the episode lacks. A regression finds that product only roughly.
    """
    assert store.within is not None
    forecast = jax.device_get(store.within.forecast)
    welfare = store.within.welfare
    gains = np.empty((len(log.x), log.choices))
    for block, so_far, time in returns_so_far(store.scaled_rewards()[log.rows], log.starts):
        before = welfare.value(forecast.final(np.float32(so_far), np.float32(time)))
        terms = rewards.features(log.x[block, : len(rewards.features.mean)])
        for action, weights in enumerate(rewards.weights):
            after = np.float32(so_far + terms @ weights)
            gains[block, action] = welfare.value(forecast.final(after, np.float32(time + 1))) - before
    return gains


def state_matters(store: Store, log: Transitions, config: AutoConfig, seed: int) -> bool:
    """Whether the observation tells more about the gains to come than the returns so far do, on held-out episodes.

    If not, an action reaches the future only through its rewards, which its own gain has counted. A critic would then
    add nothing but its errors, summed over the whole episode.
    """
    assert store.within is not None
    later = sums_to_go(log.reward.astype(np.float64), log.starts)[:, 0]
    held = fold_positions(log.episode, seed) < HELD_SHARE
    heads = np.zeros(len(later), int)
    if held.all() or not later.std() > 0:
        return False
    errors = [later / later.std()]
    for x in (np.asarray(store.within.context, np.float64)[log.rows], log.x):
        left = errors[-1][:, None]
        terms = make_features("neural", Rows(x, heads, 1, left, log.episode), seed)(x)
        errors.append((left - terms @ LeastSquares(terms, heads, 1, ~held)(left)[0])[:, 0])
    squares = np.square(errors[1:])[:, held] * [[1 - config.min_state_effect], [1]]
    return bool(one_standard_error(squares, log.episode[held], config.state_effect_z))
