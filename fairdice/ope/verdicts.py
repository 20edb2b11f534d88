"""What every kind of offline estimate shares: its one score, and its warnings."""

from collections.abc import Iterator

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.evaluation.scores import on_declared_scale
from fairdice.maths.welfare import nash_welfare

_NASH, _FEWEST_EPISODES, _TOLERATED_UNSUPPORTED = "NSW of mean returns", 30, 0.02


def score_name(data: Dataset) -> str:
    """One rule for every learner on this log, so that their scores can be ranked together."""
    positive = (data.rewards.mean(axis=0) > data.task.declared_scale()[0])[data.task.counted].all()
    return _NASH if positive and len(data.task.counted) > 1 else "weighted mean return"


def offline_score(
    name: str, returns: np.ndarray, lengths: np.ndarray, task: Task, preference: np.ndarray
) -> np.ndarray:
    """(n,) from (n, K) mean returns and (n,) mean lengths."""
    return nash_welfare(on_declared_scale(returns, lengths, task)) if name == _NASH else returns @ preference


def few_episodes(count: int) -> Iterator[str]:
    if count < _FEWEST_EPISODES:
        yield f"Only {count} episodes are scored, so even the intervals are rough."


def unsupported_warnings(share: float) -> Iterator[str]:
    if share > _TOLERATED_UNSUPPORTED:
        yield (
            f"The policy leaves the data's support: {share:.0%} of its decisions are actions that the log hardly "
            "shows in similar states. Its estimated outcomes are extrapolation, which the intervals do not cover."
        )
