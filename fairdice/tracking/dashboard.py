"""A ready Weights & Biases workspace for fairdice's metrics."""

from typing import TYPE_CHECKING

from fairdice.base.errors import require

if TYPE_CHECKING:
    from wandb_workspaces.workspaces import Workspace


def build_dashboard(entity: str, project: str) -> "Workspace":
    """The workspace, not yet saved. Building it contacts nothing."""
    workspaces = require("wandb_workspaces.workspaces", "A dashboard", "dashboard")
    panels = require("wandb_workspaces.reports.v2", "A dashboard", "dashboard")

    def lines(*names: str) -> list[object]:
        return [panels.LinePlot(title=name, x="Step", y=[name]) for name in names]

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
    sections = {
        "Results in the simulator": [
            against_beta("evaluation/welfare"),
            against_beta("evaluation/nsw"),
            against_beta("evaluation/nsw_of_mean"),
            panels.ScatterPlot(title="Returns of the first two objectives", x=returns[0], y=returns[1]),
            panels.ParallelCoordinatesPlot(title="Settings and welfare", columns=[*swept, welfare]),
        ],
        "Losses": lines("critic/loss", "critic/penalty", "critic/beta", "policy/loss"),
        "Objective weights": [panels.LinePlot(title="mu", x="Step", metric_regex=r"^mu(/\d+)?$")],
        "Row weights": lines("weights/effective_share", "weights/mean", "weights/max"),
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="fairdice",
        sections=[workspaces.Section(name=name, panels=content, is_open=True) for name, content in sections.items()],
    )
