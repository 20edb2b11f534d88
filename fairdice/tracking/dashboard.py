"""A ready Weights & Biases workspace for fairdice's metrics."""

from typing import TYPE_CHECKING

from fairdice.base.errors import require
from fairdice.tracking.exhibits import PICTURES, TABLES

if TYPE_CHECKING:
    from wandb_workspaces.workspaces import Workspace


def build_dashboard(entity: str, project: str) -> "Workspace":
    """The workspace, not yet saved. Building it contacts nothing. What only some runs log comes last, and closed."""
    workspaces = require("wandb_workspaces.workspaces", "A dashboard", "dashboard")
    panels = require("wandb_workspaces.reports.v2", "A dashboard", "dashboard")

    def lines(*names: str) -> list[object]:
        return [panels.LinePlot(title=name, x="Step", y=[name]) for name in names]

    def bars(title: str, *names: str) -> object:
        return panels.BarPlot(title=title, metrics=list(names))

    def against_beta(score: str) -> object:
        return panels.ScatterPlot(
            title=f"{score} against beta", x=panels.Config("beta"), y=panels.SummaryMetric(score), log_x=True
        )

    swept = [
        panels.ParallelCoordinatesPlotColumn(panels.Config(name))
        for name in ("alpha", "beta", "gradient_penalty_coeff")
    ]
    welfare = panels.ParallelCoordinatesPlotColumn(panels.SummaryMetric("evaluation/welfare"))
    returns = [panels.SummaryMetric(f"evaluation/mean_return/{objective}") for objective in (0, 1)]
    opened = {
        "Results": [
            bars("Welfare", "data/welfare", "offline/welfare", "evaluation/welfare"),
            bars("The default learner's own estimate of its gain", "auto/gain", "auto/standard_error"),
            *(panels.MediaBrowser(media_keys=[f"pictures/{name}"]) for name in PICTURES),
        ],
        "Evidence": [
            bars("Gain in welfare on held-out episodes", "offline/welfare_gain"),
            bars("Episodes behind it", "offline/episodes", "offline/effective_episodes"),
            *(panels.WeavePanelSummaryTable(table_name=f"tables/{name}") for name in TABLES),
        ],
        "Training": [
            *lines("policy/loss", "weights/effective_share"),
            panels.LinePlot(title="mu", x="Step", metric_regex=r"^mu(/\d+)?$"),
        ],
    }
    closed = {
        "Sweeps in the simulator": [
            against_beta("evaluation/welfare"),
            against_beta("evaluation/nsw"),
            against_beta("evaluation/nsw_of_mean"),
            panels.ScatterPlot(title="Returns of the first two objectives", x=returns[0], y=returns[1]),
            panels.ParallelCoordinatesPlot(title="Settings and welfare", columns=[*swept, welfare]),
        ],
        "The published objective": lines("critic/loss", "critic/penalty", "critic/beta", "weights/mean", "weights/max"),
    }
    sections = [
        workspaces.Section(name=name, panels=content, is_open=name in opened)
        for name, content in (opened | closed).items()
    ]
    return workspaces.Workspace(entity=entity, project=project, name="fairdice", sections=sections)


def panel_name(panel: object) -> str:
    """Its title, or else what it shows."""
    pictures = ", ".join(getattr(panel, "media_keys", ()))
    return getattr(panel, "title", None) or getattr(panel, "table_name", None) or pictures
