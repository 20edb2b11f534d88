"""Under `--criterion episode`, what the forecast of an episode's returns already says about an action."""

import jax
import numpy as np

from fairdice.data.store import Store
from fairdice.learners.auto.reweight.table import Table
from fairdice.maths.sums import returns_so_far, sums_to_go
from fairdice.models.directions import components
from fairdice.models.fitting import HELD_SHARE, Rows, lots, make_features, rank_models, simplest_good
from fairdice.models.least_squares import LeastSquares

_MOST_FEATURES = 100
_LEAST_SHARE = 0.005


def planned_gains(store: Store, table: Table, seed: int) -> np.ndarray:
    """(N, A) the gain in forecast welfare if each discrete action paid its expected rewards.

    The gain multiplies what an action pays by what the episode lacks. A regression finds that product only roughly.
    """
    assert store.within is not None
    outlook = jax.device_get(store.within.outlook)
    welfare = store.within.welfare
    choices = store.task.actions.size
    rewards = store.scaled_rewards()[table.rows]
    parts, back = components(rewards)
    x = table.x[:, : table.x.shape[1] - store.within.context.shape[1] * (len(store.observation_shape) == 1)]
    rows = Rows(x, table.action, choices, parts[:, :-1] if parts.shape[1] > 1 else parts, table.episode)
    terms = next(iter(rank_models(rows, seed, _MOST_FEATURES).values()))(x)
    heads = LeastSquares(terms, table.action, choices)(parts)
    gains = np.empty((len(x), choices))
    for block, so_far, time in returns_so_far(rewards, table.starts):
        before = welfare(outlook.final(np.float32(so_far), np.float32(time)))
        for action, weights in enumerate(heads):
            after = np.float32(so_far + terms[block] @ weights @ back)
            gains[block, action] = welfare(outlook.final(after, np.float32(time + 1))) - before
    return gains


def state_matters(store: Store, table: Table, seed: int) -> bool:
    """Whether the observation tells more about the gains to come than the episode's outlook does, on held-out episodes.

    If not, an action reaches the future only through its rewards, which its own gain has counted. A critic would then
    add nothing but its errors, summed over the whole episode.
    """
    assert store.within is not None
    later = sums_to_go(table.reward.astype(np.float64), table.starts)[:, 0]
    held = lots(table.episode, seed) < HELD_SHARE
    heads = np.zeros(len(later), int)
    if held.all() or not later.std() > 0:
        return False
    errors = [later / later.std()]
    for x in (np.asarray(store.within.context, np.float64)[table.rows], table.x):
        terms = make_features("neural", Rows(x, heads, 1, errors[-1][:, None], table.episode), seed)(x)
        errors.append(errors[-1] - (terms @ LeastSquares(terms, heads, 1, ~held)(errors[-1][:, None])[0])[:, 0])
    squares = np.square(errors[1:])[:, held] * [[1 - _LEAST_SHARE], [1]]
    return bool(simplest_good(squares, table.episode[held]))
