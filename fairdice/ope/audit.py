"""A policy beside the logged practice, for everyone and for each group, with bootstrap intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.base.files import plain
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.levels import group_name
from fairdice.data.dataset import Dataset
from fairdice.data.replay import dataset_moments
from fairdice.evaluation.replaying import replay
from fairdice.evaluation.scores import value_terms
from fairdice.maths.arrays import one_hot
from fairdice.models.support import LEAST_SUPPORT
from fairdice.ope.fqe import Fqe
from fairdice.ope.imagined import score_imagined
from fairdice.ope.practice import PURPOSE, Practice, with_history, with_memory
from fairdice.ope.unfairness import measure_unfairness
from fairdice.ope.verdicts import few_episodes, offline_score, score_name, unsupported_warnings

_RESAMPLES = 60
_MOST_ROWS, _MOST_SIMULATED_ROWS, _MOST_GROUPS = 100_000, 1_000_000, 60
_SHARES = ("action_rates", "logged_action_rates", "changed")
_BY_GROUP = (*_SHARES, "mean_return", "logged_mean_return", "gain")
_OVERALL = ("value", "value_all_states", "value_within_log", "logged_value_within_log", "score")


def check_scorable(dataset: Dataset) -> None:
    task = dataset.task
    if len(task.observation_shape) > 1:
        raise InputError(f"{PURPOSE} needs flat states, and this task has {task}.")
    if not dataset.complete.any():
        raise InputError(
            f"{PURPOSE} needs next states. If each decision ends its episode, pass --episode_end terminal."
        )


def audit(
    policy: Policy, log: Dataset, scored: np.ndarray, settings: CounterfactualSettings, seed: int
) -> dict[str, Any]:
    """The `offline` scores on the episodes that (E,) `scored` marks. The others only inform the learned environment."""
    check_scorable(log)
    if not log.task.actions.discrete:
        return score_imagined(policy, *_limited(log, scored, _MOST_SIMULATED_ROWS, seed), seed)
    log, chosen = _limited(log, scored, _MOST_ROWS, seed)
    practice = Practice(log, seed)
    figures = _Figures(policy, practice, chosen, seed)
    point, rng = figures(np.ones(len(chosen))), np.random.default_rng([seed, 4])
    resampled = [figures(rng.exponential(size=len(chosen))) for _ in range(_RESAMPLES)]
    counts = figures.members.sum(axis=1)
    ends = {name: _interval(name, point[name], np.array([r[name] for r in resampled]), counts) for name in point}

    def entries(names: tuple[str, ...], group: int) -> dict[str, Any]:
        return {name: point[name][group] for name in names} | {"intervals": {name: ends[name][group] for name in names}}

    groups = [
        {"name": name, "episodes": counts[group], "decisions": figures.members[group] @ figures.data.lengths}
        | entries(_BY_GROUP, group)
        for group, name in enumerate(figures.names)
    ]
    scores = {
        "episodes": len(chosen),
        "gamma": figures.gamma,
        "value_model": figures.fqe.model,
        "score_name": figures.score_name,
        **entries((*_BY_GROUP, *_OVERALL), 0),
        "unsupported_share": figures.unsupported,
        **dict.fromkeys(("cf_metric", "logged_cf_metric", "cf_noise")),
        "actions": log.task.actions.labels,
        "objectives": log.task.objectives,
        "minimised": log.task.minimised,
        "groups": groups,
        "warnings": list(figures.doubts(point, ends)),
    }
    if log.groups is not None:
        _add_unfairness(scores, policy, practice, chosen, settings, seed)
    return plain(scores)


def _add_unfairness(scores: dict[str, Any], *arguments: Any) -> None:
    try:
        found = measure_unfairness(*arguments)
    except InputError as error:
        scores["warnings"].append(f"The CF metric was not estimated. {error}")
        return
    for name, fits in (("cf_metric", found.policy), ("logged_cf_metric", found.logged)):
        half = special.stdtrit(len(fits) - 1, 0.975) * fits.std(ddof=1)
        scores[name], scores["intervals"][name] = fits.mean(), np.clip([fits.mean() - half, fits.mean() + half], 0, 1)
    ends, noise = scores["intervals"]["logged_cf_metric"], abs(found.logged.mean() - found.logged_least)
    ends[:] = np.clip(ends + np.array([-noise, noise]), 0, 1)
    scores["cf_noise"] = found.about["noise"]
    scores["warnings"] += found.warnings


def _limited(log: Dataset, scored: np.ndarray, most: int, seed: int) -> tuple[Dataset, np.ndarray]:
    """A random part of a large log, and the positions in it of the episodes to score."""
    kept, order = np.zeros(log.episodes, bool), np.random.default_rng([seed, 5]).permutation(log.episodes)
    for side in (order[scored[order]], order[~scored[order]]):
        kept[side[np.cumsum(log.lengths[side]) - log.lengths[side] < most]] = True
    return log.select(kept), np.flatnonzero(scored[kept])


def _interval(name: str, point: np.ndarray, resampled: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From the spread of the resamples, with Student's t for each group's size. NaN if any of them diverged."""
    with np.errstate(invalid="ignore", divide="ignore"):
        factor = special.stdtrit(np.minimum(counts, _RESAMPLES) - 1, 0.975) * np.sqrt((counts + 1) / (counts - 1))
        half = (resampled.std(axis=0, ddof=1).T * factor).T
        ends = np.stack([point - half, point + half], axis=-1)
    return np.clip(ends, 0, 1) if name in _SHARES else ends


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


