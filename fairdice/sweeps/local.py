"""Training points on this machine, which is also what each Slurm job does."""

import collections
import logging
from collections.abc import Sequence

from fairdice.base.errors import InputError
from fairdice.base.files import write_json
from fairdice.sweeps.workers import Tracking, process_count, train_shared
from fairdice.training.folder import FAILURE, Run
from fairdice.training.observer import Observer
from fairdice.training.preparation import data_key
from fairdice.training.runs import Point, train_points

log = logging.getLogger("fairdice")


def by_data(points: Sequence[Point]) -> list[list[Point]]:
    families = collections.defaultdict(list)
    for point in points:
        families[data_key(point.config)].append(point)
    return list(families.values())


def train_all(points: Sequence[Point], observer: Observer, group_size: int | None, tracking: Tracking) -> None:
    """Train with one dataset in memory at a time. Data that cannot be read fails its own points only."""
    for family in by_data(points):
        try:
            if (processes := process_count(family, group_size)) > 1:
                train_shared(family, processes, tracking, observer)
            else:
                train_points(family, observer, group_size=group_size)
        except InputError as error:
            log.warning(str(error))
            for point in (point for point in family if not point.run.finished):
                point.error = error
                observer.end(point.run, error)


class Refusals(Observer):
    """Leaves the reason in the folder of a point that was refused. Unlike one that diverged, it is tried again."""

    def end(self, run: Run, error: Exception | None) -> None:
        if isinstance(error, InputError):
            write_json(run.path / FAILURE, {"error": str(error), "refused": True})
