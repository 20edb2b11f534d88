"""The report's figures. Each function draws one for a dataset's settings, or None if they hold nothing for it."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from fairdice.maths.intervals import mean_interval
from fairdice.reports.audits import LOGGED, audited, estimate
from fairdice.reports.worlds import Contenders
from fairdice.sweeps.ranking import SCORE_NAMES, Setting

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "fairdice",
}
MOST_LINES = 8
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (5, 2, 1, 2, 1, 2)))
_DATA = "the data's behaviour"


def _panels(count: int, height: float = 3.0) -> tuple[Figure, list[Any]]:
    rows, columns = -(-count // 3), min(count, 3)
    figure = Figure(figsize=(2.6 + 2.9 * max(columns, 1.6), height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _legend(figure: Figure) -> Figure:
    handles = {
        label: handle for axis in figure.axes for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if handles:
        figure.legend(
            handles.values(),
            [label if len(label) < 60 else label[:57] + "..." for label in handles],
            loc="outside right upper",
        )
    return figure


def _curve(setting: Setting, name: str) -> tuple[list[int], np.ndarray]:
    """A metric's steps, and its mean over the finished seeds."""
    by_step = collections.defaultdict(list)
    for line in (line for entry in setting.finished for line in entry.run.metrics if name in line):
        by_step[line["step"]].append(line[name])
    return sorted(by_step), np.array([np.mean(by_step[step], axis=0) for step in sorted(by_step)])


def _returns(setting: Setting) -> np.ndarray:
    """(seeds, K) evaluated mean returns."""
    return np.array([entry.row["mean_return"] for entry in setting.finished if entry.row["mean_return"]], float)


def _summary(settings: Sequence[Setting]) -> dict[str, Any]:
    return settings[0].finished[0].run.summary


def learning_curves(settings: Sequence[Setting]) -> Figure | None:
    settings = settings[:MOST_LINES]
    logged = [
        name
        for s in settings
        for line in s.finished[0].run.metrics[:1]
        for name, value in line.items()
        if np.ndim(value) == 0
    ]
    usual = [name for name in ("policy/loss", "critic/loss", "weights/effective_share") if name in logged]
    if not (names := usual or [name for name in dict.fromkeys(logged) if name != "step"][:3]):
        return None
    figure, axes = _panels(len(names))
    for axis, name in zip(axes, names, strict=True):
        for colour, setting in enumerate(settings):
            steps, values = _curve(setting, name)
            if steps:
                axis.plot(
                    steps, values, color=f"C{colour}", marker="." if len(steps) < 20 else None, label=setting.label
                )
        axis.set(xlabel="updates", title=name)
        axis.locator_params(axis="x", nbins=4)
    return _legend(figure)


def objective_weights(settings: Sequence[Setting]) -> Figure | None:
    curves = [(setting, *_curve(setting, "mu")) for setting in settings]
    # Weights that were learned say more than fixed ones.
    curves = sorted((curve for curve in curves if curve[1]), key=lambda curve: not curve[0].values.get("alpha"))[:3]
    if not curves:
        return None
    figure, axes = _panels(len(curves))
    names = _summary(settings)["counted_objectives"]
    for axis, (setting, steps, mu) in zip(axes, curves, strict=True):
        marker = "." if len(steps) < 20 else None
        if len(names) <= MOST_LINES:
            axis.plot(steps, mu, marker=marker, label=names if len(names) > 1 else names[0])
        else:
            axis.plot(steps, mu, color="C0", alpha=0.3, linewidth=0.8, marker=marker)
        axis.set(xlabel="updates", ylabel="mu")
        axis.set_title(setting.label, fontsize=8, wrap=True)
        axis.locator_params(axis="x", nbins=4)
    return _legend(figure)


