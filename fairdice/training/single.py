"""One run, from settings and perhaps a dataset in memory."""

import logging
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.locks import claimed
from fairdice.config.run import Config
from fairdice.data.dataset import Dataset
from fairdice.training.folder import DATASET, Run, fresh_path, reconcile
from fairdice.training.inputs import locate_data
from fairdice.training.observer import Observer
from fairdice.training.repair import repair
from fairdice.training.runs import Point, train_points

log = logging.getLogger("fairdice")


def train_one(config: Config, observer: Observer, dataset: Dataset | None = None) -> Run:
    source = Path(config.run.dataset).stem if config.run.dataset else (config.data.env_name or "").rpartition("/")[2]
    run = Run(config.run.out or fresh_path(config.run.save_path, config.run.learner, source, config.run.tag))
    with claimed(run.path):
        _finish(run, reconcile(run, config), observer, dataset)
    return run


def _finish(run: Run, config: Config, observer: Observer, dataset: Dataset | None) -> None:
    repair(run)
    # Data in memory is copied into the run's folder, so that the stored config can repeat the run.
    config = locate_data(config) if dataset is None else config.replace(dataset=str((run.path / DATASET).absolute()))
    point = Point(run, config)
    was_finished = run.finished
    train_points([point], observer, dataset)
    if point.error is not None:
        raise point.error
    if was_finished and "data" in point.changed:
        raise InputError(f"{run.path} holds a different run: it was trained on other data. Choose another --out.")
    if was_finished:
        log.warning(
            f"{run.path} was finished already{', by other code' if point.changed else ''}. Nothing was trained."
        )
