"""A candidate that looks many steps ahead: fitted value iteration in a learned model (Munos and Szepesvári, 2008).

    Q(s, a) <- mu . r(s, a) + gamma V(s'(s, a)) - alpha (V(s) - Q(s, a)),    V(s) = max over usable a of Q(s, a)

The model gives every action's outcome in each state, so their differences are learned without noise. Where a step
changes little, those are small beside V. The last term widens them: advantage learning (Bellemare et al., 2016).

Each round adds the states that its policy reaches in the model. So the next learns where the log's range ends.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairdice.actors.rules import Greedy, choosable
from fairdice.base.progress import tracked
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.learners.auto.compare.world import World
from fairdice.maths.arrays import Array
from fairdice.models.dynamics import transition
from fairdice.models.features import Layers, linear, network_outputs
from fairdice.models.fitting import as_regressor
from fairdice.models.neural import first_layers
from fairdice.models.rollouts import Simulator
from fairdice.models.support import Classifier, action_probabilities
from fairdice.networks.fitting import Fit
from fairdice.welfare.welfare import Welfare

MOST_ACTIONS = 32
_OUTCOMES = 100_000  # states times actions
_WIDTHS = (64, 64)
_UPDATES = 1500
_BATCH = 128
_RATE = 3e-3
_POLYAK = 0.1
_ALPHA = 0.8
_BEYOND = 7.0
"""The cost of a step, for each standard deviation beyond the usual range. A network fits a ramp better than a cliff."""


class _Outcomes(NamedTuple):
    """Of every action in n states."""

    state: Array  # (n, D)
    usable: Array  # (n, A)
    reward: Array  # (n, A)
    discount: Array  # (n, A)
    following: Array  # (n, A, D)
    next_usable: Array  # (n, A, A)


def _loss(layers: Layers, target: Layers, batch: _Outcomes, bounds: Array) -> jax.Array:
    later = network_outputs(target, batch.following.reshape(-1, batch.state.shape[1])).reshape(batch.next_usable.shape)
    value = jnp.clip(later.max(axis=2, where=batch.next_usable, initial=-jnp.inf), *bounds)
    now = network_outputs(target, batch.state)
    gap = now.max(axis=1, where=batch.usable, initial=-jnp.inf, keepdims=True) - now
    q = network_outputs(layers, batch.state)
    chex.assert_equal_shape([q, batch.reward, batch.discount, value, gap, batch.usable])
    return jnp.mean((q - (batch.reward + batch.discount * value - _ALPHA * gap)) ** 2, where=batch.usable)


@jax.jit
def _iterate(layers: Layers, outcomes: _Outcomes, rows: Array, bounds: Array) -> Layers:
    """An update for each of the (updates, B) `rows`, toward a slowly following copy."""

    def update(carry: tuple[Fit[Layers], Layers], index: Array) -> tuple[tuple[Fit[Layers], Layers], None]:
        fit, target = carry
        gradient = jax.grad(_loss)(fit.params, target, jax.tree.map(lambda part: part[index], outcomes), bounds)
        fit = fit.step(gradient, _RATE, len(rows))
        return (fit, optax.incremental_update(fit.params, target, _POLYAK)), None

    return jax.lax.scan(update, (Fit.start(layers), layers), rows)[0][1]


@jax.jit
def _every_action(simulator: Simulator, x: Array, actions: Array, seed: Array) -> tuple[jax.Array, ...]:
    """What `transition` gives for (n, A, ...) `actions`, as (n, A, ...). A state's actions share their noise."""
    count = actions.shape[1]
    tiled = jnp.tile(x, (count, 1))
    taken = actions.swapaxes(0, 1).reshape(len(tiled), *actions.shape[2:])
    stream = jnp.arange(len(tiled)) % len(x)
    key = jax.random.key(seed)
    model, _, shocks, coins = simulator
    drawn = transition(model, tiled, taken, jnp.ones(len(tiled)), key, stream, shocks, coins)
    return tuple(part.reshape(count, len(x), *part.shape[1:]).swapaxes(0, 1) for part in drawn)


@jax.jit
def _usable(behaviour: Classifier, x: Array) -> jax.Array:
    return choosable(action_probabilities(behaviour, x), None)


class Planner:
    """Its `world` has one model, which must be none of those that judge it."""

    def __init__(self, problem: DiscreteProblem, world: World) -> None:
        self._problem = problem
        self._world = world
        self._inputs = linear(problem.x)
        self._gamma = min(problem.config.gamma, 1 - 1 / problem.data.lengths.max())

    def solve(self, welfare: Welfare) -> Fitted:
        """The best round's policy, by the same model."""
        problem = self._problem
        count = problem.store.task.actions.size
        rng = np.random.default_rng(problem.seed)
        layers: Layers = first_layers(rng, (problem.x.shape[1], *_WIDTHS), np.zeros(count))
        visited = [problem.x]
        reached = [problem.logged]
        rounds = []
        for _ in tracked("planning", range(problem.config.planning_rounds)):
            mu = welfare.stakes(np.mean(reached, axis=0))
            x = np.vstack([rng.choice(own, _OUTCOMES // count) for own in visited])
            x = rng.choice(x, _OUTCOMES // count, replace=False)
            outcomes, bounds = self._outcomes(x, mu, int(rng.integers(2**31)))
            layers = jax.device_get(_iterate(layers, outcomes, rng.integers(len(x), size=(_UPDATES, _BATCH)), bounds))
            rule = Greedy.on([as_regressor(self._inputs, layers)])
            (played,) = self._world.play(problem.actor(rule), stretched=True)
            visited.append(played.notes[played.within])
            reached.append(self._world.hoped_for(played))
            rounds.append((rule, self._world.returns(played).mean(axis=0), mu))
        rule, promised, mu = max(rounds, key=lambda own: float(welfare.value(own[1])))
        return problem.fitted(rule, promised, mu)

    def _outcomes(self, x: np.ndarray, mu: np.ndarray, seed: int) -> tuple[_Outcomes, np.ndarray]:
        """And the bounds of a value.

        Values are measured from that of earning the log's mean reward for ever, in units of a usual return's spread.
        """
        problem = self._problem
        (simulator,) = self._world.simulators
        following, rewards, ends, _ = jax.device_get(_every_action(simulator, x, problem.actions(x), np.uint32(seed)))
        low, high = self._world.usual_range
        beyond = np.maximum(following - high, low - following).max(axis=2, initial=0)
        logged = problem.data.rewards @ mu
        horizon = 1 / (1 - self._gamma)
        unit = np.sqrt(horizon) * self._world.stake(mu)
        following = following.reshape(-1, x.shape[1])
        usable, next_usable = (np.asarray(_usable(problem.behaviour, own)) for own in (x, following))
        outcomes = _Outcomes(
            state=self._inputs.standardise(x),
            usable=usable,
            reward=(rewards @ mu - logged.mean() * np.where(ends, horizon, 1)) / unit - _BEYOND * beyond * ~ends,
            discount=self._gamma * ~ends,
            following=self._inputs.standardise(following).reshape(*ends.shape, -1),
            next_usable=next_usable.reshape(*ends.shape, -1),
        )
        return outcomes, horizon * (np.array([logged.min(initial=0), logged.max(initial=0)]) - logged.mean()) / unit
