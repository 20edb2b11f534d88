"""A run's conclusion in plain words: adopt, do not adopt or cannot tell; who gains; and what that rests on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairdice.base.errors import listing
from fairdice.base.files import Stored
from fairdice.config.evidence import Terms
from fairdice.config.goal import MISSED
from fairdice.config.welfare import MAX_MIN
from fairdice.diagnostics.unsettled import UNSETTLED
from fairdice.evaluation.scores import other_world
from fairdice.reports.evidence import LOGGED, brief, estimate, percent
from fairdice.reports.formatting import number
from fairdice.training.constraints import MET, may_miss

ADOPT = "Adopt"
REJECT = "Do not adopt"
UNKNOWN = "Cannot tell"
_MOST_NAMED = 4
_EVERYONE = "Everyone"


class Change(NamedTuple):
    """Of one outcome in one group, in the log's own units."""

    group: str
    outcome: str
    harm: bool
    logged: float
    difference: np.ndarray
    """With the ends of its interval."""

    @property
    def direction(self) -> int:
        """1 for a clear gain, -1 for a clear loss, else 0."""
        return (int(self.difference[1] > 0) - int(self.difference[2] < 0)) * (-1 if self.harm else 1)

    @property
    def name(self) -> str:
        return self.outcome if self.group == _EVERYONE else f"{self.outcome} for {self.group}"

    def __str__(self) -> str:
        ends = (number(own, 3) for own in (self.logged, self.logged + self.difference[0]))
        return f"{self.name}, from {' to '.join(ends)} ({_signed(self.difference)})"


class Conclusion(NamedTuple):
    verdict: str
    reason: str
    changes: list[Change]
    effects: list[str]
    """Who gains and who loses."""
    grounds: list[str]


def _signed(figures: np.ndarray) -> str:
    value, low, high = (f"{float(f'{own:.2g}'):+g}" for own in figures)
    return f"{value}, between {low} and {high}"


