"""A candidate with continuous actions: a policy that climbs the gradient of its return through a learned model.

That is SVG(infinity) (Heess et al., 2015). Regimens are coarse, and this policy can give any dose. The model is a guess
where the log has no such dose, as between two habits, so those have a cost.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.actors.doses import ModelledDoses
from fairdice.actors.effects import Stack
from fairdice.base.progress import tracked
from fairdice.learners.auto.compare.control import SPANNED_STEPS
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Fitted
from fairdice.learners.auto.compare.regimens import RegimenProblem
from fairdice.learners.auto.compare.world import World
from fairdice.maths.arrays import Array
from fairdice.models.dose_support import DoseSupport
from fairdice.models.dynamics import ending_chance, transition
from fairdice.models.features import Layers
from fairdice.models.fitting import as_regressor
from fairdice.models.neural import first_layers
from fairdice.models.rollouts import Simulator
from fairdice.networks.fitting import Fit
from fairdice.welfare.welfare import Welfare

_WIDTHS = (32, 32)
_ROUNDS = 4
_UPDATES = 50  # in a round
_BATCH = 32
_RATE = 1e-2
_MOST_UNSUPPORTED = 0.05  # of its decisions
_MOST_STRAYS = 0.01  # of its episodes
_DEARER = 4.0


class _Setting(NamedTuple):
    simulator: Simulator
    support: DoseSupport
    usual_range: Array  # (2, D)
    mu: Array
    """(K,) in units of a step's usual stake. That is also the cost of leaving the log's doses or states by one unit."""


class _Starts(NamedTuple):
    state: Array  # (B, D)
    running: Array  # (H, B) whether the time limit allows each step
    seed: Array


def _actor(support: DoseSupport, layers: Layers) -> ModelledDoses:
    """The network gives how far each dose lies from the usual, in standard deviations."""
    change = as_regressor(support.usual.features, layers)
    weights = jnp.stack([jnp.ones(len(support.spread)), support.spread])
    return ModelledDoses(Stack((support.usual, change), weights), support.levels, support.few)


def _loss(layers: Layers, setting: _Setting, starts: _Starts) -> jax.Array:
    model, _, shocks, coins = setting.simulator
    actor = _actor(setting.support, layers)
    low, high = setting.usual_range
    count = len(starts.state)

    def step(carry: tuple[Array, Array], key: jax.Array) -> tuple[tuple[Array, Array], Array]:
        x, alive = carry
        doses = actor.unrounded(x)
        doses += jax.lax.stop_gradient(actor.doses(x) - doses)  # the gradient passes straight through a rounding
        following, rewards, _, _ = transition(model, x, doses, jnp.ones(count), key, jnp.arange(count), shocks, coins)
        goes_on = 1 - ending_chance(model, x, doses)
        beyond = jnp.maximum(following - high[None], low[None] - following).max(axis=1, initial=0)
        unsupported = setting.support.shortfall(x, doses)
        paid = rewards @ setting.mu
        chex.assert_equal_shape([alive, paid, goes_on, beyond, unsupported])
        return (following, alive * goes_on), alive * (paid - goes_on * beyond - unsupported)

    keys = jax.random.split(jax.random.key(starts.seed), len(starts.running))
    earned = jax.lax.scan(step, (starts.state, jnp.ones(count)), keys)[1]
    chex.assert_equal_shape([earned, starts.running])
    return -jnp.mean(earned * starts.running)


@jax.jit
def _climb(fit: Fit[Layers], setting: _Setting, batches: _Starts) -> Fit[Layers]:
    """A gradient through many steps can explode, so only its direction counts."""

    def update(fit: Fit[Layers], starts: _Starts) -> tuple[Fit[Layers], None]:
        gradient = jax.tree.map(jnp.nan_to_num, jax.grad(_loss)(fit.params, setting, starts))
        size = optax.tree.norm(gradient) + 1e-12
        return fit.step(jax.tree.map(lambda part: part / size, gradient), _RATE, _ROUNDS * _UPDATES), None

    return jax.lax.scan(update, fit, batches)[0]


class Steerer:
    """Its `world` has one model, which must be none of those that judge it."""

    def __init__(self, problem: RegimenProblem, world: World) -> None:
        self._problem = problem
        self._world = world
        rows = np.random.default_rng(problem.seed).permutation(len(problem.data))[:MOST_FITTED_ROWS]
        self._support = DoseSupport.of(problem.logged_doses.select(rows), problem.seed)

    def solve(self, welfare: Welfare) -> Fitted:
        """The best round's policy, by the same model, of those that keep to the log's doses. Or else the clone.

        After a round that leaves those or the log's states, both cost more, as in a penalty method.
        """
        problem = self._problem
        data = problem.data
        (simulator,) = self._world.simulators
        rng = np.random.default_rng(problem.seed)
        layers = first_layers(rng, (problem.x.shape[1], *_WIDTHS), np.zeros(len(self._support.spread)))
        fit = Fit.start(jax.device_put(layers))
        reached = [problem.logged]
        rounds = []
        cost = 1.0
        for _ in tracked("steering", range(_ROUNDS)):
            mu = welfare.stakes(np.mean(reached, axis=0))
            setting = _Setting(simulator, self._support, self._world.usual_range, mu / self._world.stake(mu) / cost)
            rows = rng.integers(len(data), size=(_UPDATES, _BATCH))
            times = data.times[rows][:, None] + np.arange(min(data.lengths.max(), SPANNED_STEPS))[:, None]
            seeds = rng.integers(2**31, size=_UPDATES, dtype=np.uint32)
            fit = _climb(fit, setting, _Starts(data.observations[rows], times < data.lengths.max(), seeds))
            actor = jax.device_get(_actor(self._support, fit.params))
            (played,) = self._world.play(actor)
            reached.append(self._world.hoped_for(played))
            visited = rng.choice(played.notes[played.within], MOST_FITTED_ROWS)
            if supported := self._support.lacks(visited, actor.doses(visited)).mean() <= _MOST_UNSUPPORTED:
                rounds.append((actor, self._world.returns(played).mean(axis=0), mu))
            if not supported or played.out_of_support.mean() > _MOST_STRAYS:
                cost *= _DEARER
        if not rounds:
            return problem.clone
        actor, promised, mu = max(rounds, key=lambda own: float(welfare.value(own[1])))
        return Fitted(actor, problem.nearest_regimens(actor.doses(problem.states)), promised, mu)
