"""Numbers and rankings as text, for the terminal and the page alike."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.maths.intervals import mean_interval
from fairdice.sweeps.ranking import SCORE_NAMES, Setting, main_score, rank


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def number(value: float | None, digits: int = 5) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}" if value else "0"


def with_interval(value: float | None, low: float | None = None, high: float | None = None, digits: int = 5) -> str:
    known = all(part is not None and math.isfinite(part) for part in (value, low, high))
    return number(value, digits) + (f" [{number(low, digits)}, {number(high, digits)}]" if known else "")


def ranking_tables(title: str, settings: Sequence[Setting]) -> Iterator[Table]:
    """One table for the simulator's scores and one for offline scores, where there are any."""
    rules = {main_score(settings): "ranked in the simulator", "offline_score": "ranked offline, with no simulator"}
    for score, rule in rules.items():
        if any(len(setting.scores(score)) for setting in settings):
            rows = [
                (
                    setting.label,
                    with_interval(*setting.estimate(score)),
                    f"{len(setting.scores(score))} of {len(setting.entries)}",
                )
                for setting in rank(settings, score)
            ]
            yield Table(f"{title}: {rule}", ("Setting", f"{SCORE_NAMES[score]} [95% over seeds]", "Seeds scored"), rows)


def front_tables(settings: Sequence[Setting]) -> Iterator[Table]:
    names, rows = ("hypervolume", "sparsity", "rank_correlation"), []
    for setting in settings:
        scores = np.array([[entry.row[name] for name in names] for entry in setting.finished], float)
        if np.isfinite(scores).any():
            cells = (
                with_interval(mean, *ends)
                for mean, ends in zip(scores.mean(axis=0), mean_interval(scores), strict=True)
            )
            rows.append((setting.label, *cells))
    if rows:
        yield Table(
            "Fronts, with 95% intervals over seeds",
            ("Setting", "Hypervolume", "Sparsity", "Least rank correlation"),
            rows,
        )
