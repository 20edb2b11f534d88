"""The commands that train."""

import logging
from collections.abc import Mapping
from typing import Any

from fairdice.base.errors import InputError, TrainingError
from fairdice.config.run import resolve
from fairdice.reports.console import print_plan, print_rankings, print_summary
from fairdice.sweeps.folder import RESULTS, Sweep
from fairdice.sweeps.grid import plan_sweep
from fairdice.sweeps.ranking import problems, sweep_entries
from fairdice.tracking.observers import watching
from fairdice.training.folder import fresh_path
from fairdice.training.process import configure_process

log = logging.getLogger("fairdice")


def train(arguments: list[str], flags: Mapping[str, Any]) -> None:
    config = resolve(flags)
    configure_process(config.run.device)
    from fairdice.training.single import train_one

    with watching(True, config.run.wandb) as observer:
        run = train_one(config, observer)
    print_summary(run)


def sweep(arguments: list[str], flags: Mapping[str, list[Any]]) -> None:
    plan = plan_sweep(next(iter(arguments), None), flags)
    if plan.settings.dry_run:
        print_plan(plan.configs)
        return
    folder = Sweep(plan.settings.out or fresh_path(plan.configs[0].run.save_path, "sweep"))
    devices = {config.run.device for config in plan.configs}
    configure_process("cpu" if devices == {"cpu"} or plan.settings.executor != "local" else None, all_cores=True)
    from fairdice.sweeps.running import run_sweep

    log.info(f"The sweep's folder is {folder.path}.")
    points = run_sweep(plan, folder, progress=True)
    failed = [point for point in points if not point.run.finished]
    if len(failed) == len(points):
        kind = TrainingError if failed[0].run.diverged else InputError
        raise kind(f"No point gave a policy. The first: {failed[0].run.failure}")
    print_rankings(problems(sweep_entries(folder)))
    if failed:
        log.warning(
            f"{len(failed)} of {len(points)} points failed. The first, {failed[0].run.path.name}: "
            f"{failed[0].run.failure}"
        )
    print(f"Results are in {folder.path / RESULTS}.")
