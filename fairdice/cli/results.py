"""The commands that present finished runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairdice.base.errors import InputError
from fairdice.config.commands import DashboardSettings, ReportSettings
from fairdice.config.fields import pick


def report(arguments: list[str], flags: Mapping[str, Any]) -> None:
    settings = pick(ReportSettings, flags)
    from fairdice.reports.page import write_report

    print(f"Wrote {write_report([Path(folder).expanduser() for folder in arguments], settings.select)}.")


def dashboard(arguments: list[str], flags: Mapping[str, Any]) -> None:
    from fairdice.tracking.dashboard import build_dashboard

    settings = pick(DashboardSettings, flags)
    if not (settings.wandb_entity or settings.dry_run):
        raise InputError("Pass --wandb_entity, the W&B user or team that owns the project.")
    workspace = build_dashboard(settings.wandb_entity or "", settings.wandb_project)
    if settings.dry_run:
        for section in workspace.sections:
            print(f"{section.name}: {', '.join(panel.title for panel in section.panels)}")
        return
    try:
        print(f"The dashboard is at {workspace.save().url}")
    except Exception as error:  # the client raises many kinds
        raise InputError(
            f"Weights & Biases did not save the dashboard: {error}. Check `wandb login` and the project's name."
        ) from error
