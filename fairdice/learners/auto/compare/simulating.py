"""Judging candidates by rollouts in learned models, for control with discrete actions or regimens.

Over many steps a candidate soon meets other states than the log did, and weights on logged steps degenerate. But where
the state and the action all but fix what follows, a model can say where it goes.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.actors.actor import Actor
from fairdice.actors.rules import AsLogged
from fairdice.actors.wrappers import Tabu
from fairdice.base.progress import tracked
from fairdice.learners.auto.compare.choice import Lead, describe_choice
from fairdice.learners.auto.compare.conduct import Conduct
from fairdice.learners.auto.compare.control import standing_still_loses
from fairdice.learners.auto.compare.dice import DiceModel
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.imitating import Imitator
from fairdice.learners.auto.compare.judging import Entrants
from fairdice.learners.auto.compare.planning import MOST_ACTIONS, Planner
from fairdice.learners.auto.compare.problem import UNFINISHED, Solver
from fairdice.learners.auto.compare.regimens import RegimenProblem
from fairdice.learners.auto.compare.steering import Steerer
from fairdice.learners.auto.compare.tradeoffs import with_front
from fairdice.learners.auto.compare.world import World
from fairdice.learners.auto.reweight.resampling import NO_GAIN
from fairdice.learners.protocol import Result
from fairdice.learners.shared.welfares import return_welfare
from fairdice.maths.intervals import by_unit, resample, standard_error, t_factor
from fairdice.models.simulators import Recipe, resampled_models, validated_model
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED
from fairdice.welfare.welfare import Welfare

_LIKELIEST = "the log's likeliest action"
_IMITATED = "clones of the best episodes"
_PLANNED = "planning in a model"
_STEERED = "policy gradient in a model"
_CENTRAL = "the most central regimen"
_RESAMPLES = 400
_TABU_SPAN = 16
_MAY_STALL = (
    "Some actions leave the state as it was, which the models blur. So the policy does not repeat one that has just "
    "led nowhere. That takes policy.start(): from single observations, as in act() or an export, it can get stuck."
)
_Z = special.ndtri(0.975)


class _Score(NamedTuple):
    returns: np.ndarray  # (K,)
    error: np.ndarray
    """(K,) the standard error of their difference from the log's."""
    gain: float
    """In welfare."""
    low: float
    """With `high`, its 95% interval."""
    high: float
    beats_clone: bool
    """Whether the models show that clearly, and also put it above the log."""
    cautious: float
    """The lower reading of its gain, less a standard deviation. Three models say too little of a further bound."""
    outlasting: float = 0.0
    """The share of rollouts that went on past every logged episode, if that leaves one end of the interval open."""
    later: float = 0.0
    """What those then add to a gain that is certain already. It only ranks, since the world may have no such steps."""

    @property
    def gain_error(self) -> float:
        return min(self.gain - self.low, self.high - self.gain) / _Z


