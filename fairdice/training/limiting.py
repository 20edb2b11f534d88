"""Holding a counterfactually fair policy to `--max_unfairness`, and its curve of value against unfairness."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

import jax
import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.files import Stored, plain
from fairdice.config.counterfactual import DEFAULT_UNFAIRNESS, CounterfactualSettings
from fairdice.config.evidence import Terms
from fairdice.config.run import Config
from fairdice.counterfactual.means import BLIND, NUMBERS, TRAINED, UNAWARE, MeanCounterfactuals
from fairdice.evaluation.measures import objective_weights
from fairdice.learners.protocol import Result
from fairdice.maths.arrays import Array
from fairdice.training.preparation import Prepared

_SEARCHES = 5
_CLOSE = 0.04  # of the limit
_SPARE = 0.01
"""What the default allows beyond the numbers' sampling error, where that alone nearly fills it."""
_CURVE = (BLIND, NUMBERS, 1.25, 1.5, TRAINED, 2.25, 2.5, UNAWARE)


class Limit(TypedDict):
    """A summary's `unfairness_limit`."""

    limit: float
    estimate: float | None
    """Of the CF metric, on the training data."""
    leeway: float
    """As `counterfactual/means.py` defines it."""


class CurvePoint(TypedDict):
    """An entry of a summary's `unfairness_curve`."""

    leeway: float
    cf_metric: float
    value: float | None
    interval: list[float | None]


class Limited(NamedTuple):
    policy: Policy
    limit: Limit | None
    warnings: list[str]

    def told_in(self, result: Result) -> Result:
        """The learner's own estimates are of the policy as it was trained."""
        if self.limit is None:
            return result
        moved = self.limit["leeway"] != TRAINED
        stale = "The learner's own estimates, such as its gain, are of the policy before its unfairness was limited."
        return dataclasses.replace(
            result,
            summary={**result.summary, "unfairness_limit": self.limit},
            warnings=(*result.warnings, *self.warnings, *[stale] * (moved and "auto" in result.summary)),
            slack=None if moved else result.slack,
        )


def with_leeway(policy: Policy, leeway: float) -> Policy:
    def is_model(part: Array) -> bool:
        return isinstance(part, MeanCounterfactuals)

    actor = jax.tree.map(
        lambda part: part.with_leeway(leeway) if is_model(part) else part, policy.actor, is_leaf=is_model
    )
    return Policy(actor, policy.task, policy.config, policy.seen, policy.extent)


def _limit(settings: CounterfactualSettings) -> float:
    return DEFAULT_UNFAIRNESS if settings.max_unfairness is None else settings.max_unfairness


def within_limit(policy: Policy, prepared: Prepared, settings: CounterfactualSettings) -> Limited:
    """With the most leeway that keeps to the limit. Held-out individuals have no say, so they can check it."""
    design = prepared.preprocessing.design if prepared.preprocessing else None
    asked = settings.max_unfairness
    if design is None or (asked is None and not design.has_ties):
        return Limited(policy, None, [])
    limit = _limit(settings)
    if not policy.task.actions.discrete:
        return Limited(with_leeway(policy, NUMBERS), Limit(limit=limit, estimate=None, leeway=NUMBERS), [])
    from fairdice.ope.audit import Audit

    allowed = None if prepared.store.allowed is None else np.asarray(prepared.store.allowed)
    origin = np.array(prepared.task.origin or np.zeros(prepared.task.observation_shape))
    audit = Audit(design, allowed, origin, prepared.data_seed)

    @functools.cache
    def metrics(leeway: float) -> np.ndarray:
        return audit.roughly(with_leeway(policy, leeway))

    def estimate(leeway: float) -> float:
        return float(metrics(leeway).mean())

    def cautious(leeway: float) -> float:
        """With a standard error to spare."""
        return estimate(leeway) + float(metrics(leeway).std(ddof=1))

    def value(leeway: float) -> float:
        terms = Terms.of(policy.config)
        return audit.returns(with_leeway(policy, leeway), terms.gamma) @ objective_weights(terms, policy.task)

    if asked is None:
        enough = limit if cautious(TRAINED) <= limit else max(limit, cautious(NUMBERS) + _SPARE)
        leeway = most_leeway(cautious, enough, (NUMBERS, TRAINED))
    else:
        leeway = most_leeway(cautious, limit, (NUMBERS, TRAINED, UNAWARE))
    # The learner did its best for its own inputs, so going past those must be seen to pay.
    if leeway > TRAINED and cautious(TRAINED) <= limit:
        leeway = max((TRAINED, leeway), key=value)
    # Hiding the numbers costs much, so it is not done just for caution.
    if asked is not None and estimate(leeway) > limit:
        leeway = _bisected(estimate, limit)
    found = Limit(limit=limit, estimate=estimate(leeway), leeway=leeway)
    return Limited(with_leeway(policy, leeway), found, _warnings(limit, estimate(leeway), leeway, asked is not None))


