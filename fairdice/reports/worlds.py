"""Policies and agents side by side in one world: their welfare, and the world's own metrics for each group."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairdice.base.files import Stored
from fairdice.maths.intervals import interval
from fairdice.reports.formatting import Table, number, with_interval

Contenders = Mapping[str, Sequence[Stored]]
"""By label, the evaluation of each seed."""
_WELFARE = {"nsw": "NSW per episode", "nsw_of_mean": "NSW of mean returns", "worst_return": "Worst-off return"}


def _cell(values: Sequence[float | None], intervals: Sequence[Sequence[float | None]], digits: int = 5) -> str:
    """One seed's own interval over episodes, or the interval over several seeds."""
    array = np.array(values, float)
    low, high = interval(array) if len(array) > 1 else intervals[0]
    return with_interval(array.mean(), low, high, digits)


def _metric_cell(seeds: Sequence[Stored], name: str, index: tuple[int, ...]) -> str:
    means, ends = ([np.array(s[part][name], float)[index] for s in seeds] for part in ("metrics", "metric_intervals"))
    return _cell(means, ends, 3)


def world_tables(contenders: Contenders) -> Iterator[Table]:
    rows = [
        (
            label,
            f"{len(seeds)} x {seeds[0]['episodes']:,}",
            *(_cell([s[name] for s in seeds], [s["intervals"][name] for s in seeds]) for name in _WELFARE),
            number(sum(sum(s["mean_return"]) for s in seeds) / len(seeds)),
        )
        for label, seeds in contenders.items()
    ]
    header = ("", "Seeds x episodes", *_WELFARE.values(), "Total return")
    yield Table("Welfare, with 95% intervals over seeds or, for one seed, over episodes", header, rows)
    first = next(iter(contenders.values()))[0]
    rows = []
    for name, value in first.get("metrics", {}).items():
        if np.shape(value) not in ((), (len(first["groups"]),)):
            continue
        for index in np.ndindex(np.shape(value)):
            cells = (_metric_cell(seeds, name, index) for seeds in contenders.values())
            rows.append(
                ("" if any(index) else name.replace("_", " "), first["groups"][index[0]] if index else "", *cells)
            )
    if rows:
        yield Table("The world's metrics at the end of an episode", ("Metric", "Group", *contenders), rows)
