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
    """The log with each discrete action's expected gain, and settings that look ahead only if that is of use.

    A reward foretells later ones as they went under the logged practice, which let a lead grow that the policy would
    soon correct. With no critic to amend that, only the share of it that falls in `forecast_steps` counts.
    """
    model = _reward_model(store, log, config, seed)
    matters = state_matters(store, log, config, seed)
    carried = 1.0 if matters else min(1.0, config.forecast_steps / store.mean_length)
    shaped, dropped = _gains(store, log, model, carried)
    log = log._replace(reward=log.reward - dropped, shaped=shaped, reward_model=model, carried=carried)
    return log, dataclasses.replace(config, gamma=config.gamma * matters)


def _reward_model(store: Store, log: Transitions, config: AutoConfig, seed: int) -> Regressor:
    assert store.within is not None
    parts, back = components(store.scaled_rewards()[log.rows])
    appended = store.within.context.shape[1] if len(store.observation_shape) == 1 else 0
    x = log.x[:, : log.x.shape[1] - appended]
    rows = Rows(x, log.action, log.choices, parts[:, :-1] if parts.shape[1] > 1 else parts, log.unit)
    features = best_features(rows, seed, config.shaping_features)[1]
    return Regressor(features, LeastSquares(features(x), log.action, log.choices)(parts) @ back)


def _gains(store: Store, log: Transitions, model: Regressor, carried: float) -> tuple[np.ndarray, np.ndarray]:
    """(N, A) the gain in forecast welfare if each action paid its expected rewards, and (N, 1) what `carried` drops.

    The gain multiplies what an action pays by what the episode lacks. A regression finds that product only roughly.
    """
    assert store.within is not None
    forecast = jax.device_get(store.within.forecast)
    welfare = store.within.welfare
    rewards = store.scaled_rewards()[log.rows]
    gains = np.empty((len(log.x), log.choices))
    dropped = np.zeros_like(log.reward)
    for block, *where in returns_so_far(rewards, log.starts):
        so_far, time = map(np.float32, where)
        after = forecast.after(so_far, time)
        before = welfare.value(forecast.final(so_far, time))
        terms = model.features(log.x[block, : len(model.features.mean)])
        for action, weights in enumerate(model.weights):
            gains[block, action] = welfare.value(after(np.float32(terms @ weights), carried)) - before
        dropped[block, 0] = welfare.value(after(rewards[block], 1.0)) - welfare.value(after(rewards[block], carried))
    return gains, dropped


def state_matters(store: Store, log: Transitions, config: AutoConfig, seed: int) -> bool:
    """Whether the observation tells more about the gains to come than the returns so far do, on held-out episodes.

    If not, an action reaches the future only through its rewards, which its own gain has counted. A critic would then
    add nothing but its errors, summed over the whole episode.
    """
    assert store.within is not None
    later = sums_to_go(log.reward.astype(np.float64), log.starts)[:, 0]
    held = fold_positions(log.unit, seed) < HELD_SHARE
    heads = np.zeros(len(later), int)
    if held.all() or not later.std() > 0:
        return False
    errors = [later / later.std()]
    for x in (np.asarray(store.within.context, np.float64)[log.rows], log.x):
        left = errors[-1][:, None]
        terms = make_features("neural", Rows(x, heads, 1, left, log.unit), seed)(x)
        errors.append((left - terms @ LeastSquares(terms, heads, 1, ~held)(left)[0])[:, 0])
    squares = np.square(errors[1:])[:, held] * [[1 - config.min_state_effect], [1]]
    return bool(one_standard_error(squares, log.unit[held], config.state_effect_z))
