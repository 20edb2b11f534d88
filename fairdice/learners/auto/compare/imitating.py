"""A candidate that keeps to the log's paths: clones of its best episodes (as in Kumar et al., 2019).

Each clone takes its likeliest action, and so leaves out the log's random moves. It learns from the other episodes too:
from a few alone it is blurred. Which episodes are best depends on the
weights mu, so column generation finds a few clones and their shares. Planning goes further, but needs a model that is
right off those paths too.
"""

import functools
from typing import NamedTuple

import numpy as np

from fairdice.actors.rules import Blended, Greedy, Rule
from fairdice.base.progress import tracked
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.problem import Fitted
from fairdice.learners.auto.compare.world import World
from fairdice.models.fitting import fit_classifier, fit_within
from fairdice.welfare.mixtures import best_mixture
from fairdice.welfare.welfare import Welfare

_SHARES = (1, 1 / 4, 1 / 16)
"""Of the episodes, the best first."""


class _Clone(NamedTuple):
    rule: Rule
    returns: np.ndarray
    """(K,) in the model."""
    states: np.ndarray
    """(n, D) all that it meets there."""
    episodes: np.ndarray
    """(n,) the rollout of each."""


class Imitator:
    """Its `world` has one model, which must be none of those that judge it."""

    def __init__(self, problem: DiscreteProblem, world: World) -> None:
        self._problem = problem
        self._world = world
        self._clones: dict[bytes, _Clone] = {}

    def likeliest(self, welfare: Welfare) -> Fitted:
        """The clone of all episodes. One model may wrongly prefer another, so it is also a candidate by itself."""
        everything = np.ones(self._problem.log.data.episodes, bool)
        self._add(everything)
        clone = self._clones[everything.tobytes()]
        return self._problem.fitted(clone.rule, clone.returns, welfare.stakes(clone.returns))

    def solve(self, welfare: Welfare) -> Fitted:
        """The best mixture in the model, of all clones so far."""
        problem = self._problem
        returns = problem.log.data.returns()
        mu = welfare.stakes(problem.logged)
        for _ in tracked("imitating", range(problem.config.imitation_rounds)):
            scores = returns @ mu
            for share in _SHARES:
                self._add(scores >= np.quantile(scores, 1 - share))
            clones = list(self._clones.values())
            reached = np.array([clone.returns for clone in clones])
            chances, mu = best_mixture(reached, welfare)
        used = np.flatnonzero(chances)
        return problem.fitted(self._blend([clones[n] for n in used], chances[used]), chances @ reached, mu)

    def _add(self, episodes: np.ndarray) -> None:
        """The clone of those that an (E,) mask marks."""
        if episodes.tobytes() in self._clones:
            return
        problem = self._problem
        steps = problem.log.data
        marked = episodes[steps.episode_of]
        fit = functools.partial(fit_within, problem.x, steps.actions, steps.task.actions.size, problem.persons)
        rule = Greedy.on([fit(problem.seed + member, marked) for member in range(problem.config.ensemble)])
        (played,) = self._world.play(problem.actor(rule), stretched=True)
        returns = self._world.returns(played).mean(axis=0)
        self._clones[episodes.tobytes()] = _Clone(
            rule, returns, played.notes[played.within], np.nonzero(played.within)[1]
        )

    def _blend(self, clones: list[_Clone], chances: np.ndarray) -> Rule:
        """One policy with the visits of a mixture (Altman, 1999): in each state, the clones count by their visits."""
        if len(clones) == 1:
            return clones[0].rule
        states = np.vstack([clone.states for clone in clones])
        whose = np.repeat(np.arange(len(clones)), [len(clone.states) for clone in clones])
        episodes = np.concatenate([clone.episodes for clone in clones])
        seed = self._problem.seed
        rows = np.random.default_rng(seed).choice(len(whose), len(whose), p=chances[whose] / chances[whose].sum())
        gate = fit_classifier(states[rows], whose[rows], len(clones), episodes[rows], seed, False)
        return Blended(tuple(clone.rule for clone in clones), gate)
