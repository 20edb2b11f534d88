"""Scores of a set of episodes, with 95% intervals. The same figures describe a policy and the log that it came from."""

from typing import Any

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.config.learners import RandomConfig
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.maths.intervals import interval_of_means, mean_interval
from fairdice.maths.welfare import jain_index, nash_welfare


def on_declared_scale(returns: np.ndarray, lengths: np.ndarray, task: Task) -> np.ndarray:
    """(E, counted) from (E, K) raw returns."""
    offset, scale = task.declared_scale()
    return ((returns - lengths[:, None] * offset) / scale)[:, task.counted]


def score_returns(returns: np.ndarray, lengths: np.ndarray, task: Task) -> dict[str, Any]:
    """From (E, K) undiscounted returns. Welfare is over the objectives that count, on the task's declared scale.

    An episode with a non-positive return has no Nash welfare. It is counted, and `nsw` is then None: it is never
    dropped or floored.
    """
    scored = on_declared_scale(returns, lengths, task)
    mean, welfare = scored.mean(axis=0), nash_welfare(scored)
    scores = {
        "episodes": len(returns),
        "mean_return": returns.mean(axis=0),
        "nsw": welfare.mean(),
        "nsw_of_mean": nash_welfare(mean),
        "jain": jain_index(mean),
        "worst_objective": task.counted_names[int(mean.argmin())],
        "worst_return": mean.min(),
        "non_positive_episodes": np.isinf(welfare).sum(),
        "mean_length": lengths.mean(),
        "declared_scale": task.reward_scale is not None,
    }
    intervals = {
        "mean_return": mean_interval(returns),
        "nsw": mean_interval(welfare),
        "nsw_of_mean": interval_of_means(scored, nash_welfare),
        "jain": interval_of_means(scored, jain_index),
        "worst_return": interval_of_means(scored, lambda means: means.min(axis=1)),
    }
    return plain({**scores, "intervals": intervals})


def score_dataset(dataset: Dataset) -> dict[str, Any]:
    return score_returns(dataset.returns(), dataset.lengths, dataset.task)


def value_terms(policy: Policy) -> tuple[float, np.ndarray]:
    """The discount and the (K,) weights that define a policy's value: its run's, else 0.9 and all ones."""
    weights = np.zeros(len(policy.task.objectives))
    weights[policy.task.counted] = policy.preference
    return policy.config.get("gamma", RandomConfig.gamma), weights


def score_warnings(scores: dict[str, Any]) -> list[str]:
    if not scores["non_positive_episodes"] or len(scores["mean_return"]) == 1:
        return []
    return [
        f"{scores['non_positive_episodes']} of {scores['episodes']} evaluation episodes have a non-positive return on "
        "some objective, so the per-episode NSW is undefined."
    ]
