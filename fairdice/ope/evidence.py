"""A policy beside the logged practice and the constant rules, for everyone and for each group. See docs/evidence.md."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.evidence import Terms
from fairdice.counterfactual.levels import group_name
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.diagnostics.order import order_warnings
from fairdice.evaluation.measures import (
    MEASURES,
    Measure,
    Outcomes,
    nsw_of_mean,
    on_declared_scale,
    weighted_return,
    welfare,
)
from fairdice.ope.estimator import Estimate, Target, check_scorable, find_estimator, joined
from fairdice.ope.log import Log, Part, scored_parts
from fairdice.ope.overlap import leaves_support
from fairdice.ope.rates import advice_of, decision_rates
from fairdice.ope.references import beside_log, constant_rules
from fairdice.ope.results import CANNOT_TELL, Estimated, Evidence, GroupEvidence
from fairdice.ope.sensitivity import erasing_odds
from fairdice.ope.uncertainty import LOGGED, POLICY, UNLEARNED, Contrasts, Figure, Statistic, instability
from fairdice.ope.unfairness import unfairness_scores

_MOST_GROUPS = 60
_FEWEST_EPISODES = 30
_TOLERATED_UNSUPPORTED = 0.02
_TOLERATED_UNSHOWN = 0.5


def check_evidence(dataset: Dataset, terms: Terms, estimator: str) -> None:
    """Refuse, before any long work, what could not be scored."""
    check_scorable(dataset.task)
    terms.check(dataset.task.counted_names)
    find_estimator(estimator, dataset)


def gather_evidence(
    log: Log,
    policies: Sequence[Policy],
    terms: Terms,
    estimator: str,
    fairness: CounterfactualSettings,
    folds: np.ndarray | None = None,
) -> Evidence:
    """With no policy, it is about the log's rule.

    With several, each scores its own of the (E,) `folds` of the dataset.
    """
    task = log.data.task
    whole = Part(log, log.scored)
    parts = [whole] if folds is None else scored_parts(log, folds)
    targets = [Target.of(policy, part) for policy, part in zip(policies, parts, strict=False)]
    if log.choices is not None:
        targets = [Target.choosing(log.choices, whole) if task.actions.discrete else Target()]
    estimator, method = find_estimator(estimator, log.data)
    own = joined([method.fit(target, part, terms) for target, part in zip(targets, parts, strict=True)], parts)
    estimates = {POLICY: own}
    score_name, score = _score(log.data)
    if task.actions.discrete:
        estimates |= constant_rules(whole, terms, functools.partial(_merit, whole.data, terms, score))
    names, members = zip(*_groups(whole.data), strict=True)
    contrasts = beside_log(estimates, whole, terms, np.array(members), _instability(policies, whole))
    statistics = {name: _statistic(measure, terms, log) for name, measure in (MEASURES | {"score": score}).items()}
    if task.compared_groups:
        statistics["welfare"] = _across_groups(contrasts, names, terms, task)
        statistics["group_nsw"] = _across_groups(contrasts, names, Terms.of({}), task)

    groups = _policy_entries(contrasts, statistics, names)
    for group, member in zip(groups, members, strict=True):
        group.counts = {"episodes": member.sum(), "decisions": member @ whole.data.lengths}
    advice = advice_of(targets, parts, whole) if task.actions.discrete else None
    if advice is not None:
        for name, figure in decision_rates(advice, whole, np.array(members)).items():
            _put(groups, name, figure, scalar=name == "changed")
    evidence = Evidence(
        groups=groups,
        references={
            name: _reference(contrasts, statistics, names, name) for name in contrasts.refusals if name != POLICY
        },
        figures={
            "value": contrasts.figure(lambda found: np.expand_dims(found.endless, -1), POLICY).at(0, 0),
            "value_all_states": contrasts.figure(lambda found: np.expand_dims(found.endless_all_states, -1), POLICY).at(
                0, 0
            ),
            "confounding": _confounding(groups[0], own),
        },
        task=task,
        terms=terms,
        estimator=estimator,
        value_model=own.model,
        score_name=score_name,
        cross_fit=None if folds is None else len(policies),
        clusters=None if whole.data.clusters is None else whole.data.units.max() + 1,
        longest=whole.data.lengths.max(),
        ended=bool(whole.data.terminated.all()),
        unsupported_share=own.unsupported,
        details=own.details,
        warnings=list(_warnings(groups[0], own, contrasts, log)),
    )
    if log.data.groups is not None:
        unfairness = unfairness_scores(policies, advice, whole, fairness)
        evidence.figures |= unfairness.figures
        evidence.cf_noise = unfairness.noise
        evidence.cf_columns = unfairness.columns
        evidence.warnings += unfairness.warnings
    return evidence


def policy_value(
    log: Log, policies: Sequence[Policy], terms: Terms, estimator: str, folds: np.ndarray | None = None
) -> Estimated:
    """Only the evidence's `value_within_log`."""
    whole = Part(log, log.scored)
    parts = scored_parts(log, folds)
    method = find_estimator(estimator, log.data)[1]
    fits = [method.fit(Target.of(policy, part), part, terms) for policy, part in zip(policies, parts, strict=True)]
    contrasts = beside_log({POLICY: joined(fits, parts)}, whole, terms, None, _instability(policies, whole))
    return contrasts.figure(_statistic(MEASURES["value_within_log"], terms, log), POLICY).at(0, 0)