def _bisected(unfairness: Callable[[float], float], limit: float) -> float:
    """Below `NUMBERS`, unfairness stays level until decisions begin to be alike, so no line predicts it."""
    leeway = BLIND
    for step in (NUMBERS - BLIND) / 2.0 ** np.arange(1, _SEARCHES + 1):
        if unfairness(leeway + step) <= limit:
            leeway += float(step)
    return leeway


def most_leeway(unfairness: Callable[[float], float], limit: float, stops: Sequence[float]) -> float:
    """By false position, after the last of the rising `stops` that keeps to the limit. The first, if none does."""
    within = next((place for place in reversed(range(len(stops))) if unfairness(stops[place]) <= limit), None)
    if within is None or within == len(stops) - 1:
        return stops[within or 0]
    low = stops[within]
    high = stops[within + 1]
    for _ in range(_SEARCHES):
        if unfairness(low) >= (1 - _CLOSE) * limit:
            break
        share = (limit - unfairness(low)) / (unfairness(high) - unfairness(low))
        middle = low + (high - low) * float(np.clip(share, 0.1, 0.9))
        if unfairness(middle) <= limit:
            low = middle
        else:
            high = middle
    return low


def _warnings(limit: float, estimate: float, leeway: float, asked: bool) -> list[str]:
    if estimate > limit and asked:
        return [f"The policy misses --max_unfairness {limit:g}: even told nothing of the state, it has {estimate:.1%}."]
    if estimate > limit:
        return [
            f"The policy's CF metric is about {estimate:.1%}, above the default of {limit:.0%}, because the log has "
            f"too few individuals to model each level closely. --max_unfairness {limit:g} enforces it, at a cost."
        ]
    if leeway < NUMBERS:
        return [
            f"To keep to --max_unfairness {limit:g}, the policy is told {leeway:.0%} of how a person differs from "
            "the average, which may cost much value. A larger log, or a higher limit, would allow more."
        ]
    if leeway < TRAINED:
        return [
            f"To keep to --max_unfairness {limit:g}, the policy is told only part of what the discrete columns show, "
            "or none of it, which may cost much value. A larger log, or a higher limit, would allow more."
        ]
    return []


def refuted_limit(offline: Stored | None, prepared: Prepared, settings: CounterfactualSettings) -> list[str]:
    """A warning, if held-out individuals show that a policy which should be fair is above its limit, or the default."""
    if prepared.preprocessing is None or offline is None or offline["cf_metric"] is None:
        return []
    limit = _limit(settings)
    least = offline["intervals"]["cf_metric"][0]
    if least is None or least <= limit:
        return []
    return [
        f"The held-out audit puts the policy's CF metric at {offline['cf_metric']:.1%}, and at least {least:.1%}, "
        f"which is above {limit:.1%}. A larger log would help, or a low --max_unfairness, at a cost in value."
    ]


def unfairness_curve(policies: Sequence[Policy], prepared: Prepared, config: Config) -> list[CurvePoint]:
    """The scored policies at each leeway, judged as they are themselves."""
    from fairdice.ope.evidence import policy_value
    from fairdice.ope.unfairness import audit_of

    if prepared.preprocessing is None or prepared.preprocessing.design is None:
        return []
    audit = audit_of(prepared.scoring, config.fairness.for_scoring())
    terms = Terms.of(config.flat())
    points = []
    for leeway in _CURVE:
        if NUMBERS < leeway <= TRAINED and not prepared.preprocessing.design.has_ties:
            continue
        moved = [with_leeway(policy, leeway) for policy in policies]
        value, *ends = plain(policy_value(prepared.scoring, moved, terms, config.evidence.estimator, prepared.folds))
        metric = float(audit.roughly(moved[0]).mean())
        points.append(CurvePoint(leeway=leeway, cf_metric=metric, value=value, interval=ends))
    return points
