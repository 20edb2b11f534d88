"""Numbers and rankings as text, for the terminal and the page alike."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.maths.intervals import interval
from fairdice.sweeps.ranking import Setting, main_score, offline_score, rank, score_name

CANNOT_TELL = "cannot tell"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def number(value: float | None, digits: int = 5) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}" if value else "0"


def with_interval(value: float | None, low: float | None = None, high: float | None = None, digits: int = 5) -> str:
    finite = [part is not None and math.isfinite(part) for part in (value, low, high)]
    known = finite[0] and any(finite[1:])
    return number(value, digits) + (f" [{number(low, digits)}, {number(high, digits)}]" if known else "")


def ranking_tables(title: str, settings: Sequence[Setting]) -> Iterator[Table]:
    """One table for the simulator's scores and one for offline scores, where there are any."""
    rules = {
        main_score(settings): "ranked in the simulator",
        offline_score(settings): "ranked offline, with no simulator",
    }
    for score, rule in rules.items():
        offline = score.startswith("offline_")
        refused = [s for s in settings if offline and any(entry.row["offline_cannot_tell"] for entry in s.finished)]
        if not (refused or any(len(setting.scores(score)) for setting in settings)):
            continue
        own = "offline_welfare" if offline else "welfare"
        differing = len({setting.terms.of_welfare for setting in settings if len(setting.scores(own))}) > 1
        rows = []
        for setting in rank(settings, score):
            scored = len(setting.scores(score))
            figure = CANNOT_TELL if setting in refused and not scored else with_interval(*setting.estimate(score))
            welfare = f"{with_interval(*setting.estimate(own))} at {setting.terms.about_welfare}"
            rows.append(
                (
                    setting.label + " (misses a constraint)" * setting.misses,
                    figure,
                    f"{scored} of {len(setting.entries)}",
                    *[welfare] * differing,
                )
            )
        over = "episodes and seeds" if offline else "seeds"
        header = ("Setting", f"{score_name(settings, score)} [95% over {over}]", "Seeds scored")
        yield Table(f"{title}: {rule}", (*header, *["Its own welfare (not comparable)"] * differing), rows)


def front_tables(settings: Sequence[Setting]) -> Iterator[Table]:
    names = ("hypervolume", "sparsity", "rank_correlation")
    rows = []
    for setting in settings:
        scores = np.array([[entry.row[name] for name in names] for entry in setting.finished], float)
        if np.isfinite(scores).any():
            cells = (
                with_interval(mean, *ends) for mean, ends in zip(scores.mean(axis=0), interval(scores), strict=True)
            )
            rows.append((setting.label, *cells))
    if rows:
        yield Table(
            "Fronts, with 95% intervals over seeds",
            ("Setting", "Hypervolume", "Sparsity", "Least rank correlation"),
            rows,
        )
