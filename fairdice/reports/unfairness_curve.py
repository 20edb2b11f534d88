"""What each level of unfairness buys a counterfactually fair policy, and the gaps between groups that need no model."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fairdice.base.files import Stored
from fairdice.reports.canvas import panels, with_legend
from fairdice.reports.evidence import brief, estimate, percent, yardstick
from fairdice.reports.formatting import Table
from fairdice.reports.markup import html_figure, html_table
from fairdice.sweeps.ranking import Setting

_TITLE = "What unfairness buys"
_CAPTION = (
    "The same trained policy, told more and more about each person. Train with --max_unfairness to choose a point. "
    "The band is the value's 95% interval. The points share their individuals, so their differences are surer."
)


def _points(summary: Stored) -> np.ndarray:
    """(P, 4) the CF metric, then the value and its interval."""
    return np.array([[own["cf_metric"], own["value"], *own["interval"]] for own in summary["unfairness_curve"]], float)


def curve_table(label: str, summary: Stored) -> Table:
    rows = [(percent(np.array([own[0], np.nan, np.nan])), brief(own[1:])) for own in _points(summary)]
    return Table(f"{label} at other settings of --max_unfairness", ("Unfairness (CF)", "Value"), rows)


def _figure(label: str, summary: Stored) -> Figure:
    figure, (axis,) = panels(1, 3.6)
    unfairness, value, low, high = _points(summary).T
    axis.plot(100 * unfairness, value, "o-", markersize=3, label="at other limits")
    axis.fill_between(100 * unfairness, low, high, alpha=0.15, linewidth=0)
    scores = summary["offline"]
    own = [estimate(scores, name)[0] for name in ("cf_metric", "value_within_log")]
    axis.plot(100 * own[0], own[1], "*", markersize=12, label=f"{label}, as saved")
    axis.set_xlabel("unfairness: % of decisions that another level would change")
    axis.set_ylabel(textwrap.fill(yardstick({label: scores}).title, 45))
    return with_legend(figure)


def with_curves(settings: Sequence[Setting]) -> dict[str, Stored]:
    """By label, the summaries that have one."""
    summaries = {setting.label: setting.finished[0].run.summary for setting in settings if setting.finished}
    return {label: summary for label, summary in summaries.items() if summary.get("unfairness_curve")}


def curve_sections(settings: Sequence[Setting], stem: Path) -> Iterator[str]:
    for number, (label, summary) in enumerate(with_curves(settings).items()):
        yield from html_figure(_figure(label, summary), stem, f"curve-{number + 1}", _TITLE, _CAPTION)
        yield html_table(curve_table(label, summary))