def welfare_against_beta(settings: Sequence[Setting], score: str) -> Figure | None:
    """A panel for each alpha, and a line for each lambda and whatever else was swept."""
    lines: dict[Any, dict[str, list[Setting]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for setting in (s for s in settings if isinstance(s.values.get("beta"), float) and len(s.scores(score))):
        rest = " ".join(word for word in setting.label.split(" ") if not word.startswith(("beta=", "alpha=")))
        lines[setting.values.get("alpha", 0.0)][rest].append(setting)
    if not lines:
        return None
    figure, axes = _panels(len(lines), 3.3)
    colours = sorted({name for panel in lines.values() for name in panel})
    cloning = next((s for s in settings if s.values["learner"] == "bc" and len(s.scores(score))), None)
    for axis, alpha in zip(axes, sorted(lines), strict=True):
        axis.sharey(axes[0])
        for name, points in sorted(lines[alpha].items()):
            points.sort(key=lambda setting: setting.values["beta"])
            mean, low, high = np.array([setting.estimate(score) for setting in points]).T
            betas, colour = [setting.values["beta"] for setting in points], f"C{colours.index(name)}"
            axis.errorbar(
                betas,
                mean,
                np.nan_to_num([mean - low, high - mean]),
                marker="o",
                markersize=4,
                capsize=2,
                color=colour,
                label=name,
            )
        if cloning:
            mean, low, high = cloning.estimate(score)
            axis.axhline(mean, color="black", linestyle="--", linewidth=1, label="cloning")
            if np.isfinite(low):
                axis.axhspan(low, high, color="black", alpha=0.08, linewidth=0)
        if (data := _summary(settings)["data"].get(score)) is not None:
            axis.axhline(data, color="grey", linestyle=":", linewidth=1.2, label=_DATA)
        axis.set(xscale="log", xlabel="beta", ylabel=SCORE_NAMES[score], title=f"alpha = {alpha:g}")
        axis.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    return _legend(figure)


def return_front(settings: Sequence[Setting]) -> Figure | None:
    """Each pair of up to three objectives. More than three are shown as their mean against their least."""
    settings = [setting for setting in settings if len(_returns(setting))]
    if not settings or len(names := _summary(settings)["objectives"]) < 2:
        return None
    points = np.array(
        [*(_returns(setting).mean(axis=0) for setting in settings), _summary(settings)["data"]["mean_return"]]
    )
    if len(names) > 3:
        points, names = (
            np.stack([points.mean(axis=1), points.min(axis=1)], axis=1),
            ["mean over objectives", "worst-off objective"],
        )
    pairs = [(0, 1), (0, 2), (1, 2)][: 1 if len(names) == 2 else 3]
    figure, axes = _panels(len(pairs), 3.4)
    kinds = [s.label if len(settings) <= MOST_LINES else _kind(s) for s in settings]
    for axis, pair in zip(axes, pairs, strict=True):
        shown = points[:-1, pair]
        best = [p for p in shown if not ((shown >= p).all(axis=1) & (shown > p).any(axis=1)).any()]
        axis.plot(*np.array(sorted(map(tuple, best))).T, color="lightgrey", zorder=0, label="not beaten on both")
        for kind in dict.fromkeys(kinds):
            axis.scatter(*shown[np.array(kinds) == kind].T, s=26, alpha=0.85, label=kind)
        axis.scatter(*points[-1, pair], marker="*", s=120, color="black", label=_DATA)
        axis.set(xlabel=f"return: {names[pair[0]]}", ylabel=f"return: {names[pair[1]]}")
    return _legend(figure)


def _kind(setting: Setting) -> str:
    alpha = setting.values.get("alpha")
    return str(setting.values["learner"]) + ("" if alpha is None else f" alpha={alpha:g}")


def gains_and_losses(chosen: Sequence[Setting]) -> Figure | None:
    """Each objective's return against the data's, from the objective that the data serves worst."""
    chosen = [setting for setting in chosen if len(_returns(setting))][:MOST_LINES]
    if not chosen:
        return None
    figure, (axis,) = _panels(1, 3.3)
    data, names = np.array(_summary(chosen)["data"]["mean_return"]), _summary(chosen)["objectives"]
    order, width = np.argsort(data, kind="stable"), 0.8 / len(chosen)
    for position, setting in enumerate(chosen):
        change = (_returns(setting) - data)[:, order]
        if len(names) > MOST_LINES:
            axis.scatter(data[order], change.mean(axis=0), s=12, label=setting.label)
        else:
            half = np.nan_to_num(mean_interval(change)[:, 1] - change.mean(axis=0))
            axis.bar(
                np.arange(len(names)) - 0.4 + (position + 0.5) * width,
                change.mean(axis=0),
                width,
                yerr=half,
                label=setting.label,
            )
    if len(names) > MOST_LINES:
        axis.set_xlabel("the objective's return in the data")
    else:
        axis.set_xticks(range(len(names)), [names[objective] for objective in order])
    axis.axhline(0, color="black", linewidth=0.8)
    axis.set_ylabel("return minus the data's")
    return _legend(figure)


def value_against_unfairness(settings: Sequence[Setting]) -> Figure | None:
    """A panel for the estimates from the log, and one for a simulator's true figures, where there are any."""
    offline = {label: (scores, "value_within_log", "cf_metric") for label, scores in audited(settings).items()}
    for scores, *_ in list(offline.values())[:1]:
        offline[LOGGED] = (scores, "logged_value_within_log", "logged_cf_metric")
    true = {s.label: (s.finished[0].run.summary["evaluation"] or {}, "value", "cf_metric") for s in settings}
    panels = {
        title: shown
        for title, points in (("estimated from the log", offline), ("in the simulator", true))
        if (shown := {label: point for label, point in points.items() if point[0].get(point[2]) is not None})
    }
    if not panels:
        return None
    figure, axes = _panels(len(panels), 3.6)
    for axis, (title, points) in zip(axes, panels.items(), strict=True):
        for label, (scores, value, unfairness) in points.items():
            x, y = 100 * estimate(scores, unfairness), estimate(scores, value)
            bars = [np.nan_to_num(np.abs(part[1:] - part[0]))[:, None] for part in (y, x)]
            colour = "black" if label == LOGGED else f"C{list(true).index(label)}"
            axis.errorbar(x[0], y[0], *bars, "s" if label == LOGGED else "o", color=colour, capsize=2, label=label)
        axis.set(xlabel="unfairness: % of decisions that another level would change", ylabel="value", title=title)
    return _legend(figure)


def course_over_time(contenders: Contenders) -> Figure | None:
    """A panel for each metric that the world follows: a colour for each contender, and a dash for each group."""
    first = next(iter(contenders.values()))[0]
    if not (names := [name for name in first.get("course", ()) if name != "step"]):
        return None
    figure, axes = _panels(len(names))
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
    return _legend(figure)