class _Figures:
    """Every figure for every group, as a function of weights on the scored individuals."""

    def __init__(self, policy: Policy, practice: Practice, chosen: np.ndarray, seed: int) -> None:
        self.data = data = practice.raw.select(chosen)
        line, task = practice.raw_line.select(chosen), data.task
        (self.gamma, self._preference), (self.names, members) = value_terms(policy), zip(*_groups(data), strict=True)
        self.members = np.array(members)
        replayed = replay(policy, dataset_moments(data, line), seed, remember=True)
        probabilities = replayed.probabilities
        if probabilities is None:
            probabilities = one_hot(task.actions.encode(replayed.actions, "The policy's action"), task.actions.size)
        x = practice.x[np.isin(practice.line.episode, chosen)]
        self.fqe = Fqe(
            data, line, with_memory(with_history(x, data, line), replayed.memory), probabilities, self.gamma, seed
        )
        advice, logged = probabilities[line.steps], one_hot(data.actions, task.actions.size)
        rare = practice.probabilities(x[line.steps]) * task.actions.size < LEAST_SUPPORT
        self.unsupported = (advice * (rare | ~logged.any(axis=0))).sum(axis=1).mean()
        time = np.arange(len(data)) - np.repeat(data.episode_starts[:-1], data.lengths)
        per_step = {
            "action_rates": advice,
            "logged_action_rates": logged,
            "changed": 1 - (advice * logged).sum(axis=1),
            "logged_mean_return": data.rewards,
            "logged_value_within_log": self.gamma**time * (data.rewards @ self._preference),
        }
        self._sums = {name: np.add.reduceat(v, data.episode_starts[:-1], dtype=float) for name, v in per_step.items()}
        self.score_name = score_name(data)
        # A linear model can run past zero, where Nash welfare ends. No episode's return did, if the least is positive.
        least = self._sums["logged_mean_return"].min(axis=0)
        self._least = np.where((least > 0) & (len(task.counted) > 1), least, -np.inf)

    def __call__(self, weight: np.ndarray) -> dict[str, np.ndarray]:
        values, shares = self.fqe.values(weight, self.members), self.members * weight
        people, decisions = shares.sum(axis=1), shares @ self.data.lengths
        found = {
            name: ((shares @ sums).T / (decisions if name in _SHARES else people)).T
            for name, sums in self._sums.items()
        }
        return found | {
            "mean_return": values.returns,
            "gain": values.returns - found["logged_mean_return"],
            "value": values.first_states @ self._preference,
            "value_all_states": values.all_states @ self._preference,
            "value_within_log": values.within_log @ self._preference,
            "score": offline_score(
                self.score_name,
                np.where(values.returns > 0, values.returns, np.maximum(values.returns, self._least)),
                decisions / people,
                self.data.task,
                self._preference,
            ),
        }

    def doubts(self, point: dict[str, np.ndarray], ends: dict[str, np.ndarray]) -> Iterator[str]:
        yield from few_episodes(self.data.episodes)
        yield from unsupported_warnings(self.unsupported)
        if ((point["mean_return"][0] <= 0) & (self._least > 0)).any():
            yield (
                "The policy leaves the data's support: some estimated return is not positive, as no logged episode's "
                "is. The score counts it as the least logged one."
            )
        if self.fqe.diverged or not all(np.isfinite(ends[name][0]).all() for name in ("value", "mean_return")):
            yield "The estimate of the policy's outcomes diverged, at least on resamples. Those figures are empty."
