"""Rules for a policy, with how far they can be trusted."""

import collections
from typing import NamedTuple, TypedDict

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.config.evidence import JudgingSettings, Terms
from fairdice.config.fields import pick
from fairdice.data.dataset import Dataset
from fairdice.explaining.surrogate import Mimic, Rules
from fairdice.models.decision_trees import columns_of
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.wording import Readable
from fairdice.ope.estimator import Target, find_estimator
from fairdice.ope.log import Log, Part
from fairdice.ope.references import beside_log
from fairdice.ope.uncertainty import POLICY
from fairdice.ope.unseen import unseen_episodes

MOST_RULES = 8
_FOLDS = 5
_RANKING_LEAVES = 64
_LEAST_IMPORTANCE = 0.005
_RULES = "rules"


class Mimicked(Readable):
    """A summary's `rules`."""

    agreement: float
    """The share of held-out rows where the rules give the policy's likeliest action."""
    exact: bool
    """Whether they are the policy."""
    if_allowed: bool
    """Whether an action may be forbidden, so that an allowed one is drawn in its place."""


class Column(TypedDict):
    name: str
    importance: float
    """Its share of what a larger tree explains of the decisions."""
    folds: float
    """The share of the folds whose own rules ask about it."""


class Cost(TypedDict):
    """The policy's mean returns less the rules', on the log. A harm's sign is flipped."""

    objectives: list[str]
    difference: list[float | None]
    intervals: list[list[float | None]]
    cannot_tell: str | None


class Explanation(Mimicked):
    """What `fairdice.explain` returns."""

    cost: Cost
    columns: list[Column]
    stability: float
    """The share of held-out rows on which rules from one fold alone decide as these do."""
    warnings: list[str]


class _Fitted(NamedTuple):
    mimic: Mimic
    rules: Rules
    held: np.ndarray  # (N,)

    def described(self) -> Mimicked:
        mimic = self.mimic
        agreement = mimic.agree(mimic.following(self.rules), mimic.decisions)[self.held].mean()
        return Mimicked(
            **mimic.in_words(self.rules), agreement=float(agreement), exact=False, if_allowed=mimic.allowed is not None
        )


def _fit(policy: Policy, dataset: Dataset, most: int, seed: int) -> _Fitted:
    mimic = Mimic(policy, dataset, seed)
    rows = np.arange(len(mimic.persons))
    held = fold_positions(mimic.persons if np.ptp(mimic.persons) else rows, seed) < HELD_SHARE
    return _Fitted(mimic, mimic.fit(~held | held.all(), most), held)


def mimicked(policy: Policy, dataset: Dataset, seed: int) -> Mimicked:
    return _fit(policy, dataset, MOST_RULES, seed).described()


def explain_policy(policy: Policy, dataset: Dataset, most: int, seed: int) -> Explanation:
    fitted = _fit(policy, dataset, most, seed)
    mimic, rules, held = fitted
    fold = (fold_positions(mimic.persons, seed + 1) * _FOLDS).astype(int)
    others = [mimic.fit(fold == number, most) for number in np.unique(fold)]
    stability = np.mean([mimic.agree(mimic.following(own), mimic.following(rules))[held] for own in others])
    scored, warnings = unseen_episodes(dataset, policy.seen)
    found = Explanation(
        **fitted.described(),
        cost=_cost(policy, mimic.as_policy(rules), Log(dataset, scored, seed)),
        columns=_columns(mimic, others),
        stability=float(stability),
        warnings=[*dataset.warnings, *warnings],
    )
    return plain(found)


def _columns(mimic: Mimic, folds: list[Rules]) -> list[Column]:
    importance: dict[str, float] = collections.defaultdict(float)
    explained = mimic.regression(np.ones(len(mimic.persons), bool), _RANKING_LEAVES).explained
    shares = explained / (explained.sum() or 1)
    for entry, share in zip(mimic.entries, shares, strict=True):
        importance[entry.column] += share
    asked = [{mimic.entries[entry].column for entry in columns_of(rules.tree)} for rules in folds]
    return [
        Column(name=name, importance=share, folds=float(np.mean([name in own for own in asked])))
        for name, share in sorted(importance.items(), key=lambda pair: -pair[1])
        if share >= _LEAST_IMPORTANCE
    ]


def _cost(policy: Policy, rules: Policy, log: Log) -> Cost:
    part = Part(log, log.scored)
    terms = Terms.of(policy.config)
    method = find_estimator(pick(JudgingSettings, policy.config).estimator, part.log.data)[1]
    estimates = {
        name: method.fit(Target.of(own, part), part, terms) for name, own in ((POLICY, policy), (_RULES, rules))
    }
    contrasts = beside_log(estimates, part, terms)
    value, low, high = np.array(contrasts.figure(lambda outcomes: outcomes.returns, POLICY, _RULES))[:, 0]
    return Cost(
        objectives=list(policy.task.objectives),
        difference=value.tolist(),
        intervals=np.column_stack([low, high]).tolist(),
        cannot_tell=contrasts.refusals[POLICY][0] or contrasts.refusals[_RULES][0],
    )
