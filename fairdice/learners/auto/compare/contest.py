"""Fitting every candidate without each fold, and the winner on the whole log."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fairdice.actors.actor import Actor
from fairdice.base.progress import tracked
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.diagnostics.gauges import NOISY_GAUGE, noisy_gauges
from fairdice.learners.auto.compare.choice import describe_choice, down_to, is_clone, out_of_reach, widest_error
from fairdice.learners.auto.compare.control import Predictable, how_predictable
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.doses import DoseProblem
from fairdice.learners.auto.compare.effects import effect_models, exposure
from fairdice.learners.auto.compare.entrants import action_scores, discrete_entrants, dose_entrants, shorter_steps
from fairdice.learners.auto.compare.exact import plan_exactly
from fairdice.learners.auto.compare.judging import NEAREST, Entrants, Judge, Verdict
from fairdice.learners.auto.compare.problem import Exposure, Problem
from fairdice.learners.auto.compare.regimens import RegimenProblem
from fairdice.learners.auto.compare.residuals import Residuals
from fairdice.learners.auto.compare.responses import response_models
from fairdice.learners.auto.compare.separation import one_dose
from fairdice.learners.auto.compare.simulating import choose_by_rollouts
from fairdice.learners.auto.compare.stacks import EffectModels, stacked
from fairdice.learners.auto.compare.taming import tail_warnings, tamed
from fairdice.learners.auto.compare.tradeoffs import trade_off
from fairdice.learners.auto.reweight.resampling import NO_GAIN
from fairdice.learners.protocol import Result
from fairdice.learners.shared.objectives import require_met
from fairdice.learners.shared.welfares import return_welfare
from fairdice.ope.controls import FOLLOWED
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED, UNLEARNED
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import TOLERANCE

_BLIND = "The log itself does, so its decisions follow something that the state lacks, such as the group."


def compare(store: Store, config: AutoConfig, clone: Actor | None, seed: int) -> Result:
    discrete = store.task.actions.discrete
    if not discrete and one_dose(store, config):
        doses = tamed(DoseProblem, store, config, seed)
        fit = functools.partial(response_models, doses)
        return _contest(doses, fit, doses.residuals, functools.partial(dose_entrants, doses), clone)
    problem = tamed(DiscreteProblem if discrete else RegimenProblem, store, config, seed)
    if discrete and (planned := plan_exactly(problem)):
        return planned
    everything = np.ones(problem.data.episodes, bool)
    scores = action_scores(problem, everything)
    fit = functools.partial(effect_models, problem, scores)
    enter = functools.partial(discrete_entrants, problem, scores)
    modelled = problem.projected and not problem.log.keeps_tally
    control = how_predictable(store, store.to_dataset(), config) if modelled else Predictable.POORLY

    def by_rollouts() -> Result:
        components = 1 if control in (Predictable.NOISILY, Predictable.WHOLLY) else config.model_components
        return choose_by_rollouts(problem, enter(fit(everything), everything), clone if discrete else None, components)

    if control >= Predictable.USUALLY:
        return by_rollouts()
    residuals = scores.learner.residuals if scores.learner else None
    exposed = exposure(problem, residuals) if residuals and problem.one_step else None
    result = _contest(problem, fit, residuals, enter, clone, exposed)
    may_roll = control > Predictable.POORLY and not problem.advantages.shown.later
    if not (may_roll and out_of_reach(result, shorter_steps(config))):
        return result
    rolled = by_rollouts()
    return result if is_clone(rolled) else down_to(rolled, result)


def _contest(
    problem: Problem,
    fit_effects: Callable[[np.ndarray], EffectModels],
    residuals: Residuals | None,
    enter: Callable[[EffectModels, np.ndarray], Entrants],
    clone: Actor | None,
    exposed: Exposure | None = None,
) -> Result:
    """`fit_effects` and `enter` learn from the episodes that an (E,) mask marks."""
    store = problem.store
    config = problem.config
    folds = problem.data.folds(config.choice_folds, problem.seed)
    learned_from = [*(folds != number for number in range(config.choice_folds)), np.ones(len(folds), bool)]
    each = [fit_effects(episodes) for episodes in tracked("models of effects", learned_from)]
    if residuals and all(own.members for own in each):
        each = stacked(problem, each, folds, residuals)
    stacks = zip(each, tracked("candidates", learned_from), strict=True)
    *entrants, final = (enter(effects, episodes) for effects, episodes in stacks)
    judge = Judge(problem, folds[problem.log.kept], entrants, exposed)
    winner = judge.winner(final)
    if not judge.feasible(final):
        advice = [_BLIND] * problem.welfare.allows(problem.logged)
        require_met(store, judge.slack(winner, final), TOLERANCE, *advice)
    fit = final.fits.get(winner)
    chosen = judge.verdict(judge.fold_winners() if fit else [LOGGED] * len(entrants))
    own = judge.verdict([winner] * len(entrants)) if fit else chosen
    gain = _covering(chosen.gain, own.gain)
    if fit and winner == final.understated and gain.high > 0:
        promised = problem.welfare.value(fit.promised) - problem.welfare.value(problem.logged)
        gain = gain._replace(high=gain.high + max(0, promised - gain.value))
    refusal = chosen.refusal
    if misread := noisy_gauges(problem.acted.to_dataset(), given_traits=True):
        gain = Estimated(np.nan, np.nan, np.nan)
        refusal = NOISY_GAUGE
    leads = judge.standings()
    about = describe_choice("candidates", winner, gain, widest_error(gain), leads, refusal)
    welfare = return_welfare(store, config)
    mu = welfare.gradient(judge.scores_of(winner).mean(axis=0))
    summary: dict[str, object] = {
        "auto": about,
        "beta": fit.beta if fit else None,
        "mu": welfare.unit * (fit.mu if fit and not isinstance(welfare, Separable) else mu),
        "effective_sample_share": problem.effective_share(fit.decisions) if fit else 1.0,
    }
    actor = fit.actor if fit else clone or problem.clone.actor
    warnings = tuple(_warnings(problem, winner if fit else LOGGED, gain, refusal))
    warnings += tail_warnings(problem) if fit else ()
    warnings += (FOLLOWED,) if problem.projected and problem.log.followed_traits else ()
    passed = None if fit or misread else judge.passed_over()
    if passed:
        warnings += (_passed_over(problem, *passed),)
    if abs((passed[1] if passed else own).unlearned) > 0:
        warnings += (UNLEARNED.format("the outcomes"),)
    if not config.front_points:
        return Result(actor, summary, warnings, chosen.slack)
    model = next(name for name in (winner, *leads) if name in final.solvers)
    summary["tradeoff"], front = trade_off(problem, judge, winner, model, [*entrants, final])
    return Result(actor, summary, warnings, chosen.slack, front)


def _covering(chosen: Estimated, own: Estimated) -> Estimated:
    """Where folds chose others, such as the log, their interval may be too narrow for the winner's `own` gain."""
    return chosen._replace(low=min(chosen.low, own.low), high=max(chosen.high, own.high))  # a NaN stays only if first


