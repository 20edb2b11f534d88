"""The candidates that enter a contest, from one set of episodes."""

import functools
from collections.abc import Callable, Collection, Mapping

import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.doses import DoseProblem
from fairdice.learners.auto.compare.effects import (
    Scores,
    advantage_scores,
    reward_scores,
)
from fairdice.learners.auto.compare.finite import FiniteModel
from fairdice.learners.auto.compare.foresight import FAR_SIGHTED, far_sighted
from fairdice.learners.auto.compare.judging import NEAREST, Entrants
from fairdice.learners.auto.compare.pricing import Pricing
from fairdice.learners.auto.compare.problem import Fitted, Problem, Solver
from fairdice.learners.auto.compare.responses import best_doses
from fairdice.learners.auto.compare.stacks import CONSTANT, STACK, EffectModels
from fairdice.welfare.gini import Gini
from fairdice.welfare.welfare import Welfare

FINITE = "finite model"


def action_scores(problem: DiscreteProblem, everything: np.ndarray) -> Scores:
    if problem.one_step:
        return reward_scores(problem)
    if problem.finite:
        td_errors = FiniteModel(problem, everything).td_errors()
        return advantage_scores(problem, td_errors, problem.counted_propensities[problem.rows])
    found = problem.advantages
    return advantage_scores(problem, found.each, problem.log.propensities, found.at_once if found.shown.later else None)


def discrete_entrants(
    problem: DiscreteProblem, scores: Scores, effects: EffectModels, episodes: np.ndarray
) -> Entrants:
    """From the `episodes` that an (E,) mask marks.

    Over several steps, a fifth of a log seldom shows a finite model's gain, even where it is real. That model is shrunk
    already, so it is the incumbent as soon as the log shows that actions matter at all. Where scores are projected,
    they are too noisy to prefer a simpler model, so the stack comes first and wins a tie. Its effects are right only
    near the log, so it also enters with foresight, and with shorter steps.
    """
    candidates = effects.candidates()
    if problem.projected and STACK in candidates and _looks_ahead(problem):
        candidates[FAR_SIGHTED] = far_sighted(problem, scores, candidates[STACK], effects.rows)
    every = {name: Pricing(problem, own, effects.rows, scores.cloned) for name, own in candidates.items()}
    models = reversed(every.items()) if problem.projected else every.items()
    solvers: dict[str, Callable[..., Fitted]] = {name: own.greedy for name, own in models}
    scoring: Callable[..., np.ndarray] = problem.scores
    incumbent = None
    understated = None
    if problem.finite:
        model = FiniteModel(problem, episodes)
        if not problem.one_step:
            solvers = {name: functools.partial(model.confined, solve) for name, solve in solvers.items()}
            scoring = model.held_out_scores
            understated = FINITE
            incumbent = FINITE if model.beliefs.actions_matter() > problem.config.gain_z else None
        solvers[FINITE] = model.solve
    shorter = shorter_steps(problem.config) if problem.projected and STACK in solvers else {}
    solvers |= {name: functools.partial(solvers[STACK], share=share) for name, share in shorter.items()}
    entered = _lenient(problem, solvers, shorter)
    fits = {name: solve(problem.aim) for name, solve in entered.items()}
    if problem.limits and (problem.one_step or problem.projected):
        best = STACK if STACK in every else CONSTANT
        fits[NEAREST] = every[best].nearest(problem.aim, fits[best].mu)
    stacks = [name for name in (FAR_SIGHTED, STACK) if name in every]
    confirmed = [] if not effects.confirmed else stacks if problem.projected else [effects.confirmed]
    kept = entered if problem.config.front_points else {}
    estimate = problem.recorded.estimate
    return Entrants(kept, fits, scoring, estimate, incumbent, confirmed, tuple(shorter), understated, stacks)


def _looks_ahead(problem: Problem) -> bool:
    """A constraint is priced by the effects under the practice, and max-min would follow the worst-off's noise."""
    return bool(problem.config.foresight_rounds) and not (problem.limits or problem.blind_to_some)


def _lenient(problem: Problem, solvers: Mapping[str, Solver], shorter: Collection[str] = ()) -> dict[str, Solver]:
    """Max-min across objectives would give up much of one for what is only noise in the model of the lowest.

    So each candidate counts the others a little too. Unless it is a `shorter` step, its strict form follows, and must
    be shown to do better.
    """
    goal = problem.store.goal
    lenience = problem.config.lenience
    if (goal and goal.objectives_each == 1) or not (lenience and problem.blind_to_some):
        return dict(solvers)

    def leniently(solve: Solver, welfare: Welfare) -> Fitted:
        return solve(welfare.replace(tie_break=lenience) if isinstance(welfare.unconstrained, Gini) else welfare)

    strict = {f"{name}, for the lowest alone": solve for name, solve in solvers.items() if name not in shorter}
    return {name: functools.partial(leniently, solve) for name, solve in solvers.items()} | strict


def shorter_steps(config: AutoConfig) -> dict[str, float]:
    return {f"{share:.0%} of the way to {STACK}": share for share in config.partway_shares}


def dose_entrants(problem: DoseProblem, effects: EffectModels, episodes: np.ndarray) -> Entrants:
    """The stack comes first, and so wins a tie. Few rows score a dose, where all have weighed the stack's members."""
    models = dict(reversed(effects.candidates().items()))
    best = {name: functools.partial(best_doses, problem, model, effects.rows) for name, model in models.items()}
    solvers = _lenient(problem, best)
    fits = {name: solve(problem.aim) for name, solve in solvers.items()}
    response = next(iter(models.values()))
    scores = functools.partial(problem.scores, response)
    estimate = functools.partial(problem.recorded.estimate, response)
    confirmed = [STACK] if effects.confirmed else []
    return Entrants(solvers if problem.config.front_points else {}, fits, scores, estimate, None, confirmed)
