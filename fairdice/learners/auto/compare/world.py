"""Models of a log of control with discrete actions, in which candidates play."""

import numpy as np

from fairdice.actors.acting import actor_step
from fairdice.actors.actor import Actor
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.maths.arrays import Array
from fairdice.models.dynamics import resampled_models
from fairdice.models.rollouts import Choose, Episodes, Position, Simulator, horizons, roll_out

_STRETCH = 4


def _acting(actor: Actor, seed: Array, rows: Array, position: Position) -> tuple[None, Array, Array]:
    action = actor_step(actor, None, seed, position.time, rows, {"observation": position.observation})[1].action
    return None, action, position.observation


class World:
    """Every actor meets the same first states, with common random numbers."""

    def __init__(self, problem: DiscreteProblem, models: int, seed: int) -> None:
        data = problem.data
        config = problem.config
        rng = np.random.default_rng(seed)
        episodes = np.resize(rng.permutation(data.episodes), config.judging_rollouts)
        self._seed = seed
        self._firsts = data.observations[data.episode_starts[episodes]]
        self.models = resampled_models(problem.store, data.units, models, config.hidden_dim, seed)
        self._simulators = [Simulator.of(own, problem.store) for own in self.models]
        self.steps = horizons(data.lengths, data.terminated, rng)[episodes]
        """(n,) how long each episode is followed."""
        self.lasting_pays = data.terminated.all() and (problem.logged > 0).all()

    def play(self, actor: Actor, stretched: bool = False) -> list[Episodes]:
        """In each model. Their notes are the states.

        A log whose episodes all end shows no time limit. If it pays to last, policies that outlast the log all tie, and
        only `stretched` episodes tell them apart. A cost is measured against the log's own span, so with one
        the episodes stay as they are.
        """
        steps = self.steps * (_STRETCH if stretched and self.lasting_pays else 1)
        choose = Choose(_acting, actor, np.uint32(self._seed), np.arange(len(self.steps)))
        return [roll_out(own, choose, self._firsts, steps, 1.0, self._seed) for own in self._simulators]
