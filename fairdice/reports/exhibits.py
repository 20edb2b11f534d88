"""One run's conclusion, pictures and tables, for Weights & Biases. Matplotlib loads only once they are asked for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairdice.base.files import Stored
from fairdice.tracking.exhibits import Exhibits
from fairdice.training.folder import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fairdice.reports.conclusion import Change

_Z = 1.96


def exhibits(run: Run) -> Exhibits:
    import matplotlib

    from fairdice.reports.canvas import STYLE, rendered
    from fairdice.reports.conclusion import conclude
    from fairdice.reports.conclusion_figures import gains_figure, tree_figure
    from fairdice.reports.tradeoff_figures import tradeoff_figure

    summary = run.summary
    found = conclude(summary)
    candidates = _candidates(summary.get("auto") or {})
    rules = summary["rules"]["rules"] if summary.get("rules") else []
    with matplotlib.rc_context(STYLE):
        figures = {
            "candidates": _candidates_figure(candidates) if candidates else None,
            "gains": gains_figure(found.changes),
            "tree": tree_figure(summary["rules"]) if len(rules) > 1 else None,
            "tradeoff": tradeoff_figure(summary),
        }
        pictures = {name: rendered(figure, "png") for name, figure in figures.items() if figure}
    tables = {
        "candidates": candidates,
        "gains": [_gain_row(change) for change in found.changes],
        "references": _references(summary["offline"] or {}),
        "rules": [{"rule": rule["text"], "share": rule["share"]} for rule in rules],
    }
    return Exhibits(f"{found.verdict}. {found.reason}", pictures, {name: rows for name, rows in tables.items() if rows})


def _candidates(auto: Stored) -> list[dict[str, object]]:
    """A route that reports only its winner has that one."""
    if "candidates" in auto:
        return list(auto["candidates"])
    if auto.get("gain") is None:
        return []
    return [{"name": "the chosen policy", "gain": auto["gain"], "standard_error": auto["standard_error"]}]


def _candidates_figure(candidates: Sequence[Stored]) -> "Figure":
    from fairdice.reports.canvas import panels

    figure, axes = panels(1, 1.2 + 0.25 * len(candidates))
    known = [own for own in reversed(candidates) if own["gain"] is not None]
    errors = [_Z * (own["standard_error"] or 0) for own in known]
    axes[0].errorbar([own["gain"] for own in known], [own["name"] for own in known], xerr=errors, fmt="o")
    axes[0].axvline(0, color="darkgrey", zorder=0)
    axes[0].set(title="The candidates", xlabel="estimated gain in welfare over the log, with 95% intervals")
    return figure


def _gain_row(change: "Change") -> dict[str, object]:
    return {
        "group": change.group,
        "outcome": change.outcome,
        "logged": change.logged,
        **dict(zip(("change", "low", "high"), change.difference.tolist(), strict=True)),
    }


def _references(offline: Stored) -> list[dict[str, object]]:
    rules = {"the policy": offline, **offline["references"]} if offline.get("references") else {}
    return [
        {
            "rule": name,
            "welfare": scores.get("welfare"),
            **dict(zip(("low", "high"), scores["intervals"].get("welfare") or (None, None), strict=True)),
        }
        for name, scores in rules.items()
    ]
