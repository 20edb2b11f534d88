"""Choosing among candidates by their scores on held-out episodes, and what that choice really gains."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.config.evidence import Terms
from fairdice.evaluation.measures import Outcomes
from fairdice.learners.auto.compare.problem import Fitted, Problem
from fairdice.maths.intervals import by_unit, standard_error
from fairdice.ope.doubly_robust import DoublyRobust
from fairdice.ope.estimator import Target, joined
from fairdice.ope.log import Part
from fairdice.ope.overlap import propensity_refusal
from fairdice.ope.references import logged_practice
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED, MOST_UNSUPPORTED, POLICY, Contrasts, instability

_NEGLIGIBLE = 1e-6  # of the weighted returns


class Entrants(NamedTuple):
    """The candidates from some episodes."""

    fits: Mapping[str, Fitted]
    """By name, the simplest first."""
    scores: Callable[[np.ndarray | None, Part], np.ndarray]
    """From a policy's (R, A) probabilities, or None for the log, to other episodes' (E, K + 1) doubly robust scores.

    They are for the discounted returns, and then the discounted length.
    """
    incumbent: str | None = None
    """One that those episodes support already."""


class Lead(NamedTuple):
    """In welfare."""

    value: float
    error: float


class Judge:
    """It holds each candidate's score for each episode, from its fit without that episode's fold."""

    def __init__(self, problem: Problem, folds: np.ndarray, entrants: Sequence[Entrants]) -> None:
        """(E,) `folds` are those of the problem's `log`, and there are `entrants` without each."""
        self._problem = problem
        self._folds = folds
        self._entrants = entrants
        self._parts = [Part(problem.log, np.flatnonzero(folds == number)) for number in range(len(entrants))]
        self.names = [name for name in entrants[0].fits if all(name in own.fits for own in entrants)]
        scores = {name: self._held_out_scores(name) for name in (LOGGED, *self.names)}
        scale = problem.store.mean_length / scores[LOGGED][:, -1].mean()  # welfare takes undiscounted returns
        self._scores = {name: scale * own[:, :-1] for name, own in scores.items()}

    def _held_out_scores(self, name: str) -> np.ndarray:
        found = np.empty((len(self._folds), len(self._problem.logged) + 1))
        for own, part in zip(self._entrants, self._parts, strict=True):
            found[part.episodes] = own.scores(None if name == LOGGED else own.fits[name].probabilities, part)
        return found

    def returns(self, name: str) -> np.ndarray:
        """(K,) on held-out episodes."""
        return self._scores[name].mean(axis=0)

    def lead(self, name: str, over: str = LOGGED, without: int | None = None) -> Lead:
        """Paired over the episodes, `without` one fold's."""
        used = self._folds != without
        welfare = self._problem.welfare
        ours, theirs = (self._scores[own][used] for own in (name, over))
        # Near the optimum welfare is flat, so the question is whether the policy moves the right way at all.
        along = (ours - theirs) @ welfare.gradient((ours + theirs).mean(axis=0) / 2)
        units = np.unique(self._problem.log.data.units[used], return_inverse=True)[1]
        value = welfare.value(ours.mean(axis=0)) - welfare.value(theirs.mean(axis=0))
        return Lead(float(value), float(standard_error(by_unit(along[:, None], units))[0]))

    def winner(self, incumbent: str | None, without: int | None = None) -> str:
        """The `incumbent`, or else the log, stays unless a candidate clearly beats it.

        Then the best lower bound wins, but the simplest candidate does if it is within one standard error of that
        (Breiman et al., 1984).
        """
        problem = self._problem
        incumbent = incumbent or LOGGED
        leads = {name: self.lead(name, incumbent, without) for name in (LOGGED, *self.names) if name != incumbent}
        least = _NEGLIGIBLE * np.abs(problem.logged) @ problem.mu
        if not any(lead.value > problem.config.gain_z * lead.error + least for lead in leads.values()):
            return incumbent
        bounds = {name: lead.value - lead.error for name, lead in leads.items() if lead.value > least}
        best = max(bounds, key=lambda name: bounds[name])
        simplest = self.names[0] if self.names[0] in bounds else best
        margin = min(self.lead(best, simplest, without).error, leads[best].error)
        return simplest if bounds[simplest] + margin + least >= bounds[best] else best

    def fold_winners(self) -> list[str]:
        """What each fold is to score: the choice of the other folds (Tsamardinos et al., 2018)."""
        return [self.winner(own.incumbent, fold) for fold, own in enumerate(self._entrants)]

    def gain(self, names: Sequence[str]) -> tuple[Estimated, str | None]:
        """Of each fold's named candidate, in the welfare of undiscounted returns; and any reason not to tell."""
        problem = self._problem
        log = problem.log
        whole = Part(log, log.scored)
        terms = Terms.of({})
        each = [
            problem.chances if name == LOGGED else own.fits[name].probabilities
            for name, own in zip(names, self._entrants, strict=True)
        ]
        estimates = [
            DoublyRobust(endless=False).fit(Target(probabilities[part.places]), part, terms)
            for probabilities, part in zip(each, self._parts, strict=True)
        ]
        own = joined(estimates, self._parts)
        if refusal := propensity_refusal(log):
            own = own.refused(refusal)
        both = {POLICY: own, LOGGED: logged_practice(whole, terms)}
        everyone = np.ones((1, whole.data.episodes), bool)
        luck = instability(np.array(each)[:, log.line.steps], log.action_shares)
        # A finite model takes only logged actions. That a fold lacks some widens the interval, and no more.
        contrasts = Contrasts(both, whole, everyone, terms, luck, 1 if problem.finite else MOST_UNSUPPORTED)

        def welfare(outcomes: Outcomes) -> np.ndarray:
            return problem.welfare.value(outcomes.returns)[..., None]

        return contrasts.figure(welfare, POLICY, LOGGED).at(0, 0), contrasts.refusals[POLICY][0]
