"""The commands that present finished runs."""

import json
import logging
import os
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.files import check_writable
from fairdice.config.commands import BaselineSettings, DashboardSettings, Printing, ReportSettings
from fairdice.config.fields import Flags, build, pick
from fairdice.config.presets import read_yaml
from fairdice.config.run import wandb_project

log = logging.getLogger("fairdice")


def report(arguments: list[str], flags: Flags) -> None:
    settings = pick(ReportSettings, flags)
    from fairdice.reports.page import write_report

    print(f"Wrote {write_report([Path(folder).expanduser() for folder in arguments], settings.select)}.")


def baselines(arguments: list[str], flags: Flags) -> None:
    stored = read_yaml(flags["config"]) if "config" in flags else {}
    settings = build(BaselineSettings, stored | {name: flags[name] for name in flags.keys() - {"config", "json"}})
    from fairdice.reports.console import print_table
    from fairdice.reports.page import write_report
    from fairdice.reports.worlds import world_tables
    from fairdice.sweeps.baselines import FILE_NAME, check_folder, save_baselines, score_agents
    from fairdice.tracking.observers import watching

    folder = Path(settings.out).expanduser() if settings.out else None
    if folder:
        check_writable(folder / FILE_NAME)
        check_folder(folder, settings)
    with watching(True) as observer:
        scores = score_agents(settings, observer)
    if pick(Printing, flags).json:
        print(json.dumps(scores, indent=2))
    else:
        for table in world_tables({name: [own] for name, own in scores["agents"].items()}):
            print_table(table)
    if folder:
        save_baselines(folder, scores)
        log.info(f"The report is {write_report([folder])}.")


def dashboard(arguments: list[str], flags: Flags) -> None:
    from fairdice.tracking.dashboard import build_dashboard, panel_name

    settings = pick(DashboardSettings, flags)
    entity = settings.wandb_entity or os.environ.get("WANDB_ENTITY", "")
    if not (entity or settings.dry_run):
        raise InputError("Pass --wandb_entity, the W&B user or team that owns the project.")
    workspace = build_dashboard(entity, wandb_project(settings.wandb_project))
    if settings.dry_run:
        for section in workspace.sections:
            print(f"{section.name}: {', '.join(map(panel_name, section.panels))}")
        return
    try:
        print(f"The dashboard is at {workspace.save().url}")
    except Exception as error:  # the client raises many kinds
        raise InputError(
            f"Weights & Biases did not save the dashboard: {error}. Check `wandb login` and the project's name."
        ) from error
