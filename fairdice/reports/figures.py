"""The report's figures. Each function draws one for a dataset's settings, or None if they hold nothing for it."""

import collections
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from fairdice.base.files import Stored
from fairdice.maths.fronts import undominated
from fairdice.maths.intervals import interval
from fairdice.reports.canvas import MOST_LINES, panels, with_legend
from fairdice.sweeps.ranking import Setting, score_name

_DATA = "the data's behaviour"


def _axis_name(settings: Sequence[Setting], score: str) -> str:
    return textwrap.fill(score_name(settings, score), 40)


def _curve(setting: Setting, name: str) -> tuple[list[int], np.ndarray]:
    """A metric's steps, and its mean over the finished seeds."""
    by_step = collections.defaultdict(list)
    for line in (line for entry in setting.finished for line in entry.run.metrics if name in line):
        by_step[line["step"]].append(line[name])
    return sorted(by_step), np.array([np.mean(by_step[step], axis=0) for step in sorted(by_step)])


def _returns(setting: Setting) -> np.ndarray:
    """(seeds, K) evaluated mean returns."""
    return np.array([entry.row["mean_return"] for entry in setting.finished if entry.row["mean_return"]], float)


def _front(setting: Setting, name: str) -> np.ndarray | None:
    """An entry of a preference-conditioned policy's front, as the mean over seeds."""
    fronts = [(entry.run.summary["evaluation"] or {}).get("front") for entry in setting.finished]
    return np.mean([np.array(front[name], float) for front in fronts if front], axis=0) if any(fronts) else None


def _summary(settings: Sequence[Setting]) -> Stored:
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
    figure, axes = panels(len(names))
    for axis, name in zip(axes, names, strict=True):
        for colour, setting in enumerate(settings):
            steps, values = _curve(setting, name)
            if steps:
                axis.plot(
                    steps, values, color=f"C{colour}", marker="." if len(steps) < 20 else None, label=setting.label
                )
        axis.set(xlabel="updates", title=name)
        axis.locator_params(axis="x", nbins=4)
    return with_legend(figure)


def objective_weights(settings: Sequence[Setting]) -> Figure | None:
    curves = [(setting, *_curve(setting, "mu")) for setting in settings if setting.values.get("criterion") != "episode"]
    # Weights that were learned say more than fixed ones.
    curves = sorted((curve for curve in curves if curve[1]), key=lambda curve: not curve[0].values.get("alpha"))[:3]
    if not curves:
        return None
    figure, axes = panels(len(curves))
    for axis, (setting, steps, mu) in zip(axes, curves, strict=True):
        names = _summary([setting]).get("weighed") or _summary([setting])["counted_objectives"]
        marker = "." if len(steps) < 20 else None
        if len(names) <= MOST_LINES:
            axis.plot(steps, mu, marker=marker, label=names if len(names) > 1 else names[0])
        else:
            axis.plot(steps, mu, color="C0", alpha=0.3, linewidth=0.8, marker=marker)
        axis.set(xlabel="updates", ylabel="mu")
        axis.set_title(setting.label, fontsize=8, wrap=True)
        axis.locator_params(axis="x", nbins=4)
    return with_legend(figure)