def _passed_over(problem: Problem, name: str, verdict: Verdict) -> str:
    if verdict.gain.high < 0:
        return (
            f"A candidate ({name}) leads in its own model, but held-out episodes put it {-verdict.gain.high:.2g} to "
            f"{-verdict.gain.low:.2g} below the log in welfare."
        )
    lacking = "what the states may lack, such as a confounder or a late effect"
    why = verdict.refusal or (
        f"With {'the far outcomes' if problem.untamed else lacking}, it is between {verdict.gain.low:.2g} and "
        f"{verdict.gain.high:.2g} in welfare."
    )
    return f"A candidate ({name}) seems to lead, but held-out episodes cannot tell its gain. {why}"


def _warnings(problem: Problem, winner: str, gain: Estimated, refusal: str | None) -> Iterator[str]:
    if winner == LOGGED:
        yield f"{NO_GAIN} in held-out episodes, so the policy is its clone."
        if gain.high < 0:
            yield (
                f"That clone is {-gain.high:.2g} to {-gain.low:.2g} below the log in welfare. The logged decisions may "
                "depend on more than the state, such as the action before. Add that, or keep to the logged practice."
            )
    elif refusal:
        yield f"The policy is the best candidate ({winner}), but held-out episodes cannot tell its gain. {refusal}"
    elif winner == NEAREST or not problem.welfare.allows(problem.logged):
        who = "A clone of the log" if problem.welfare.allows(problem.logged) else "The log"
        if gain.high < 0:
            yield f"{who} misses a constraint. Meeting it costs {-gain.high:.2g} to {-gain.low:.2g} in welfare."
        elif not gain.low > 0:
            yield f"{who} misses a constraint. Meeting it changes the welfare by {gain.low:.2g} to {gain.high:.2g}."
    elif not gain.low > 0:
        yield (
            f"The policy is the best candidate ({winner}), but held-out episodes do not confirm a gain: in welfare it "
            f"is between {gain.low:.2g} and {gain.high:.2g}."
        )
        if gain.value < 0 and problem.looks_past_cuts:
            yield (
                "The policy is chosen for the long run, since episodes are cut off and do not end. Its gain counts "
                "only the steps that the log follows. If no more count, pass --episode_end terminal."
            )
