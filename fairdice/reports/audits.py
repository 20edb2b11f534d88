"""Offline scores as tables: each policy beside the logged practice, overall and group by group."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fairdice.reports.formatting import Table, number, with_interval
from fairdice.sweeps.ranking import Setting

Scores = Mapping[str, Any]
LOGGED = "logged practice"
_MOST_COLUMNS = 8


def audited(settings: Sequence[Setting]) -> dict[str, Scores]:
    """By label, the offline scores of each setting's first finished seed. Its intervals are over individuals."""
    found = {setting.label: setting.finished[0].run.summary["offline"] for setting in settings if setting.finished}
    return {label: scores for label, scores in found.items() if scores and "groups" in scores}


def estimate(scores: Scores, name: str, index: int | None = None) -> np.ndarray:
    """A figure and the ends of its interval, with NaN for what is missing."""
    value, ends = scores.get(name), scores["intervals"].get(name) or [None, None]
    return np.array([value, *ends] if index is None else [value[index], *ends[index]], float)  # type: ignore[index, misc]


def brief(figures: np.ndarray) -> str:
    return with_interval(figures[0], figures[1], figures[2], 3)


def _percent(figures: np.ndarray) -> str:
    ends = f" [{100 * figures[1]:.1f}, {100 * figures[2]:.1f}]" if np.isfinite(figures).all() else ""
    return f"{100 * figures[0]:.1f}%{ends}" if np.isfinite(figures[0]) else "undefined"


def _outcome(scores: Scores, group: Scores, name: str, position: int) -> np.ndarray:
    """In the log's own units: a harm's sign is flipped back."""
    figures = estimate(group, name, position)
    return -figures[[0, 2, 1]] if position in scores["minimised"] else figures


def overview_table(audits: Mapping[str, Scores]) -> Table:
    first = next(iter(audits.values()))
    rows = [
        (
            LOGGED,
            brief(estimate(first, "logged_value_within_log")),
            _percent(estimate(first, "logged_cf_metric")),
            "",
            "",
        )
    ]
    rows += [
        (
            label,
            brief(estimate(scores, "value_within_log")),
            _percent(estimate(scores, "cf_metric")),
            _percent(estimate(scores, "changed")),
            f"{scores['unsupported_share']:.1%}",
        )
        for label, scores in audits.items()
    ]
    header = ("Policy", "Value over the follow-up", "Unfairness (CF)", "Decisions changed", "Rarely logged advice")
    return Table(f"From the log alone: {first['episodes']:,} individuals, with 95% intervals", header, rows)


def group_tables(scores: Scores) -> Iterator[Table]:
    def side_by_side(group: Scores, action: int) -> Iterator[str]:
        return (_percent(estimate(group, name, action)) for name in ("logged_action_rates", "action_rates"))

    groups, rows = scores["groups"], []
    for group in groups:
        about = (
            group["name"],
            f"{group['episodes']:,}",
            f"{group['decisions']:,}",
            _percent(estimate(group, "changed")),
        )
        for action, label in enumerate(scores["actions"]):
            rows.append((*(("",) * 4 if action else about), str(label), *side_by_side(group, action)))
    header = ("Group", "Individuals", "Decisions", "Changed", "Action", "Logged rate", "Policy's rate")
    yield Table("Decisions, at the logged states", header, rows)
    yield _outcome_table(scores)


def _outcome_table(scores: Scores) -> Table:
    groups, rows = scores["groups"], []
    for group in groups:
        for position, name in enumerate(scores["objectives"][:_MOST_COLUMNS]):
            logged, own, gain = (
                _outcome(scores, group, n, position) for n in ("logged_mean_return", "mean_return", "gain")
            )
            _, low, high = estimate(group, "gain", position)
            verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
            title = name + (" (a harm)" if position in scores["minimised"] else "")
            rows.append(("" if position else group["name"], title, *map(brief, (logged, own, gain)), verdict))
    more = f" (the first {_MOST_COLUMNS})" if len(scores["objectives"]) > _MOST_COLUMNS else ""
    header = ("Group", "Outcome", "Logged", "Policy (estimated)", "Difference", "Verdict")
    return Table(f"Outcomes per individual, summed over the follow-up{more}", header, rows)


def welfare_table(scores: Scores) -> Table:
    """The policy's estimated returns and score beside the scored episodes' own."""
    rows = [
        (name, *(brief(_outcome(scores, scores, which, position)) for which in ("logged_mean_return", "mean_return")))
        for position, name in enumerate(scores["objectives"][:_MOST_COLUMNS])
    ]
    rows.append((scores["score_name"], number(scores.get("logged_score")), with_interval(*estimate(scores, "score"))))
    title = f"From the log alone: {scores['episodes']:,} episodes. Intervals miss errors that all the simulators share"
    return Table(title, ("", "Logged", "Policy (estimated)"), rows)


def describe_preprocessing(about: Mapping[str, Any]) -> str:
    return (
        f"Counterfactuals over {len(about['levels'])} levels use {about['noise']} noise, because {about['reason']}. "
        f"The model of next states is {about['state_model']}, and that of rewards {about['reward_model']}."
    )
