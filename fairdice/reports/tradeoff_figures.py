"""The trade-off as a picture: who gains, the front between objectives, and gain against budget."""

import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairdice.base.files import Stored, write_bytes
from fairdice.reports.canvas import MOST_LINES, STYLE, panels, rendered, with_legend
from fairdice.reports.formatting import number
from fairdice.training.folder import Run

_LOGGED = "the log"
_CHOSEN = "the chosen policy"
_Z = 1.96


def tradeoff_figure(summary: Stored) -> Figure | None:
    if not (tradeoff := summary.get("tradeoff")):
        return None
    shown = {
        _who_gains: len(tradeoff["objectives"]) <= MOST_LINES,
        _front: bool(tradeoff["front"]),
        _budget: "budget" in tradeoff,
    }
    if not (drawn := [draw for draw, applies in shown.items() if applies]):
        return None
    figure, axes = panels(len(drawn), 3.7)
    for axis, draw in zip(axes, drawn, strict=True):
        draw(axis, tradeoff)
    intervals = "" if None in tradeoff["standard_error"] else ", with 95% intervals"
    figure.supxlabel(f"Mean returns from {tradeoff['source']}{intervals}", fontsize=8)
    return with_legend(figure)


def _who_gains(axis: Axes, tradeoff: Stored) -> None:
    places = np.arange(len(tradeoff["objectives"]))
    axis.bar(places - 0.2, tradeoff["logged"], 0.4, color="darkgrey")
    reach = _Z * np.array(tradeoff["standard_error"], float)
    bars = axis.bar(places + 0.2, tradeoff["chosen"], 0.4, yerr=None if np.isnan(reach).any() else reach, color="C0")
    axis.bar_label(bars, [f"{gain:+.2g}" for gain in np.subtract(tradeoff["chosen"], tradeoff["logged"])], padding=2)
    names = [textwrap.fill(name.replace(":", ": "), 14) for name in tradeoff["objectives"]]
    axis.set_xticks(places, names, rotation=45 * (len(places) > 3))
    axis.margins(y=0.12)
    axis.set(title="Who gains", ylabel="mean return")


def _front(axis: Axes, tradeoff: Stored) -> None:
    """More than two objectives are shown as their total against their least."""
    shares = np.array(tradeoff["shares"])
    pair = len(shares) == 2

    def shown(name: str) -> np.ndarray:
        returns = np.array(tradeoff[name])
        return returns if pair else np.stack([returns @ shares, returns.min(axis=-1)], axis=-1)

    axis.plot(*shown("front").T, ".-" if pair else ".", color="lightsteelblue", label="other weights")
    axis.plot(*shown("logged"), "s", color="darkgrey", label=_LOGGED)
    axis.plot(*shown("utilitarian"), "D", color="C1", label="the largest total")
    axis.plot(*shown("chosen"), "*", color="C0", markersize=13, label=_CHOSEN)
    price = f"price of fairness: {number(tradeoff['price_of_fairness'], 2)}"
    axis.plot(*np.transpose([shown("utilitarian"), shown("chosen")]), ":", color="C1", zorder=0, label=price)
    across, up = tradeoff["objectives"] if pair else ("total", "worst-off")
    axis.set(title="The front", xlabel=across, ylabel=up)


def _budget(axis: Axes, tradeoff: Stored) -> None:
    curve = tradeoff["budget"]
    gain, error = (np.array(curve[name], float) for name in ("gain", "standard_error"))
    axis.fill_between(curve["bounds"], gain - _Z * error, gain + _Z * error, color="C2", alpha=0.15, linewidth=0)
    axis.plot(curve["bounds"], gain, ".-", color="C2", label="other budgets")
    axis.plot(curve["logged"], 0, "s", color="darkgrey", label=_LOGGED)
    axis.plot(curve["bound"], curve["chosen_gain"], "*", color="C0", markersize=13, label=_CHOSEN)
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.set(title="Gain against budget", xlabel=curve["name"].removeprefix("--"), ylabel="welfare, less the log's")


def write_tradeoff(run: Run) -> Path | None:
    """Into the run's folder, if it has one to show."""
    with matplotlib.rc_context(STYLE):
        if (figure := tradeoff_figure(run.summary)) is None:
            return None
        write_bytes(path := run.path / "tradeoff.png", rendered(figure, "png"))
    return path
