"""Models of a log of control with discrete actions or regimens, in which candidates play."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.acting import actor_step
from fairdice.actors.actor import Actor
from fairdice.actors.doses import ModelledDoses, Regimens
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import UNFINISHED
from fairdice.maths.arrays import Array
from fairdice.models.coins import Coins
from fairdice.models.dynamics import Dynamics
from fairdice.models.rollouts import Choose, Episodes, Position, Simulator, horizons, roll_out
from fairdice.models.simulators import Recipe

_STRETCH = 4
_TAIL = 0.001  # of the log's steps


@jax.jit
def _chances(actor: Actor, observation: Array) -> jax.Array | None:
    rows = jnp.arange(len(observation))
    return actor_step(actor, None, 0, 0, rows, {"observation": observation})[1].probabilities


@jax.jit
def _drawn(chances: Array, actions: Array, scatter: Array | None, seed: Array, time: Array) -> jax.Array:
    """The model's noise has the keys of `seed` itself."""
    key = jax.random.fold_in(jax.random.key(~seed), time)
    choice = jax.random.categorical(key, jnp.log(chances))
    taken = actions[jnp.arange(len(choice)), choice]
    if scatter is None:
        return taken
    return taken + scatter[choice, jax.random.randint(jax.random.fold_in(key, 1), choice.shape, 0, scatter.shape[1])]


@jax.jit
def _dosing(actor: ModelledDoses, position: Position) -> tuple[None, Array, Array]:
    return None, actor.doses(position.observation), position.observation


class World:
    """Every actor meets the same first states, with common random numbers."""

    def __init__(self, problem: DiscreteProblem, learned: Sequence[Dynamics], recipe: Recipe, seed: int) -> None:
        data = problem.data
        config = problem.config
        rng = np.random.default_rng(seed)
        episodes = np.resize(rng.permutation(data.episodes), config.judging_rollouts)
        self._data = data
        self._seed = seed
        self._actions = problem.actions
        self._firsts = data.observations[data.episode_starts[episodes]]
        self.units = np.unique(data.units[episodes], return_inverse=True)[1]
        """(n,) whose first state each episode has."""
        coins = Coins.of(problem.acted)
        steered = ~recipe.prior.exogenous if recipe.prior else True  # a heat wave is no policy's doing
        simulators = (Simulator.of(own, problem.acted, recipe.components > 1) for own in learned)
        self.simulators = [own._replace(watched=own.watched & steered, coins=coins) for own in simulators]
        self._least = np.asarray(learned[0].least_reward)
        logged = data.returns()
        self._worst = logged.min(axis=0, initial=0)
        self._floor = logged.min(axis=0) - np.ptp(logged, axis=0)
        self.steps = horizons(data.lengths, data.terminated | data.lost, rng)[episodes]
        """(n,) how long each episode is followed."""
        self.open_ended = data.terminated.all() and np.mean(data.lengths == data.lengths.max()) <= UNFINISHED
        """Whether the log shows no time limit. Many ends at its longest step are one, though marked as real."""
        self.lasting_pays = self.open_ended and (problem.logged > 0).all()
        self.usual_range = np.quantile(problem.x, [_TAIL, 1 - _TAIL], axis=0)
        """(2, D) of each entry. The models know little beyond it."""

    def stake(self, mu: np.ndarray) -> float:
        """How much a step's reward usually varies, under these weights. Where episodes end, all of it is at stake."""
        paid = self._data.rewards @ mu
        return float(np.abs(paid - (0 if self._data.terminated.any() else paid.mean())).mean()) + 1e-30

    def returns(self, played: Episodes) -> np.ndarray:
        """(n, K). Leaving the log's range costs no more than its worst episode did.

        That one's rate, kept up until the time limit, would let a few strays outweigh all the others. So would earning
        nothing, where every step pays about the same. So a stray lies at most the logged returns' span below them.
        """
        forfeit = np.outer(played.lost, self._least)
        returns = played.returns - forfeit + np.maximum(forfeit, self._worst)
        return np.where(played.out_of_support[:, None], np.maximum(returns, self._floor), returns)

    def hoped_for(self, played: Episodes) -> np.ndarray:
        """(K,) the mean returns, had none left that range."""
        return played.had_none_left(self._least).returns.mean(axis=0)

    def play(self, actor: Actor, stretched: bool = False, scatter: np.ndarray | None = None) -> list[Episodes]:
        """In each model. Their notes are the states. A regimen's doses get the problem's `scatter`, if that is given.

        If the log is `open_ended` and it pays to last, policies that outlast the log all tie, and
        only `stretched` episodes tell them apart. A cost is measured against the log's own span, so with one
        the episodes stay as they are.
        """
        steps = self.steps * (_STRETCH if stretched and self.lasting_pays else 1)
        choose = self._choose(actor, scatter)
        return [roll_out(own, choose, self._firsts, steps, 1.0, self._seed, apart=True) for own in self.simulators]

    def _choose(self, actor: Actor, scatter: np.ndarray | None) -> Choose:
        """All regimens' doses come from one compiled program, whichever candidate chooses among them."""
        if isinstance(actor, ModelledDoses):
            return Choose(_dosing, actor)
        choice = actor.choice if isinstance(actor, Regimens) else actor
        return Choose(self._acting, choice, scatter, np.uint32(self._seed))

    def _acting(
        self, actor: Actor, scatter: Array | None, seed: Array, position: Position
    ) -> tuple[None, Array, Array]:
        x = position.observation
        return None, _drawn(_chances(actor, x), self._actions(x), scatter, seed, position.time), x