def _score(data: Dataset) -> tuple[str, Measure]:
    """One rule for every learner on this log, so that their scores can be ranked together."""
    positive = (on_declared_scale(data.returns().mean(axis=0), data.lengths.mean(), data.task) > 0).all()
    if positive and len(data.task.counted) > 1:
        return "NSW of mean returns", nsw_of_mean
    return "weighted mean return", weighted_return


def _merit(data: Dataset, terms: Terms, score: Measure, estimate: Estimate) -> np.ndarray:
    """(2,) its welfare, by which a conclusion compares it, and its `score`, for where that is undefined."""
    task = data.task
    everyone = np.ones((1, data.episodes), bool)
    overall = Outcomes.of(estimate.means(1.0 * everyone, everyone)[0, 0])
    compared = overall
    if (column := task.compared_groups) and data.groups is not None:
        members = data.groups[:, task.measuring.across] == np.arange(len(column.values))[:, None]
        compared = Outcomes.of(estimate.means(1.0 * everyone, members)[0])
    return np.array([welfare(compared, terms, task), score(overall, terms, task)])


def _statistic(measure: Measure, terms: Terms, log: Log) -> Statistic:
    return lambda outcomes: measure(outcomes, terms, log.data.task)[..., None]


def _across_groups(contrasts: Contrasts, names: Sequence[str], terms: Terms, task: Task) -> Statistic:
    """The welfare of the groups' returns. It is everyone's figure, and needs the policy's own for every group."""
    column = task.compared_groups
    assert column is not None
    wanted = [f"{column.name}={value}" for value in column.values]
    rows = [names.index(name) for name in wanted if name in names]
    told = len(rows) == len(wanted) and not any(contrasts.refusals[POLICY][row] for row in rows)

    def statistic(outcomes: Outcomes) -> np.ndarray:
        found = np.full((*outcomes.returns.shape[:-1], 1), np.nan)
        if told:
            found[..., 0, 0] = welfare(Outcomes.of(outcomes.stacked()[..., rows, :]), terms, task)
        return found

    return statistic


def _returns(outcomes: Outcomes) -> np.ndarray:
    return outcomes.returns