def _unpaired(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    reach = np.hypot(ours[1:] - ours[0], (theirs[1:] - theirs[0])[::-1])
    return ours[0] - theirs[0] + np.append(0, reach * [-1, 1])


def _changes(summary: Stored) -> Iterator[Change]:
    """From the simulator if there is one."""
    offline = summary["offline"] or {}
    for position, name in enumerate(summary["objectives"]):
        sign = -1 if position in summary.get("minimised", offline.get("minimised", ())) else 1
        found = []
        if summary["evaluation"]:
            ours, theirs = (estimate(summary[own], "mean_return", position) for own in ("evaluation", "data"))
            found = [(_EVERYONE, theirs[0], _unpaired(ours, theirs))]
        else:
            for group in offline.get("groups", ()):
                logged = estimate(group, "logged_mean_return", position)[0]
                found.append((group["name"], logged, estimate(group, "gain", position)))
        for group, logged, (value, *ends) in found:
            yield Change(group, name, sign < 0, sign * logged, sign * np.array([value, *ends[::sign]]))


def _named(changes: list[Change]) -> str:
    more = len(changes) - _MOST_NAMED
    return "; ".join(own.name for own in changes[:_MOST_NAMED]) + f"; and {more} more" * (more > 0)


def _effects(changes: list[Change]) -> Iterator[str]:
    """Everyone's first."""
    changes = sorted(changes, key=lambda own: own.group != _EVERYONE)
    told = [own for own in changes if np.isfinite(own.difference).all()]
    for title, direction in (("Better", 1), ("Worse", -1)):
        clear = [own for own in told if own.direction == direction]
        yield from (f"{title}: {own}." for own in clear[:_MOST_NAMED])
        if others := clear[_MOST_NAMED:]:
            yield f"Also {title.lower()}: {_named(others)}."
    if unclear := [own for own in told if not own.direction]:
        yield f"No clear change: {_named(unclear)}."
    if told and (untold := [own for own in changes if not np.isfinite(own.difference).all()]):
        yield f"The log says too little about: {_named(untold)}."


def _terms(summary: Stored) -> Terms:
    terms = Terms.stored(summary["terms"])
    return terms if summary["evaluation"] else terms._replace(criterion="mean", across_welfare=None)


def _worst_off(summary: Stored) -> bool:
    """Whether the welfare is the one outcome of the worst-off group."""
    terms = _terms(summary)
    plain = Terms(terms.gamma, None, 1, MAX_MIN, "mean", fair_across=terms.fair_across)
    return terms == plain and len(summary["counted_objectives"]) == 1


def _measure(summary: Stored) -> str:
    """What the policy is judged by."""
    terms = _terms(summary)
    if len(summary["counted_objectives"]) == 1 and not terms.fair_across:
        return summary["counted_objectives"][0]
    if _worst_off(summary):
        return f"{summary['counted_objectives'][0]} for the worst-off {terms.fair_across}"
    return "Nash welfare" if terms.is_nash else f"the {terms.describe_welfare()}"


def _verdict(summary: Stored, changes: list[Change]) -> tuple[str, str]:
    offline = summary["offline"]
    constraints = summary.get("constraints", ())
    if missed := [own["name"] for own in constraints if own["verdict"] == MISSED]:
        return REJECT, f"The policy misses {listing(missed)}."
    if not (summary["evaluation"] or offline):
        return (
            UNKNOWN,
            "The policy's outcomes were not scored. That needs --holdout, --cross_fit or a simulator (--env_name).",
        )
    if "terms" not in summary:
        return UNKNOWN, "An earlier release scored this run. `fairdice evaluate` scores it again."
    if not summary["evaluation"] and offline["cannot_tell"]:
        return UNKNOWN, offline["cannot_tell"]
    if not summary["evaluation"] and (doubts := [own for own in summary["warnings"] if own.endswith(UNSETTLED)]):
        return UNKNOWN, doubts[0]
    name = _measure(summary)
    if summary["evaluation"]:
        gain = _unpaired(*(estimate(summary[own], "welfare") for own in ("evaluation", "data")))
    else:
        gain = estimate(offline, "welfare_gain")
    if np.isnan(gain).any():
        counted = [own for own in changes if own.outcome in summary["counted_objectives"]]
        told = all(np.isfinite(own.difference).all() and own.direction > 0 for own in counted)
        if counted and told and all(own["verdict"] == MET for own in constraints):
            return ADOPT, f"It beats the logged practice in every outcome, though the change in {name} is undefined."
        return UNKNOWN, f"The change in {name} is undefined here, or the log says too little about a group."
    harm = any(own.harm and own.outcome in summary["counted_objectives"] for own in changes)
    about = f"{name} ({_signed(-gain[[0, 2, 1]] if harm and _worst_off(summary) else gain)})"
    if len(summary["counted_objectives"]) == 1 and not summary["terms"].get("fair_across"):
        about = next(f"{name} ({_signed(own.difference)})" for own in changes if own.outcome == name)
    rivals = () if summary["evaluation"] or constraints else offline["references"].items()
    ahead = [rule for rule, own in rivals if rule != LOGGED and estimate(own, "welfare_lead")[2] < 0]
    if gain[1] > 0:
        if ahead:
            return (
                REJECT,
                f"It beats the logged practice in {about}, but the rule {ahead[0]!r} is clearly better still.",
            )
        if unchecked := [own["name"] for own in constraints if None in own["interval"] or may_miss(own)]:
            return UNKNOWN, f"It beats the logged practice in {about}, but nothing confirms {listing(unchecked)}."
        return ADOPT, f"It beats the logged practice in {about}."
    if any((own["logged"] > own["bound"]) == own["at_most"] and own["logged"] != own["bound"] for own in constraints):
        return UNKNOWN, f"The logged practice breaks the constraints, and keeping them changes {about}."
    if gain[2] < 0:
        return REJECT, f"It is worse than the logged practice in {about}."
    if ahead:
        return REJECT, f"The rule {ahead[0]!r} is clearly better. Beside the logged practice, it may change {about}."
    if summary.get("auto", {}).get("winner") == LOGGED:
        return UNKNOWN, f"Training found nothing better, so it imitates the logged practice, and may change {about}."
    return UNKNOWN, f"It may be better or worse than the logged practice in {about}."


def _grounds(summary: Stored) -> Iterator[str]:
    offline = summary["offline"]
    if evaluation := summary["evaluation"]:
        yield f"It rests on {evaluation['episodes']:,} episodes in the simulator, and holds only where that is right."
    if not offline or "references" not in offline:
        return
    if offline["cf_metric"] is not None:
        shares = (percent(estimate(offline, name)) for name in ("cf_metric", "logged_cf_metric"))
        yield "Another sensitive value would change {} of its decisions, and {} of the log's.".format(*shares)
    if evaluation or offline["cannot_tell"]:
        return
    yield (
        f"It rests on {offline['episodes']:,} episodes that the policy was not trained on, which say as much as about "
        f"{offline['effective_episodes']:,.0f} of its own would. Intervals are 95%."
    )
    gains = [position for position, verdict in enumerate(offline["verdict"]) if verdict == "better"]
    odds = [estimate(offline, "confounding", position)[0] for position in gains]
    erasing = (
        f" Something unrecorded that changes the odds of a decision {np.nanmin(odds):.2f}-fold could erase a gain."
        if np.isfinite(odds).any()
        else ""
    )
    yield f"It assumes that the log records whatever drove both the decisions and the outcomes.{erasing}"
    rules = {name: own for name, own in offline["references"].items() if name != LOGGED and not own["cannot_tell"]}
    constant = len(summary.get("rules", {}).get("rules", ())) == 1
    for name, rule in list(rules.items())[: not (summary.get("constraints") or constant)]:
        if not (lead := estimate(rule, "welfare_lead"))[1] > 0 and np.isfinite(lead[0]):
            standing = "does better" if lead[2] < 0 else "may do as well"
            yield f"The simpler rule {name!r} {standing}: the policy's lead in welfare is {brief(lead)}."


def conclude(summary: Stored) -> Conclusion:
    if reason := other_world(summary["evaluation"], summary["data"]):
        return Conclusion(UNKNOWN, reason, [], [], [])
    changes = list(_changes(summary))
    return Conclusion(*_verdict(summary, changes), changes, list(_effects(changes)), list(_grounds(summary)))
