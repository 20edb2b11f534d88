"""Judging candidates by rollouts in learned models, for control with discrete actions.

Over many steps a candidate soon meets other states than the log did, and weights on logged steps degenerate. But where
the state and the action all but fix what follows, a model can say where it goes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from fairdice.actors.acting import actor_step
from fairdice.actors.actor import Actor
from fairdice.base.progress import tracked
from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset
from fairdice.data.store import Store
from fairdice.maths.arrays import Array
from fairdice.maths.intervals import standard_error, t_factor
from fairdice.models.dynamics import resampled_models
from fairdice.models.fitting import Rows, polynomials
from fairdice.models.least_squares import LeastSquares, predictions
from fairdice.models.rollouts import Choose, Position, horizons, roll_out
from fairdice.welfare.welfare import Welfare

_TRIED_ROWS = 20_000
_USUAL = 0.9  # a quantile, so that a rare collision does not count
_ROUNDING = 1e-4


class Gain(NamedTuple):
    """In welfare."""

    value: float
    reach: float
    """Half of its 95% interval."""


def predictable(store: Store, data: Dataset, config: AutoConfig) -> bool:
    """Whether a polynomial foretells the reward, and the change in each entry of the state.

    What is allowed, a person's group and the follow-up of a constraint are in no such model.
    """
    beyond = store.allowed is not None or (store.goal and (store.goal.limits or store.task.compared_groups))
    if beyond or store.mean_length < config.min_control_steps:
        return False
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.complete & ~data.terminals))[:_TRIED_ROWS]
    x = data.observations[rows].astype(np.float64)
    y = np.hstack([data.next_observations(rows) - x, data.rewards[rows]])
    problem = Rows(x, data.actions[rows], store.task.actions.size, y, data.episode_of[rows])
    terms = list(polynomials(problem, config.max_features).values())[-1](x)
    fitted = predictions(terms, LeastSquares(terms, problem.head, problem.heads)(y), problem.head)
    left, spread = (np.quantile(np.abs(y - guess), _USUAL, axis=0) for guess in (fitted, np.median(y, axis=0)))
    return bool((left <= config.max_unexplained * spread + _ROUNDING * np.abs(y).max(axis=0)).all())


def _acting(actor: Actor, seed: Array, rows: Array, position: Position) -> tuple[None, Array, Array]:
    action = actor_step(actor, None, seed, position.time, rows, {"observation": position.observation})[1].action
    return None, action, position.time


def simulated_gains(
    actors: Mapping[str, Actor], clone: Actor, store: Store, welfare: Welfare, config: AutoConfig, seed: int
) -> dict[str, Gain]:
    """Each actor's over the `clone`, from the same first states and with common random numbers.

    An interval covers chance, the models' disagreement, and how far they misjudge the log's own returns.
    """
    data = store.to_dataset()
    rng = np.random.default_rng(seed)
    models = resampled_models(store, data.units, config.judging_models, seed)
    episodes = np.resize(rng.permutation(data.episodes), config.judging_rollouts)
    firsts = data.observations[data.episode_starts[episodes]]
    steps = horizons(data.lengths, data.terminated, rng)[episodes]

    def returns(actor: Actor) -> np.ndarray:
        """(models, n, K)."""
        choose = Choose(_acting, jax.device_put(actor), np.uint32(seed), np.arange(len(episodes)))
        return np.array([roll_out(model, store, choose, firsts, steps, 1.0, seed).returns for model in models])

    usual = returns(clone)
    logged = data.returns().mean(axis=0)
    bias = np.abs(usual.mean(axis=(0, 1)) - logged) @ welfare.gradient(logged)
    gains = {}
    for name, actor in tracked("candidates in the models", list(actors.items())):
        own = returns(actor)
        each = welfare.value(own.mean(axis=1)) - welfare.value(usual.mean(axis=1))
        along = own @ welfare.gradient(own.mean(axis=(0, 1))) - usual @ welfare.gradient(logged)
        chance = t_factor(len(episodes)) * standard_error(along.mean(axis=0)[:, None])[0]
        disagreement = t_factor(len(each)) * each.std(ddof=1) * np.sqrt(1 + 1 / len(each))
        gains[name] = Gain(float(each.mean()), float(np.hypot(chance, disagreement) + bias))
    return gains