def _groups(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Everyone, each value of each sensitive column, and their combinations."""
    yield "Everyone", np.ones(data.episodes, bool)
    if data.groups is None:
        return
    for column, codes in zip(data.task.sensitive, data.groups.T, strict=True):
        if len(present := np.unique(codes)) <= _MOST_GROUPS:
            yield from ((f"{column.name}={column.values[code]}", codes == code) for code in present)
    if data.groups.shape[1] > 1 and len(present := np.unique(data.groups, axis=0)) <= _MOST_GROUPS:
        yield from ((group_name(data.task, group), (data.groups == group).all(axis=1)) for group in present)


def _instability(policies: Sequence[Policy], whole: Part) -> float:
    if len(policies) < 2:
        return 0.0
    if not whole.data.task.actions.discrete:
        return 1.0  # its bound
    each = np.array([Target.of(policy, whole).probabilities[whole.line.steps] for policy in policies])  # type: ignore[index]
    return instability(each, whole.log.action_shares[whole.rows])


def _put(entries: Sequence[GroupEvidence], name: str, figure: Figure, scalar: bool = True) -> None:
    for group, entry in enumerate(entries):
        entry.figures[name] = figure.at(group, 0 if scalar else slice(None))


def _entries(
    contrasts: Contrasts, statistics: Mapping[str, Statistic], names: Sequence[str], of: str
) -> list[GroupEvidence]:
    """For each group, what the policy and every reference have."""
    entries = [
        GroupEvidence(name, reason, episodes)
        for name, reason, episodes in zip(names, contrasts.refusals[of], contrasts.overlap[of].episodes, strict=True)
    ]
    _put(entries, "mean_return", _where_it_varies(contrasts, contrasts.figure(_returns, of)), scalar=False)
    _put(entries, "gain", _where_it_varies(contrasts, contrasts.figure(_returns, of, LOGGED)), scalar=False)
    for name, statistic in statistics.items():
        _put(entries, name, contrasts.figure(statistic, of))
        _put(entries, f"{name}_gain", contrasts.figure(statistic, of, LOGGED))
    return entries


def _where_it_varies(contrasts: Contrasts, returns: Figure) -> Figure:
    """An outcome that never varies may just be rare. The log sets no bound on it."""
    least, most = Outcomes.of(contrasts.range).returns
    return Figure(*(np.where(least < most, part, np.nan) for part in returns))


def _policy_entries(
    contrasts: Contrasts, statistics: Mapping[str, Statistic], names: Sequence[str]
) -> list[GroupEvidence]:
    entries = _entries(contrasts, statistics, names, POLICY)
    _put(entries, "logged_mean_return", contrasts.figure(_returns, LOGGED), scalar=False)
    for name, statistic in statistics.items():
        _put(entries, f"logged_{name}", contrasts.figure(statistic, LOGGED))
    return entries


def _reference(
    contrasts: Contrasts, statistics: Mapping[str, Statistic], names: Sequence[str], of: str
) -> list[GroupEvidence]:
    """`lead` is how far the policy is ahead of it."""
    entries = _entries(contrasts, statistics, names, of)
    _put(entries, "lead", _where_it_varies(contrasts, contrasts.figure(_returns, POLICY, of)), scalar=False)
    for name, statistic in statistics.items():
        _put(entries, f"{name}_lead", contrasts.figure(statistic, POLICY, of))
    return entries


def _confounding(everyone: GroupEvidence, estimate: Estimate) -> Estimated:
    """The odds ratio that would erase each gain, and those for the nearer and the farther end of its interval."""
    gain, *ends = np.array(everyone.figures["gain"])
    sign = np.sign(gain)
    gains = np.column_stack([gain, *(sign * np.sort(np.maximum(sign * np.array(ends), 0), axis=0))])
    if estimate.reweighting is None:
        return Estimated(*(gains * np.nan).T)
    return Estimated(*erasing_odds(estimate.reweighting, gains, everyone.counts["episodes"]).T)


def _warnings(everyone: GroupEvidence, estimate: Estimate, contrasts: Contrasts, log: Log) -> Iterator[str]:
    if everyone.cannot_tell:
        yield f"Cannot tell how good the policy is. {everyone.cannot_tell}"
        return
    if (count := everyone.effective_episodes) < _FEWEST_EPISODES - 0.5:
        yield f"Only {count:.0f} episodes really count toward the estimate, so even the intervals are rough."
    if estimate.unsupported > _TOLERATED_UNSUPPORTED:
        yield f"{leaves_support(estimate.unsupported)} Their effect is a guess."
    elif (unshown := contrasts.overlap[POLICY].unsupported[0]) > _TOLERATED_UNSHOWN:
        yield (
            f"The policy leaves the data's support about {unshown:.1f} times in an episode. The intervals take such a "
            "decision to matter no more than a typical one."
        )
    _, low, high = np.array(everyone.figures["gain"])
    mostly_bias = 2 * np.abs(contrasts.confounded(POLICY)[0]) > high - low
    for name in itertools.compress(log.data.task.objectives, mostly_bias):
        yield (
            f"A person's decisions go with their {name!r} at other steps, both earlier and later. Something lasting "
            "that the models do not find in the state may drive both. The intervals are widened for it."
        )
    for name in itertools.compress(log.data.task.objectives, contrasts.among_clusters(POLICY)):
        yield (
            f"People's decisions go with the {name!r} of others in their cluster. Those clusters are too many or too "
            "small to adjust for, and may drive both. The intervals are widened for it."
        )
    unlearned = contrasts.unlearned(POLICY)[0] != 0
    yield from (UNLEARNED.format(repr(name)) for name in itertools.compress(log.data.task.objectives, unlearned))
    for name, verdict in zip(log.data.task.objectives, everyone.verdict, strict=True):
        if verdict == CANNOT_TELL:
            yield f"Cannot tell the effect on {name!r}, which never varies in this log."
    yield from estimate.warnings
    yield from order_warnings(log.raw)
