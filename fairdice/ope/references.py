"""What a policy must beat: the logged practice, and giving everyone the same action."""

from collections.abc import Callable, Mapping

import numpy as np

from fairdice.base.progress import tracked
from fairdice.config.evidence import Terms
from fairdice.diagnostics.tallies import TALLY
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.ope.doubly_robust import DoublyRobust
from fairdice.ope.estimator import Estimate, Target, means_of
from fairdice.ope.log import Part
from fairdice.ope.overlap import propensity_refusal
from fairdice.ope.uncertainty import LOGGED, MOST_UNSUPPORTED, Contrasts

_TRIED_RULES = 64
_KEPT_RULES = 5


def logged_practice(part: Part, terms: Terms) -> Estimate:
    """As observed. Only the steps after a person was lost need estimating."""
    data = part.data
    if data.lost.any() and data.task.actions.discrete:
        target = Target.choosing(data.actions, part)._replace(as_logged=True)
        return DoublyRobust(endless=False).fit(target, part, terms)
    discounted = terms.gamma**data.times * (data.rewards @ objective_weights(terms, data.task))
    outcomes = Outcomes(data.returns(), data.whole_lengths, data.sums(discounted[:, None])[:, 0])
    return Estimate(means_of(outcomes), "none")


def constant_rules(part: Part, terms: Terms, merit: Callable[[Estimate], np.ndarray]) -> dict[str, Estimate]:
    """The best few by the entries of `merit` in turn, first those that the log supports.

    Only actions that are always allowed are tried.
    """
    data = part.data
    raw = part.log.raw
    counts = np.bincount(data.actions, minlength=data.task.actions.size)
    if raw.task.allowed_columns:
        counts *= (raw.observations[:, -len(counts) :] > 0).all(axis=0)
    ranked = []
    tried = np.argsort(-counts, kind="stable")[: min(_TRIED_RULES, np.count_nonzero(counts))]
    for action in tracked("constant rules", tried.tolist()):
        estimate = DoublyRobust(endless=False).fit(Target.choosing(np.full(len(data), action), part), part, terms)
        unsupported = bool(estimate.refusal_on(part)) or estimate.unsupported > MOST_UNSUPPORTED
        ranked.append(((unsupported, *-np.nan_to_num(merit(estimate), nan=-np.inf)), action, estimate))
        ranked = sorted(ranked, key=lambda entry: entry[0])[:_KEPT_RULES]
    return {f"always {data.task.actions.labels[action]}": estimate for _, action, estimate in ranked}


def beside_log(
    estimates: Mapping[str, Estimate],
    part: Part,
    terms: Terms,
    members: np.ndarray | None = None,
    instability: float = 0,
    most_unsupported: float = MOST_UNSUPPORTED,
) -> Contrasts:
    """The `estimates` and the logged practice, side by side. Unless (G, E) `members` are given, for everyone.

    If the log contradicts its own propensities, or its state keeps a tally, only the logged practice can be told.
    """
    if refusal := TALLY if part.log.keeps_tally else propensity_refusal(part.log):
        estimates = {name: own.refused(refusal) for name, own in estimates.items()}
    members = np.ones((1, part.data.episodes), bool) if members is None else members
    compared = {LOGGED: logged_practice(part, terms), **estimates}
    return Contrasts(compared, part, members, terms, instability, most_unsupported)
