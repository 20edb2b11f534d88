"""What evaluation returns, and a run's summary holds. A figure that does not apply, or is not finite, is None."""

from typing import NotRequired, TypedDict

from fairdice.base.files import Stored

Number = float | None
Interval = list[Number] | list[list[Number]]
"""[low, high] at 95%, or one such for each objective."""


class Front(TypedDict):
    """A preference-conditioned policy at each of P preferences."""

    preferences: list[list[float]]
    episodes: int
    """For each preference."""
    mean_return: list[list[float]]
    nsw: list[Number]
    nsw_of_mean: list[Number]
    hypervolume: Number
    """From `--reference` or a cost's own reference point, or else the origin."""
    sparsity: Number
    rank_correlation: list[Number]
    """Between each objective's weight and its return."""


class Exact(TypedDict):
    """From a finite environment's own model, with no sampling."""

    mean_return: list[float]
    success: float
    """The chance of reaching any goal."""
    discounted_return: list[float]
    nsw: Number
    """Of the discounted returns."""
    jain: Number
    visits: list[list[Number]] | None
    """Expected visits, on the environment's map."""
    marks: object
    """Where the start and the goals lie on it."""


class WorldMetrics(TypedDict, total=False):
    """An environment's own statistics."""

    groups: list[str]
    metrics: dict[str, Number | list[Number]]
    metric_intervals: dict[str, Interval]
    course: dict[str, list[Number] | list[list[Number]]]
    """Some of the metrics over time, at each `step`."""


class Scores(WorldMetrics):
    """Of a set of episodes: a policy's in a simulator, or the log's own."""

    episodes: int
    mean_return: list[float]
    """Raw and undiscounted, for each objective."""
    nsw: Number
    """The mean of each episode's Nash social welfare. None if any return is not positive."""
    nsw_of_mean: Number
    jain: Number
    worst_objective: str
    worst_return: float
    non_positive_episodes: int | None
    mean_length: float
    declared_scale: bool
    """Whether welfare is taken on a scale that the task, `--reference` or `--relative` declares."""
    intervals: dict[str, Interval]
    """Under the names of their figures."""
    env_name: NotRequired[str | None]
    env_kwargs: NotRequired[dict[str, object]]
    terms: NotRequired[dict[str, object]]
    """What `welfare` and `value` mean."""
    welfare: NotRequired[Number]
    group_return: NotRequired[list[list[Number]]]
    """Under `--fair_across`, each group's `mean_return`."""
    group_nsw: NotRequired[Number]
    """The Nash social welfare of those."""
    action_shares: NotRequired[list[Number]]
    """Under `--budget`, each action's share of the decisions."""
    value: NotRequired[Number]
    """The mean discounted, weighted return, for a population."""
    cf_metric: NotRequired[Number]
    """The largest share of decisions on which two levels of the sensitive attribute differ."""
    exact: NotRequired[Exact | None]
    front: NotRequired[Front]


class Evaluation(TypedDict):
    """What `fairdice.evaluate` returns, with None for what was not asked for."""

    evaluation: Scores | None
    """From a simulator."""
    offline: Stored | None
    """From a log alone. docs/evidence.md lists its keys."""