class _Simulator:
    def __init__(self, problem: DiscreteProblem, clone: Actor, recipe: Recipe) -> None:
        data = problem.data
        self._problem = problem
        learned = resampled_models(problem.acted, data.units, problem.config.judging_models, recipe, problem.seed)
        self.world = World(problem, learned, recipe, problem.seed)
        self._usual = self._play(clone, problem.scatter)[0]
        weights = np.vstack(list(resample(data.units, _RESAMPLES, problem.seed)))
        self._other_logs = weights @ data.returns() / weights.sum(axis=1, keepdims=True)

    def _play(self, actor: Actor, scatter: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """(models, n, K) returns, and the share that is unfinished."""
        played = self.world.play(actor, scatter=scatter)
        unfinished = np.mean([own.lengths == self.world.steps for own in played])
        return np.array([self.world.returns(own) for own in played]), float(unfinished)

    def _readings(self, own: np.ndarray) -> np.ndarray:
        """(2, K) the mean of (models, n, K) returns: less the models' error on the log's own, and as it is."""
        return np.array([(self._problem.logged + own - self._usual).mean(axis=(0, 1)), own.mean(axis=(0, 1))])

    def score(self, actor: Actor) -> _Score:
        """Its interval covers the models' disagreement, and chance in first states, rollouts and the log's mean.

        Where they misjudge the log's own returns, that error may or may not carry over. The interval spans both.
        A log whose episodes all end shows no time limit, so nothing bounds what a policy that goes on will gather.
        """
        welfare = self._problem.welfare
        logged = self._problem.logged
        own, unfinished = self._play(actor)
        reached = logged + own - self._usual
        readings = self._readings(own)
        people = by_unit(reached.mean(axis=0), self.world.units)
        chance = standard_error(people @ welfare.gradient(readings[0]))
        each = welfare.value(reached.mean(axis=1))
        disagreement = each.std(ddof=1) * np.sqrt(1 + 1 / len(each))
        gains = welfare.value(readings) - welfare.value(logged)
        error = np.hypot(standard_error(people), standard_error(reached.mean(axis=1)))
        others = welfare.value(self._other_logs - logged + readings[0]) - welfare.value(self._other_logs)
        in_models = np.hypot(_Z * chance, t_factor(len(each)) * disagreement)
        reach = np.hypot(in_models, np.quantile(others, [0.025, 0.975]) - gains[0])
        deviation = np.linalg.norm([chance, disagreement, np.quantile(others, special.ndtr(-1)) - gains[0]])
        returns = readings.mean(axis=0)
        beats_clone = bool(gains[0] > self._problem.config.gain_z * deviation and gains[1] > 0)
        ends = gains.min() - reach[0], gains.max() + reach[1]
        score = _Score(returns, error, gains.mean(), *ends, beats_clone, gains.min() - deviation)
        if unfinished <= UNFINISHED or not self.world.open_ended:
            return score
        if returns @ welfare.gradient(returns) <= 0:
            return score._replace(low=-np.inf, beats_clone=False, cautious=-np.inf, outlasting=unfinished)
        score = score._replace(high=np.inf, outlasting=unfinished)
        if not (beats_clone and self.world.lasting_pays):
            return score
        stretched = np.mean([self.world.returns(own) for own in self.world.play(actor, stretched=True)], axis=(0, 1))
        return score._replace(later=float(welfare.value(stretched) - welfare.value(readings[1])))

    def front_point(self, solvers: Sequence[Solver], welfare: Welfare) -> tuple[Actor, np.ndarray]:
        """The first policy of theirs that matches the log in this `welfare`, or else the best; and its returns.

        Under other weights than it won with, a candidate may drive the state out of the log's range.
        """
        tried = []
        for solve in solvers:
            actor = solve(welfare).actor
            tried.append((actor, self._readings(self._play(actor)[0]).mean(axis=0)))
            if welfare.value(tried[-1][1]) >= welfare.value(self._problem.logged):
                break
        return max(tried, key=lambda own: float(welfare.value(own[1])))


def choose_by_rollouts(
    problem: DiscreteProblem, entrants: Entrants, clone: Actor | None, components: int = 1
) -> Result:
    """The best cautious gain wins, of those that clearly beat the clone. The `entrants` are those of the whole log.

    A clone's errors compound, so it can be well below the log, and has no claim to be safer than the other clones. So
    if none is clearly ahead, the best of those wins by any lead.
    """
    recipe = Recipe(problem.config.hidden_dim, components=components)
    model, recipe = validated_model(problem.acted, problem.data.units, recipe, problem.seed + 1)
    world = World(problem, [model], recipe, problem.seed + 1)
    added = DiceModel(problem).solvers() | _solvers_in_a_model(problem, world)
    if not (discrete := problem.acted.task.actions.discrete):
        added[_CENTRAL] = lambda _: problem.clone
    clone = clone or problem.actor(AsLogged())
    fits = {name: solve(problem.aim) for name, solve in added.items()}
    entrants = entrants._replace(solvers={**entrants.solvers, **added}, fits={**entrants.fits, **fits})
    simulator = _Simulator(problem, clone, recipe)
    actors = {LOGGED: clone} | {name: fit.actor for name, fit in entrants.fits.items()}
    scores = {name: simulator.score(actors[name]) for name in tracked("candidates in the models", list(actors))}
    ranked = sorted(scores, key=lambda name: -scores[name].cautious - scores[name].later)
    ahead = [name for name in ranked if name != LOGGED and scores[name].beats_clone]
    clones = [name for name in scores if name in (LOGGED, _LIKELIEST, _IMITATED)]
    fallback = max(clones, key=lambda name: (scores[name].low > -np.inf, scores[name].gain))
    ranked = list(dict.fromkeys([*ahead, fallback, *ranked]))
    best = scores[ranked[0]]
    fit = entrants.fits.get(ranked[0])
    leads = {name: Lead(scores[name].gain, scores[name].gain_error) for name in ranked}
    conduct = Conduct(problem.data, simulator.world, fit.actor) if fit else None
    edge = conduct.edge() if conduct else None
    gain = Estimated(best.gain, best.low - (edge.share * max(best.gain, 0) if edge else 0), best.high)
    about = describe_choice("rollouts", ranked[0], gain, best.gain_error, leads)
    welfare = return_welfare(problem.store, problem.config)
    summary: dict[str, object] = {
        "auto": about,
        "beta": fit.beta if fit else None,
        "mu": welfare.unit * welfare.gradient(best.returns),
        "effective_sample_share": problem.effective_share(fit.decisions) if fit else 1.0,
    }
    by_rank = [entrants.solvers[name] for name in ranked if name in entrants.solvers]
    solve = functools.partial(simulator.front_point, by_rank)
    warnings = (*_warnings(problem, best, fit is None), *([edge.warning(problem.store.task)] if edge else []))
    result = Result(actors[ranked[0]], summary, warnings)
    result = with_front(result, problem, "models learned from the log", best.returns, best.error, solve)
    may_stall = conduct and discrete and standing_still_loses(problem.data, problem.mu) and not conduct.comes_to_rest()
    return _unstuck(result, problem) if may_stall else result


def _unstuck(result: Result, problem: DiscreteProblem) -> Result:
    """A smooth model lets a policy creep on from where the world would hold it for ever, so no rollout shows that."""
    tabu = functools.partial(Tabu, choices=problem.store.task.actions.size, span=_TABU_SPAN)
    front = [(weights, tabu(actor)) for weights, actor in result.front]
    return dataclasses.replace(result, actor=tabu(result.actor), front=front, warnings=(*result.warnings, _MAY_STALL))


def _solvers_in_a_model(problem: DiscreteProblem, world: World) -> dict[str, Solver]:
    config = problem.config
    solvers: dict[str, Solver] = {}
    if config.imitation_rounds:
        imitator = Imitator(problem, world)
        solvers |= {_LIKELIEST: imitator.likeliest, _IMITATED: imitator.solve}
    if config.planning_rounds and problem.store.task.actions.size <= MOST_ACTIONS:
        solvers[_PLANNED] = Planner(problem, world).solve
    if config.planning_rounds and isinstance(problem, RegimenProblem):
        solvers[_STEERED] = Steerer(problem, world).solve
    return solvers


def _warnings(problem: DiscreteProblem, score: _Score, cloned: bool) -> Iterator[str]:
    outlasting = f"Every logged episode ends, but {score.outlasting:.0%} of the policy's outlast the longest."
    if cloned:
        yield f"{NO_GAIN} in the models learned from it, so the policy is its clone."
    elif not score.low > 0:
        yield (
            "The policy beats the log's clone in the models learned from it, but they do not confirm a gain over the "
            f"log itself: in welfare it is between {score.low:.2g} and {score.high:.2g}."
        )
    elif score.outlasting:
        yield (
            f"{outlasting} Its gain counts only their first {problem.data.lengths.max():,} steps, so its interval has "
            "no upper end."
        )
    if score.low == -np.inf:
        yield f"{outlasting} Those steps cost, so it may be far worse than the log."
