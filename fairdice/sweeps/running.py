"""Running the points of a sweep that are not finished yet."""

import logging
import time
from pathlib import Path

from fairdice.base.errors import listing
from fairdice.base.files import remove_partials
from fairdice.base.locks import claimed
from fairdice.readers.loading import kind_of
from fairdice.sweeps.folder import RESULTS, Sweep
from fairdice.sweeps.grid import Plan
from fairdice.sweeps.local import Refusals, by_data, train_all
from fairdice.sweeps.slurm import make_executor, refuse_earlier_jobs, run_jobs
from fairdice.sweeps.workers import Tracking
from fairdice.tracking.exhibits import Exhibitor
from fairdice.tracking.observers import Several, watching
from fairdice.training.devices import find_devices
from fairdice.training.folder import SWEEP, Run, reconcile
from fairdice.training.inputs import locate_data
from fairdice.training.observer import Observer
from fairdice.training.repair import repair
from fairdice.training.runs import Point

log = logging.getLogger("fairdice")

_SECONDS_BETWEEN_TABLES = 2


class _Table(Observer):
    """Keeps results.csv up to date while the sweep runs."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._due = 0.0

    def end(self, run: Run, error: Exception | None) -> None:
        self._sweep.note(run)
        if (now := time.monotonic()) >= self._due:
            self._sweep.save()
            self._due = now + max(_SECONDS_BETWEEN_TABLES, 20 * (time.monotonic() - now))


def run_sweep(plan: Plan, sweep: Sweep, progress: bool, exhibitor: Exhibitor | None = None) -> list[Point]:
    """Finish what is missing, and return the plan's points."""
    with claimed(sweep.path):
        refuse_earlier_jobs(sweep)
        for name in (SWEEP, RESULTS):
            remove_partials(sweep.path, name)
        return _run_claimed(plan, sweep, progress, exhibitor)


def _run_claimed(plan: Plan, sweep: Sweep, progress: bool, exhibitor: Exhibitor | None) -> list[Point]:
    local = plan.settings.executor == "local"
    located = [locate_data(config) for config in plan.configs]
    points = [
        Point(run, locate_data(reconcile(run, config))) for run, config in zip(sweep.add(located), located, strict=True)
    ]
    for point in points:
        repair(point.run)
    for dataset in {
        point.config.run.dataset for point in points if point.config.run.dataset and not point.run.finished
    }:
        kind_of(Path(dataset))
    for platform in {point.config.run.device for point in points} if local else ():
        find_devices(platform)
    done = [point for point in points if point.run.finished]
    todo = [
        point for point in points if not point.run.finished and (plan.settings.retry_failed or not point.run.diverged)
    ]
    if not local:
        executor = make_executor(plan, sweep)
    tracking = Tracking(sweep.group, exhibitor)
    sweep.save()
    try:
        with watching(
            progress, local and any(point.config.run.wandb for point in todo), sweep.group, len(todo), exhibitor
        ) as watchers:
            observer = Several([Refusals(), _Table(sweep), watchers])
            if local:
                train_all([*done, *todo], observer, plan.settings.group_size, tracking)
            else:
                for point in done:  # only their data is looked at, and this machine may lack the jobs' device
                    point.config = point.config.replace(device=None)
                train_all(done, observer, None, tracking)
                run_jobs(executor, by_data(todo), plan, sweep, observer, exhibitor)
    finally:
        for point in points:
            sweep.note(point.run, point.changed)
        sweep.save()
    if stale := [point for point in done if point.changed]:
        what = " and ".join(sorted({name for point in stale for name in point.changed}))
        log.warning(
            f"The {what} changed after {len(stale)} finished point(s) were trained: "
            f"{listing((p.run.path.name for p in stale), 3)}. "
            "They were kept, and are flagged in the column `changed`. Delete their folders to train them again."
        )
    return points