def welfare_against_beta(settings: Sequence[Setting], score: str) -> Figure | None:
    """A panel for each alpha, and a line for each lambda and whatever else was swept."""
    lines: dict[float, dict[str, list[Setting]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for setting in (s for s in settings if isinstance(s.values.get("beta"), float) and len(s.scores(score))):
        rest = " ".join(word for word in setting.label.split(" ") if not word.startswith(("beta=", "alpha=")))
        lines[setting.values.get("alpha", 0.0)][rest].append(setting)
    if len({s.values["beta"] for panel in lines.values() for line in panel.values() for s in line}) < 2:
        return None
    figure, axes = panels(len(lines), 3.3)
    colours = sorted({name for panel in lines.values() for name in panel})
    cloning = next((s for s in settings if s.values["learner"] == "bc" and len(s.scores(score))), None)
    for axis, alpha in zip(axes, sorted(lines), strict=True):
        axis.sharey(axes[0])
        for name, points in sorted(lines[alpha].items()):
            points.sort(key=lambda setting: setting.values["beta"])
            mean, low, high = np.array([setting.estimate(score) for setting in points]).T
            betas = [setting.values["beta"] for setting in points]
            colour = f"C{colours.index(name)}"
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
        axis.set(xscale="log", xlabel="beta", ylabel=_axis_name(settings, score), title=f"alpha = {alpha:g}")
        axis.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    return with_legend(figure)


def return_front(settings: Sequence[Setting]) -> Figure | None:
    """Each pair of up to three objectives. More than three are shown as their mean against their least."""
    settings = [setting for setting in settings if len(_returns(setting))]
    if not settings or len(names := _summary(settings)["objectives"]) < 2:
        return None
    points = np.array(
        [*(_returns(setting).mean(axis=0) for setting in settings), _summary(settings)["data"]["mean_return"]]
    )
    many = len(names) > 3

    def as_shown(returns: np.ndarray) -> np.ndarray:
        return np.stack([returns.mean(axis=1), returns.min(axis=1)], axis=1) if many else returns

    points = as_shown(points)
    names = ["mean over objectives", "worst-off objective"] if many else names
    pairs = [(0, 1), (0, 2), (1, 2)][: 1 if len(names) == 2 else 3]
    figure, axes = panels(len(pairs), 3.4)
    kinds = [s.label if len(settings) <= MOST_LINES else _kind(s) for s in settings]
    colours = {kind: f"C{position}" for position, kind in enumerate(dict.fromkeys(kinds))}
    for axis, pair in zip(axes, pairs, strict=True):
        shown = points[:-1, pair]
        for setting, kind in zip(settings, kinds, strict=True):
            if (front := _front(setting, "mean_return")) is not None:
                line = (as_shown(front))[:, pair].T
                axis.plot(*line, ".-" if len(names) == 2 else ".", color=colours[kind], alpha=0.6, linewidth=1)
        if not any(_front(setting, "mean_return") is not None for setting in settings):
            axis.plot(*undominated(shown).T, color="lightgrey", zorder=0, label="not beaten on both")
        for kind in dict.fromkeys(kinds):
            x, y = shown[np.array(kinds) == kind].T
            axis.scatter(x, y, s=46, color=colours[kind], edgecolor="black", zorder=3, label=kind)
        x, y = points[-1, pair]
        axis.scatter(x, y, marker="*", s=120, color="black", label=_DATA)
        axis.set(xlabel=f"return: {names[pair[0]]}", ylabel=f"return: {names[pair[1]]}")
    return with_legend(figure)


def _kind(setting: Setting) -> str:
    alpha = setting.values.get("alpha")
    return str(setting.values["learner"]) + ("" if alpha is None else f" alpha={alpha:g}")


def gains_and_losses(chosen: Sequence[Setting]) -> Figure | None:
    """Each objective's return against the data's, from the objective that the data serves worst."""
    chosen = [setting for setting in chosen if len(_returns(setting))][:MOST_LINES]
    if not chosen:
        return None
    figure, (axis,) = panels(1, 3.3)
    data = np.array(_summary(chosen)["data"]["mean_return"])
    names = _summary(chosen)["objectives"]
    order = np.argsort(data, kind="stable")
    width = 0.8 / len(chosen)
    for position, setting in enumerate(chosen):
        change = (_returns(setting) - data)[:, order]
        if len(names) > MOST_LINES:
            axis.scatter(data[order], change.mean(axis=0), s=12, label=setting.label)
        else:
            half = np.nan_to_num(interval(change)[:, 1] - change.mean(axis=0))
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
    return with_legend(figure)


def welfare_by_preference(chosen: Sequence[Setting], score: str) -> Figure | None:
    """Each conditioned policy along its preferences. A policy that needs none is a level line."""
    grids = [_front(setting, "preferences") for setting in chosen]
    if score not in ("nsw", "nsw_of_mean") or all(grid is None for grid in grids):
        return None
    figure, (axis,) = panels(1, 3.3)
    for colour, (setting, grid) in enumerate(zip(chosen, grids, strict=True)):
        if grid is None:
            axis.axhline(setting.estimate(score)[0], color=f"C{colour}", linestyle="--", label=setting.label)
        else:
            style = ".-" if grid.shape[1] == 2 else "."
            axis.plot(grid[:, 0], np.asarray(_front(setting, score)), style, color=f"C{colour}", label=setting.label)
    axis.set(xlabel=f"preference for {_summary(chosen)['counted_objectives'][0]}", ylabel=_axis_name(chosen, score))
    return with_legend(figure)


def visit_maps(chosen: Sequence[Setting]) -> Figure | None:
    exact: Stored = {
        s.label: [(entry.run.summary["evaluation"] or {}).get("exact") for entry in s.finished] for s in chosen
    }
    maps = {
        label: np.mean([np.array(e["visits"], float) for e in own], axis=0)
        for label, own in exact.items()
        if own and all(own)
    }
    if not maps:
        return None
    figure, axes = panels(len(maps), 3.4)
    scale = PowerNorm(0.5, 0, np.nanmax(list(maps.values())))
    colours = colormaps["Blues"].with_extremes(bad="dimgrey")
    for axis, (label, visits) in zip(axes, maps.items(), strict=True):
        image = axis.imshow(visits, colours, scale)
        for name, (row, column) in exact[label][0]["marks"].items():
            share = "S" if name == "start" else f"{visits[row, column]:.0%}"
            axis.text(column, row, share, ha="center", va="center", fontsize=7, bbox={"color": "gold", "pad": 1})
        axis.set(xticks=[], yticks=[], title=label)
    figure.colorbar(image, ax=axes, label="visits in an episode", shrink=0.8)
    return figure
