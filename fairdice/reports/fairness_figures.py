"""Figures of fairness across people: value against unfairness, and a world's metrics over time."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fairdice.config.evidence import Terms
from fairdice.reports.canvas import panels, with_legend
from fairdice.reports.evidence import LOGGED, estimate, offline_scores, yardstick
from fairdice.reports.worlds import Contenders
from fairdice.sweeps.ranking import Setting

_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (5, 2, 1, 2, 1, 2)))


def value_against_unfairness(settings: Sequence[Setting]) -> Figure | None:
    """A panel for the estimates from the log, and one for a simulator's true figures, where there are any."""
    evidence = offline_scores(settings)
    key, meaning = yardstick(evidence) if evidence else ("", "")
    offline = {label: (scores, key, "cf_metric") for label, scores in evidence.items()}
    for scores in list(evidence.values())[:1]:
        offline[LOGGED] = (scores, f"logged_{key}", "logged_cf_metric")
    alike = len({Terms.of(setting.values).of_value for setting in settings}) == 1
    true = {
        s.label: (s.finished[0].run.summary["evaluation"] or {}, "value" if alike else "total_return", "cf_metric")
        for s in settings
    }
    meanings = {"estimated from the log": meaning, "in the simulator": "Discounted value" if alike else "Summed return"}
    sources = {
        title: shown
        for title, points in zip(meanings, (offline, true), strict=True)
        if (shown := {label: point for label, point in points.items() if point[0].get(point[2]) is not None})
    }
    if not sources:
        return None
    figure, axes = panels(len(sources), 3.6)
    for axis, (title, points) in zip(axes, sources.items(), strict=True):
        for label, (scores, value, unfairness) in points.items():
            x = 100 * estimate(scores, unfairness)
            y = estimate(scores, value)
            tall, wide = (np.nan_to_num(np.abs(part[1:] - part[0]))[:, None] for part in (y, x))
            colour = "black" if label == LOGGED else f"C{list(true).index(label)}"
            axis.errorbar(x[0], y[0], tall, wide, "s" if label == LOGGED else "o", color=colour, capsize=2, label=label)
        axis.set(xlabel="unfairness: % of decisions that another level would change", title=title)
        axis.set_ylabel(textwrap.fill(meanings[title], 45))
    return with_legend(figure)


def metrics_over_time(contenders: Contenders) -> Figure | None:
    """A panel for each metric that the world follows: a colour for each contender, and a dash for each group."""
    first = next(iter(contenders.values()))[0]
    if not (names := [name for name in first.get("course", ()) if name != "step"]):
        return None
    figure, axes = panels(len(names))
    for axis, name in zip(axes, names, strict=True):
        for colour, (label, seeds) in enumerate(contenders.items()):
            lines = np.mean([np.array(s["course"][name], float) for s in seeds], axis=0).T
            for group, line in enumerate(np.atleast_2d(lines)):
                style = _DASHES[group % len(_DASHES)]
                axis.plot(
                    first["course"]["step"], line, color=f"C{colour}", linestyle=style, label=None if group else label
                )
        axis.set(xlabel="steps", title=name.removeprefix("final_").replace("_", " "))
        axis.locator_params(axis="x", nbins=4)
    for name, style in zip(first["groups"], _DASHES, strict=False):
        axes[-1].plot([], [], color="grey", linestyle=style, label=name)
    return with_legend(figure)
