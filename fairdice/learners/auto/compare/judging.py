"""Choosing among candidates by their scores on held-out episodes, and what that choice really gains."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.config.evidence import Terms
from fairdice.evaluation.measures import Outcomes
from fairdice.learners.auto.compare.choice import Lead
from fairdice.learners.auto.compare.problem import Exposure, Fitted, Problem, Solver
from fairdice.learners.auto.compare.taming import tail_outweighs
from fairdice.maths.intervals import by_unit, standard_error
from fairdice.ope.estimator import Estimate, Reweighting, joined
from fairdice.ope.log import Part
from fairdice.ope.overlap import possible_range
from fairdice.ope.references import beside_log
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED, POLICY
from fairdice.welfare.welfare import TOLERANCE

NEAREST = "the log, changed to meet the constraints"
_NEGLIGIBLE = 1e-6  # of the weighted returns


class Entrants(NamedTuple):
    """The candidates from some episodes."""

    solvers: Mapping[str, Solver]
    """Kept only for a front."""
    fits: Mapping[str, Fitted]
    """By name. The first, as a rule the simplest, wins a tie."""
    scores: Callable[[np.ndarray | None, Part], np.ndarray]
    """From a policy's decisions, or None for the log, to other episodes' (E, K + 1) doubly robust scores.

    They are for the discounted returns, and then the discounted length.
    """
    estimate: Callable[[np.ndarray, Part], Estimate]
    """From the same, to the estimate that gives an interval."""
    incumbent: str | None = None
    """One that those episodes support already."""
    confirmed: Sequence[str] = ()
    """Those whose model predicts held-out effects. The log yields as soon as one leads it at all."""
    shorter: Sequence[str] = ()
    """Those that go only part of the way. They are surer, but run only if none of the `whole_steps` wins."""
    understated: str | None = None
    """One that lacks some states without a fold, and so may do as well as it promises though each fold does worse."""
    whole_steps: Sequence[str] = ()


class Verdict(NamedTuple):
    gain: Estimated
    """In the welfare of undiscounted returns."""
    slack: np.ndarray
    """(C, 3) of each constraint, with its interval."""
    refusal: str | None
    """Why the log cannot tell."""
    thin: bool
    """Whether that is that too few rows support the chain, though the actions and their chances pass."""
    without: Sequence[Estimated]
    """The gain without each fold, where scores are projected."""
    unlearned: float
    """How much of the gain may come from a pattern that drives decisions and outcomes, and was learned only in part."""
    reweighting: Reweighting | None


def likely_gain(lead: float, gain: Estimated) -> float:
    """The posterior mean given an unbiased `gain`, if what a `lead` leaves out may be about as large as itself."""
    variance = ((gain.high - gain.low) / (2 * special.ndtri(0.975))) ** 2
    return float(lead + (gain.value - lead) * lead**2 / (lead**2 + variance + 1e-300))


class Judge:
    """It holds each candidate's score for each episode, from its fit without that episode's fold."""

    def __init__(
        self, problem: Problem, folds: np.ndarray, entrants: Sequence[Entrants], exposure: Exposure | None
    ) -> None:
        """(E,) `folds` are those of the problem's `log`, and there are `entrants` without each."""
        self._problem = problem
        self._folds = folds
        self._least = _NEGLIGIBLE * np.abs(problem.logged) @ problem.mu
        self._entrants = entrants
        self._verdicts: dict[tuple[str, ...], Verdict] = {}
        self._estimates: dict[tuple[int, str], Estimate] = {}
        self._parts = [Part(problem.log, np.flatnonzero(folds == number)) for number in range(len(entrants))]
        recorded = problem.recorded.log
        self._recorded_parts = [own if own.log is recorded else Part(recorded, own.episodes) for own in self._parts]
        self.names = [name for name in entrants[0].fits if all(name in own.fits for own in entrants)]
        own = self._discounted_scores([None] * len(entrants))
        # Welfare takes undiscounted returns, so the log's scores are stretched and moved to those.
        self._scale = problem.store.mean_length / own[:, -1].mean()
        self._shift = problem.logged - self._scale * own[:, :-1].mean(axis=0)
        self._scores = {LOGGED: self._scale * own[:, :-1] + self._shift}
        self._scores |= {name: self.scores([each.fits[name] for each in entrants]) for name in self.names}
        self._cloned = self.scores([problem.clone] * len(entrants)) if NEAREST in self.names else self._scores[LOGGED]
        self._exposures = {
            name: self._by_fold(exposure, name) if exposure else 0 * scores for name, scores in self._scores.items()
        }

    def _by_fold(self, exposure: Exposure, name: str) -> np.ndarray:
        found = np.empty(self._scores[name].shape)
        for own, part in zip(self._entrants, self._parts, strict=True):
            found[part.episodes] = exposure(None if name == LOGGED else own.fits[name].decisions, part)
        return found

    def _discounted_scores(self, decisions: Sequence[np.ndarray | None]) -> np.ndarray:
        found = np.empty((len(self._folds), len(self._problem.logged) + 1))
        for own, part, chosen in zip(self._entrants, self._parts, decisions, strict=True):
            found[part.episodes] = own.scores(chosen, part)
        return found

    def scores(self, fits: Sequence[Fitted]) -> np.ndarray:
        """(E, K) for the returns, from a fit without each fold."""
        return self._scale * self._discounted_scores([fit.decisions for fit in fits])[:, :-1] + self._shift

    def scores_of(self, name: str) -> np.ndarray:
        return self._scores[name]

    def error(self, scores: np.ndarray, without: int | None = None) -> np.ndarray:
        """(D,) the standard error of the mean of (E, D) scores."""
        used = self._folds != without
        units = np.unique(self._problem.log.data.units[used], return_inverse=True)[1]
        return standard_error(by_unit(scores[used], units))

    def _slacks(self, name: str) -> np.ndarray:
        """(E, C) scores. A floor at the log's own level is paired with the log."""
        problem = self._problem
        own, logged = (problem.welfare.slack(self._scores[each]) for each in (name, LOGGED))
        return own - logged * [limit.at_log for limit in problem.limits]

    def slack(self, name: str, entrants: Entrants, without: int | None = None, z: float = 0) -> np.ndarray:
        """(C,) what its own model promises, unless held-out episodes show less by `z` standard errors."""
        problem = self._problem
        logged = problem.welfare.slack(problem.logged)
        if not problem.limits:
            return logged
        if name == LOGGED:  # its clone would act, which may not see all that the log's decisions followed
            lead = problem.welfare.slack(self._cloned) - problem.welfare.slack(self._scores[LOGGED])
            shown = lead[self._folds != without].mean(axis=0) + problem.config.gain_z * self.error(lead, without)
            return logged + np.minimum(shown, 0)
        scores = self._slacks(name)
        shown = scores[self._folds != without].mean(axis=0) + z * self.error(scores, without)
        return np.minimum(problem.welfare.slack(entrants.fits[name].promised), shown)

    def _worth(self, name: str, used: np.ndarray) -> float:
        """Its welfare, less the price of each constraint by as much as it is missed."""
        welfare = self._problem.welfare
        value = welfare.value(self._scores[name][used].mean(axis=0))
        if name == LOGGED or not (count := welfare.constraints):
            return float(value)
        prices = np.median([own.fits[name].mu for own in self._entrants], axis=0) * welfare.sizes * welfare.unit
        return float(value + prices[-count:] @ np.minimum(self._slacks(name)[used].mean(axis=0), 0))

    def lead(self, name: str, over: str = LOGGED, without: int | None = None) -> Lead:
        """Paired over the episodes, `without` one fold's.

        A rare action's few rows may all lack a rare event, and so show no noise. Their states' then gives the error.
        """
        used = self._folds != without
        welfare = self._problem.welfare
        ours, theirs = (self._scores[own] for own in (name, over))
        # Near the optimum welfare is flat, so the question is whether the policy moves the right way at all.
        gradient = welfare.gradient((ours + theirs)[used].mean(axis=0) / 2)
        shown = self.error((ours - theirs) @ gradient[:, None], without)[0]
        usual = np.linalg.norm((self._exposures[name] - self._exposures[over])[used] * gradient) / used.sum()
        return Lead(self._worth(name, used) - self._worth(over, used), float(max(shown, usual)))

    def standings(self) -> dict[str, Lead]:
        """Each one's lead over the log, the best lower bound first.

        It is NaN if its error exceeds all that the rewards allow, as where the policy drives the chain to diverge.
        """
        least, most = Outcomes.of(possible_range(self._problem.log.raw, Terms.of({}))).returns
        span = (most - least) @ self._problem.mu
        leads = {name: self.lead(name) for name in (LOGGED, *self.names)}
        told = [name for name, lead in leads.items() if lead.error <= span or name == LOGGED]
        told.sort(key=lambda name: leads[name].error - leads[name].value)
        return {name: leads[name] for name in told} | {name: Lead(np.nan, np.nan) for name in leads if name not in told}

    def feasible(self, entrants: Entrants, without: int | None = None) -> list[str]:
        """Those that may meet the constraints. A miss that is in doubt only costs its price.

        The log comes first or, if it misses one, the nearest policy that does not.
        """
        z = 2 * self._problem.config.gain_z
        names = dict.fromkeys((LOGGED, *[NEAREST] * (NEAREST in self.names), *self.names))
        found = [name for name in names if (self.slack(name, entrants, without, z) >= -TOLERANCE).all()]
        return [name for name in found if not (name == NEAREST and LOGGED in found)]

    def winner(self, entrants: Entrants, without: int | None = None) -> str:
        """The best of those that are `feasible` or, if none is, the nearest."""
        if not (running := self.feasible(entrants, without)):
            return max((LOGGED, *self.names), key=lambda name: self.slack(name, entrants, without).min())
        whole = [name for name in running if name not in entrants.shorter]
        if whole and entrants.shorter and (best := self._standing(whole, entrants, without)) in entrants.whole_steps:
            return best
        return self._standing(running, entrants, without)

    def _standing(self, running: list[str], entrants: Entrants, without: int | None) -> str:
        """The best whose lead can be believed."""
        best = self._best(running, entrants, without)
        if best == running[0] or self._stands(best, running[0], entrants, without):
            return best
        return self._standing([name for name in running if name != best], entrants, without)

    def _stands(self, name: str, first: str, entrants: Entrants, without: int | None) -> bool:
        """Whether its lead over the `first` holds. An unlearned pattern may explain it, or a tail outweigh it.

        Over several steps among states that do not recur, a lead rests on a projection, which its standard error leaves
        out. If it is `in_doubt`, its verdict must show a gain by the whole interval. Any other lead only lacks the
        channels that no test showed, and its verdict may be too noisy, or the log too thin, to speak against it.
        """
        problem = self._problem
        verdict = self.verdict([name] * len(self._parts))
        safe = first in (LOGGED, NEAREST)
        rival = first if safe else LOGGED
        bar = np.subtract(*(problem.welfare.value(self._scores[own].mean(axis=0)) for own in (rival, LOGGED)))
        if safe and verdict.gain.high < bar and not problem.looks_past_cuts:
            return False
        if name == entrants.incumbent:
            return True
        lead = self.lead(name, rival, without).value
        if verdict.unlearned > 0 and lead < verdict.unlearned:
            return False
        if verdict.reweighting and tail_outweighs(problem, lead, verdict.reweighting.weight, self._folds != without):
            return False
        doubted = problem.in_doubt(entrants.fits[name].decisions)
        if verdict.refusal or not (problem.projected and safe):
            return not verdict.refusal or (verdict.thin and not doubted)
        gain = Estimated(*np.array(verdict.gain if without is None else verdict.without[without]) - bar)
        return bool(gain.low > 0) if doubted else likely_gain(lead, gain) > 0

    def _best(self, running: Sequence[str], entrants: Entrants, without: int | None) -> str:
        """A confirmed model that leads the incumbent, or else the log, takes its place. Then the best challenger wins.

        Where scores are projected, effects that are right to first order can still make a poor policy. So a confirmed
        model must there lead the best challenger too.
        """
        problem = self._problem
        incumbent = entrants.incumbent if entrants.incumbent and entrants.incumbent in running else running[0]
        leads = {name: self.lead(name, incumbent, without) for name in entrants.confirmed if name in running}
        if not (bounds := {name: lead.value - lead.error for name, lead in leads.items() if lead.value > self._least}):
            return self._challenger(running, incumbent, without)
        confirmed = max(bounds, key=lambda name: bounds[name])
        if problem.projected:
            challenger = self._challenger(running, incumbent, without)
            return confirmed if self.lead(confirmed, challenger, without).value >= 0 else challenger
        simplest = next(name for name in running if self._ties(name, confirmed, without))
        return self._challenger(running, simplest, without)

    def _challenger(self, running: Sequence[str], incumbent: str, without: int | None) -> str:
        """The `incumbent` stays unless a candidate clearly beats it.

        Then the best lower bound wins, but the simplest candidate does if it is within one standard error of that
        (Breiman et al., 1984).
        """
        least = self._least
        leads = {name: self.lead(name, incumbent, without) for name in running if name != incumbent}
        if not any(lead.value > self._problem.config.gain_z * lead.error + least for lead in leads.values()):
            return incumbent
        bounds = {name: lead.value - lead.error for name, lead in leads.items() if lead.value > least}
        best = max(bounds, key=lambda name: bounds[name])
        simplest = self.names[0] if self.names[0] in bounds else best
        margin = min(self.lead(best, simplest, without).error, leads[best].error)
        return simplest if bounds[simplest] + margin + least >= bounds[best] else best

    def _ties(self, name: str, other: str, without: int | None) -> bool:
        lead = self.lead(name, other, without)
        return name == other or abs(lead.value) + lead.error <= self._least

    def passed_over(self) -> tuple[str, Verdict] | None:
        """The first that clearly leads the log, but whose verdict does not bear that out."""
        for name, lead in self.standings().items():
            leads = lead.value > self._problem.config.gain_z * lead.error + self._least
            if leads and not (verdict := self.verdict([name] * len(self._parts))).gain.low > 0:
                return name, verdict
        return None

    def fold_winners(self) -> list[str]:
        """What each fold is to score: the choice of the other folds (Tsamardinos et al., 2018)."""
        return [self.winner(own, fold) for fold, own in enumerate(self._entrants)]

    def verdict(self, names: Sequence[str]) -> Verdict:
        """On each fold's named candidate."""
        if tuple(names) not in self._verdicts:
            self._verdicts[tuple(names)] = self._verdict(names)
        return self._verdicts[tuple(names)]

    def _verdict(self, names: Sequence[str]) -> Verdict:
        problem = self._problem
        log = problem.recorded.log
        parts = self._recorded_parts
        whole = Part(log, log.scored)
        terms = Terms.of({})
        each = [own.fits.get(name, problem.clone).decisions for name, own in zip(names, self._entrants, strict=True)]
        for fold, (name, own, chosen) in enumerate(zip(names, self._entrants, each, strict=True)):
            if (fold, name) not in self._estimates:
                self._estimates[fold, name] = own.estimate(chosen, parts[fold])
        estimates = [self._estimates[key] for key in enumerate(names)]
        luck = problem.luck(np.array(each))
        compared = {POLICY: joined(estimates, parts)}
        left_out = range(-1, len(self._parts) if problem.projected else 0)
        members = np.array([self._folds != fold for fold in left_out])
        contrasts = beside_log(compared, whole, terms, members, luck, problem.most_unsupported)

        def welfare(outcomes: Outcomes) -> np.ndarray:
            return problem.welfare.value(outcomes.returns)[..., None]

        def slack(outcomes: Outcomes) -> np.ndarray:
            return problem.welfare.slack(outcomes.returns)

        alone, paired = (np.array(contrasts.figure(slack, POLICY, minus))[:, 0] for minus in (None, LOGGED))
        slacks = np.where([limit.at_log for limit in problem.limits], paired, alone).T
        gains = contrasts.figure(welfare, POLICY, LOGGED)
        gain, *without = (gains.at(group, 0) for group in range(len(members)))
        refusal = contrasts.refusals[POLICY][0]
        but_for_chain = dataclasses.replace(compared[POLICY], refusal=None).refusal_on(whole)
        thin = compared[POLICY].thin and refusal == compared[POLICY].refusal and not but_for_chain
        unlearned = contrasts.unlearned(POLICY)[0] @ problem.welfare.gradient(problem.logged)
        return Verdict(gain, slacks, refusal, thin, without, float(unlearned), compared[POLICY].reweighting)
