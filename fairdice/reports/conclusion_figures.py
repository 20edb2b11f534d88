"""The pictures beside a conclusion: the rules as a tree, and the gains by group."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairdice.base.files import Stored
from fairdice.models.wording import decision_text
from fairdice.reports.conclusion import Change
from fairdice.reports.rules import share_text

_MOST_OUTCOMES = 6
_MOST_GROUPS = 20
_COLOURS = {1: "#1a7f4b", 0: "#6b7480", -1: "#b3362b"}


def _height(node: Stored) -> int:
    return 0 if "rule" in node else 1 + max(_height(node["yes"]), _height(node["no"]))


def tree_figure(rules: Stored) -> Figure:
    """It grows to the right, so that long names fit."""
    count = len(rules["rules"])
    depth = _height(rules["tree"])
    figure = Figure(figsize=(2.1 * (depth + 1), 0.3 + 0.62 * count), layout="constrained")
    axis = figure.subplots()
    actions = list(dict.fromkeys(str(rule["action"]) for rule in rules["rules"]))

    def draw(node: Stored, level: int) -> tuple[float, float]:
        if "rule" in node:
            rule = rules["rules"][node["rule"]]
            text = textwrap.fill(decision_text(rule["action"], rule["probabilities"])[:70], 26)
            colour = (f"C{actions.index(str(rule['action'])) if rule['probabilities'] else 0}", 0.25)
            return _box(axis, level, node["rule"], f"{text}\n{share_text(rule)} of decisions", colour)
        ends = {answer: draw(node[answer], level + 1) for answer in ("yes", "no")}
        middle = float(np.mean([y for _, y in ends.values()]))
        for answer, (x, y) in ends.items():
            axis.plot([level, level, x], [middle, y, y], color="darkgrey", linewidth=1, zorder=0)
            axis.annotate(answer, (level + 0.5, y), (0, 3), textcoords="offset points", ha="center", color="dimgrey")
        return _box(axis, level, middle, textwrap.fill(node["question"][:70], 20) + "?", ("white", 1.0))

    draw(rules["tree"], 0)
    axis.set(xlim=(-0.5, depth + 0.5), ylim=(-0.6, count - 0.4))
    axis.set_axis_off()
    return figure


def _box(axis: Axes, x: float, y: float, text: str, colour: tuple[str, float]) -> tuple[float, float]:
    for face in ("white", colour):  # the first hides the lines
        frame = {"boxstyle": "round,pad=0.35", "facecolor": face, "edgecolor": "darkgrey"}
        axis.text(x, y, text, ha="center", va="center", fontsize=8, bbox=frame, alpha=float(face != "white"))
    return x, y


def gains_figure(changes: Sequence[Change]) -> Figure | None:
    """A panel for each outcome, and a row for each group."""
    outcomes = list(dict.fromkeys(own.outcome for own in changes))
    groups = list(dict.fromkeys(own.group for own in changes))[:_MOST_GROUPS]
    if len(outcomes) > _MOST_OUTCOMES or not any(np.isfinite(own.difference).all() for own in changes):
        return None
    figure = Figure(figsize=(2.2 + max(4, 2.3 * len(outcomes)), 1.1 + 0.3 * len(groups)), layout="constrained")
    for axis, outcome in zip(figure.subplots(1, len(outcomes), sharey=True, squeeze=False)[0], outcomes, strict=True):
        for own in (own for own in changes if own.outcome == outcome and own.group in groups):
            row = groups.index(own.group)
            if np.isfinite(own.difference).all():
                axis.plot(own.difference[1:], [row, row], color=_COLOURS[own.direction])
                axis.plot(own.difference[0], row, "o", color=_COLOURS[own.direction])
            else:
                axis.text(0, row, " cannot tell", va="center", color=_COLOURS[0])
            axis.set_title(outcome[:40] + " (a harm)" * own.harm)
        axis.axvline(0, color="black", linewidth=0.8)
        axis.set(xlabel="the policy's, less the log's", ylim=(len(groups) - 0.5, -0.5))
        axis.set_yticks(range(len(groups)), [group[:40] for group in groups])
        axis.locator_params(axis="x", nbins=4)
    return figure
