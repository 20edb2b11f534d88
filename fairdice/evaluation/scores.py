"""Scores of a set of episodes, with 95% intervals. The same figures describe a policy and the log that it came from."""

import numpy as np

from fairdice.base.files import plain
from fairdice.config.evidence import Terms
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.evaluation.measures import Outcomes, on_declared_scale, welfare
from fairdice.evaluation.results import Interval, Number, Scores
from fairdice.maths.intervals import by_unit, interval, interval_of_means
from fairdice.welfare.indices import jain_index, nash_welfare


def score_returns(returns: np.ndarray, lengths: np.ndarray, task: Task, units: np.ndarray | None = None) -> Scores:
    """From (E, K) undiscounted returns. Welfare is over the objectives that count, on the task's declared scale.

    An episode with a non-positive return has no Nash welfare. It is counted, and `nsw` is then None: it is never
    dropped or floored.
    """
    scored = on_declared_scale(returns, lengths, task)
    mean = scored.mean(axis=0)
    each = nash_welfare(scored)
    clustered = by_unit(scored, units)
    intervals = {
        "mean_return": interval(by_unit(returns, units)),
        "nsw": interval(by_unit(each[:, None], units))[0],
        "nsw_of_mean": interval_of_means(clustered, nash_welfare),
        "jain": interval_of_means(clustered, jain_index),
        "worst_return": interval_of_means(clustered, lambda means: means.min(axis=1)),
    }
    scores = Scores(
        episodes=len(returns),
        mean_return=returns.mean(axis=0).tolist(),
        nsw=float(each.mean()),
        nsw_of_mean=float(nash_welfare(mean)),
        jain=float(jain_index(mean)),
        worst_objective=task.counted_names[int(mean.argmin())],
        worst_return=float(mean.min()),
        non_positive_episodes=int(np.isinf(each).sum()),
        mean_length=float(lengths.mean()),
        declared_scale=task.reward_scale is not None,
        intervals=plain(intervals),
    )
    return plain(scores)


def score_dataset(dataset: Dataset) -> Scores:
    return score_returns(
        dataset.returns(), dataset.lengths, dataset.task, None if dataset.clusters is None else dataset.units
    )


def score_welfare(
    returns: np.ndarray, lengths: np.ndarray, task: Task, terms: Terms, units: np.ndarray | None = None
) -> tuple[Number, Interval]:
    """The welfare that `terms` name, of episodes with (E, K) returns, and its interval."""

    def of(rows: np.ndarray) -> np.ndarray:
        return welfare(Outcomes(rows[..., 1:], rows[..., 0], rows[..., 0] * np.nan), terms, task)

    episodes = np.column_stack([lengths, returns])
    if terms.criterion == "episode":
        return plain([of(episodes).mean(), interval(by_unit(of(episodes)[:, None], units))[0]])
    return plain([of(episodes.mean(axis=0)), interval_of_means(by_unit(episodes, units), of)])


def score_warnings(scores: Scores) -> list[str]:
    if not scores["non_positive_episodes"] or len(scores["mean_return"]) == 1:
        return []
    return [
        f"{scores['non_positive_episodes']} of {scores['episodes']} evaluation episodes have a non-positive return on "
        "some objective, so the per-episode NSW is undefined."
    ]
